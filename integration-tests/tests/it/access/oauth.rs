//! Logins to Kafka by OAUTHBEARER, on a broker that checks each token's signature and ends a connection with its token.

use std::time::Instant;

use serde_json::json;

use super::issuer::{Issuer, LIFE_SECONDS, SECRET};
use super::*;
use crate::harness::{Broker, Cluster, Feed};

const WRONG_SECRET: &str = "client-secret-77aa03e1f5";
const COUNT: &str = "
application: count
sources: {events: {stream: events}}
pipelines: {counts: {from: events, steps: [group_by: upper(key), count: {store: counts}, to_stream], to: counts}}
cache: 0
";

#[test]
fn a_job_runs_exactly_through_renewals_by_an_issuer_and_by_a_command() {
    let (issuer, sandbox) = (Issuer::start(), Sandbox::new());
    let broker = Broker::start(&["--oauth", &issuer.url]);
    let plain = broker.settings("PLAIN");
    let tls = plain.lines().filter(|line| !line.starts_with("sasl.")).collect::<Vec<_>>().join("\n");
    let write = |name: &str, settings: &[String]| {
        let settings = settings.iter().map(|line| format!("sasl.oauthbearer.{line}\n")).collect::<String>();
        sandbox.write(name, format!("{tls}\nsasl.mechanism=OAUTHBEARER\n{settings}"));
    };
    for (name, secret) in [("oidc", SECRET), ("mistyped", WRONG_SECRET)] {
        let endpoint = format!("token.endpoint.url={}/token", issuer.url);
        let [method, id, scope] = ["method=oidc", "client.id=coordinator", "scope=kafka"].map(String::from);
        write(name, &[method, endpoint, id, scope, format!("client.secret={secret}")]);
    }
    let curl = format!("curl -sf --noproxy '*' -u worker:{SECRET} -d 'grant_type=client_credentials&scope=kafka'");
    write("command", &[format!("token.command={curl} {}/token", issuer.url)]);
    write("unsigned", &["token.command=echo e30.e30.c2ln".into()]);

    let address = free_address();
    let coordinator = |settings: &str| {
        let own = format!("--data-dir c --listen {address} --kafka-config {settings} --log debug");
        format!("coordinator --brokers {} --lease 10s {own}", broker.address)
    };
    let refusal = |settings: &str| sandbox.run(&coordinator(settings)).stderr;
    assert!(refusal("mistyped").contains("gave none: it answered 401 Unauthorized, `invalid_client`"));
    // It is repeated, because a cold broker's handshakes may outlast a server's timeout.
    eventually("the broker refuses the token", || refusal("unsigned"), |said| said.contains("invalid_token"));
    let _coordinator = sandbox.serve(&coordinator("oidc"));
    let mut cluster = Cluster::without_servers(sandbox, address.clone(), false);
    cluster.start_worker_with("w1", "--kafka-config command --log debug");
    cluster.create(&[("events", 2)]);
    cluster.submit(COUNT);

    let lines = std::iter::repeat_with(|| json!({"key": "ann", "value": 1}).to_string());
    let feed = Feed::start(cluster.start("produce events - --records"), lines);
    cluster.await_busy("count", "w1");
    let grants = || cluster.run("events count --json").ok().stdout;
    let (before, started) = (grants(), Instant::now());
    let renewed = || ["coordinator", "worker"].map(|client| issuer.issued_to(client).len());
    let first = renewed();
    // By then the tokens of the start have expired too, and with them each connection's first login.
    let has_renewed_twice = |now: &[usize; 2]| now.iter().zip(first).all(|(now, first)| *now >= first + 2);
    eventually("both have renewed twice", renewed, |now| {
        has_renewed_twice(now) && started.elapsed().as_secs() > LIFE_SECONDS as u64
    });
    cluster.await_busy("count", "w1");
    let written = feed.stop() as u64;
    let counts = || Vec::from_iter(cluster.consume("counts").iter().map(|record| record["value"].as_u64().unwrap()));
    let counts = eventually("all is counted", counts, |counts| counts.last() >= Some(&written));
    assert_eq!(counts, Vec::from_iter(1..=written));
    assert_eq!(grants(), before, "no task was started again");
    assert_eq!(cluster.worker("w1").logged("invalid_token"), None);
    let tokens = [issuer.issued_to("coordinator"), issuer.issued_to("worker")].concat();
    let secrets = Vec::from_iter(tokens.iter().map(String::as_str).chain([SECRET, WRONG_SECRET]));
    assert_no_secret_printed(&cluster.sandbox, &secrets);
}
