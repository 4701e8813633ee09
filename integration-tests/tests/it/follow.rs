//! `query --follow`, and the filters of `consume`.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;

use rillway_proto::admin::{AdminClient, RowChanges, RowsQuery};
use serde_json::{Value, json};

use crate::harness::{Cluster, Feed, Process, eventually, last_values};

const COUNTING: &str = "
application: $app
cache: 0
sources: {events: {stream: $events}, pads: {table: $pads}}
pipelines: {totals: {from: events, steps: [group_by: key, count: {store: totals, repartition: {partitions: 2}}]}}
";

/// The whole lines that a running command has printed.
fn printed(process: &Process) -> Vec<Value> {
    let text = process.stdout();
    text.split_inclusive('\n').filter(|line| line.ends_with('\n')).map(|line| line.parse().unwrap()).collect()
}

#[test]
fn a_follower_sees_every_change_once_through_a_move_and_kills_and_a_slow_one_is_cut_off() {
    // Each partition takes several pages, and the keys keep changing while those are read.
    const KEYS: usize = 6_000;
    const PADS: usize = 300;
    let mut cluster = Cluster::with_lease(3, "2s");
    cluster.create(&[("$events", 2), ("$pads", 1)]);
    let event = |number: usize| json!({"key": format!("k{}", number % KEYS), "value": 1});
    cluster.produce("$events", (0..KEYS).map(event));
    let pad = "x".repeat(50_000);
    cluster.produce("$pads", (0..PADS).map(|key| json!({"key": format!("p{key:03}"), "value": pad})));
    cluster.submit(COUNTING);
    let mut slow = TcpStream::connect(&cluster.address).unwrap();
    let request =
        format!("GET /api/v1/applications/$app/stores/pads/changes HTTP/1.0\r\nHost: {}\r\n\r\n", cluster.address);
    slow.write_all(cluster.name(&request).as_bytes()).unwrap();

    let hot = move |number: usize| event(number % 20 * 307);
    let feed = Feed::start(cluster.start("produce $events - --records"), (0..).map(move |at| hot(at).to_string()));
    eventually("every key has a row", || cluster.run("query $app totals").records().len(), |rows| *rows == KEYS);
    let follower = cluster.start("query $app totals --follow");
    let await_changes = || {
        let before = printed(&follower).len().max(KEYS);
        eventually("changes arrive", || printed(&follower).len(), |lines| *lines > before + 40);
    };
    let (client, application) = (AdminClient::new([&cluster.address]).unwrap(), cluster.name("$app"));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let owner = || {
        let rows = runtime.block_on(client.query(&application, "totals", &RowsQuery::default()));
        rows.unwrap().served.remove(0).worker.0
    };
    await_changes();
    cluster.run(&format!("drain {}", owner())).ok();
    await_changes();
    cluster.stop_worker(&owner(), libc::SIGKILL);
    await_changes();

    eventually("the slow follower is cut off", || cluster.coordinator().logged("is cut off"), Option::is_some);
    let mut text = String::new();
    slow.read_to_string(&mut text).unwrap();
    let (events, end) = text.split_once("event: end\n").expect("the last event says why");
    assert!(end.contains("took nothing"), "{end}");
    let data = events.lines().filter_map(|line| line.strip_prefix("data: "));
    let mut events: Vec<RowChanges> = data.map(|data| serde_json::from_str(data).unwrap()).collect();
    let query = RowsQuery { after: events.last().map(|last| last.next.clone()), ..RowsQuery::default() };
    let mut resumed = client.follow(&application, "pads", query).unwrap();
    while events.iter().map(|event| event.rows.len()).sum::<usize>() < PADS {
        events.push(runtime.block_on(resumed.next()).unwrap());
    }
    let keys = events.iter().flat_map(|event| &event.rows).map(|row| row.get().parse::<Value>().unwrap()["key"].take());
    assert_eq!(Vec::from_iter(keys), Vec::from_iter((0..PADS).map(|key| json!(format!("p{key:03}")))));

    let sent = feed.stop();
    cluster.restart_coordinator(libc::SIGKILL);
    cluster.produce("$events", (sent..sent + 20).map(hot));
    let records = (0..KEYS).map(event).chain((0..sent + 20).map(hot));
    let mut expected = BTreeMap::<_, u64>::new();
    records.for_each(|record| *expected.entry(record["key"].to_string()).or_default() += 1);
    let seen = || {
        let mut last = BTreeMap::new();
        for line in printed(&follower) {
            let count = line["value"].as_u64().unwrap();
            let before = last.insert(line["key"].to_string(), count);
            assert!(before.is_none_or(|before| before < count), "{line} came after {before:?}");
        }
        expected.iter().filter(|(key, count)| last.get(*key) != Some(count)).count()
    };
    eventually("every key's last value is seen", seen, |missing| *missing == 0);
    assert_eq!(follower.stderr(), "");
}

#[test]
fn following_shows_deletions_newest_versions_and_a_store_that_was_replaced() {
    const TABLES: &str = "
application: $app
sources: {prices: {table: $prices, versioned: 1h}, names: {global_table: $names}}
pipelines:
  by_price: {from: prices, steps: [to_stream, group_by: value, count: {store: by_price, repartition: {partitions: 1}}]}
";
    let cluster = Cluster::dev("");
    cluster.create(&[("$prices", 2), ("$names", 1)]);
    let price = |key: &str, value: Value, second: i64| json!({"key": key, "value": value, "timestamp": second * 1000});
    cluster.produce("$prices", [price("a1", json!(10), 5), price("a2", json!(20), 5), price("b", json!(30), 5)]);
    cluster.submit(TABLES);
    let [prices, counts] = ["prices --prefix a", "by_price 20"].map(|it| cluster.start(&format!("query $app {it} -f")));
    let values = |of: &Process| Vec::from_iter(printed(of).iter().map(|line| line["value"].as_i64()));
    eventually("the rows are printed", || values(&prices).len() + values(&counts).len(), |lines| *lines == 3);
    let late = price("a1", json!(1), 1);
    cluster
        .produce("$prices", [late, price("b", json!(31), 6), price("a1", json!(11), 6), price("a2", Value::Null, 6)]);
    eventually("the changes are printed", || values(&prices).len(), |lines| *lines >= 4);
    assert_eq!(last_values(&printed(&prices)), [(("a1".into(), None), json!(11))].into());
    assert!(!values(&prices).contains(&Some(1)));

    cluster.submit(&TABLES.replace("partitions: 1", "partitions: 3"));
    eventually("the rows come again", || values(&counts), |seen| *seen == [Some(1); 2]);
    assert!(counts.stderr().contains("was replaced"));
    cluster.run("query $app names --follow").refused(&["no changelog"]);
    cluster.run("query $app prices --follow --since 0").refused(&["no windows"]);

    let consume = |flags: &str| {
        let mut values = Vec::from_iter(
            cluster.run(&format!("consume $prices {flags}")).records().iter().flat_map(|it| it["value"].as_i64()),
        );
        values.sort();
        values
    };
    assert_eq!(consume("--since 5000 --until 5000"), [10, 20, 30]);
    assert_eq!(consume("--since 1970-01-01T00:00:06Z --where key='b'"), [31]);
    assert_eq!(consume("--final --where value<31"), [11]);
    assert_eq!(consume("--since 9000"), [0; 0]);
    cluster.run("consume $prices --where key+1>0").refused(&["--where fails at offset 0"]);
    cluster.run("consume $prices --where valeu>0").refused(&["--where", "valeu"]);
}
