-- Local item suggestion: who sells in one category, in three states.
CREATE TABLE people (id BIGINT, name STRING, city STRING, state STRING) WITH ($people);
CREATE TABLE auctions (id BIGINT, seller BIGINT, category BIGINT) WITH ($auctions);
CREATE TABLE results (name STRING, city STRING, state STRING, id BIGINT) WITH ($append);

INSERT INTO results
SELECT p.name, p.city, p.state, a.id
FROM auctions a JOIN people p ON a.seller = p.id
WHERE a.category = 10 AND p.state IN ('or', 'id', 'ca');
