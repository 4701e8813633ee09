CREATE STREAM bids (bidder BIGINT) WITH (kafka_topic = '$bids', value_format = 'JSON');

CREATE TABLE counts WITH (kafka_topic = '$output', key_format = 'JSON', value_format = 'KAFKA') AS
  SELECT bidder, COUNT(*) FROM bids GROUP BY bidder;
