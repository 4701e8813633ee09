-- Hot items: the auction with the most bids in the last 10 s, every 2 s.
CREATE TABLE bids (
  auction BIGINT, ts TIMESTAMP_LTZ(3) METADATA FROM 'timestamp', WATERMARK FOR ts AS ts - INTERVAL '4' SECOND
) WITH ($bids);
CREATE TABLE results (
  start_ms BIGINT, auction BIGINT, bids BIGINT, PRIMARY KEY (start_ms) NOT ENFORCED
) WITH ($upsert, 'key.format' = 'csv');

INSERT INTO results
SELECT TIMESTAMPDIFF(SECOND, TIMESTAMP '1970-01-01 00:00:00', window_start) * CAST(1000 AS BIGINT), auction, bids
FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY bids DESC, auction) AS place
  FROM (
    SELECT window_start, window_end, auction, COUNT(*) AS bids
    FROM TABLE(HOP(TABLE bids, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND))
    GROUP BY window_start, window_end, auction
  )
)
WHERE place = 1;
