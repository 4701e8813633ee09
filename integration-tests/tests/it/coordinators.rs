//! Workers keep in touch with a cluster whose coordinators change.

use serde_json::json;

use crate::harness::{Cluster, Table, brokers, eventually, free_address};

#[test]
fn a_worker_learns_of_later_coordinators_and_remembers_them() {
    let mut cluster = Cluster::on_kafka(1);
    let (first, later) = (cluster.address.clone(), [free_address(), free_address()]);
    let _later = [0, 1].map(|number| {
        let flags = format!("--brokers {} --lease 10s --join {first} --listen {}", brokers(), later[number]);
        cluster.sandbox.serve(&format!("coordinator {flags} --data-dir later-{number}"))
    });
    cluster.create(&[("$rings", 2)]);
    cluster.submit(
        "{application: $bell, sources: {rings: {stream: $rings}},
          pipelines: {tally: {from: rings, steps: [group_by_key, count: {store: tally}], to: $tally}}}",
    );

    cluster.kill_coordinator();
    cluster.address = later.join(",");
    let leader = || cluster.run("status --json").json()["members"].as_array().unwrap().clone();
    eventually("another leads", leader, |members| {
        members.iter().any(|it| it["leader"] == true && it["address"] != first)
    });
    // Only a worker that hears the new leader obeys.
    cluster.run("pause $bell").ok();
    cluster.run("resume $bell").ok();

    cluster.stop_worker("w1", libc::SIGTERM).ok();
    let _worker = cluster.sandbox.serve(&format!("worker --coordinator {first} --data-dir w1"));
    cluster.produce("$rings", [json!({"key": "door", "value": 1})]);
    cluster.await_table("$tally", &Table::from([(("door".into(), None), json!(1))]));
}
