-- Currency conversion.
CREATE TABLE bids (auction BIGINT, bidder BIGINT, price BIGINT, date_time BIGINT, extra STRING) WITH ($bids);
CREATE TABLE results (
  auction BIGINT, bidder BIGINT, price DECIMAL(23, 3), date_time BIGINT, extra STRING
) WITH ($append);

INSERT INTO results
SELECT auction, bidder, 0.908 * price, date_time, extra FROM bids;
