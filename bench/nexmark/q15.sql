-- Each day's bids, bidders and auctions, in three ranges of price.
CREATE TABLE bids (
  auction BIGINT, bidder BIGINT, price BIGINT, ts TIMESTAMP_LTZ(3) METADATA FROM 'timestamp'
) WITH ($bids);
CREATE TABLE results (
  `day` STRING, bids BIGINT, low_bids BIGINT, middle_bids BIGINT, high_bids BIGINT, bidders BIGINT,
  low_bidders BIGINT, middle_bidders BIGINT, high_bidders BIGINT, auctions BIGINT, low_auctions BIGINT,
  middle_auctions BIGINT, high_auctions BIGINT, PRIMARY KEY (`day`) NOT ENFORCED
) WITH ($upsert, 'key.format' = 'raw');

INSERT INTO results
SELECT DATE_FORMAT(ts, 'yyyy-MM-dd'),
  COUNT(*),
  COUNT(*) FILTER (WHERE price < 10000),
  COUNT(*) FILTER (WHERE price >= 10000 AND price < 1000000),
  COUNT(*) FILTER (WHERE price >= 1000000),
  COUNT(DISTINCT bidder),
  COUNT(DISTINCT bidder) FILTER (WHERE price < 10000),
  COUNT(DISTINCT bidder) FILTER (WHERE price >= 10000 AND price < 1000000),
  COUNT(DISTINCT bidder) FILTER (WHERE price >= 1000000),
  COUNT(DISTINCT auction),
  COUNT(DISTINCT auction) FILTER (WHERE price < 10000),
  COUNT(DISTINCT auction) FILTER (WHERE price >= 10000 AND price < 1000000),
  COUNT(DISTINCT auction) FILTER (WHERE price >= 1000000)
FROM bids
GROUP BY DATE_FORMAT(ts, 'yyyy-MM-dd');
