-- Calculation: a filter, a choice and a function of text.
CREATE TEMPORARY FUNCTION count_byte AS 'FlinkFunctions$CountByte';
CREATE TABLE bids (
  auction BIGINT, bidder BIGINT, price BIGINT, date_time BIGINT, extra STRING,
  ts TIMESTAMP_LTZ(3) METADATA FROM 'timestamp'
) WITH ($bids);
CREATE TABLE results (
  auction BIGINT, bidder BIGINT, price DECIMAL(23, 3), time_of_day STRING, date_time BIGINT, extra STRING,
  letters BIGINT
) WITH ($append);

INSERT INTO results
SELECT auction, bidder, 0.908 * price,
  CASE WHEN HOUR(ts) BETWEEN 8 AND 18 THEN 'day' WHEN HOUR(ts) <= 6 OR HOUR(ts) >= 20 THEN 'night' ELSE 'other' END,
  date_time, extra, count_byte(extra, 'c')
FROM bids
WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000;
