CREATE STREAM events (auction_id STRING KEY, item_name STRING, reserve BIGINT, bidder BIGINT, price BIGINT)
  WITH (kafka_topic = '$events', value_format = 'JSON');

CREATE STREAM pairs WITH (kafka_topic = '$output') AS
  SELECT a.auction_id, a.item_name AS `item`, a.reserve AS `reserve`, b.bidder AS `bidder`, b.price AS `price`
  FROM events a JOIN events b WITHIN (1 SECOND, 5 SECONDS) GRACE PERIOD 20 SECONDS ON a.auction_id = b.auction_id
  WHERE a.item_name IS NOT NULL AND b.item_name IS NULL;
