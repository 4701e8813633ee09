//! An application from `submit` to `delete`, under `dev` and on Kafka.

use serde_json::{Value, json};

use crate::harness::{Cluster, Table, brokers, eventually, last_values};

const WORDS: &str = "
application: $words
guarantee: exactly_once
sources:
  lines: {stream: $lines, value_format: string}
pipelines:
  counts:
    from: lines
    steps:
      - flat_map_values: string_split(value, ' ')
      - group_by: value
      - count: {store: counts}
    to: {topic: $counts, value_format: long}
";

fn say(cluster: &Cluster, lines: &str) {
    cluster.sandbox.write("lines.txt", lines);
    cluster.run("produce $lines lines.txt").ok();
}

fn counts(rows: &[(&str, u64)]) -> Table {
    rows.iter().map(|(word, count)| ((word.to_string(), None), json!(count))).collect()
}

fn own_topics(cluster: &Cluster) -> Vec<String> {
    let topics = cluster.run("topics list --json").json();
    let names = topics.as_array().unwrap().iter().map(|topic| topic["name"].as_str().unwrap());
    names.filter_map(|name| name.strip_prefix(&cluster.name("$"))).map(|name| format!("${name}")).collect()
}

#[test]
fn dev_keeps_topics_applications_and_state_across_restarts() {
    let mut cluster = Cluster::dev("--workers 2");
    cluster.create(&[("$lines", 3)]);
    say(&cluster, "a b\na\n");
    cluster.submit(WORDS);
    cluster.await_table("$counts", &counts(&[("a", 2), ("b", 1)]));

    say(&cluster, "b c\n");
    cluster.restart_coordinator(libc::SIGTERM).ok();
    say(&cluster, "c a\n");
    cluster.await_table("$counts", &counts(&[("a", 3), ("b", 2), ("c", 2)]));

    say(&cluster, "c\n");
    cluster.restart_coordinator(libc::SIGKILL);
    say(&cluster, "d\n");
    let expected = counts(&[("a", 3), ("b", 2), ("c", 3), ("d", 1)]);
    cluster.await_table("$counts", &expected);
    assert_eq!(last_values(&cluster.run("consume $counts --final").records()), expected);
    assert_eq!(cluster.run("consume $lines").records().len(), 6);
}

#[test]
fn the_admin_commands_show_and_end_an_application() {
    let cluster = Cluster::dev(&format!("--brokers {}", brokers()));
    cluster.create(&[("$lines", 2)]);
    let submitted = cluster.try_submit(WORDS, "--json").json();
    assert_eq!((&submitted["created"], &submitted["tasks"]), (&json!(true), &json!(4)));
    assert_eq!(cluster.run("list --json").json()[0]["running"], 4, "`submit` returns when the tasks run");
    assert_eq!(cluster.try_submit(WORDS, "--json").json()["created"], false);

    let follower = cluster.start("consume $counts --follow --limit 2");
    say(&cluster, "a b a\n");
    assert_eq!(follower.finish().records().len(), 2);
    let row = || last_values(&cluster.run("query $words counts a").records());
    eventually("the store has the row", row, |found| *found == counts(&[("a", 2)]));
    assert!(cluster.run("query $words counts z").records().is_empty());
    cluster.run("query $words count a").refused(&["`counts`"]);

    let name = cluster.name("$words");
    let shown = [("list", &*name), ("status", &name), ("status $words", "worker-1"), ("events $words", &name)];
    for (command, part) in shown.into_iter().chain([("workers", "worker-1"), ("members", &cluster.address)]) {
        let text = cluster.run(command).ok().stdout;
        assert!(text.contains(part), "`{command}` lacks {part}:\n{text}");
        assert_ne!(cluster.run(&format!("{command} --json")).json(), json!([]));
    }

    assert_eq!(cluster.start("delete $words").typing("n\n").finish().status.code(), Some(1));
    assert_eq!(cluster.run("delete $words").status.code(), Some(1), "no answer is no consent");
    assert_eq!(own_topics(&cluster).len(), 4);
    cluster.start("delete $words").typing("y\n").finish().ok();
    assert_eq!(cluster.run("list --json").json(), json!([]));
    assert_eq!(own_topics(&cluster), ["$counts", "$lines"]);

    say(&cluster, "c\n");
    cluster.submit(WORDS);
    let rows = || last_values(&cluster.run("query $words counts").records());
    eventually("it has begun afresh", rows, |found| *found == counts(&[("a", 2), ("b", 1), ("c", 1)]));
}

#[test]
fn consumed_repartition_records_are_purged() {
    let cluster = Cluster::on_kafka(1);
    cluster.create(&[("$lines", 2)]);
    cluster.submit(WORDS);
    say(&cluster, &"a b c d\n".repeat(500));
    cluster.await_table("$counts", &counts(&[("a", 500), ("b", 500), ("c", 500), ("d", 500)]));

    let bounds = |topic: &str| -> Vec<[u64; 2]> {
        let described = cluster.run(&format!("topics describe {topic} --json")).json();
        let offsets = |partition: &Value| ["start", "end"].map(|name| partition[name].as_u64().unwrap());
        described["partitions"].as_array().unwrap().iter().map(offsets).collect()
    };
    let repartition = own_topics(&cluster).into_iter().find(|name| name.ends_with("repartition")).unwrap();
    // The last transaction's marker may stay.
    let purged = |bounds: &Vec<[u64; 2]>| bounds.iter().all(|[start, end]| end - start <= 1);
    assert!(eventually("the records are purged", || bounds(&repartition), purged).iter().any(|[start, _]| *start > 0));
    assert_eq!(bounds("$lines"), [[0, 250]; 2], "a user's topic is never purged");
}

#[test]
fn coordinators_join_answer_for_the_leader_and_are_removed() {
    let cluster = Cluster::on_kafka(1);
    let join = |folder: &str| {
        let flags = format!("--brokers {} --join {}", brokers(), cluster.address);
        let server = cluster.sandbox.serve(&format!("coordinator {flags} --data-dir {folder} --listen 127.0.0.1:0"));
        let address = server.logged("is ready").unwrap()["address"].as_str().unwrap().to_owned();
        (server, address)
    };
    let ((_second, second), (third, gone)) = (join("c2"), join("c3"));
    let voters = |command: &str| {
        let members = cluster.sandbox.run(&format!("{command} --json --coordinator {second}")).json();
        members.as_array().unwrap().iter().filter(|member| member["voter"] == true).count()
    };
    assert_eq!(voters("members"), 3);
    third.stop(libc::SIGTERM).ok();
    assert_eq!(voters(&format!("members remove {gone}")), 2);
    assert_eq!(cluster.run("workers --json").json()[0]["id"], "w1");
}
