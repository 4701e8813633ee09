//! A cluster of the previous release becomes one of this release, on Kafka and under load. Run by `make upgrade`.

#[allow(dead_code, unused_imports, reason = "the other tests need more of it")]
#[path = "../it/harness/mod.rs"]
mod harness;
mod servers;
mod shop;

use std::process::Command;
use std::time::Duration;

use rillway_log::{Committed, Log, ProducerOptions, Transaction};
use rillway_record::{Offset, Outbox, Partition, Partitioner, RawRecord, Route, TopicPartition, time};
use serde_json::{Value, json};

use crate::harness::{Table, eventually, last_values};
use crate::servers::Release::{Current, Previous};
use crate::servers::Servers;
use crate::shop::{Load, await_exact_results, await_progress};

#[test]
fn restarting_one_server_at_a_time_loses_and_repeats_nothing() {
    let mut servers = Servers::found(3);
    ["w1", "w2", "w3"].iter().for_each(|name| servers.restart_worker(name, Previous.rillway()));
    shop::create_inputs(&servers.cluster);
    ["$shop", "$paused"].iter().for_each(|application| shop::submit(&servers, application, ""));
    let load = Load::start(&servers.cluster);
    await_progress(&servers.cluster, "$paused");
    servers.cluster.run("pause $paused").ok();

    for number in 0..3 {
        servers.restart_coordinator(number, Current);
        await_progress(&servers.cluster, "$shop");
    }
    servers.restart_worker("w1", Current.rillway());
    await_progress(&servers.cluster, "$shop");
    let status = servers.cluster.run("status $shop --json").json();
    assert_eq!(status["summary"]["version"], 1);
    assert!(status["tasks"].as_array().unwrap().iter().all(|task| task["owner"] != "w1"));
    let another =
        "{application: $another, sources: {all: {stream: $orders}}, pipelines: {copy: {from: all, to: $copy}}}";
    servers.cluster.try_submit(another, "").refused(&["is being upgraded", "the workers, such as"]);

    // So far, a coordinator can go back.
    for release in [Previous, Current] {
        servers.restart_coordinator(1, release);
        await_progress(&servers.cluster, "$shop");
    }

    servers.restart_worker("w2", Current.rillway());
    servers.await_handover("$shop", "running");
    await_progress(&servers.cluster, "$shop");
    servers.restart_worker("w3", Current.rillway());
    await_progress(&servers.cluster, "$shop");
    servers.await_handover("$paused", "paused");
    servers.cluster.run("resume $paused").ok();

    let orders = load.stop();
    for application in ["$shop", "$paused"] {
        await_exact_results(&servers.cluster, application, orders);
        let summary = &servers.cluster.run(&format!("status {application} --json")).json()["summary"];
        assert_eq!(summary["guarantee"], json!(rillway_plan::Guarantee::default()));
    }
}

#[test]
fn what_crashed_workers_left_unread_is_processed_once_by_the_new_ones() {
    let mut servers = Servers::found(1);
    ["w1", "w2"].iter().for_each(|name| servers.restart_worker(name, Previous.rillway()));
    shop::create_inputs(&servers.cluster);
    // A repartition record is read only after its commit, and its reader commits a whole interval later.
    shop::submit(&servers, "$shop", "guarantee: exactly_once\ncommit_interval: 1s\n");
    let load = Load::start(&servers.cluster);
    await_progress(&servers.cluster, "$shop");

    ["w1", "w2"].iter().for_each(|name| servers.kill(name));
    ["w1", "w2"].iter().for_each(|name| servers.restart_worker(name, Current.rillway()));
    servers.cluster.await_status("$shop", "the new workers refuse the old plan", |status| {
        status["summary"]["trouble"].as_str().is_some_and(|trouble| trouble.contains("another release"))
    });
    servers.restart_coordinator(0, Current);
    servers.await_handover("$shop", "running");
    await_progress(&servers.cluster, "$shop");
    await_exact_results(&servers.cluster, "$shop", load.stop());
}

#[test]
fn repartition_topics_become_this_releases_unless_that_would_cost_a_store() {
    // Each update of the count shows, so this release does not combine records before their repartition.
    let moves = "{application: $moves, sources: {payments: {stream: $payments}},
        pipelines: {main: {from: payments, to: $received,
          steps: [group_by: value.to, count: {store: received}, to_stream, filter: value > 0]}}}";
    // One table is read before and after a repartition, so this release would keep a copy of it.
    let stays = "{application: $stays, sources: {payments: {stream: $payments}, names: {table: $names}},
        pipelines: {main: {from: payments, to: $named,
          steps: [join: {with: names, value: {payer: right, to: left.to}}, select_key: value.to,
                  join: {with: names, store: payee, value: {payer: left.payer, payee: right}}]}}}";
    let mut servers = Servers::found(1);
    servers.restart_worker("w1", Previous.rillway());
    servers.cluster.create(&[("$payments", 2), ("$names", 2)]);
    let names = [("a", "Ada"), ("b", "Bo"), ("c", "Cy")];
    servers.cluster.produce("$names", names.map(|(key, name)| json!({"key": key, "value": name, "timestamp": 1})));
    for topology in [moves, stays] {
        servers.cluster.sandbox.write("old.yaml", servers.cluster.name(topology));
        servers.run(Previous.rillway(), "submit old.yaml");
    }
    let pay_bo = |servers: &Servers, (key, payer): (&str, &str), count: u32| {
        servers.cluster.produce("$payments", [json!({"key": key, "value": {"to": "b"}})]);
        let row = |value| Table::from([(("b".into(), None), value)]);
        servers.cluster.await_table("$received", &row(json!(count)));
        servers.cluster.await_table("$named", &row(json!({"payer": payer, "payee": "Bo"})));
    };
    pay_bo(&servers, names[0], 1);

    servers.restart_coordinator(0, Current);
    servers.restart_worker("w1", Current.rillway());
    let cluster = &servers.cluster;
    cluster.await_status("$moves", "a second version follows the handover", |status| status["summary"]["version"] == 3);
    let (events, advice) = (|| cluster.run("events").ok().stdout, cluster.name("After `rillway reset $stays`"));
    eventually("an event says what a reset would gain", events, |events| events.contains(&advice));
    pay_bo(&servers, names[2], 2);

    let inherits = |application| {
        cluster.run(&format!("status {application} --json")).json()["layout"]["has_inherited_topics"].clone()
    };
    cluster.submit(&stays.replace("steps: [", "steps: [filter: value.to IS NOT NULL, "));
    pay_bo(&servers, names[0], 3);
    assert_eq!([inherits("$moves"), inherits("$stays")], [false, true]);
    cluster.run("reset $stays --to latest --yes").ok();
    pay_bo(&servers, names[1], 4);
    assert_eq!(inherits("$stays"), false);
}

#[test]
fn rows_that_librdkafkas_partitioner_placed_are_counted_on() {
    let mut servers = Servers::found(1);
    servers.restart_worker("w1", Previous.rillway());
    servers.cluster.create(&[("$votes", 3)]);
    let topology = "{application: $poll, sources: {votes: {stream: $votes}}, pipelines: {
        voters: {from: votes, steps: [group_by_key, count: {store: voters}], to: $voters},
        tally: {from: votes, steps: [group_by: value, count: {store: tally}, to_stream, filter: value > 0], to: $tally}}}";
    servers.cluster.sandbox.write("old.yaml", servers.cluster.name(topology));
    servers.run(Previous.rillway(), "submit old.yaml");
    let voters: Vec<_> = (0..12).map(|number| format!("voter-{number}")).collect();
    let hold_round = |Servers { cluster, .. }: &Servers, round: usize| {
        let (topic, mut votes) = (cluster.name("$votes").into(), Outbox::default());
        for key in voters.iter().map(String::as_bytes) {
            let home = (0..3).map(Partition).find(|partition| Partitioner::Crc32.allows(key, *partition, 3)).unwrap();
            votes.push(&topic, Route::To(home), RawRecord::new(Some(key), Some(br#""aye""#), time::now()));
        }
        let options = ProducerOptions { name: "votes".into(), transaction: None, buffer_bytes: 1 << 20 };
        let mut producer = cluster.log().producer(options).unwrap();
        producer.send(&votes).and_then(|()| producer.flush()).unwrap();
        cluster.await_table("$voters", &voters.iter().map(|voter| ((voter.clone(), None), json!(round))).collect());
        cluster.await_table("$tally", &Table::from([(("aye".into(), None), json!(round * voters.len()))]));
    };
    hold_round(&servers, 1);

    servers.restart_coordinator(0, Current);
    hold_round(&servers, 2);
    servers.restart_worker("w1", Current.rillway());
    hold_round(&servers, 3);
    let layout = || servers.cluster.run("status $poll --json").json()["layout"]["has_inherited_topics"].clone();
    eventually("it has this release's topics", layout, |is_inherited| *is_inherited == false);
    hold_round(&servers, 4);
}

#[test]
fn a_join_that_moved_a_versioned_table_goes_on_and_gets_its_history_by_a_rebuild() {
    let mut servers = Servers::found(1);
    servers.restart_worker("w1", Previous.rillway());
    servers.cluster.create(&[("$rates", 1), ("$payments", 1)]);
    let topology =
        "{application: $app, sources: {rates: {table: $rates, versioned: 1h}, payments: {stream: $payments}},
        pipelines: {priced: {from: payments, to: $priced, steps: [
            join: {with: rates, store: priced, repartition: {partitions: 2}, value: right}]}}}";
    let began = time::now() - 60_000;
    let at = |millis: i64, value: &str| json!({"key": "eur", "value": value, "timestamp": began + millis});
    servers.cluster.produce("$rates", [at(1000, "earlier"), at(3000, "later")]);
    servers.cluster.sandbox.write("old.yaml", servers.cluster.name(topology));
    servers.run(Previous.rillway(), "submit old.yaml");
    let mut expected = Vec::new();
    let mut pay = |Servers { cluster, .. }: &Servers, millis, rate: &str| {
        cluster.produce("$payments", [at(millis, "payment")]);
        expected.push(json!(rate));
        let rates = || Vec::from_iter(cluster.consume("$priced").iter().map(|it| it["value"].clone()));
        eventually("the payment has its rate", rates, |rates| *rates == expected);
    };
    let rows = || servers.cluster.run("query $app priced.right.copy").stdout;
    eventually("the rates have moved", rows, |rows| rows.contains("later"));
    pay(&servers, 4000, "later");

    servers.restart_coordinator(0, Current);
    servers.restart_worker("w1", Current.rillway());
    servers.await_handover("$app", "running");
    pay(&servers, 5000, "later");
    servers.cluster.try_submit(topology, "--rebuild").ok();
    pay(&servers, 2000, "earlier");
}

#[test]
fn a_rust_application_goes_on_once_it_is_built_again_and_can_be_rolled_back() {
    let mut servers = Servers::found(1);
    let count_once = |servers: &Servers, expected: &str| {
        servers.cluster.run("produce $in word.jsonl --records --value-format string").ok();
        let counts = || servers.cluster.run("consume $out --value-format string").records();
        eventually("the word is counted", counts, |counts| counts.last().is_some_and(|it| it["value"] == expected));
    };
    servers.cluster.sandbox.write("word.jsonl", r#"{"key": "k", "value": "word"}"#);
    servers.cluster.create(&[("$in", 2)]);
    servers.restart_worker("stock", Previous.rillway());
    servers.restart_worker("own", Previous.application(&servers.cluster, "1"));
    servers.run(Previous.application(&servers.cluster, "1"), "submit $app");
    count_once(&servers, "1 by 1");

    servers.restart_coordinator(0, Current);
    count_once(&servers, "2 by 1");
    // The stock worker stays old, and must not hold this application back.
    servers.restart_worker("own", Current.application(&servers.cluster, "1"));
    servers.await_handover("$app", "running");
    count_once(&servers, "3 by 1");

    servers.restart_worker("next", Current.application(&servers.cluster, "2"));
    servers.run(Current.application(&servers.cluster, "2"), "submit $app");
    count_once(&servers, "4 by 2");
    servers.cluster.run("rollback $app --to 1").ok();
    count_once(&servers, "5 by 1");
}

#[test]
fn a_rust_table_that_had_no_changelog_gets_one_with_the_rows_that_it_had_read() {
    let mut servers = Servers::found(1);
    let (cluster, prefix) = (&servers.cluster, servers.cluster.name("$"));
    cluster.run("topics create $customers --partitions 1 --compact").ok();
    cluster.create(&[("$orders", 1)]);
    let customers = [
        ("kept", json!({"name": "Ida"})),
        ("left", json!({"name": "Max"})),
        ("left", Value::Null),
        ("unfit", json!(7)),
    ];
    cluster.produce("$customers", customers.map(|(key, value)| json!({"key": key, "value": value})));

    // A Rust version whose code is gone, with the layout that 0.1.0 makes for a table, and its offset after all four records.
    cluster.sandbox.write("old.yaml", cluster.name("{application: $shop, sources: {customers: {table: $customers}}}"));
    servers.run(Previous.rillway(), "submit old.yaml --no-wait");
    let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    let route = format!("http://{}/api/v1/applications", cluster.address);
    let layout = client.get(format!("{route}/{prefix}shop")).send().unwrap().json::<Value>().unwrap()["layout"].take();
    assert_eq!(layout["stores"][0]["source_topic"], cluster.name("$customers"));
    servers.run(Previous.rillway(), "delete $shop --yes");
    let earlier = json!({"topology": {"rust": {"version": "earlier", "layout": layout}}});
    client.post(route).json(&earlier).send().unwrap().error_for_status().unwrap();
    let transaction =
        Transaction { id: prefix.clone(), group: cluster.name("$shop"), timeout: Duration::from_secs(60) };
    let options = ProducerOptions { name: "earlier".into(), transaction: Some(transaction), buffer_bytes: 1 << 20 };
    let read = Committed { offset: Offset(4), metadata: String::new() };
    let place = TopicPartition::new(cluster.name("$customers"), Partition(0));
    cluster.log().producer(options).unwrap().commit(&[(place, read)]).unwrap();

    servers.restart_coordinator(0, Current);
    let orders = || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_orders-under-test"));
        command.env("ORDERS_PREFIX", &prefix);
        command
    };
    servers.restart_worker("own", orders());
    eventually("the level is raised", || servers.cluster.run("events").ok().stdout, |it| it.contains("format level"));
    servers.run(orders(), "submit $shop");
    let rows = last_values(&servers.cluster.run("query $shop customers").records());
    assert_eq!(rows, [(("kept".into(), None), json!({"name": "Ida"}))].into());
}
