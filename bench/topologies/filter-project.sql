CREATE STREAM bids (auction BIGINT, bidder BIGINT, price BIGINT) WITH (kafka_topic = '$bids', value_format = 'JSON');

CREATE STREAM large WITH (kafka_topic = '$output') AS
  SELECT auction AS `auction`, bidder AS `bidder`, price * 91 AS `cents` FROM bids WHERE price > 10000;
