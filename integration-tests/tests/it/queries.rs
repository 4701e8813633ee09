//! Reading stores, at rest and while their tasks move.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::harness::{Cluster, Feed, eventually};

const STORES: &str = "
application: $app
sources:
  events: {stream: $events}
  prices: {table: $prices, versioned: 1h}
  names: {global_table: $names}
pipelines:
  totals: {from: events, steps: [group_by_key, count: {store: totals}]}
  numbered: {from: events, steps: [group_by: value, count: {store: numbered}]}
  windows: {from: events, steps: [group_by_key, count: {store: windows, window: {tumbling: 10s, grace: 1h}}]}
  sessions: {from: events, steps: [group_by_key, count: {store: sessions, window: {session: 15s, grace: 1h}}]}
";

#[test]
fn keys_ranges_prefixes_windows_sessions_and_versions_are_found_across_partitions() {
    let cluster = Cluster::dev("--workers 2");
    cluster.create(&[("$events", 4), ("$prices", 4), ("$names", 2)]);
    let record = |key: &str, value: i64, second: i64| json!({"key": key, "value": value, "timestamp": second * 1000});
    let many = (0..50).map(|number| record(&format!("k{number:02}"), number - 5, 1));
    cluster.produce("$events", many.chain([record("a", 0, 1), record("a", 0, 12), record("a", 0, 40)]));
    cluster.produce("$prices", [record("a", 10, 1), record("a", 20, 5)]);
    cluster.produce("$names", [record("a", 7, 1)]);
    cluster.submit(STORES);
    let field = |arguments: &str, name: &str| -> Value {
        cluster.run(&format!("query $app {arguments}")).records().iter().map(|row| row[name].clone()).collect()
    };
    for (arguments, name, expected) in [
        ("totals a", "value", json!([3])),
        ("totals --prefix k4 --limit 3", "key", json!(["k40", "k41", "k42"])),
        ("totals --from k08 --to k11", "key", json!(["k08", "k09", "k10", "k11"])),
        ("numbered --from -2 --to 1", "value", json!([1, 1, 4, 1])),
        ("numbered -5", "key", json!([-5])),
        ("windows a --since 10000", "window", json!([{"start": 10000, "end": 20000}, {"start": 40000, "end": 50000}])),
        ("sessions a --until 1970-01-01T00:00:30Z", "window", json!([{"start": 1000, "end": 12000}])),
        ("prices a", "value", json!([20])),
        ("prices a --as-of 4999", "value", json!([10])),
        ("names a", "value", json!([7])),
        ("totals nobody", "value", json!([])),
    ] {
        eventually(&format!("`{arguments}` gives {expected}"), || field(arguments, name), |found| *found == expected);
    }
    cluster.run("query $app totals a --as-of 5").refused(&["not `versioned`"]);

    let (mut keys, mut after) = (Vec::new(), Some(String::new()));
    while let Some(cursor) = after {
        let page = get(&cluster.address, &cluster.name("$app"), &format!("totals?limit=7{cursor}"));
        keys.extend(page["rows"].as_array().unwrap().iter().map(|row| row["key"].as_str().unwrap().to_owned()));
        after = page["next"].as_str().map(|next| format!("&after={next}"));
    }
    assert!(keys.len() == 51 && keys.is_sorted_by(|a, b| a < b), "{keys:?}");
}

fn get(address: &str, application: &str, rest: &str) -> Value {
    let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    let response =
        client.get(format!("http://{address}/api/v1/applications/{application}/stores/{rest}")).send().unwrap();
    assert!(response.status().is_success(), "{rest}: {}", response.text().unwrap());
    response.json().unwrap()
}

/// Ends the polling even if the test fails.
struct Raise<'a>(&'a AtomicBool);

impl Drop for Raise<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

#[test]
fn a_key_is_never_missing_or_older_through_a_drain_a_failover_and_an_upgrade() {
    const COUNTING: &str = "
application: $app
guarantee: exactly_once
standbys: 1
sources: {events: {stream: $events}}
pipelines: {totals: {from: events, steps: [group_by_key, count: {store: totals}]}}
";
    let mut cluster = Cluster::on_kafka(3);
    cluster.create(&[("$events", 1)]);
    cluster.submit(COUNTING);
    let lines = std::iter::repeat(json!({"key": "a", "value": 1}).to_string());
    let feed = Feed::start(cluster.start("produce $events - --records"), lines);
    let (address, application, done) = (cluster.address.clone(), cluster.name("$app"), AtomicBool::new(false));
    let look = |standby: bool| get(&address, &application, &format!("totals?key=a&standby={standby}"));
    eventually(
        "a standby answers, and says so",
        || look(true),
        |page| page["served"][0]["standby"]["lag"].is_u64() && page["rows"][0]["value"].is_u64(),
    );
    let polled = Mutex::new(BTreeSet::<String>::new());
    let await_growth = |on_other_than: &Value| {
        let first =
            eventually("another worker answers", || look(false), |page| page["served"][0]["worker"] != *on_other_than);
        eventually("the count grows", || look(false), |page| page["rows"][0]["value"] != first["rows"][0]["value"]);
        let worker = first["served"][0]["worker"].clone();
        let name = worker.to_string();
        eventually("it has answered the poller too", || polled.lock().unwrap().contains(&name), |has| *has);
        worker
    };
    std::thread::scope(|scope| {
        let poller = scope.spawn(|| {
            let mut last = (0, 0);
            while !done.load(SeqCst) {
                let page = look(false);
                let (count, served) =
                    (page["rows"][0]["value"].as_u64().expect("the key is there"), &page["served"][0]);
                let now = (count, served["position"][0].as_u64().unwrap());
                assert!(
                    now.0 >= last.0 && now.1 >= last.1 && served["standby"].is_null(),
                    "after {last:?} came {page}"
                );
                polled.lock().unwrap().insert(served["worker"].to_string());
                last = now;
                std::thread::sleep(std::time::Duration::from_millis(2));
            }
        });
        let raise = Raise(&done);
        let first = await_growth(&Value::Null);
        cluster.run(&format!("drain {}", first.as_str().unwrap())).ok();
        let second = await_growth(&first);
        cluster.stop_worker(second.as_str().unwrap(), libc::SIGKILL);
        await_growth(&second);
        cluster.submit(&COUNTING.replace("group_by_key", "filter: value > 0, group_by_key"));
        await_growth(&Value::Null);
        drop(raise);
        poller.join().unwrap();
    });
    assert_eq!(polled.lock().unwrap().len(), 3);
    let sent = feed.stop();
    eventually("all is counted", || look(false), |page| page["rows"][0]["value"] == sent);
}
