//! The dashboard in a real browser, on a running cluster.

mod browser;
mod secured;
mod truth;

use serde_json::json;

use self::browser::{Browser, ENTER};
use crate::harness::{Cluster, Feed, Sandbox, eventually, free_address};

const COUNT: &str = "
application: $count
guarantee: exactly_once
commit_interval: 200ms
sources:
  events: {stream: $events}
pipelines:
  counts:
    from: events
    steps:
      - filter: value >= 0
      - group_by_key
      - count: {store: counts}
    to: $counts
";
const WORKERS: &str = "[aria-label=Workers]";
const KEY_FIELD: &str = "input[name=key]";

fn tab(view: &str) -> String {
    format!(".tabs a[href$='/{view}']")
}

#[test]
fn it_draws_the_graph_with_moving_figures_and_shows_a_failover_and_looks_up_a_key() {
    let mut cluster = Cluster::on_kafka(2);
    let browser = Browser::start(&cluster.sandbox);
    browser.open(&format!("http://{}/", cluster.address));
    browser.sees(".empty", &["No applications yet"]);
    browser.sees("[aria-label=Coordinators] tbody tr", &[&cluster.address, "leader"]);

    cluster.create(&[("$events", 2)]);
    cluster.produce("$events", vec![json!({"key": "ann", "value": 1}); 7]);
    cluster.submit(COUNT);
    cluster.await_settled("$count");
    let events = (0..).map(|number| json!({"key": format!("u{}", number % 20), "value": number}).to_string());
    let feed = Feed::start(cluster.start("produce $events - --records"), events);

    browser.click("[aria-label=Applications] a");
    browser.sees(".heading", &[&cluster.name("$count"), "version 1"]);
    for node in ["$events", "value >= 0", "count", "$counts"] {
        browser.sees(".node", &[&cluster.name(node)]);
    }
    let nodes = browser.texts(".node").len();
    browser.await_texts(".edge.flowing", "records flow along every edge", |edges| edges.len() == nodes - 1);
    let is_moving = |rate: &String| rate.ends_with("/s") && rate != "0/s";
    let are_moving = |rates: &[String]| !rates.is_empty() && rates.iter().all(is_moving);
    browser.await_texts(".node .rate", "every node has a rate", are_moving);
    browser.await_texts("[aria-label=Throughput] b", "the chart has rates", are_moving);
    browser.click(".node.input");
    let total = browser.sees(".inspector small", &["in all"]);
    browser.await_texts(".inspector small", "the total grows", |totals| totals[0] != total);

    browser.click(&tab("tasks"));
    browser.sees("tbody tr", &["running", "w1"]);
    cluster.stop_worker("w1", libc::SIGKILL);
    let have_moved = |rows: &[String]| rows.len() == 2 && rows.iter().all(|row| row.contains("running w2"));
    browser.await_texts("tbody tr", "both tasks run on the other worker", have_moved);
    browser.click(".sections a[href='#/']");
    browser.sees(&format!("{WORKERS} .missed li"), &["gone", "w1"]);
    browser.await_texts(&format!("{WORKERS} tbody tr"), "one worker is left", |rows| rows.len() == 1);
    browser.sees("[aria-label='Latest events'] tr", &["w2", &cluster.name("$count")]);
    feed.stop();

    browser.click("[aria-label=Applications] a");
    browser.click(&tab("stores"));
    browser.sees("tbody tr", &["u1"]);
    browser.type_into(KEY_FIELD, &format!("ann{ENTER}"));
    browser.await_texts("td:not(.time)", "the key's row shows alone", |cells| cells == ["ann", "7"]);
    browser.type_into(KEY_FIELD, &format!("nobody{ENTER}"));
    browser.sees(".empty", &["No such key"]);
    browser.assert_no_complaints();
}

#[test]
fn it_shows_a_pause_an_upgrade_under_way_and_the_versions() {
    let mut cluster = Cluster::with_lease(1, "10m");
    cluster.create(&[("$events", 1)]);
    cluster.submit(COUNT);
    let browser = Browser::start(&cluster.sandbox);
    browser.open(&cluster.name(&format!("http://{}/#/applications/$count/definition", cluster.address)));
    cluster.run("pause $count").ok();
    browser.sees(".heading", &["paused", "version 1"]);
    cluster.run("resume $count").ok();
    cluster.await_settled("$count");

    // The upgrade waits for this worker's last commit.
    cluster.worker("w1").signal(libc::SIGSTOP);
    cluster.sandbox.write("next.yaml", cluster.name(&COUNT.replace("200ms", "300ms")));
    let submit = cluster.start("submit next.yaml");
    browser.sees(".heading", &["upgrading", "version 1"]);
    browser.sees("[aria-label=Upgrade]", &["To version 2"]);
    assert_eq!(browser.texts("[aria-current=step]").len(), 1);
    cluster.worker("w1").signal(libc::SIGCONT);
    submit.finish().ok();

    browser.sees(".heading", &["running", "version 2"]);
    browser.await_texts("[aria-label=Versions] td.name", "both are listed", |names| names == ["2 current", "1"]);
    browser.sees(".source", &["300ms"]);
    browser.await_texts("[aria-label=Upgrade]", "the upgrade is over", <[_]>::is_empty);

    cluster.produce("$events", [json!({"key": "ann", "value": 1})]);
    eventually("it is counted", || cluster.consume("$counts").len(), |records| *records == 1);
    cluster.worker("w1").signal(libc::SIGSTOP);
    cluster.run("submit next.yaml --rebuild --no-wait").ok();
    browser.sees("[aria-current=step]", &["Rebuild"]);
    browser.sees("[aria-label=Upgrade] footer", &["0% done"]);
    cluster.worker("w1").signal(libc::SIGCONT);
    browser.sees(".heading", &["running", "version 3"]);
    browser.assert_no_complaints();
}

/// It has no spaces, so that it can be an argument.
const MARKUP: &str = "\"><img/src=x/onerror=alert(1)><b/id=injected>";

#[test]
fn markup_in_keys_names_and_errors_stays_text() {
    let cluster = Cluster::on_kafka(0);
    let worker = format!("worker --coordinator {} --data-dir w1 --threads 1 --rack {MARKUP}", cluster.address);
    let _worker = cluster.sandbox.serve(&worker);
    cluster.create(&[("$events", 1)]);
    cluster.produce("$events", [json!({"key": MARKUP, "value": "1"}), json!({"key": "bad", "value": MARKUP})]);
    let steps = format!("filter: value <> '{MARKUP}!' AND CAST(value AS INTEGER) > 0");
    let topology = COUNT.replace("filter: value >= 0", &steps) + "on_error: {dead_letter: $dead}\n";
    cluster.submit(&topology);

    let browser = Browser::start(&cluster.sandbox);
    let shows_markup = |selector: &str| {
        browser.sees(selector, &[MARKUP]);
        assert_eq!(browser.texts("main img, #injected").len(), 0, "{selector}");
    };
    browser.open(&format!("http://{}/", cluster.address));
    shows_markup(&format!("{WORKERS} td"));
    browser.click("[aria-label=Applications] a");
    shows_markup(".node");
    browser.click(".node[title*=injected]");
    shows_markup(".inspector");
    for (view, selector) in [("errors", "td.wide"), ("output", "td.key"), ("definition", ".source")] {
        browser.click(&tab(view));
        shows_markup(selector);
    }
    browser.click(&tab("stores"));
    browser.type_into(KEY_FIELD, &format!("{MARKUP}{ENTER}"));
    shows_markup("td.key");
    browser.open(&format!("http://{}/#/applications/{}", cluster.address, MARKUP.replace('/', "%2F")));
    shows_markup(".empty");
    browser.assert_no_complaints();
}

#[test]
fn the_read_only_token_opens_it_and_a_lost_coordinator_shows() {
    const READ: &str = "the-read-only-token";
    let (sandbox, address) = (Sandbox::new(), free_address());
    let dev = format!("dev --listen {address} --threads 1 --admin-token the-token-of-the-admin --read-token {READ}");
    let server = sandbox.serve(&dev);
    let browser = Browser::start(&sandbox);
    browser.open(&format!("http://anyone:{READ}@{address}/"));
    browser.sees(".verdict", &["The cluster is ready"]);

    drop(server);
    browser.sees(".disconnected", &["does not answer", "What you see is from"]);
    browser.sees("main.stale", &["worker-1"]);
    let _server = sandbox.serve(&dev);
    browser.await_texts(".disconnected, .stale", "the page is live again", <[_]>::is_empty);
    browser.assert_no_complaints();
}
