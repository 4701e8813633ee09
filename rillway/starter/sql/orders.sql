CREATE STREAM orders (id BIGINT, customer STRING, cents BIGINT, status STRING)
  WITH (kafka_topic = 'orders', value_format = 'JSON');

CREATE TABLE totals WITH (kafka_topic = 'customer-totals') AS
  SELECT customer, COUNT(*) AS orders, SUM(cents) AS cents
  FROM orders
  WHERE status = 'paid'
  GROUP BY customer;
