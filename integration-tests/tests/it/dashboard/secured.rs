//! The dashboard as a team sees it in production: over TLS, with a token of its own, on Kafka with a registry.

use serde_json::json;

use super::browser::Browser;
use super::tab;
use crate::harness::{Broker, Cluster, Sandbox, certify, free_address, start_registry};

const ADMIN: &str = "the-token-of-the-admin";
const COUNT: &str = r#"
parameters: {team: null}
application: ${team}-count
sources: {in: {stream: "${team}.in"}}
pipelines:
  counts:
    from: in
    steps: [group_by_key, count: {store: counts}, map_values: {seen: value}]
    to: {topic: "${team}.counts", value_format: {type: avro, schema: seen.avsc}}
"#;

#[test]
fn a_team_sees_only_its_own_over_tls_and_kafka_stopping_and_coming_back_with_another_certificate() {
    let (home, sandbox, address) = (Sandbox::new(), Sandbox::new(), free_address());
    let starting = std::thread::spawn(|| Broker::start(&["--sasl"]));
    let (_registry, registry) = start_registry(&home);
    let broker = starting.join().unwrap();
    certify(&sandbox, "ca", "");
    certify(&sandbox, "server", "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1");
    sandbox.write("kafka", broker.settings("PLAIN"));
    sandbox.write("count.yaml", COUNT);
    let schema = json!({"type": "record", "name": "Seen", "fields": [{"name": "seen", "type": "long"}]});
    sandbox.write("seen.avsc", schema.to_string());
    sandbox.write("records.jsonl", "{\"key\":\"ann\",\"value\":1}\n".repeat(3));
    let _servers = sandbox.serve(&format!(
        "dev --listen {address} --threads 1 --brokers {} --kafka-config kafka --admin-token {ADMIN} \
         --tls-cert server.pem --tls-key server.key --tls-ca ca.pem --schema-registry http://{registry}/apis/ccompat/v6",
        broker.address
    ));
    let cluster = Cluster::without_servers(sandbox, address.clone(), false);
    let run = |command: &str| cluster.run(&format!("{command} --tls-ca ca.pem --token {ADMIN}")).ok();
    for team in ["sales", "payroll"] {
        run(&format!("topics create {team}.in"));
        run(&format!("produce {team}.in records.jsonl --records"));
        run(&format!("submit count.yaml --set team={team}"));
    }
    let token = run("tokens create sales --role read --application sales-* --topic sales.*").stdout;

    let browser = Browser::start(&cluster.sandbox);
    browser.open(&format!("https://anyone:{}@{address}/", token.trim()));
    browser.sees("[aria-label='Latest events']", &["sales-count"]);
    assert_eq!(browser.texts("[aria-label=Applications] td.name"), ["sales-count"]);
    assert!(!browser.texts("main")[0].contains("payroll"));
    browser.click("[aria-label=Applications] a");
    browser.click(&tab("output"));
    browser.sees("tbody tr", &["ann", r#"{"seen":3}"#]);
    browser.sees(".verdict", &["There is no new input", "Check the topic's producer"]);

    broker.control("kill");
    let verdict = browser.sees(".verdict.failing", &["does not answer the coordinator"]);
    assert!(!verdict.contains("Check the topic's producer"), "{verdict}");
    browser.click(".sections a[href='#/']");
    browser.sees(".verdict.failing", &["Kafka at", "does not answer"]);
    browser.open(&format!("https://anyone:{}@{address}/#/applications/payroll-count", token.trim()));
    browser.sees("main .failure", &["is not for the application"]);
    // Without any application, only the coordinator can notice.
    let other = run("tokens create idle --role read --application idle").stdout;
    let http = reqwest::blocking::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build().unwrap();
    let live = http.get(format!("https://{address}/api/v1/live")).bearer_auth(other.trim()).send().unwrap();
    let live: serde_json::Value = live.json().unwrap();
    assert_eq!((&live["applications"], &live["concerns"][0]["health"]), (&json!([]), &json!("failing")));

    certify(&cluster.sandbox, "kafka", "-addext subjectAltName=IP:127.0.0.1");
    let [key, certificate] = ["kafka.key", "kafka.pem"].map(|file| std::fs::read(cluster.sandbox.path(file)).unwrap());
    broker.replace_certificate(&key, &certificate);
    broker.control("revive");
    browser.open(&format!("https://anyone:{}@{address}/#/applications/sales-count/output", token.trim()));
    browser.sees(".verdict", &["There is no new input"]);
    run("produce sales.in records.jsonl --records");
    browser.sees("tbody tr", &["ann", r#"{"seen":6}"#]);
    browser.assert_no_complaints();
}
