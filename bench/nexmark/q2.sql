-- Selection: the bids on some auctions.
CREATE TABLE bids (auction BIGINT, price BIGINT) WITH ($bids);
CREATE TABLE results (auction BIGINT, price BIGINT) WITH ($append);

INSERT INTO results
SELECT auction, price FROM bids WHERE MOD(auction, 123) = 0;
