CREATE TABLE people (person STRING PRIMARY KEY, name STRING, city STRING) WITH (kafka_topic = '$people', value_format = 'JSON');
CREATE TABLE auctions (auction STRING PRIMARY KEY, seller STRING, item_name STRING, reserve BIGINT)
  WITH (kafka_topic = '$auctions', value_format = 'JSON');

CREATE TABLE listings WITH (kafka_topic = '$output') AS
  SELECT auction, item_name AS `item`, reserve AS `reserve`, name AS `name`, city AS `city`
  FROM auctions JOIN people ON seller = person;
