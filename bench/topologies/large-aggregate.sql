CREATE STREAM bids (account STRING KEY, price BIGINT, channel STRING, url STRING, extra STRING)
  WITH (kafka_topic = '$bids', value_format = 'JSON');

-- Every bid has a channel, so the two long columns are in the store and never in the output.
CREATE TABLE accounts WITH (kafka_topic = '$output') AS
  SELECT account, COUNT(*) AS `bids`, SUM(price) AS `total`,
    COALESCE(LATEST_BY_OFFSET(channel, false), LATEST_BY_OFFSET(url, false), LATEST_BY_OFFSET(extra, false)) AS `channel`
  FROM bids
  GROUP BY account;
