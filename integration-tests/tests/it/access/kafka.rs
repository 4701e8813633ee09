//! A cluster with tokens and TLS, on a broker that demands SASL over TLS, and allows only what the manual lists.

use reqwest::Certificate;
use serde_json::json;

use super::*;
use crate::harness::{Broker, certify, java, repository};

const WRONG_PASSWORD: &str = "password-6e3d0a9c7f1b";
const COUNT: &str = "
application: count
guarantee: exactly_once
sources:
  events: {stream: events}
pipelines:
  counts:
    from: events
    steps:
      - group_by: upper(key)
      - aggregate: {store: counts, init: 0, add: acc + 1}
    to: counts
";

/// Grants what the table in the manual lists, for the application `count`.
fn grant_documented_rights(broker: &Broker, sandbox: &Sandbox) {
    let manual = fs::read_to_string(repository("docs/operations.md")).unwrap();
    let table = manual.split_once("| Resource | Names | Operations |").unwrap().1.lines().skip(2);
    let code = |cell: &str| cell.split('`').skip(1).step_by(2).map(String::from).collect::<Vec<_>>();
    let mut rights = Vec::new();
    for row in table.take_while(|row| row.starts_with('|')) {
        let [_, resource, names, operations, _] = row.split('|').collect::<Vec<_>>()[..] else { panic!("{row}") };
        let resource = resource.trim().to_uppercase().replace(' ', "_");
        let star = if names.contains("prefix") { "*" } else { "" };
        let names = code(names).pop().map_or(vec!["events".into(), "counts".into()], |name| vec![name + star]);
        for name in names.iter().map(|name| name.replace("APP", "count")) {
            rights.extend(code(operations).iter().map(|operation| format!("{resource}:{name}:{operation}")));
        }
    }
    let admin = fs::read_to_string(broker.folder.path().join("sasl/admin")).unwrap();
    let mut java = java(sandbox, "GrantRights");
    java.arg(admin.trim()).args(rights);
    sandbox.spawn("java GrantRights", java).finish().ok();
}

#[test]
fn a_cluster_runs_over_tls_on_a_broker_that_demands_sasl_and_shows_no_secret() {
    let (sandbox, broker) = (Sandbox::new(), Broker::start(&["--acls"]));
    grant_documented_rights(&broker, &sandbox);
    certify(&sandbox, "ca", "");
    certify(&sandbox, "stranger", "");
    certify(&sandbox, "server", "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1");
    for mechanism in ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] {
        sandbox.write(mechanism, broker.settings(mechanism));
    }
    let plain = broker.settings("PLAIN");
    let password = plain.lines().find_map(|line| line.strip_prefix("sasl.password=")).unwrap();
    sandbox.write("mistyped", plain.replace(password, WRONG_PASSWORD));
    let key = fs::read_to_string(sandbox.path("server.key")).unwrap();
    let secrets = [password, WRONG_PASSWORD, key.lines().nth(2).unwrap()];

    let tls = "--tls-cert server.pem --tls-key server.key --tls-ca ca.pem";
    let coordinator = |name: &str, address: &str, settings: &str| {
        let own = format!("--data-dir {name} --listen {address} --kafka-config {settings}");
        format!("coordinator --brokers {} --lease 10s {own} {tls} {}", broker.address, token_flags())
    };
    let [leader, follower, worker] = [(); 3].map(|()| free_address());
    let serve = |command: String| sandbox.serve(&format!("{command} --log debug"));
    // This comes first, and is repeated, because a cold broker's handshakes may outlast a server's timeout.
    let mistyped = || {
        let ended = sandbox.run(&coordinator("c0", &leader, "mistyped"));
        assert_eq!(ended.status.code(), Some(1), "{}", ended.stderr);
        ended.stderr
    };
    eventually("the broker refuses the password", mistyped, |said| said.contains("Invalid username or password"));
    let _leader = serve(coordinator("c1", &leader, "PLAIN"));
    let _follower = serve(coordinator("c2", &follower, "SCRAM-SHA-256") + " --join " + &leader);
    let own = "--data-dir w1 --threads 1 --kafka-config SCRAM-SHA-512";
    let _worker = serve(format!("worker --coordinator {leader} --listen {worker} {own} {tls} {}", token_flags()));

    // Through the follower, each command crosses one more link.
    let start = |command: &str| sandbox.start(&format!("{command} --coordinator {follower} --tls-ca ca.pem"));
    let admin = |command: &str| start(&format!("{command} --token {ADMIN}")).finish();
    admin("topics create events --partitions 1").ok();
    sandbox.write("events.jsonl", "{\"key\":\"ann\",\"value\":1}\n".repeat(3));
    admin("produce events events.jsonl --records").ok();
    sandbox.write("count.yaml", COUNT);
    admin("submit count.yaml").ok();
    for command in ["consume counts", "query count counts"] {
        let last = || admin(command).records().last().map(|record| json!([record["key"], record["value"]]));
        eventually(&format!("`{command}` gives the count"), last, |last| *last == Some(json!(["ANN", 3])));
    }

    let authority = Certificate::from_pem(&fs::read(sandbox.path("ca.pem")).unwrap()).unwrap();
    let https = Client::builder().no_proxy().tls_certs_only([authority]).build().unwrap();
    let get = |url: String| https.get(url).bearer_auth(READ).send().and_then(|answer| answer.error_for_status());
    let paths = ["status", "events", "live", "applications/count", "applications/count/live", "applications/count/why"];
    let metrics = [&leader, &follower, &worker].map(|address| format!("{address}/metrics"));
    for place in paths.map(|path| format!("{follower}/api/v1/{path}")).iter().chain(&metrics) {
        assert_no_secret(place, &get(format!("https://{place}")).unwrap().text().unwrap(), &secrets);
        assert!(get(format!("http://{place}")).is_err(), "{place} answers in the clear");
    }
    start("status").finish().refused(&["no token was given"]);
    let distrustful = sandbox.run(&format!("status --coordinator {leader} --tls-ca stranger.pem --token {READ}"));
    distrustful.refused(&["certificate"]);
    admin("reset count --to earliest --yes").ok();
    let last = || admin("consume counts").records().iter().filter(|record| record["value"] == 3).count();
    eventually("the input is counted again", last, |counted| *counted == 2);
    admin("delete count --yes").ok();
    assert!(!admin("topics list").ok().stdout.contains("count."));
    assert_eq!(broker.denials(), [""; 0]);
    admin("topics create forbidden --partitions 1").refused(&["uthorization failed"]);
    assert!(broker.denials().concat().contains("forbidden"));
    assert_no_secret_printed(&sandbox, &secrets);
}
