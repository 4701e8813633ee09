-- Pass through.
CREATE TABLE bids (auction BIGINT, bidder BIGINT, price BIGINT, date_time BIGINT, extra STRING) WITH ($bids);
CREATE TABLE results (auction BIGINT, bidder BIGINT, price BIGINT, date_time BIGINT, extra STRING) WITH ($append);

INSERT INTO results
SELECT auction, bidder, price, date_time, extra FROM bids;
