//! Right files, the limits on files, and files that are mangled at random.

use std::time::Duration;

use fastrand::Rng;
use rillway_engine::Driver;
use rillway_plan::{Guarantee, OnError, Settings, Start, TopicRole};
use rillway_topology::Topology;

use crate::script::{driver, pipe, pipeline, shown, topology};

const EVERY_SETTING: &str = "
guarantee: at_least_once
optimize: all
commit_interval: 2s
cache: 1MiB
standbys: 1
idle_after: 1m
on_error: {dead_letter: flights-dlq}
sources:
  flights:  {stream: flights, timestamp: value.time_hour, start: 2013-01-01T00:00:00Z}
  planes:   {table: planes, versioned: 7d, start: latest}
  airlines: {global_table: airlines}
pipelines:
  late:
    from: flights
    steps:
      - filter: value.dep_delay > 15
      - group_by: value.origin
      - count: {store: late-by-airport, window: {tumbling: 1h, grace: 1d}}
    to: late-flights
";

fn example(name: &str) -> Driver {
    let text = std::fs::read_to_string(format!("{}/../examples/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    Driver::new(&Topology::from_yaml(&text, name).unwrap().plan_lockstep(&[], false).unwrap()).unwrap()
}

#[test]
fn every_setting_is_read() {
    let mut driver = driver(EVERY_SETTING);
    let settings = Settings {
        guarantee: Guarantee::AtLeastOnce,
        commit_interval: Duration::from_secs(2),
        cache: 1 << 20,
        standbys: 1,
        idle_after: Duration::from_secs(60),
        on_error: OnError::DeadLetter("flights-dlq".into()),
        ..topology(&pipeline("")).settings().clone()
    };
    assert_eq!(topology(EVERY_SETTING).settings(), &settings);
    for (topic, expected) in [("flights", Start::At(1_356_998_400_000)), ("planes", Start::Latest)] {
        let role = &driver.layout().topic(topic).unwrap().role;
        assert!(matches!(role, TopicRole::Input { start, .. } if *start == expected), "{role:?}");
    }
    pipe(&mut driver, "flights", "null", r#"{"origin":"JFK","dep_delay":16,"time_hour":"1970-01-01T00:00:01"}"#, 0)
        .unwrap();
    let line = r#"{"topic":"late-flights","key":"JFK","window":{"start":0,"end":3600000},"value":1,"timestamp":1000}"#;
    assert_eq!(driver.take_output()[0].to_json().unwrap(), line);
    assert_eq!(topology(&format!("cache: 0\noptimize: none\n{}", pipeline(""))).settings().cache, 0);
}

#[test]
fn the_examples_run() {
    let mut words = example("word-count.yaml");
    pipe(&mut words, "lines", "null", "To be, to", 0).unwrap();
    assert_eq!(shown(&words.take_output()), ["to=1", "be=1", "to=2"]);

    let mut users = example("rekey-count.yaml");
    ["ada-login", "Ada-logout"].iter().for_each(|event| pipe(&mut users, "input-topic", "null", event, 0).unwrap());
    assert_eq!(shown(&users.take_output()), ["user-ADA=1", "user-ADA=2"]);

    let flight = |day| {
        format!(
            r#"{{"carrier":"UA","origin":"JFK","dep_delay":20,"distance":7,"time_hour":"1970-01-0{day}T00:00:00Z"}}"#
        )
    };
    let mut delays = example("flight-delays.yaml");
    pipe(&mut delays, "airlines", "UA", r#"{"name":"United"}"#, 0).unwrap();
    pipe(&mut delays, "flights", "null", &flight(1), 0).unwrap();
    assert_eq!(shown(&delays.take_output()), [r#"United={"flights":1,"late":1,"mean_delay":20.0,"worst_delay":20}"#]);

    let mut days = example("daily-departures.yaml");
    [1, 2, 1, 3].iter().for_each(|day| pipe(&mut days, "flights", "null", &flight(*day), 0).unwrap());
    assert_eq!(shown(&days.take_output()), [r#"JFK[0,86400000]={"scheduled":2,"cancelled":2,"miles":14}"#]);
}

#[test]
fn anchors_and_later_pipelines_can_be_used() {
    let mut driver = driver(
        "
sources: {in: {stream: in}}
pipelines:
  last: {from: first, steps: [&double {map_values: value * 2}], to: [out, copy]}
  first: {from: in, steps: [*double]}",
    );
    pipe(&mut driver, "in", "a", "1", 0).unwrap();
    assert_eq!(shown(&driver.take_output()), ["a=4", "a=4"]);
}

#[test]
fn limits_hold() {
    let refusal =
        |body: String| Topology::from_yaml(&format!("application: app\n{body}"), "f").unwrap_err().to_string();
    let chain = |length: usize| {
        let links: String = (0..length).map(|link| format!("  p{link}: {{from: p{}}}\n", link + 1)).collect();
        format!("sources: {{p{length}: {{stream: in}}}}\npipelines:\n{links}")
    };
    let laughs: String = (0..9).map(|n| format!("a{}: &a{0} [{}]\n", n + 1, format!("*a{n},").repeat(9))).collect();
    let long_aliases = format!("map_values: [&a \"'{}'\", {}]", "x".repeat(5000), "*a,".repeat(5000));
    for (body, message) in [
        ("#".repeat(1 << 20), "the limit is 1048576"),
        (pipeline(&format!("map_values: {}1{}", "[".repeat(60), "]".repeat(60))), "50 levels of nesting"),
        (format!("a: {}", "[".repeat(50_000)), "f:2:"),
        (format!("a: \n{}", "- ".repeat(50_000)), "f:3:"),
        (format!("a0: &a0 x\n{laughs}"), "100000 items"),
        (pipeline(&long_aliases), "100000 items"),
        (pipeline(&format!("filter: {}1{}", "(".repeat(2000), ")".repeat(2000))), "f:3:"),
        (pipeline(&"print,".repeat(1000)), "the limit is 1000 sources"),
        (chain(101), "over 100 pipelines"),
    ] {
        let error = refusal(body);
        assert!(error.contains(message) && error.len() < 1000, "{error}");
    }
    topology(&chain(100));
    topology(&pipeline(&"print,".repeat(990)));
}

#[test]
fn a_mangled_file_is_refused_with_its_place_or_runs() {
    let mut files: Vec<String> = crate::manual::examples().into_iter().map(|example| example.file).collect();
    files.push(format!("application: app{EVERY_SETTING}"));
    let all = files.concat();
    let words: Vec<&str> = all.split(|c: char| " \n{}[],:".contains(c)).filter(|word| !word.is_empty()).collect();
    let odd = [
        "", "\n", "\r", "\t", "- ", ": ", "{", "]", "'", "\"", "&a ", "*a", "!", "é", "\0", "|", "0ms", "365000d",
        "-1", "~",
    ];
    let (mut rng, mut ran) = (Rng::with_seed(1), 0);
    for _ in 0..4000 {
        let file = &files[rng.usize(..files.len())];
        let mut parts: Vec<&str> = file.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let (at, word) = (rng.usize(parts.len() / 4..parts.len()), words[rng.usize(..words.len())]);
        let ending = parts[at].trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
        let replacement =
            [if rng.bool() { word } else { odd[rng.usize(..odd.len())] }, if rng.u8(..4) > 0 { ending } else { "" }];
        parts.splice(at..=at, replacement);
        let text = parts.concat();
        match Topology::from_yaml(&text, "f") {
            Err(error) => assert_eq!(error.to_string().lines().count(), 3, "{text}\n{error}"),
            Ok(topology) => {
                let mut driver = Driver::new(&topology.plan_lockstep(&[], false).unwrap()).unwrap();
                let is_input = |role: &TopicRole| matches!(role, TopicRole::Input { .. });
                let inputs: Vec<_> =
                    driver.layout().topics.iter().filter(|topic| is_input(&topic.role)).cloned().collect();
                // One that writes to its own input would go round for ever.
                if driver.layout().topics.iter().all(|topic| topic.role != TopicRole::Through) {
                    ran += usize::from(inputs.iter().all(|topic| pipe(&mut driver, &topic.name, "a", "1", 5).is_ok()));
                }
            }
        }
    }
    assert!(ran > 100, "only {ran} files ran");
}
