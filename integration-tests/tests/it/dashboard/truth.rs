//! The cases in which a page could mislead: by being green, or by showing other records, nodes or versions than asked for.

use std::collections::BTreeSet;

use serde_json::json;

use super::browser::{Browser, ENTER};
use super::{KEY_FIELD, WORKERS, tab};
use crate::harness::{Cluster, Sandbox, free_address};

/// Long names, which a narrow page must break.
const SHOP: &str = "
parameters: {least: 0}
application: the_orders_of_all_shops_in_the_northern_and_the_southern_region
on_error: skip
sources:
  orders: {stream: orders}
pipelines:
  copies: {from: orders, to: the.copies.of.the.orders.of.all.shops.in.the.northern.and.the.southern.region}
  routed: {from: orders, to: {topic_expr: \"'for-' || key\"}}
  hourly:
    from: orders
    steps:
      - filter: CAST(value.amount AS INTEGER) >= $least
      - group_by_key
      - count: {store: hourly, window: {tumbling: 1h}}
";
const APPLICATION: &str = "the_orders_of_all_shops_in_the_northern_and_the_southern_region";
const HOUR: i64 = 3_600_000;

#[test]
fn an_applications_pages_show_what_was_asked_for_and_fit_a_phone() {
    let cluster = Cluster::dev("--threads 1");
    cluster.create(&[("orders", 1), ("for-ann", 1)]);
    // Each is older than the one before, and together they are more than one read takes.
    let order = |number: i64, amount: &str| {
        let value = json!({"number": number, "amount": amount, "padding": "x".repeat(200_000)});
        json!({"key": "ann", "value": value, "timestamp": 10 * HOUR - number})
    };
    cluster.produce("orders", (0..60).map(|number| order(number, if number < 45 { "many" } else { "1" })));
    let submit = |topology: &str, flags: &str| {
        cluster.sandbox.write("shop.yaml", topology);
        cluster.run(&format!("submit shop.yaml {flags}")).ok();
    };
    submit(SHOP, "");
    let (browser, page) =
        (Browser::start(&cluster.sandbox), format!("http://{}/#/applications/{APPLICATION}", cluster.address));
    browser.open(&format!("{page}/output"));
    let are_the_last = |values: &[String]| {
        values.len() == 20
            && values.iter().zip((0..60).rev()).all(|(it, number)| it.contains(&format!("\"number\":{number},")))
    };
    browser.await_texts("td.wide summary", "the last written are first", are_the_last);
    browser.click("[aria-label=Topic] a[href$='for-ann']");
    browser.sees("[aria-label=Topic] [aria-current]", &["for-ann"]);
    browser.await_texts("td.wide summary", "the computed topic's records show", are_the_last);

    browser.click(&tab("errors"));
    browser.sees(".tabs .count.errors", &["45"]);
    browser.sees("[aria-label='Recent errors'] .aside", &["of 45"]);
    browser.sees(".verdict", &["failed on 45 of 60 records"]);

    browser.click(&tab("stores"));
    browser.type_into("input[name=since]", "2020-01-01T00:00:00Z");
    browser.type_into(KEY_FIELD, &format!("ann{ENTER}"));
    browser.sees(".empty", &["Nothing in this time range"]);
    browser.type_into(KEY_FIELD, &format!("bob{ENTER}"));
    browser.sees(".empty", &["No such key"]);

    browser.open(&page);
    browser.click(".node[title*=amount]");
    browser.sees(".inspector", &["hourly/filter", "amount"]);
    let link = browser.address();
    submit(&SHOP.replace("      - filter", "      - filter: key <> 'eve'\n      - filter"), "--set least=1");
    browser.open(&format!("{page}/definition"));
    browser.sees(".source", &["key <> 'eve'"]);
    browser.sees("[aria-label=Parameters]", &["least", "1"]);
    assert_eq!(
        browser.await_texts(".difference .added", "it shows", |it| it.len() == 2),
        ["+ - filter: key <> 'eve'", "+1"]
    );
    browser.click("[aria-label=Versions] a[href$='version=1']");
    browser.await_texts(".source", "the first text shows", |it| {
        it.len() == 1 && it[0].contains("hourly") && !it[0].contains("eve")
    });
    browser.open(&link);
    browser.sees(".inspector", &["hourly/filter-2", "amount"]);
    browser.open(&format!("{page}?node=gone"));
    browser.sees("[aria-label=Topology] .failure", &["not in this version"]);

    browser.set_width(390);
    let views =
        ["", "/tasks", "/errors", "/output", "/stores", "/events", "/definition"].map(|view| format!("{page}{view}"));
    for url in views.into_iter().chain([
        link,
        format!("http://{}/#/", cluster.address),
        format!("http://{}/#/events", cluster.address),
    ]) {
        browser.open(&url);
        browser.await_texts("main .card, main .loading", "it has loaded", |it| {
            !it.is_empty() && !it.concat().contains("Loading")
        });
        assert_eq!(browser.overflowing(), [""; 0], "{url}");
    }
    browser.assert_no_complaints();
}

#[test]
fn a_bad_record_of_a_global_table_is_listed_with_advice_that_works() {
    const JOIN: &str = "
application: join
sources: {in: {stream: in}, names: {global_table: names}}
pipelines: {p: {from: in, steps: [join: {with: names}, group_by: upper(key), count: {store: counts}], to: out}}
";
    let cluster = Cluster::dev("--threads 1");
    cluster.create(&[("in", 2), ("names", 3)]);
    cluster.produce("names", [json!({"key": "ann", "value": 1})]);
    cluster.submit(JOIN);
    cluster.sandbox.write("bad.jsonl", json!({"key": "ann", "value": "not JSON"}).to_string());
    cluster.run("produce names bad.jsonl --records --value-format string").ok();
    let ends = cluster.run("topics describe names --json").json();
    let holder = ends["partitions"].as_array().unwrap().iter().find(|it| it["end"] == 2).unwrap();
    let place = format!("names partition {}, offset 1", holder["partition"]);

    let browser = Browser::start(&cluster.sandbox);
    browser.open(&format!("http://{}/#/applications/join/errors", cluster.address));
    browser.sees("tbody tr", &["stopped", &place]);
    assert!(!browser.sees(".advice", &["on_error: skip"]).contains("passes over"));
    assert_eq!(browser.texts(".tabs .count.errors"), ["1"]);
    cluster.submit(&format!("{JOIN}on_error: skip"));
    cluster.produce("in", [json!({"key": "ann", "value": 1})]);
    cluster.await_table("out", &[(("ANN".into(), None), json!(1))].into());
    browser.sees("tbody tr", &["skipped", &place]);
    browser.assert_no_complaints();
}

#[test]
fn the_front_page_tells_of_lost_and_drained_workers_and_follows_a_replaced_cluster() {
    // A killed worker is lost with its connection. A short lease would lose live ones too, while the browser starts.
    let mut cluster = Cluster::with_lease(0, "10s");
    (1..=10).for_each(|number| cluster.start_worker_with(&format!("w{number}"), "--memory 64MiB"));
    let browser = Browser::start(&cluster.sandbox);
    browser.open(&format!("http://{}/", cluster.address));
    browser.sees(".verdict.healthy", &["The cluster is ready"]);
    // An idle worker's process holds far more than what its budget is for.
    let memory = browser.sees(&format!("{WORKERS} td.memory"), &[" of 64 MiB", "MiB in its process"]);
    assert!(!memory.split_once(" of ").unwrap().0.contains("MiB"), "{memory}");
    (4..=10).for_each(|number| _ = cluster.stop_worker(&format!("w{number}"), libc::SIGKILL));
    browser.sees(".verdict.degraded", &["needs attention", "7 of 10 workers were lost"]);

    let (sandbox, address) = (Sandbox::new(), cluster.address.clone());
    cluster.kill_coordinator();
    drop(cluster.stop_worker("w1", libc::SIGKILL));
    (2..=3).for_each(|number| _ = cluster.stop_worker(&format!("w{number}"), libc::SIGKILL));
    let _other = sandbox.serve(&format!("dev --listen {address} --threads 1"));
    let are_new = |rows: &[String]| rows.concat().contains("worker-1 joined") && !rows.concat().contains("w10");
    browser.await_texts("[aria-label='Latest events'] td", "the new cluster's events show", are_new);
    browser.sees(".verdict.healthy", &["The cluster is ready"]);
    sandbox.run(&format!("drain worker-1 --coordinator {address}")).ok();
    browser.sees(".verdict.degraded", &["No worker takes tasks"]);
    browser.assert_no_complaints();
}

#[test]
fn events_are_filtered_and_paged_and_a_wrong_token_gets_a_page() {
    const ADMIN: &str = "the-token-of-the-admin";
    let (sandbox, address) = (Sandbox::new(), free_address());
    let _server = sandbox.serve(&format!("dev --listen {address} --threads 1 --admin-token {ADMIN}"));
    let http = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    for number in 0..110 {
        let token = json!({"name": format!("t{number}"), "role": "read", "topics": ["a"]});
        let request = http.post(format!("http://{address}/api/v1/tokens")).bearer_auth(ADMIN).json(&token);
        request.send().unwrap().error_for_status().unwrap();
    }
    let browser = Browser::start(&sandbox);
    browser.open(&format!("http://anyone:a-token-that-is-wrong@{address}/"));
    browser.sees("h1", &["The token is wrong"]);
    browser.sees("a[href='?sign-in']", &["Sign in"]);

    browser.open(&format!("http://anyone:{ADMIN}@{address}/?sign-in#/events"));
    browser.type_into("input[type=search]", "was created");
    browser.sees("footer", &["1 to 100 of 110"]);
    let mut seen = BTreeSet::from_iter(browser.texts("td.wide"));
    browser.sees("tbody tr", &["Token t109 was created", "by admin"]);
    browser.click("footer a[href*='page=2']");
    seen.extend(browser.await_texts("td.wide", "the rest shows", |rows| rows.len() == 10));
    assert_eq!(seen.len(), 110);
}
