//! Runs the examples of `docs/steps.md` and `docs/cookbook.md` from the pages themselves.

use rillway_engine::Driver;
use rillway_record::time::{format_timestamp, parse_timestamp};
use rillway_topology::Topology;

use crate::script::{key_of, pipe, pipeline};

const PAGE: &str = include_str!("../../../docs/steps.md");

pub struct Example {
    pub file: String,
    /// As the page shows it.
    snippet: &'static str,
    transcript: &'static str,
}

/// The page's first block of YAML is the file that the others are put into.
pub fn examples() -> Vec<Example> {
    let mut blocks = PAGE.split("```").skip(1).step_by(2);
    let mut next =
        |language: &str| Some(blocks.next()?.strip_prefix(language).expect("YAML and its records alternate"));
    let frame = next("yaml\n").unwrap();
    let (sources, _) = frame.split_once("pipelines:").unwrap();
    let mut examples = Vec::new();
    while let Some(snippet) = next("yaml\n") {
        let indented =
            |by: usize| snippet.lines().map(|line| format!("{}{line}\n", " ".repeat(by))).collect::<String>();
        let file = if snippet.starts_with('-') {
            frame.replace("steps: []\n", &format!("steps:\n{}", indented(6)))
        } else {
            format!("{sources}pipelines:\n{}", indented(2))
        };
        examples.push(Example { file, snippet, transcript: next("text\n").unwrap() });
    }
    examples
}

/// What is wrong, if an example does not give what it shows. Times are read and shown by these two functions.
fn mismatch(
    Example { file, snippet, transcript }: Example,
    read: fn(&str) -> i64,
    show: fn(i64) -> String,
) -> Option<String> {
    let topology = Topology::from_yaml(&file, "example").unwrap_or_else(|error| panic!("{error}"));
    let (mut driver, mut found) = (Driver::new(&topology.plan_lockstep(&[], false).unwrap()).unwrap(), String::new());
    for line in transcript.lines().filter(|line| !line.starts_with(' ')) {
        let (record, time) = line.rsplit_once(" @").unwrap();
        let [topic, key, value] = record.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        pipe(&mut driver, topic, key, value, read(time)).unwrap();
        found += &format!("{line}\n");
        for out in driver.take_output() {
            found += &format!(
                "  -> {} {} {:?} @{}\n",
                out.topic,
                key_of(&out),
                out.record.value,
                show(out.record.timestamp)
            );
        }
    }
    (found != transcript || !found.contains("->")).then(|| format!("\n{snippet}shows\n{transcript}but gives\n{found}"))
}

#[test]
fn each_example_gives_what_it_shows() {
    let check = |example| mismatch(example, |time| time.parse().unwrap(), |time| time.to_string());
    let wrong: String = examples().into_iter().filter_map(check).collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn each_recipe_of_the_cookbook_gives_what_it_shows() {
    let blocks = Vec::from_iter(include_str!("../../../docs/cookbook.md").split("```").skip(1).step_by(2));
    assert_eq!(blocks.len(), 2 * 7);
    let check = |[file, records]: &[&'static str; 2]| {
        let (snippet, transcript) = (file.strip_prefix("yaml\n").unwrap(), records.strip_prefix("text\n").unwrap());
        let example = Example { file: snippet.into(), snippet, transcript };
        mismatch(example, |time| parse_timestamp(time).unwrap(), format_timestamp)
    };
    let wrong: String = blocks.as_chunks().0.iter().filter_map(check).collect();
    assert!(wrong.is_empty(), "{wrong}");
}

/// The names that the error for a wrong one lists.
fn choices(steps: &str) -> Vec<String> {
    let error = Topology::from_yaml(&format!("application: a\n{}", pipeline(steps)), "f").unwrap_err().to_string();
    let (_, list) = error.lines().next().unwrap().split_once("the choices are ").unwrap();
    list.split(", ").map(String::from).collect()
}

#[test]
fn every_step_window_and_type_of_join_has_an_example() {
    let shown: String = examples().iter().map(|example| example.snippet).collect();
    let schema = rillway_topology::json_schema();
    for step in choices("zzzzzz") {
        assert!(
            PAGE.lines().any(|line| line.starts_with('#') && line.contains(&format!("`{step}`"))),
            "{step} has no heading"
        );
        assert!(
            shown.contains(&format!("- {step}:")) || shown.contains(&format!("- {step}\n")),
            "{step} has no example"
        );
        assert!(schema.contains(&format!("\"{step}\"")), "{step} is not in the schema for editors");
    }
    for option in
        [choices("group_by_key, count: {window: {zzzzzz: 1}}"), choices("join: {with: in, type: zzzzzz}")].concat()
    {
        assert!(
            shown.contains(&format!("{option}: ")) || shown.contains(&format!("type: {option}")),
            "{option} has no example"
        );
    }
}
