//! Who may call a server, and what it does with a request that makes no sense.

mod issuer;
mod kafka;
mod malformed;
mod oauth;
mod pages;
mod renewal;
mod routes;
mod teams;

use std::fs;

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;

use crate::harness::{Process, Sandbox, eventually, free_address};

const ADMIN: &str = "admin-5f1c9e7b20d4a836";
const READ: &str = "read-83a0c6d1f49e7b52";
const CLUSTER: &str = "cluster-d7e2b5904c1a6f38";
const WRONG: &str = "wrong-1b8f4a6c3e90d275";

const COORDINATOR_INTERNALS: [&str; 4] =
    ["/internal/v1/worker", "/internal/v1/raft", "/internal/v1/join", "/internal/v1/membership"];
const WORKER_INTERNAL: &str = "/internal/v1/query";

fn token_flags() -> String {
    format!("--admin-token {ADMIN} --read-token {READ} --cluster-token {CLUSTER}")
}

/// A coordinator and a worker, under `dev`.
struct Servers {
    process: Process,
    coordinator: String,
    worker: String,
    http: Client,
    sandbox: Sandbox,
}

impl Servers {
    fn start(flags: &str) -> Self {
        let (sandbox, coordinator) = (Sandbox::new(), free_address());
        let process = sandbox.serve(&format!("dev --listen {coordinator} --threads 1 --log debug {flags}"));
        let http = Client::builder().no_proxy().build().unwrap();
        let mut servers = Self { process, coordinator, worker: String::new(), http, sandbox };
        let workers = eventually("the worker has registered", || servers.read("/workers"), |all| all[0].is_object());
        servers.worker = workers[0]["address"].as_str().unwrap().to_owned();
        servers
    }

    fn request(&self, method: Method, address: &str, path: &str) -> RequestBuilder {
        self.http.request(method, format!("http://{address}{path}"))
    }

    fn read(&self, path: &str) -> Value {
        let request = self.request(Method::GET, &self.coordinator, &format!("/api/v1{path}"));
        request.bearer_auth(READ).send().unwrap().error_for_status().unwrap().json().unwrap()
    }
}

/// Gives the status of an answer, which must show no token.
#[track_caller]
fn status(request: RequestBuilder) -> u16 {
    let answer = request.send().unwrap();
    let (status, headers) = (answer.status().as_u16(), format!("{:?}", answer.headers()));
    assert_no_secret("an answer", &(headers + &answer.text().unwrap()), &[]);
    status
}

#[track_caller]
fn assert_no_secret(place: &str, text: &str, others: &[&str]) {
    for secret in [ADMIN, READ, CLUSTER, WRONG].iter().chain(others) {
        let line = text.lines().find(|line| line.contains(secret));
        assert_eq!(line, None, "{place} shows a secret");
    }
}

/// Covers all that the sandbox's servers and commands have printed.
#[track_caller]
fn assert_no_secret_printed(sandbox: &Sandbox, others: &[&str]) {
    for file in fs::read_dir(sandbox.path("logs")).unwrap() {
        let path = file.unwrap().path();
        assert_no_secret(&path.display().to_string(), &String::from_utf8_lossy(&fs::read(&path).unwrap()), others);
    }
}
