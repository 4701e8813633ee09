//! Scripts on a cluster, and the shell.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::{Cluster, Finished, Process, eventually};

const START: i64 = 1_700_000_040_000;
const MINUTE: i64 = 60_000;

const SHOP: &str = "
SET 'application' = '$shop';
CREATE TABLE customers (id STRING PRIMARY KEY, city STRING) WITH (kafka_topic = '$customers', value_format = 'JSON');
CREATE STREAM orders (customer STRING, cents BIGINT) WITH (kafka_topic = '$orders', value_format = 'JSON');
CREATE TABLE sales WITH (kafka_topic = '$sales') AS
  SELECT city, COUNT(*) AS orders, SUM(cents) AS cents
  FROM orders JOIN customers ON customer = id
  WINDOW TUMBLING (SIZE 1 MINUTE)
  GROUP BY city;
";

fn start_shell(cluster: &Cluster, statements: &str, flags: &str) -> Process {
    cluster.sandbox.write("statements.sql", cluster.name(statements));
    cluster.start(&format!("sql statements.sql {flags}"))
}

fn shell(cluster: &Cluster, statements: &str) -> Finished {
    start_shell(cluster, statements, "--json").finish()
}

/// The query comes to give these rows, in any order.
#[track_caller]
fn await_rows(cluster: &Cluster, query: &str, expected: &[Value]) {
    let look = || Vec::from_iter(shell(cluster, query).stdout.lines().map(|line| line.parse::<Value>().unwrap()));
    eventually(query, look, |rows| rows.len() == expected.len() && expected.iter().all(|row| rows.contains(row)));
}

#[test]
fn a_script_is_exact_after_an_edit_and_a_kill() {
    let mut cluster = Cluster::with_lease(2, "3s");
    cluster.create(&[("$customers", 2), ("$orders", 3)]);
    let customer =
        |id| json!({"key": format!("c{id}"), "value": {"city": format!("city{}", id % 3)}, "timestamp": START - 1});
    cluster.produce("$customers", (0..10).map(customer));
    // The customer `c10` is unknown.
    let order = |n: i64| (n % 11, n * 7 % 100, START + n * 50);
    let produce = |cluster: &Cluster, numbers: std::ops::Range<i64>| {
        let line =
            |(id, cents, time)| json!({"value": {"customer": format!("c{id}"), "cents": cents}, "timestamp": time});
        cluster.produce("$orders", numbers.map(order).map(line));
    };
    let sales = |count: i64, has_mean: bool| {
        let mut sums = BTreeMap::<_, (i64, i64)>::new();
        for (id, cents, time) in (0..count).map(order).filter(|(id, ..)| *id < 10) {
            let sum = sums.entry((id % 3, time - time % MINUTE)).or_default();
            *sum = (sum.0 + 1, sum.1 + cents);
        }
        Vec::from_iter(sums.into_iter().map(|((city, start), (orders, cents))| {
            let mut row = json!({"CITY": format!("city{city}"), "WINDOWSTART": start, "WINDOWEND": start + MINUTE, "ORDERS": orders, "CENTS": cents});
            row.as_object_mut().unwrap().extend(has_mean.then(|| ("MEAN".into(), json!(cents / orders))));
            row
        }))
    };
    let submit = |cluster: &Cluster, script: &str| {
        cluster.sandbox.write("shop.sql", cluster.name(script));
        cluster.run("submit shop.sql")
    };

    produce(&cluster, 0..1500);
    submit(&cluster, SHOP).ok();
    await_rows(&cluster, "SELECT * FROM sales;", &sales(1500, false));

    submit(&cluster, &SHOP.replace("SUM(", "MAX(")).refused(&["SALES"]);
    submit(&cluster, &SHOP.replace("AS cents", "AS cents, SUM(cents) / COUNT(*) AS mean")).ok();
    await_rows(&cluster, "SELECT * FROM sales;", &sales(1500, true));

    cluster.await_settled("$shop");
    produce(&cluster, 1500..3000);
    cluster.stop_worker("w1", libc::SIGKILL);
    produce(&cluster, 3000..4000);
    let all = sales(4000, true);
    await_rows(&cluster, "SELECT * FROM sales;", &all);
    await_rows(&cluster, &format!("SELECT * FROM sales WHERE city = 'city0' AND WINDOWSTART = {START};"), &all[..1]);
}

#[test]
fn the_shell_creates_fills_queries_and_drops() {
    let cluster = Cluster::dev("");
    shell(
        &cluster,
        "CREATE STREAM visits (page STRING, ms INT) WITH (kafka_topic = 'visits', value_format = 'JSON', partitions = 2);
         CREATE TABLE pages AS SELECT page, COUNT(*) AS visits FROM visits GROUP BY page;
         INSERT INTO visits VALUES ('home', 5);
         INSERT INTO visits (page) VALUES ('home');
         INSERT INTO visits VALUES ('it''s', 70);",
    )
    .ok();
    await_rows(
        &cluster,
        "SELECT * FROM pages;",
        &[json!({"PAGE": "home", "VISITS": 2}), json!({"PAGE": "it's", "VISITS": 1})],
    );
    let table = start_shell(&cluster, "SELECT visits, page FROM pages WHERE page = 'it''s';", "").finish().ok();
    assert_eq!(table.stdout, "VISITS  PAGE\n1       it's\n");
    assert_eq!(
        shell(&cluster, "SELECT ms FROM visits WHERE ms > 9 EMIT CHANGES LIMIT 1;").records(),
        [json!({"MS": 70})]
    );

    let inventory = || ["list", "topics list"].map(|command| cluster.run(command).ok().stdout.lines().count());
    let before = inventory();
    let push = start_shell(&cluster, "SELECT page, SUM(ms) AS ms FROM visits GROUP BY page EMIT CHANGES;", "--json");
    cluster.produce("visits", [json!({"value": {"page": "home", "ms": 10}})]);
    eventually(
        "the push query shows the new sum",
        || push.stdout(),
        |shown| shown.contains(r#"{"PAGE":"home","MS":15}"#),
    );
    push.stop(libc::SIGKILL);
    assert_eq!(inventory(), before);

    shell(&cluster, "DROP STREAM visits;").refused(&["`sql-PAGES` uses it"]);
    shell(&cluster, "DROP TABLE pages;").ok();
    eventually("the table is gone", || shell(&cluster, "SHOW TABLES;").stdout, String::is_empty);
    shell(&cluster, "DROP STREAM visits;").ok();
    shell(&cluster, "SELECT * FROM visits;").refused(&["there is no stream or table `VISITS`"]);
}

#[test]
fn files_keep_the_keys_and_fields_that_a_script_does_not_read() {
    let cluster = Cluster::dev("");
    cluster.create(&[("fares", 1), ("zones", 1)]);
    cluster.sandbox.write(
        "fares.sql",
        "CREATE STREAM fares (zone STRING, amount DOUBLE) WITH (kafka_topic = 'fares', value_format = 'JSON');
         CREATE TABLE zones (id STRING PRIMARY KEY, city STRING) WITH (kafka_topic = 'zones', value_format = 'JSON');
         CREATE STREAM paid AS SELECT zone, city, amount FROM fares JOIN zones ON zone = id;",
    );
    cluster.sandbox.write("zones.csv", "id,city\nz,Oslo\n");
    cluster.sandbox.write("fares.csv", "id,zone,amount\na,z,1.5\n");
    let fare = |id| json!({"id": id, "zone": "z", "amount": 1.5});
    let pairs = |lines: Vec<Value>| Vec::from_iter(lines.iter().map(|line| json!([line["key"], line["value"]])));
    let offline = cluster.sandbox.run("run fares.sql --input fares=fares.csv --input zones=zones.csv --key id");
    assert_eq!(pairs(offline.ok().records()), [json!(["z", {"CITY": "Oslo", "AMOUNT": 1.5}])]);

    cluster.run("submit fares.sql").ok();
    cluster.run("produce fares fares.csv --key id").ok();
    cluster.start("produce fares - --key id").typing(&fare("b").to_string()).finish().ok();
    assert_eq!(pairs(cluster.consume("fares")), ["a", "b"].map(|id| json!([id, fare(id)])));
}

#[test]
fn a_topic_has_a_topologys_formats_before_a_scripts_and_then_the_first_by_name() {
    let cluster = Cluster::dev("");
    cluster.create(&[("in", 1)]);
    let script = "CREATE STREAM s (n INT) WITH (kafka_topic = 'in', value_format = 'DELIMITED');
                  CREATE STREAM copy AS SELECT * FROM s;";
    cluster.sandbox.write("a.sql", script);
    cluster.run("submit a.sql").ok();
    for (name, format, chosen) in [("c", "json", "json"), ("b", "string", "string"), ("d", "bytes", "string")] {
        cluster.submit(&format!(
            "application: {name}\nsources: {{in: {{stream: in, value_format: {format}}}}}\n\
             pipelines: {{copy: {{from: in, to: {name}}}}}"
        ));
        assert_eq!(cluster.run("topics describe in --json").json()["formats"]["value"], chosen);
    }
}
