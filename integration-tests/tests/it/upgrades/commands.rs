//! `rollback`, `pause`, `resume`, `reset`, `skip`, `--adopt` and `--from-group`.

use serde_json::json;

use super::{await_trouble, counting, counts, events, start_counting};
use crate::harness::Cluster;

const REKEYED: &str = "select_key: key || '',";

#[test]
fn versions_are_listed_rolled_back_paused_and_reset() {
    let cluster = Cluster::on_kafka(1);
    start_counting(&cluster, 2, REKEYED);
    cluster.run("rollback $app").refused(&["no other definition"]);
    cluster.submit(&counting(&format!("filter: key <> 'b', {REKEYED}")));
    cluster.produce("$in", events("b a"));
    cluster.await_table("$out", &counts(&[("a", 4)]));
    cluster.await_status("$app", "it has read all", |status| status["summary"]["lag"] == 0);

    assert_eq!(cluster.run("pause $app --json").json()["state"], "paused");
    cluster.produce("$in", events("a b"));
    cluster.await_status("$app", "its lag shows what it has not fetched", |status| status["summary"]["lag"] == 2);
    assert_eq!(cluster.run("rollback $app --json").json()["version"], 3);
    assert_eq!(cluster.run("query $app counts a").records()[0]["value"], 4);
    assert_eq!(cluster.run("why $app --json").json()["findings"][0]["cause"], "paused");
    cluster.run("resume $app").ok();
    cluster.await_table("$out", &counts(&[("a", 5), ("b", 1)]));

    let asked = cluster.start("reset $app --to earliest").typing("n\n").finish();
    assert!(!asked.status.success() && asked.stderr.contains("store counts"), "{}", asked.stderr);
    cluster.run("reset $app --to earliest --yes").ok();
    cluster.await_table("$out", &counts(&[("a", 5), ("b", 2)]));
    cluster.run("reset $app --to latest --yes").ok();
    assert_eq!(cluster.run("query $app counts").records(), [json!(null); 0]);
    cluster.produce("$in", events("a"));
    cluster.await_table("$out", &counts(&[("a", 1), ("b", 2)]));

    let versions = cluster.run("versions $app --json").json()["versions"].clone();
    let origins: Vec<_> = versions.as_array().unwrap().iter().map(|it| it["origin"].as_str().unwrap()).collect();
    assert_eq!(origins, ["submitted", "submitted", "rolled back to version 1", "reset to earliest", "reset to latest"]);
}

#[test]
fn of_two_submits_at_once_each_is_a_whole_version_or_is_refused() {
    let cluster = Cluster::dev("");
    start_counting(&cluster, 2, REKEYED);
    let start = |limit: u32| {
        cluster
            .sandbox
            .write(&format!("{limit}.yaml"), cluster.name(&counting(&format!("filter: value.n < {limit}, {REKEYED}"))));
        cluster.start(&format!("submit {limit}.yaml --no-wait"))
    };
    let (accepted, refused): (Vec<_>, Vec<_>) =
        [5, 6, 7].map(start).map(|it| it.finish()).into_iter().partition(|it| it.status.success());
    refused.iter().for_each(|submit| submit.refused(&["is taking over"]));
    cluster.await_status("$app", "all that were accepted have run", |status| {
        status["summary"]["version"] == 1 + accepted.len() && status["summary"]["state"] == "running"
    });
    cluster.produce("$in", events("a"));
    cluster.await_table("$out", &counts(&[("a", 4)]));
}

#[test]
fn a_failed_record_is_skipped_or_left_to_a_version_that_handles_it() {
    let cluster = Cluster::dev("");
    let dividing = |by: &str| counting(&format!("repartition: {{name: r}}, peek: key, filter: 1 / {by} > 0,"));
    cluster.create(&[("$in", 1)]);
    cluster.submit(&dividing("value.n"));
    cluster.run("skip $app").refused(&["no task"]);
    let zero = || json!({"key": "a", "value": {"n": 0}});
    cluster.produce("$in", [events("a"), vec![zero()], events("a"), vec![zero()], events("a")].concat());
    await_trouble(&cluster, "division by zero");
    cluster.await_table("$out", &counts(&[("a", 1)]));
    assert!(cluster.run("skip $app").ok().stdout.contains("r.repartition"));
    cluster.await_table("$out", &counts(&[("a", 2)]));

    await_trouble(&cluster, "division by zero");
    let mended = dividing("(value.n + 1)");
    let stuck = cluster.try_submit(&mended, "");
    assert!(!stuck.status.success() && stuck.stderr.contains("--no-drain"), "{}", stuck.stderr);
    cluster.try_submit(&mended, "--no-drain").ok();
    cluster.await_table("$out", &counts(&[("a", 4)]));
}

#[test]
fn a_new_cluster_adopts_an_application_and_another_starts_from_its_offsets() {
    let mut lost = Cluster::on_kafka(1);
    start_counting(&lost, 2, REKEYED);
    let heir = Cluster::on_kafka(1);
    heir.sandbox.write("app.yaml", lost.name(&counting(REKEYED)));
    heir.run("submit app.yaml").refused(&["--adopt"]);

    // Its worker lives on, as it would after the loss of the coordinators' hosts.
    lost.kill_coordinator();
    heir.run("submit app.yaml --adopt").ok();
    let (input, output) = (lost.name("$in"), lost.name("$out"));
    heir.produce(&input, events("a b"));
    heir.await_table(&output, &counts(&[("a", 4), ("b", 1)]));

    heir.run(&format!("pause {}", lost.name("$app"))).ok();
    heir.produce(&input, events("b c"));
    let successor = counting("").replace("$in", &input);
    heir.try_submit(&successor, "--from-group nobody").refused(&["has no offsets"]);
    heir.try_submit(&successor, &format!("--from-group {}", lost.name("$app"))).ok();
    heir.await_table("$out", &counts(&[("b", 1), ("c", 1)]));
    assert_eq!(heir.consume(&output).iter().filter(|record| record["value"] == 4).count(), 1);
}

#[test]
fn a_query_waits_until_a_reset_has_read_as_much_as_before() {
    let cluster = Cluster::dev("");
    start_counting(&cluster, 2, "select_key: key || '',");
    // The pause outlasts the reset, so the new store stays empty for now.
    cluster.run("pause $app").ok();
    cluster.run("reset $app --to earliest --yes").ok();
    let mut query = cluster.start("query $app counts a");
    cluster.await_status("$app", "its tasks run", |status| status["summary"]["running"] == 4);
    assert_eq!(query.ended(), None, "{}", query.stdout());
    cluster.run("resume $app").ok();
    assert_eq!(Vec::from_iter(query.finish().records().iter().map(|row| &row["value"])), [3]);
}
