CREATE TABLE people (id STRING PRIMARY KEY, name STRING, city STRING) WITH (kafka_topic = '$people', value_format = 'JSON');
CREATE STREAM bids (person STRING KEY, auction BIGINT, price BIGINT) WITH (kafka_topic = '$bids', value_format = 'JSON');

CREATE STREAM named WITH (kafka_topic = '$output') AS
  SELECT person, auction AS `auction`, price AS `price`, name AS `name`, city AS `city`
  FROM bids JOIN people ON person = id;
