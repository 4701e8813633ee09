-- Winning bids: each auction with its highest bid.
CREATE TABLE auctions (
  id BIGINT, item_name STRING, description STRING, initial_bid BIGINT, reserve BIGINT, date_time BIGINT,
  expires BIGINT, seller BIGINT, category BIGINT, extra STRING
) WITH ($auctions);
CREATE TABLE bids (auction BIGINT, bidder BIGINT, price BIGINT, date_time BIGINT, extra STRING) WITH ($bids);
CREATE TABLE results (
  id BIGINT, item_name STRING, description STRING, initial_bid BIGINT, reserve BIGINT, date_time BIGINT,
  expires BIGINT, seller BIGINT, category BIGINT, extra STRING, bidder BIGINT, price BIGINT, bid_time BIGINT,
  bid_extra STRING, PRIMARY KEY (id) NOT ENFORCED
) WITH ($upsert, 'key.format' = 'csv');

INSERT INTO results
SELECT id, item_name, description, initial_bid, reserve, date_time, expires, seller, category, extra,
  bidder, price, bid_time, bid_extra
FROM (
  SELECT a.*, b.bidder, b.price, b.date_time AS bid_time, b.extra AS bid_extra,
    ROW_NUMBER() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.date_time) AS place
  FROM auctions a JOIN bids b ON a.id = b.auction AND b.date_time BETWEEN a.date_time AND a.expires
)
WHERE place = 1;
