//! 0.1.0 summed fractions as floats, and wrote keys with sorted fields and trimmed numbers. Its rows go
//! on exactly, and under the bytes that their topics already have.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{make_stores_recent, pack, unpacked};
use crate::harness::{Cluster, Sandbox, eventually, free_address, repository};

const TOPICS: [&str; 6] = ["orders", "accounts", "prices", "pairs", "tiers", "copies"];
/// Each as it is in the input, and as 0.1.0 wrote it in a key.
const PRICES: [(&str, &str); 6] = [
    ("1.50", "1.5"),
    ("2.0", "2"),
    ("0.1", "0.1"),
    ("19.99", "19.99"),
    ("25E-2", "0.25"),
    ("0.30000000000000004", "0.30000000000000004"),
];
/// It first comes after the upgrade.
const NEW_PRICE: &str = "7.70";
/// 0.1.0 has summed the first, and left the second partly unread in its repartition topics.
const SUMMED: Range<usize> = 0..60;
const UNREAD: Range<usize> = 60..120;
const AFTER: Range<usize> = 120..200;
const ACCOUNTS: usize = 25;
/// Its key is its own, and it fails the tasks behind the repartitions.
const STOPPER: &str = r#"{"value": {"tenant": "stop", "price": -1, "amount": -1}}"#;

fn cents(id: usize) -> usize {
    id * id * 37 % 10_000
}

fn price(id: usize) -> (&'static str, &'static str) {
    if AFTER.contains(&id) && id.is_multiple_of(10) { (NEW_PRICE, NEW_PRICE) } else { PRICES[id % PRICES.len()] }
}

/// As an order, and as a change to an account.
fn lines(ids: Range<usize>) -> impl Iterator<Item = String> {
    ids.map(|id| {
        let (tenant, price, whole, part) = (id % 5, price(id).0, cents(id) / 100, cents(id) % 100);
        let value = format!(r#"{{"tenant": "t{tenant}", "price": {price}, "amount": {whole}.{part:02}}}"#);
        format!(r#"{{"key": {{"tenant":"t","id":{}.0}}, "value": {value}}}"#, id % ACCOUNTS)
    })
}

/// An account for each price that never changes. Without them a group may be empty for a moment, as
/// partitions are read at different speeds, and its next row would take the spelling of the input.
fn lasting_accounts() -> impl Iterator<Item = String> {
    PRICES.iter().zip(ACCOUNTS..).map(|((price, _), id)| {
        format!(r#"{{"key": {{"id":{id},"tenant":"t"}}, "value": {{"price": {price}, "amount": 0.00}}}}"#)
    })
}

/// The count and the cents under each key's bytes.
fn expected(topic: &str) -> BTreeMap<String, (usize, usize)> {
    let mut rows = BTreeMap::<_, (usize, usize)>::new();
    let first = if matches!(topic, "tiers" | "copies") { AFTER.end - ACCOUNTS } else { 0 };
    for id in first..AFTER.end {
        let (tenant, price) = (id % 5, price(id).1);
        let key = match topic {
            "pairs" if price == NEW_PRICE => format!(r#"{{"tenant":"t{tenant}","price":{price}}}"#),
            "pairs" => format!(r#"{{"price":{price},"tenant":"t{tenant}"}}"#),
            "copies" => format!(r#"{{"id":{},"tenant":"t"}}"#, id % ACCOUNTS),
            _ => price.into(),
        };
        let row = rows.entry(key).or_default();
        *row = (row.0 + 1, row.1 + cents(id));
    }
    for ((_, price), id) in PRICES.iter().zip(ACCOUNTS..) {
        match topic {
            "tiers" => rows.entry((*price).into()).or_default().0 += 1,
            "copies" => _ = rows.insert(format!(r#"{{"id":{id},"tenant":"t"}}"#), (1, 0)),
            _ => {}
        }
    }
    rows
}

fn has_stopped(status: &Value, failures: usize) -> bool {
    let tasks = status["tasks"].as_array().unwrap();
    let (failed, others): (Vec<_>, Vec<_>) = tasks.iter().partition(|task| task["state"] == "failed");
    failed.len() == failures && others.iter().all(|task| task["state"] == "running" && task["figures"]["lag"] == 0)
}

fn write_folder(archive: &Path) {
    let built = Command::new(repository("scripts/previous-release")).arg("rillway").output().unwrap();
    let released = || Command::new(str::from_utf8(&built.stdout).unwrap().trim());
    let (sandbox, address) = (Sandbox::new(), free_address());
    let server = sandbox.serve_with(released(), &format!("dev --data-dir coordinator --listen {address}"));
    let run =
        |arguments: &str| sandbox.start_with(released(), &format!("{arguments} --coordinator {address}")).finish();
    for topic in TOPICS {
        run(&format!("topics create {topic} --partitions 3 --retention forever")).ok();
    }
    sandbox.write("fractions.yaml", fs::read(archive.with_file_name("fractions.yaml")).unwrap());
    run("submit fractions.yaml").ok();
    let produce = |topics: &[&str], lines: Vec<String>, failures| {
        sandbox.write("records.jsonl", lines.join("\n"));
        topics.iter().for_each(|topic| _ = run(&format!("produce {topic} records.jsonl --records")).ok());
        // Figures are as old as the last heartbeat, so they must hold for a while.
        let mut times = 0;
        let look = || {
            times = if has_stopped(&run("status fractions --json").json(), failures) { times + 1 } else { 0 };
            times
        };
        eventually("the tasks have stopped", look, |times| *times > 30);
    };
    produce(&TOPICS[..2], lines(SUMMED).collect(), 0);
    produce(&TOPICS[..1], vec![STOPPER.into()], 2);
    produce(&TOPICS[..2], lines(UNREAD).collect(), 2);
    server.stop(libc::SIGTERM).ok();
    pack(archive, &sandbox);
}

#[test]
fn fractional_sums_and_keys_go_on_in_their_rows_and_partitions() {
    let archive = repository("fixtures/fractions/0.1.0.tar.gz");
    if !archive.exists() {
        write_folder(&archive);
        panic!("{} was missing, and is now written", archive.display());
    }
    let (with_stores, without) = (unpacked(&archive), unpacked(&archive));
    make_stores_recent(&with_stores.path("coordinator/worker-1"));
    fs::remove_dir_all(without.path("coordinator/worker-1")).unwrap();
    for sandbox in [with_stores, without] {
        let cluster = Cluster::dev_in(sandbox);
        let status = cluster.await_status("fractions", "two tasks have failed", |status| has_stopped(status, 2));
        for task in status["tasks"].as_array().unwrap().iter().filter(|task| task["state"] == "failed") {
            cluster.run(&format!("skip fractions --task {}", task["name"].as_str().unwrap())).ok();
        }
        let rows_of = |topic: &str| -> BTreeMap<_, _> {
            let records = cluster.run(&format!("consume {topic} --final --key-format string")).records();
            records.iter().map(|it| (it["key"].as_str().unwrap().to_owned(), it["value"].clone())).collect()
        };
        cluster.produce("accounts", lasting_accounts());
        let counted = || rows_of("tiers").values().map(|row| row["n"].as_u64().unwrap() as usize).sum::<usize>();
        eventually("the lasting accounts are counted", counted, |count| *count == ACCOUNTS + PRICES.len());
        TOPICS[..2].iter().for_each(|topic| cluster.produce(topic, lines(AFTER)));
        for topic in &TOPICS[2..] {
            let row = |(key, (n, cents))| (key, json!({"n": n, "total": cents as f64 / 100.0}));
            let expected: BTreeMap<_, _> = expected(topic).into_iter().map(row).collect();
            eventually(&format!("{topic} holds {expected:?}"), || rows_of(topic), |found| *found == expected);
        }
    }
}
