//! A topology's own functions, in real processes.

use std::net::TcpStream;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::harness::{Cluster, Feed, Process, Sandbox, eventually, example, free_address, last_values, repository};

/// It doubles, and answers as the file `mode` says while there is one. Each request is a line of its output.
const SERVICE: &str = r#"
import json, os, sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        calls = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["calls"]
        print(json.dumps({"path": self.path, "login": self.headers["Authorization"], "calls": calls}), flush=True)
        status = int(open("mode").read() or 200) if os.path.exists("mode") else 400 if ["bad"] in calls else 200
        body = {"replies": [2 * x for (x,) in calls]} if status == 200 else {"errorMessage": "no such thing"}
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"#;

fn serve(sandbox: &Sandbox, program: &[&str], address: &str) -> Process {
    let mut command = Command::new("python3");
    command.args(program).arg(address.rsplit(':').next().unwrap());
    let service = sandbox.spawn("service", command);
    eventually("the service listens", || TcpStream::connect(address).is_ok(), |is_open| *is_open);
    service
}

fn values(records: Vec<Value>) -> Value {
    records.into_iter().map(|mut record| record["value"].take()).collect()
}

#[test]
fn the_examples_give_their_results() {
    let mut find = Command::new(repository("scripts/registry"));
    let python = find.args(["python", "-c", "import sys; print(sys.executable)"]).output().unwrap().stdout;
    let (sandbox, python) = (Sandbox::new(), String::from_utf8(python).unwrap());
    let run = |arguments: &str| sandbox.run(&format!("run {arguments} --python {python}")).ok().records();
    // No file of the working folder may take the place of a module.
    ["json.py", "socket.py"].iter().for_each(|name| sandbox.write(name, "raise SystemExit(1)"));
    let browsers = run("@functions/browsers.yaml --input visits=@functions/visits.jsonl --final");
    let counts = Vec::from_iter(browsers.iter().map(|it| format!("{} {}", it["key"].as_str().unwrap(), it["value"])));
    assert_eq!(
        std::collections::BTreeSet::from_iter(counts),
        ["Chrome 1", "Firefox 2", "Other 1", "curl 1"].map(String::from).into()
    );
    let payments = "--input payments=@functions/payments.jsonl";
    assert_eq!(values(run(&format!("@functions/risk.sql {payments}"))), json!([{"ID": "p2", "AMOUNT": 3200.0}]));

    let address = free_address();
    let _service = serve(&sandbox, &[&example("functions/owners.py")], &address);
    let owners = std::fs::read_to_string(example("functions/owners.yaml")).unwrap();
    sandbox.write("owners.yaml", owners.replace("127.0.0.1:8080", &address));
    let owned = json!([{"id": "p1", "owner": "billing"}, {"id": "p2", "owner": "travel"}, {"id": "p3", "owner": null}]);
    assert_eq!(values(run(&format!("owners.yaml {payments}"))), owned);
}

#[test]
fn a_service_gets_the_workers_headers_and_fails_only_the_calls_that_it_refuses() {
    let (sandbox, address) = (Sandbox::new(), free_address());
    let service = serve(&sandbox, &["-c", SERVICE], &address);
    let steps = "pipelines: {p: {from: in, steps: [map_values: twice(value.x)], to: out}}";
    let function = format!("functions: {{twice: {{http: 'http://{address}/api/twice', cache: 1h}}}}");
    sandbox.write(
        "t.yaml",
        format!("application: t\non_error: skip\n{function}\nsources: {{in: {{stream: in}}}}\n{steps}"),
    );
    sandbox.write("in.jsonl", ["1", "\"bad\"", "2", "1", "2"].map(|x| format!("{{\"x\": {x}}}\n")).concat());
    sandbox.write("login", "\u{feff}# A comment\r\nAuthorization: Bearer sesame\r\n");
    let run =
        |prefix| sandbox.run(&format!("run t.yaml --input in=in.jsonl --http-headers http://{address}/{prefix}=login"));
    let requests = || Vec::from_iter(service.stdout().lines().map(|line| line.parse::<Value>().unwrap()));

    let finished = run("api").ok();
    assert_eq!(values(finished.records()), json!([2, 4, 2, 4]));
    assert!(finished.stderr.contains("400 Bad Request: no such thing"), "{}", finished.stderr);
    assert_eq!(requests()[0], json!({"path": "/api/twice", "login": "Bearer sesame", "calls": [[1], ["bad"], [2]]}));

    let earlier = requests().len();
    sandbox.write("mode", "307");
    run("other").refused(&["redirects are not followed"]);
    assert!(requests()[earlier..].iter().all(|it| it["path"] == "/api/twice" && it["login"].is_null()));
}

#[test]
fn a_service_is_left_alone_for_as_long_as_it_asks() {
    const BUSY: &str = r#"
import sys, time
from http.server import BaseHTTPRequestHandler, HTTPServer
times = []
class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        times.append(time.monotonic())
        self.send_response(429 if len(times) == 1 else 200)
        self.send_header("Retry-After", "2")
        self.end_headers()
        self.wfile.write(b'{"replies": [%d]}' % (times[-1] - times[0]))
HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"#;
    let (sandbox, address) = (Sandbox::new(), free_address());
    let _service = serve(&sandbox, &["-c", BUSY], &address);
    let steps = "pipelines: {p: {from: in, steps: [map_values: waited(value.x)], to: out}}";
    let function = format!("functions: {{waited: {{http: 'http://{address}/'}}}}");
    sandbox.write("t.yaml", format!("application: t\n{function}\nsources: {{in: {{stream: in}}}}\n{steps}"));
    sandbox.write("in.jsonl", "{\"x\": 1}\n");
    let seconds = values(sandbox.run("run t.yaml --input in=in.jsonl").ok().records());
    assert!(seconds[0].as_u64().unwrap() >= 2, "{seconds}");
}

/// The ids of the Python processes that a worker has logged.
fn children(worker: &Process) -> Vec<i32> {
    let log = worker.stderr();
    log.split("started as ").skip(1).map(|rest| rest.split('\\').next().unwrap().parse().unwrap()).collect()
}

fn is_running(process: i32) -> bool {
    let state = Command::new("ps").args(["-o", "state=", "-p", &process.to_string()]).output().unwrap().stdout;
    state.first().is_some_and(|state| *state != b'Z')
}

#[test]
fn results_are_exact_while_the_child_the_service_and_the_worker_are_killed() {
    let (mut cluster, address) = (Cluster::with_lease(1, "3s"), free_address());
    let mut service = serve(&cluster.sandbox, &["-c", SERVICE], &address);
    cluster.create(&[("$in", 3), ("$other", 1)]);
    cluster
        .sandbox
        .write("f.py", "import os\nprint('started as', os.getpid())\ndef group(n):\n    return str(n % 7)\n");
    let topology = format!(
        "application: $app
functions: {{group: {{python: f.py}}, twice: {{http: 'http://{address}/twice'}}}}
sources: {{in: {{stream: $in}}, other: {{stream: $other}}}}
pipelines:
  doubled: {{from: in, steps: [map_values: twice(value)], to: $doubled}}
  sums:
    from: doubled
    steps: [group_by: group(value), aggregate: {{store: sums, fields: {{n: sum(value)}}}}, map_values: twice(value.n)]
    to: $sums
  copied: {{from: other, to: $copied}}"
    );
    cluster.try_submit(&topology, "").refused(&["--python", &format!("--allow-http http://{address}/twice")]);
    cluster.stop_worker("w1", libc::SIGTERM);
    let flags = format!("--python python3 --allow-http http://{address}");
    ["w2", "w3"].into_iter().for_each(|name| cluster.start_worker_with(name, &flags));
    cluster.submit(&topology);
    let feed = Feed::start(
        cluster.start("produce $in - --records"),
        (0..).map(|n| json!({"key": format!("k{n}"), "value": n}).to_string()),
    );
    let seen = AtomicUsize::new(0);
    let await_output = |cluster: &Cluster| {
        let before = seen.load(Relaxed);
        seen.store(
            eventually("more output comes", || cluster.consume("$doubled").len(), |it| *it > before + 20),
            Relaxed,
        );
    };
    cluster.await_settled("$app");
    await_output(&cluster);

    let all_children = |cluster: &mut Cluster| ["w2", "w3"].map(|name| children(cluster.worker(name))).concat();
    let first = all_children(&mut cluster);
    // SAFETY: it touches no memory, and these are children of this test's own workers.
    first.iter().for_each(|child| _ = unsafe { libc::kill(*child, libc::SIGKILL) });
    eventually("a new child runs", || all_children(&mut cluster).len(), |count| *count > first.len());

    service.stop(libc::SIGKILL);
    let status = cluster.await_status("$app", "it is troubled", |status| {
        status["summary"]["state"] == "troubled" && status["summary"]["trouble"].to_string().contains("`twice` fails")
    });
    cluster.produce("$other", [json!({"value": "during"})]);
    eventually(
        &format!("other tasks commit beside {status}"),
        || cluster.consume("$copied").len(),
        |count| *count == 1,
    );
    cluster.sandbox.write("mode", "503");
    service = serve(&cluster.sandbox, &["-c", SERVICE], &address);
    eventually("it is asked again", || service.stdout(), |requests| !requests.is_empty());
    std::fs::remove_file(cluster.sandbox.path("mode")).unwrap();
    seen.store(cluster.consume("$doubled").len(), Relaxed);
    await_output(&cluster);

    let victim =
        ["w2", "w3"].into_iter().find(|name| children(cluster.worker(name)).into_iter().any(is_running)).unwrap();
    let orphans = children(cluster.worker(victim));
    cluster.stop_worker(victim, libc::SIGKILL);
    eventually("its children have died", || orphans.iter().copied().any(is_running), |any| !any);
    cluster.await_settled("$app");
    await_output(&cluster);

    let count = feed.stop() as i64;
    let sum = |group| (0..count).map(|n| 2 * n).filter(|n| n % 7 == group).sum::<i64>();
    let sums = Vec::from_iter((0..7).map(|group| json!({"key": group.to_string(), "value": 2 * sum(group)})));
    cluster.await_table("$sums", &last_values(&sums));
    let mut doubled = Vec::from_iter(cluster.consume("$doubled").iter().map(|it| it["value"].as_i64().unwrap()));
    doubled.sort_unstable();
    assert!(doubled.into_iter().eq((0..count).map(|n| 2 * n)));
}

#[test]
fn an_edit_mends_a_function_that_hangs_and_a_rollback_restores_its_source() {
    let cluster = Cluster::dev("--python python3");
    cluster.create(&[("in", 1)]);
    let submit = |source: &str| {
        cluster.sandbox.write("f.py", format!("def f(x):\n    {source}\n"));
        cluster.submit(
            "application: app\nfunctions: {f: {python: f.py, timeout: 200ms}}\nsources: {in: {stream: in}}
pipelines: {p: {from: in, steps: [filter: f(value) > 0, map_values: f(value), group_by_key, count: {store: s}], to: counts},
            q: {from: in, steps: [map_values: f(value)], to: out}}",
        );
    };
    let feed = |value: i64| cluster.produce("in", [json!({"key": "k", "value": value})]);
    let await_values =
        |expected: Value| eventually("the output", || values(cluster.consume("out")), |it| *it == expected);
    submit("while x == 2: pass\n    return x");
    feed(1);
    await_values(json!([1]));
    feed(2);
    let is_named = |status: &Value| status["summary"]["trouble"].to_string().contains("record at offset 1 of");
    cluster.await_status("app", "the record is named", is_named);
    submit("return 10 * x");
    await_values(json!([1, 20]));
    cluster.run("rollback app").ok();
    feed(3);
    await_values(json!([1, 20, 3]));
    cluster.await_table("counts", &last_values(&[json!({"key": "k", "value": 3})]));
}
