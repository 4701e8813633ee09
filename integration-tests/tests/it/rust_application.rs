//! The application in `examples/orders`, as a binary of its own.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Cluster, Process, Sandbox, Table, eventually, example, free_address, last_values};

const MINUTE: i64 = 60_000;
const CUSTOMERS: i64 = 12;

fn start(sandbox: &Sandbox, prefix: &str, arguments: &str) -> Process {
    let mut command = Command::new(env!("CARGO_BIN_EXE_orders-under-test"));
    command.args(arguments.split_whitespace()).env("ORDERS_PREFIX", prefix).env_remove("RILLWAY_LOG");
    sandbox.spawn(arguments, command)
}

#[track_caller]
fn serve(sandbox: &Sandbox, prefix: &str, arguments: &str) -> Process {
    let server = start(sandbox, prefix, &format!("{arguments} --log-format json"));
    eventually("the server is ready", || server.logged("is ready"), Option::is_some);
    server
}

/// Each customer's orders and cents, over all invoices.
fn billed(invoices: &[Value]) -> BTreeMap<String, (i64, i64)> {
    let mut totals = BTreeMap::<_, (i64, i64)>::new();
    for invoice in invoices {
        let total = totals.entry(invoice["key"].as_str().unwrap().to_owned()).or_default();
        total.0 += invoice["value"]["orders"].as_i64().unwrap();
        total.1 += invoice["value"]["cents"].as_i64().unwrap();
    }
    totals
}

/// The commands of `docs/rust.md`.
#[test]
fn it_runs_under_dev() {
    let (sandbox, address) = (Sandbox::new(), free_address());
    let _dev = serve(&sandbox, "", &format!("dev --data-dir data --listen {address}"));
    let run = |arguments: &str| start(&sandbox, "", &format!("{arguments} --coordinator {address}")).finish().ok();
    run("topics create customers --partitions 2");
    run("topics create orders --partitions 3");
    run(&format!("produce customers {} --records", example("orders/customers.jsonl")));
    run(&format!("produce orders {} --key id", example("orders/orders.jsonl")));
    run("submit shop");

    let expected = [("c1".into(), (3, 5000)), ("c2".into(), (1, 450)), ("c3".into(), (1, 99))].into();
    eventually("all is billed", || billed(&run("consume invoices").records()), |billed| *billed == expected);
    let sales = run("consume sales").records();
    let names: BTreeMap<_, _> =
        sales.iter().map(|sale| (sale["key"].as_str().unwrap(), &sale["value"]["name"])).collect();
    assert_eq!(json!(names), json!({"c1": "Ada", "c2": "Grace", "c3": null}));
    let visits = || json!(last_values(&run("query shop visits c1").records()).into_values().collect::<Vec<_>>());
    eventually("the last visit can be queried", visits, |visits| {
        visits.as_array().unwrap().last() == Some(&json!({"orders": 1, "cents": 3000}))
    });
    assert_eq!(last_values(&run("consume visits").records()).len(), 4);
}

/// A visit of three orders by each customer, in hour `hour`.
fn visit(hour: i64, expected: &mut Table) -> Vec<Value> {
    let start = hour * 60 * MINUTE;
    for customer in 0..CUSTOMERS {
        let total = json!({"orders": 3, "cents": 3 * (customer + hour)});
        expected.insert((format!("c{customer}"), Some((start, start + 2 * MINUTE))), total);
    }
    let order = |(minute, customer): (i64, i64)| {
        let order =
            json!({"customer": format!("c{customer}"), "cents": customer + hour, "placed_at": start + minute * MINUTE});
        json!({"key": format!("o{hour}-{minute}-{customer}"), "value": order})
    };
    (0..3).flat_map(|minute| (0..CUSTOMERS).map(move |customer| (minute, customer))).map(order).collect()
}

#[test]
fn it_runs_beside_stock_workers_and_moves_with_its_state() {
    let cluster = Cluster::on_kafka(1);
    let prefix = cluster.name("$");
    let worker = |name: &str| {
        let arguments = format!("worker --coordinator {} --data-dir {name} --name {name} --threads 2", cluster.address);
        serve(&cluster.sandbox, &prefix, &arguments)
    };
    let await_owner = |name: &str| {
        cluster.await_status("$shop", &format!("{name} runs every task"), |status| {
            let tasks = status["tasks"].as_array().unwrap();
            status["summary"]["state"] == "running"
                && tasks.len() == 6
                && tasks.iter().all(|task| task["owner"] == name)
        })
    };
    let await_billed = |hours: i64| {
        let cents = |customer| (1..=hours).map(|hour| 3 * (customer + hour)).sum();
        let expected = (0..CUSTOMERS).map(|customer| (format!("c{customer}"), (3 * hours, cents(customer)))).collect();
        eventually("each order is billed once", || billed(&cluster.consume("$invoices")), |billed| *billed == expected);
    };
    cluster.create(&[("$customers", 3), ("$orders", 3), ("$notes", 2)]);
    let customer = |id| json!({"key": format!("c{id}"), "value": {"name": format!("n{id}")}, "timestamp": 0});
    cluster.produce("$customers", (0..CUSTOMERS).map(customer));
    let mut visits = Table::new();
    cluster.produce("$orders", visit(1, &mut visits));
    cluster.produce("$orders", [json!({"key": "bad", "value": {"customer": "c0", "cents": -1, "placed_at": 0}})]);

    // The stock worker is the only one, and runs a file, but is given nothing of the shop.
    let submit = format!("submit {prefix}shop --no-wait --coordinator {}", cluster.address);
    start(&cluster.sandbox, &prefix, &submit).finish().ok();
    cluster.submit(
        "{application: $copy, sources: {notes: {stream: $notes}}, pipelines: {copy: {from: notes, to: $copies}}}",
    );
    let waiting = cluster.await_status("$shop", "it waits", |status| status["summary"]["state"] == "waiting");
    assert!(waiting["tasks"].as_array().unwrap().iter().all(|task| task["owner"].is_null()), "{waiting}");

    let first = worker("own1");
    await_owner("own1");
    await_billed(1);
    cluster.await_table("$visits", &visits);
    let sales = cluster.consume("$sales");
    assert!(sales.iter().all(|sale| sale["value"]["name"] == sale["key"].as_str().unwrap().replace('c', "n")));
    let letters =
        eventually("the bad order is set aside", || cluster.consume("$bad-orders"), |found| !found.is_empty());
    assert_eq!((letters.len(), &letters[0]["key"], sales.len()), (1, &json!("bad"), 36));

    let written = ["$sales", "$visits", "$invoices", "$bad-orders"].map(|topic| cluster.consume(topic).len());
    let (written, heard) = (written.iter().sum::<usize>(), first.stop(libc::SIGTERM).ok().stderr);
    for line in [
        "is Running".into(),
        "is Stopped".into(),
        format!("committed, with 49 consumed, {written} sent and {written} acknowledged"),
    ] {
        assert!(heard.contains(&line), "the listener did not say {line:?}:\n{heard}");
    }

    // The second is killed with sales in its store that it may not have billed yet.
    let second = worker("own2");
    cluster.produce("$orders", visit(2, &mut visits));
    eventually("the sales are committed", || cluster.consume("$sales").len(), |sales| *sales == 72);
    let heard = second.stop(libc::SIGKILL).stderr;
    for line in ["is Restoring", "restoring customers/", "with 0 to go"] {
        assert!(heard.contains(line), "the listener did not say {line:?}:\n{heard}");
    }
    let _third = worker("own3");
    await_owner("own3");
    await_billed(2);
    cluster.await_table("$visits", &visits);
}
