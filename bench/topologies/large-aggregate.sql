CREATE STREAM bids (account STRING KEY, price BIGINT, channel STRING, url STRING, extra STRING)
  WITH (kafka_topic = '$bids', value_format = 'JSON');

-- HAVING keeps the two long columns in the store, and out of the output.
CREATE TABLE accounts WITH (kafka_topic = '$output') AS
  SELECT account, COUNT(*) AS `bids`, SUM(price) AS `total`, LATEST_BY_OFFSET(channel, false) AS `channel`
  FROM bids
  GROUP BY account
  HAVING LATEST_BY_OFFSET(url, false) IS NOT NULL OR LATEST_BY_OFFSET(extra, false) IS NOT NULL;
