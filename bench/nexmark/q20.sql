-- Each bid with its auction, in one category.
CREATE TABLE auctions (
  id BIGINT, item_name STRING, description STRING, initial_bid BIGINT, reserve BIGINT, date_time BIGINT,
  expires BIGINT, seller BIGINT, category BIGINT, extra STRING
) WITH ($auctions);
CREATE TABLE bids (
  auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, date_time BIGINT, extra STRING
) WITH ($bids);
CREATE TABLE results (
  auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, date_time BIGINT, extra STRING,
  item_name STRING, description STRING, initial_bid BIGINT, reserve BIGINT, auction_time BIGINT, expires BIGINT,
  seller BIGINT, category BIGINT, auction_extra STRING
) WITH ($append);

INSERT INTO results
SELECT b.*, a.item_name, a.description, a.initial_bid, a.reserve, a.date_time, a.expires, a.seller, a.category, a.extra
FROM bids b JOIN auctions a ON b.auction = a.id
WHERE a.category = 10;
