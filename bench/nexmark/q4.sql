-- The average winning price in each category.
CREATE TABLE auctions (id BIGINT, date_time BIGINT, expires BIGINT, category BIGINT) WITH ($auctions);
CREATE TABLE bids (auction BIGINT, price BIGINT, date_time BIGINT) WITH ($bids);
CREATE TABLE results (
  category BIGINT, average BIGINT, PRIMARY KEY (category) NOT ENFORCED
) WITH ($upsert, 'key.format' = 'csv');

INSERT INTO results
SELECT category, AVG(price)
FROM (
  SELECT a.category, MAX(b.price) AS price
  FROM auctions a JOIN bids b ON a.id = b.auction AND b.date_time BETWEEN a.date_time AND a.expires
  GROUP BY a.id, a.category
)
GROUP BY category;
