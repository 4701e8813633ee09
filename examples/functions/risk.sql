-- Flags risky payments with a small model: pip install scikit-learn
CREATE FUNCTION risk(amount DOUBLE, abroad BOOLEAN) RETURNS DOUBLE WITH (python = 'risk.py', batch = true);

CREATE STREAM payments (id STRING, amount DOUBLE, abroad BOOLEAN) WITH (kafka_topic = 'payments', value_format = 'JSON');
CREATE STREAM risky WITH (kafka_topic = 'risky') AS
  SELECT id, amount FROM payments WHERE risk(amount, abroad) > 0.5;
