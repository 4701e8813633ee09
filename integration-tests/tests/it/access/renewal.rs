//! Servers take up new tokens and certificates from their files while they run.

use std::process::Command;

use super::*;
use crate::harness::certify;

const NEW_ADMIN: &str = "admin-0c7be95a41d3f862";

#[test]
fn changed_tokens_and_certificates_are_used_without_a_restart_and_broken_ones_are_not() {
    let (sandbox, address) = (Sandbox::new(), free_address());
    let issue = |authority: &str, host: &str| {
        certify(
            &sandbox,
            "server",
            &format!("-CA {authority}.pem -CAkey {authority}.key -addext subjectAltName=IP:{host}"),
        );
        fs::copy(sandbox.path(&format!("{authority}.pem")), sandbox.path("trusted.pem")).unwrap();
    };
    ["old", "new"].iter().for_each(|authority| certify(&sandbox, authority, ""));
    issue("old", "127.0.0.1");
    sandbox.write("admin", ADMIN);
    sandbox.write("cluster", CLUSTER);
    let mut dev = Command::new(env!("CARGO_BIN_EXE_rillway-under-test"));
    dev.env("RILLWAY_ADMIN_TOKEN", "@admin").env("RILLWAY_CLUSTER_TOKEN", "@cluster");
    let tls = "--tls-cert server.pem --tls-key server.key --tls-ca trusted.pem";
    let server = sandbox.serve_with(dev, &format!("dev --listen {address} --threads 1 {tls}"));
    let run = |command: &str, authority: &str, token: &str| {
        sandbox.run(&format!("{command} --coordinator {address} --tls-ca {authority}.pem --token {token}"))
    };
    run("topics create events --partitions 1", "old", ADMIN).ok();

    sandbox.write("admin", "");
    eventually("the empty file is refused", || server.logged("stay in use: --admin-token"), Option::is_some);
    // The certificate comes first, or the server could take the new token with the old certificate.
    issue("new", "127.0.0.2");
    sandbox.write("admin", format!("\u{feff}{NEW_ADMIN}\r\n"));
    eventually("the certificate is refused", || server.logged("IP address mismatch"), Option::is_some);
    run("status", "old", ADMIN).ok();

    sandbox.write("cluster", CLUSTER.replace('d', "e"));
    issue("new", "127.0.0.1");
    eventually("the change is taken", || server.logged("are in use"), Option::is_some);
    run("status", "new", ADMIN).refused(&["the token is wrong"]);
    // The worker gets its task, and the coordinator queries it, with the new cluster token and certificate.
    sandbox.write("events.yaml", "{application: events, sources: {events: {table: events}}}");
    run("submit events.yaml", "new", NEW_ADMIN).ok();
    run("query events events", "new", NEW_ADMIN).ok();
    assert_no_secret_printed(&sandbox, &[NEW_ADMIN]);
}
