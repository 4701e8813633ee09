-- New users: the people who open an auction in the 10 s window in which they register.
CREATE TABLE people (
  id BIGINT, name STRING, ts TIMESTAMP_LTZ(3) METADATA FROM 'timestamp',
  WATERMARK FOR ts AS ts - INTERVAL '4' SECOND
) WITH ($people);
CREATE TABLE auctions (
  seller BIGINT, ts TIMESTAMP_LTZ(3) METADATA FROM 'timestamp', WATERMARK FOR ts AS ts - INTERVAL '4' SECOND
) WITH ($auctions);
CREATE TABLE results (id BIGINT, name STRING, since TIMESTAMP_LTZ(3)) WITH ($append);

INSERT INTO results
WITH activity AS (
  SELECT id, name, 0 AS opened, ts FROM people
  UNION ALL
  SELECT seller, CAST(NULL AS STRING), 1, ts FROM auctions
)
SELECT id, MAX(name), window_start
FROM TABLE(TUMBLE(TABLE activity, DESCRIPTOR(ts), INTERVAL '10' SECOND))
GROUP BY window_start, window_end, id
HAVING MAX(name) IS NOT NULL AND MAX(opened) = 1;
