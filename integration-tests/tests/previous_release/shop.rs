//! An application with each kind of state behind a repartition, its load, and its exact results.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rillway_log::{Log, ProducerOptions};
use rillway_record::{Outbox, RawRecord, Route};
use serde_json::json;

use crate::harness::{Cluster, Table, eventually, last_values};
use crate::servers::{Release, Servers};

const BUYERS: u64 = 16;
const SHOPS: u64 = 5;
const TURN: Duration = Duration::from_millis(100);
const TURNS_PER_WINDOW: u64 = 10;

const TOPOLOGY: &str = "
application: APP
idle_after: 1h
standbys: 1
sources:
  orders: {stream: $orders}
  shops: {table: $shops}
pipelines:
  by_shop: {from: orders, steps: [select_key: value.shop]}
  receipts:
    from: by_shop
    steps: [join: {with: shops, store: towns, value: {id: left.id, town: right}}]
    to: APP-receipts
  totals:
    from: orders
    steps: [group_by: value.shop, aggregate: {store: totals, fields: {orders: count(*), ids: sum(value.id)}}]
    to: APP-totals
  folded:
    from: by_shop
    steps: [group_by_key, aggregate: {store: folded, init: '0', add: acc + value.id}]
    to: APP-folded
  running:
    from: by_shop
    steps: [group_by_key, count: {store: running, window: {tumbling: 1s}}]
    to: APP-running
  closed:
    from: by_shop
    steps: [group_by_key, count: {store: closed, window: {tumbling: 1s}, emit: final}]
    to: APP-closed
";

pub fn create_inputs(cluster: &Cluster) {
    cluster.create(&[("$orders", 3)]);
    cluster.run("topics create $shops --partitions 3 --compact").ok();
    cluster.produce("$shops", (0..SHOPS).map(|id| json!({"key": shop(id), "value": town(id), "timestamp": 1})));
}

/// With the previous release's command line.
pub fn submit(servers: &Servers, application: &str, settings: &str) {
    servers.cluster.sandbox.write("shop.yaml", servers.cluster.name(&TOPOLOGY.replace("APP", application)) + settings);
    servers.run(Release::Previous.rillway(), "submit shop.yaml");
}

fn shop(order: u64) -> String {
    format!("shop-{}", order % SHOPS)
}

fn town(order: u64) -> String {
    format!("town-{}", order % SHOPS)
}

fn time_of(turn: u64) -> i64 {
    1_700_000_000_000 + turn as i64 * 100
}

/// Every buyer orders once in each turn. It writes straight to Kafka, and so outlasts any coordinator.
pub struct Load {
    stop: Sender<()>,
    writer: JoinHandle<u64>,
}

impl Load {
    pub fn start(cluster: &Cluster) -> Self {
        let (log, topic, (stop, stopped)) = (cluster.log(), Arc::<str>::from(cluster.name("$orders")), mpsc::channel());
        let writer = thread::spawn(move || {
            let options = ProducerOptions { name: "load".into(), transaction: None, buffer_bytes: 1 << 20 };
            let (mut producer, mut turn, mut goes_on) = (log.producer(options).unwrap(), 0, true);
            // It ends with a window's second turn, by which all earlier windows have closed.
            while goes_on || turn % TURNS_PER_WINDOW != 2 {
                let mut orders = Outbox::default();
                for id in turn * BUYERS..(turn + 1) * BUYERS {
                    let (key, value) =
                        (format!("buyer-{}", id % BUYERS), json!({"id": id, "shop": shop(id)}).to_string());
                    let order = RawRecord::new(Some(key.as_bytes()), Some(value.as_bytes()), time_of(turn));
                    orders.push(&topic, Route::by_key(order.key, 0), order);
                }
                producer.send(&orders).and_then(|()| producer.flush()).unwrap();
                (turn, goes_on) = (turn + 1, stopped.recv_timeout(TURN) == Err(RecvTimeoutError::Timeout));
            }
            turn * BUYERS
        });
        Self { stop, writer }
    }

    /// Gives the number of orders.
    pub fn stop(self) -> u64 {
        drop(self.stop);
        self.writer.join().unwrap()
    }
}

/// Orders get through all of the application, so the next restart hits live work.
#[track_caller]
pub fn await_progress(cluster: &Cluster, application: &str) {
    let closed = || cluster.consume(&format!("{application}-closed")).len();
    let before = closed();
    eventually("more windows close", closed, |now| *now > before);
}

#[track_caller]
pub fn await_exact_results(cluster: &Cluster, application: &str, orders: u64) {
    let (mut sums, mut counts) = (BTreeMap::<String, (u64, u64)>::new(), BTreeMap::<(String, i64), u64>::new());
    let window_of = |order: u64| time_of(order / BUYERS / TURNS_PER_WINDOW * TURNS_PER_WINDOW);
    for id in 0..orders {
        let (count, sum) = sums.entry(shop(id)).or_default();
        (*count, *sum) = (*count + 1, *sum + id);
        *counts.entry((shop(id), window_of(id))).or_default() += 1;
    }
    let by_shop = |value: fn(u64, u64) -> _| -> Table {
        sums.iter().map(|(shop, (count, sum))| ((shop.clone(), None), value(*count, *sum))).collect()
    };
    let windows_before = |end: i64| -> Table {
        let counts = counts.iter().filter(|((_, start), _)| *start < end);
        counts.map(|((shop, start), count)| ((shop.clone(), Some((*start, start + 1000))), json!(count))).collect()
    };
    let (totals, closed) =
        (by_shop(|count, sum| json!({"orders": count, "ids": sum})), windows_before(window_of(orders - 1)));
    let output = |name: &str| format!("{application}-{name}");
    cluster.await_table(&output("totals"), &totals);
    cluster.await_table(&output("folded"), &by_shop(|_, sum| json!(sum)));
    cluster.await_table(&output("running"), &windows_before(i64::MAX));
    cluster.await_table(&output("closed"), &closed);
    assert_eq!(cluster.consume(&output("closed")).len(), closed.len(), "a window closed twice");
    let stored = || last_values(&cluster.run(&format!("query {application} totals")).records());
    eventually("the store has the totals", stored, |stored| *stored == totals);

    let receipts = || cluster.consume(&output("receipts"));
    eventually("every order has a receipt", || receipts().len() as u64, |count| *count >= orders);
    let mut receipts: Vec<_> = receipts().into_iter().map(|receipt| receipt["value"].clone()).collect();
    receipts.sort_by_key(|receipt| receipt["id"].as_u64());
    let wrong = receipts.iter().zip(0..).find(|(receipt, id)| **receipt != json!({"id": id, "town": town(*id)}));
    assert_eq!(wrong, None, "an order was lost or repeated");
}
