//! Each mistake gets one clear message, and changes nothing.

use std::net::TcpListener;

use serde_json::json;

use crate::harness::{Cluster, Sandbox, brokers, closed_port};

const COUNT: &str = "application: $count
sources:
  events: {stream: $events}
pipelines:
  counts:
    from: events
    steps:
      - group_by: value.user
      - count: {store: counts}
    to: $counts
";

#[test]
fn a_wrong_topology_is_refused_with_its_place() {
    let sandbox = Sandbox::new();
    sandbox.write("t.yaml", COUNT.replace('$', "").replace("group_by", "group_bi"));
    let (_held, nowhere) = closed_port();
    let submit = format!("submit t.yaml --coordinator {nowhere}");
    for command in ["check t.yaml", "explain t.yaml", "run t.yaml --input events=none.csv", &submit] {
        sandbox.run(command).refused(&["t.yaml:8:9", "^^^^^^^^", "`group_by`"]);
    }
    sandbox.run("check none.yaml").refused(&["none.yaml", "No such file"]);
}

#[test]
fn wrong_files_and_flags_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("t.yaml", COUNT.replace('$', ""));
    sandbox.write("rows.csv", "user,n\nada,1\nbob,2,3\ncy,4\n");
    sandbox.run("run t.yaml").refused(&["--input", "--records"]);
    sandbox.run("run t.yaml --input rows.csv").refused(&["TOPIC=PATH"]);
    sandbox.run("run t.yaml --input event=rows.csv").refused(&["did you mean `events`"]);
    sandbox.run("run t.yaml --input events=none.csv").refused(&["none.csv", "No such file"]);
    sandbox.run("run t.yaml --input events=rows.csv").refused(&["rows.csv", "line 3"]);
    sandbox.run("run t.yaml --input events=rows.csv --key events=usr").refused(&["did you mean `user`"]);
    sandbox.run("run t.yaml --input events=rows.csv --partitions 0").refused(&["--partitions"]);
}

#[test]
fn a_refused_submission_or_file_changes_nothing_on_kafka() {
    let cluster = Cluster::on_kafka(1);
    cluster.create(&[("$event", 2)]);
    cluster.try_submit(COUNT, "").refused(&[&cluster.name("`$events`")]);
    assert_eq!(cluster.run("list --json").json(), json!([]));
    let topics = cluster.run("topics list").ok().stdout;
    assert_eq!(topics.matches(&cluster.name("$")).count(), 1, "{topics}");

    cluster.sandbox.write("rows.csv", format!("n\n{}x\n", "1\n".repeat(50_000)));
    cluster.run("produce $events rows.csv").refused(&[&cluster.name("$events")]);
    cluster.run("produce $event rows.csv").refused(&["line 50002", "--types"]);
    assert!(cluster.consume("$event").is_empty());
    cluster.run("topics create $event --partitions 3").refused(&["2"]);
    cluster.run("status $count").refused(&[&cluster.name("$count")]);
}

#[test]
fn an_unreachable_broker_is_named() {
    let (sandbox, (_held, nowhere)) = (Sandbox::new(), closed_port());
    let start = |command| {
        sandbox.start(&format!("{command} --brokers {nowhere} --data-dir {command}/data --listen 127.0.0.1:0"))
    };
    for process in [start("coordinator"), start("dev")] {
        process.finish().refused(&[&nowhere]);
    }
    assert!(!sandbox.path("coordinator").exists() && !sandbox.path("dev").exists());
}

#[test]
fn an_unreachable_coordinator_is_named() {
    let (sandbox, (_held, nowhere)) = (Sandbox::new(), closed_port());
    let commands = ["worker --data-dir data", "status", "submit @word-count.yaml", "topics list", "consume words"];
    for process in commands.map(|command| sandbox.start(&format!("{command} --coordinator {nowhere}"))) {
        process.finish().refused(&[&nowhere]);
    }
    assert!(!sandbox.path("data").exists());
}

fn servers(coordinator: &str) -> [String; 3] {
    [format!("coordinator --brokers {}", brokers()), format!("worker --coordinator {coordinator}"), "dev".into()]
}

#[test]
fn a_taken_port_is_named() {
    let (sandbox, taken) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap().to_string();
    for server in servers(&address) {
        sandbox.run(&format!("{server} --data-dir data --listen {address}")).refused(&[&address, "in use", "--listen"]);
        assert!(!sandbox.path("data").exists());
    }
}

#[test]
fn a_data_folder_in_use_is_named_and_its_holder_goes_on() {
    let cluster = Cluster::on_kafka(1);
    let before = cluster.run("workers --json").json();
    for server in servers(&cluster.address) {
        for folder in ["coordinator", "w1"] {
            let run = cluster.sandbox.run(&format!("{server} --data-dir {folder} --listen 127.0.0.1:0"));
            run.refused(&[&format!("folder {folder} is in use")]);
        }
    }
    let after = cluster.run("workers --json").json();
    assert_eq!((after.as_array().unwrap().len(), &after[0]["incarnation"]), (1, &before[0]["incarnation"]));
}
