-- User sessions: each bidder's bids until a pause of 10 s.
CREATE TABLE bids (
  bidder BIGINT, ts TIMESTAMP_LTZ(3) METADATA FROM 'timestamp', WATERMARK FOR ts AS ts - INTERVAL '4' SECOND
) WITH ($bids);
CREATE TABLE results (bidder BIGINT, bids BIGINT, since TIMESTAMP_LTZ(3), till TIMESTAMP_LTZ(3)) WITH ($append);

INSERT INTO results
SELECT bidder, COUNT(*), SESSION_START(ts, INTERVAL '10' SECOND), SESSION_END(ts, INTERVAL '10' SECOND)
FROM bids
GROUP BY bidder, SESSION(ts, INTERVAL '10' SECOND);
