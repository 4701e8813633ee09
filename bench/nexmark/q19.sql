-- Each auction's ten highest bids.
CREATE TABLE bids (
  auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, date_time BIGINT, extra STRING
) WITH ($bids);
CREATE TABLE results (
  auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, date_time BIGINT, extra STRING,
  place BIGINT, PRIMARY KEY (auction, place) NOT ENFORCED
) WITH ($upsert, 'key.format' = 'json');

INSERT INTO results
SELECT *
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY price DESC, date_time) AS place FROM bids)
WHERE place <= 10;
