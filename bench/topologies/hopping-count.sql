CREATE STREAM bids (id STRING KEY) WITH (kafka_topic = '$bids', value_format = 'JSON');

CREATE TABLE counts WITH (kafka_topic = '$output', value_format = 'KAFKA') AS
  SELECT id, COUNT(*) FROM bids WINDOW HOPPING (SIZE 10 SECONDS, ADVANCE BY 2 SECONDS, GRACE PERIOD 0 SECONDS) GROUP BY id;
