-- Each auction's bids and prices of a day.
CREATE TABLE bids (auction BIGINT, price BIGINT, ts TIMESTAMP_LTZ(3) METADATA FROM 'timestamp') WITH ($bids);
CREATE TABLE results (
  auction BIGINT, `day` STRING, bids BIGINT, low_bids BIGINT, middle_bids BIGINT, high_bids BIGINT, lowest BIGINT,
  highest BIGINT, average BIGINT, total BIGINT, PRIMARY KEY (auction, `day`) NOT ENFORCED
) WITH ($upsert, 'key.format' = 'json');

INSERT INTO results
SELECT auction, DATE_FORMAT(ts, 'yyyy-MM-dd'),
  COUNT(*),
  COUNT(*) FILTER (WHERE price < 10000),
  COUNT(*) FILTER (WHERE price >= 10000 AND price < 1000000),
  COUNT(*) FILTER (WHERE price >= 1000000),
  MIN(price), MAX(price), AVG(price), SUM(price)
FROM bids
GROUP BY auction, DATE_FORMAT(ts, 'yyyy-MM-dd');
