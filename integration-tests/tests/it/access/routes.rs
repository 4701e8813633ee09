//! Every route, with every kind of token.

use std::fs;
use std::net::TcpListener;
use std::path::Path;

use reqwest::Method;
use serde_json::json;

use super::*;
use crate::harness::{closed_port, repository};

const READERS: &[&str] = &[READ, ADMIN];
/// Stated here and not taken from the document, so that a route which is wrongly declared shows.
const POSTS_THAT_ONLY_READ: [&str; 2] = ["/api/v1/plans", "/api/v1/topics/{name}/consume"];

/// Gives the status with which the route answers those whom it admits.
#[track_caller]
fn assert_admits_only(servers: &Servers, admitted: &[&str], method: &Method, address: &str, path: &str) -> u16 {
    let call = || servers.request(method.clone(), address, path);
    let route = format!("{method} {address}{path}");
    assert_eq!(status(call()), 401, "{route} with no token");
    assert_eq!(status(call().bearer_auth(WRONG)), 401, "{route} with a wrong token");
    assert_eq!(status(call().basic_auth(admitted[0], Some(WRONG))), 401, "{route} with a wrong password");
    for other in [READ, CLUSTER, ADMIN].iter().filter(|token| !admitted.contains(token)) {
        assert_eq!(status(call().bearer_auth(other)), 403, "{route} with {other}");
    }
    let answer = status(call().basic_auth("anyone", Some(admitted[0])));
    assert!([200, 400, 404].contains(&answer), "{route} answers {answer} to {}", admitted[0]);
    for token in admitted {
        assert_eq!(status(call().bearer_auth(token)), answer, "{route} with {token}");
    }
    answer
}

fn files_below(folder: &Path, prefix: &str) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let paths = entries.flat_map(|entry| {
        let path = format!("{prefix}/{}", entry.file_name().display());
        if entry.path().is_dir() { files_below(&entry.path(), &path) } else { vec![path] }
    });
    paths.collect()
}

#[test]
fn each_route_of_the_admin_api_admits_only_its_tokens() {
    let servers = Servers::start(&token_flags());
    let mut walked = 0;
    for (pattern, operations) in servers.read("/openapi.json")["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let method: Method = method.to_uppercase().parse().unwrap();
            let only_reads = (method == Method::GET && pattern != "/api/v1/tokens")
                || POSTS_THAT_ONLY_READ.contains(&pattern.as_str());
            let documented = operation["security"].as_array().unwrap().contains(&json!({"read": []}));
            assert_eq!(documented, only_reads, "{method} {pattern}");
            // Nothing has these names, so a call that is admitted changes nothing.
            let path = pattern.replace(['{', '}'], "");
            let admitted = if only_reads { READERS } else { &[ADMIN] };
            assert_admits_only(&servers, admitted, &method, &servers.coordinator, &path);
            walked += 1;
        }
    }
    assert!(walked >= 29, "the document has only {walked} routes");
    assert_no_secret_printed(&servers.sandbox, &[]);
}

#[test]
fn all_other_routes_but_the_probes_need_a_token_too() {
    let servers = Servers::start(&token_flags());
    let Servers { coordinator, worker, .. } = &servers;
    let mut files = files_below(&repository("coordinator/dashboard/src"), "/assets");
    files.retain(|path| !path.ends_with(".d.ts") && !path.ends_with(".html"));
    for path in files.iter().map(String::as_str).chain(["/"]) {
        assert_eq!(assert_admits_only(&servers, READERS, &Method::GET, coordinator, path), 200, "{path}");
    }

    let internals = COORDINATOR_INTERNALS.map(|path| (coordinator, path));
    for (address, path) in internals.into_iter().chain([(worker, WORKER_INTERNAL)]) {
        // The router reads both spellings as one route, which refuses an empty frame.
        for path in [path, &path.replacen('i', "%69", 1)] {
            assert_eq!(assert_admits_only(&servers, &[CLUSTER], &Method::POST, address, path), 400, "{path}");
        }
    }

    for address in [coordinator, worker] {
        assert_eq!(assert_admits_only(&servers, READERS, &Method::GET, address, "/metrics"), 200);
        assert_eq!(assert_admits_only(&servers, READERS, &Method::GET, address, "/unknown"), 404);
        assert_eq!(assert_admits_only(&servers, &[ADMIN], &Method::PUT, address, "/unknown"), 404);
        for probe in ["/healthz", "/readyz"] {
            let look = || status(servers.request(Method::GET, address, probe));
            eventually(&format!("{probe} answers anybody"), look, |status| *status == 200);
        }
    }
    assert_no_secret_printed(&servers.sandbox, &[]);
}

#[test]
fn a_command_says_which_token_it_needs() {
    let servers = Servers::start(&token_flags());
    let run = |command: &str| servers.sandbox.run(&format!("{command} --coordinator {}", servers.coordinator));
    run("status").refused(&["no token was given", "read-only"]);
    run(&format!("status --token {WRONG}")).refused(&["the token is wrong"]);
    run(&format!("topics create orders --token {READ}")).refused(&["needs the admin token"]);
    assert!(!run(&format!("topics list --token {READ}")).ok().stdout.contains("orders"));
    run(&format!("topics create orders --token {ADMIN}")).ok();
    assert!(run(&format!("topics list --token {READ}")).ok().stdout.contains("orders"));
    assert_no_secret_printed(&servers.sandbox, &[]);
}

#[test]
fn no_server_listens_beyond_loopback_without_a_token() {
    let (sandbox, (_closed, nobody)) = (Sandbox::new(), closed_port());
    // With the port taken, even a server that ignored the rule could not listen.
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let listen = format!("--data-dir data --listen 0.0.0.0:{}", taken.local_addr().unwrap().port());
    for (server, needs) in [
        ("dev".to_owned(), "--admin-token"),
        (format!("coordinator --brokers {nobody}"), "--admin-token and --cluster-token"),
        (format!("worker --coordinator {nobody}"), "--cluster-token"),
    ] {
        sandbox.run(&format!("{server} {listen}")).refused(&["not a loopback address", needs, "--insecure"]);
        sandbox.run(&format!("{server} {listen} --read-token {READ}")).refused(&[needs]);
    }
    assert!(!sandbox.path("data").exists());
}
