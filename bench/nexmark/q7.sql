-- The highest bid of each 10 s.
CREATE TABLE bids (
  auction BIGINT, bidder BIGINT, price BIGINT, date_time BIGINT, extra STRING,
  ts TIMESTAMP_LTZ(3) METADATA FROM 'timestamp', WATERMARK FOR ts AS ts - INTERVAL '4' SECOND
) WITH ($bids);
CREATE TABLE results (auction BIGINT, bidder BIGINT, price BIGINT, date_time BIGINT, extra STRING) WITH ($append);

INSERT INTO results
SELECT auction, bidder, price, date_time, extra
FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY price DESC, date_time) AS place
  FROM TABLE(TUMBLE(TABLE bids, DESCRIPTOR(ts), INTERVAL '10' SECOND))
)
WHERE place = 1;
