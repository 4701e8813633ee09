-- The log of bids, with the day and minute by which files would be partitioned.
CREATE TABLE bids (
  auction BIGINT, bidder BIGINT, price BIGINT, date_time BIGINT, extra STRING,
  ts TIMESTAMP_LTZ(3) METADATA FROM 'timestamp'
) WITH ($bids);
CREATE TABLE results (
  auction BIGINT, bidder BIGINT, price BIGINT, date_time BIGINT, extra STRING, `day` STRING, `minute` STRING
) WITH ($append);

INSERT INTO results
SELECT auction, bidder, price, date_time, extra, DATE_FORMAT(ts, 'yyyy-MM-dd'), DATE_FORMAT(ts, 'HH:mm') FROM bids;
