//! What a topology's own functions cost: a trivial one in Python, and a service that is slow to answer.

use std::net::{TcpListener, TcpStream};
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use crate::bench::Bench;
use crate::broker::wait_until;
use crate::engines::Engine;
use crate::engines::rillway::Rillway;
use crate::process::Process;
use crate::report;
use crate::tally::Tally;
use crate::workloads::Workload;
use crate::workloads::events::{self, BIDS};
use crate::workloads::script::Script;

const PYTHON: &str = "def cents(price: int) -> int:\n    return price * 91\n";
const SERVICE: &str = include_str!("../python/slow_service.py");

/// Takes each bid's price through `call`, with this declaration of `cents`.
fn workload(name: &'static str, declared: &str, call: &str, sizes: (usize, usize)) -> Workload {
    let (mut script, mut expected) = (Script::default(), Tally::stream());
    script.fill(events::bids(), sizes, |script, bid| {
        script.push(BIDS, "", &events::json(&bid), bid.date_time);
        expected.add(b"", format!(r#"{{"auction":{},"cents":{}}}"#, bid.auction, bid.price * 91).as_bytes());
    });
    let topology = format!(
        "functions: {{{declared}}}
sources: {{bids: {{stream: $bids}}}}
pipelines: {{cents: {{from: bids, steps: [map_values: {{auction: value.auction, cents: {call}}}], to: $output}}}}\n"
    );
    Workload { files: vec![("cents.py", PYTHON.into())], ..Workload::new(name, &topology, script, expected) }
}

pub fn run(bench: &Bench) -> Result<Value> {
    let (folder, address) = (tempfile::tempdir()?, TcpListener::bind("127.0.0.1:0")?.local_addr()?);
    let mut command = Command::new("python3");
    let _service =
        Process::start("service", command.args(["-c", SERVICE, &address.port().to_string()]), folder.path())?;
    wait_until("the service to listen", || Ok(TcpStream::connect(address).is_ok()))?;

    let (call, sizes) = ("cents(value.price)", (bench.scale.of(100_000), bench.scale.of(500_000)));
    let workloads = [
        workload("built-in", "", "value.price * 91", sizes),
        workload("python", "cents: {python: cents.py}", call, sizes),
        workload("http", &format!("cents: {{http: 'http://{address}'}}"), call, sizes),
    ];
    let flags = ["--python", "python3", "--allow-http", &format!("http://{address}")].map(String::from);
    let engine = || Box::new(Rillway::stock(&bench.product, 1).with_worker_flags(&flags)) as Box<dyn Engine>;
    let mut all = bench.alternate(&mut workloads.each_ref().map(|workload| (workload, engine())))?;
    all.iter_mut().zip(&workloads).for_each(|(runs, workload)| runs.engine = workload.name);
    println!("{}\n", report::table("functions, on one thread", &all));
    Ok(Value::Object(all.iter().map(|runs| (runs.engine.into(), json!(runs.medians()))).collect()))
}
