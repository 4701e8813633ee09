CREATE STREAM bids (id STRING KEY) WITH (kafka_topic = '$bids', value_format = 'JSON');

CREATE TABLE visits WITH (kafka_topic = '$output', value_format = 'KAFKA') AS
  SELECT id, COUNT(*) FROM bids WINDOW SESSION (2 SECONDS, GRACE PERIOD 0 SECONDS) GROUP BY id;
