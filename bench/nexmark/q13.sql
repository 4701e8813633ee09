-- A join with a side input that does not change.
CREATE TEMPORARY FUNCTION look_up AS 'FlinkFunctions$LookUp';
CREATE TABLE bids (auction BIGINT, bidder BIGINT, price BIGINT, date_time BIGINT) WITH ($bids);
CREATE TABLE results (auction BIGINT, bidder BIGINT, price BIGINT, date_time BIGINT, label STRING) WITH ($append);

INSERT INTO results
SELECT auction, bidder, price, date_time, look_up(MOD(auction, 10000)) FROM bids;
