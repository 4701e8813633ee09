//! The JSON Schema for editors agrees with the reader of topology files.

use std::path::Path;
use std::sync::LazyLock;

use rillway_record::{Format, json};
use rillway_schema::{Declaration, Language};
use rillway_topology::{Topology, json_schema};
use serde_json::Value;

use crate::manual::examples;
use crate::script::pipeline;

fn fits(document: &Value) -> Result<(), String> {
    static SCHEMA: LazyLock<Format> = LazyLock::new(|| {
        let schema = Some(json_schema());
        Declaration { schema, plain: true, ..Declaration::of(Language::JsonSchema) }.build().unwrap()
    });
    let document = json::parse(&document.to_string()).unwrap();
    SCHEMA.encode(&document, &mut Vec::new()).map(drop).map_err(|error| error.to_string())
}

fn parse(file: &str) -> Value {
    serde_saphyr::from_str_with_options(file, serde_saphyr::options! { strict_booleans: true }).unwrap()
}

/// Each mapping within `value`, with its JSON pointer.
fn mappings(value: &Value, pointer: String) -> Vec<(String, &serde_json::Map<String, Value>)> {
    let within = |(name, child)| mappings(child, format!("{pointer}/{name}"));
    match value {
        Value::Array(items) => (0..).map(|index| index.to_string()).zip(items).flat_map(within).collect(),
        Value::Object(own) => {
            own.keys().cloned().zip(own.values()).flat_map(within).chain([(pointer.clone(), own)]).collect()
        }
        _ => Vec::new(),
    }
}

#[test]
fn it_takes_the_files_in_the_docs() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let pages = root.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<String> = examples().into_iter().map(|example| example.file).collect();
    let of_steps = files.len();
    for page in pages.chain([root.join("README.md")]).filter(|path| path.extension().is_some_and(|it| it == "md")) {
        let text = std::fs::read_to_string(page).unwrap();
        let blocks = text.split("```").filter_map(|block| block.strip_prefix("yaml\n"));
        files.extend(blocks.filter(|block| block.starts_with("application:")).map(String::from));
    }
    assert!(of_steps > 20 && files.len() > of_steps + 3, "only {} files were found", files.len());
    files.iter().for_each(|file| assert_eq!(fits(&parse(file)), Ok(()), "{file}"));
}

#[test]
fn it_takes_the_short_forms_and_lists_that_the_reader_takes() {
    for body in [
        pipeline("repartition"),
        pipeline("repartition: moved, print: {}"),
        pipeline("group_by: value, count: {store: s, repartition: moved}"),
        pipeline("").replace("to: out", "to: [out, {topic: other, key_format: long}]"),
        format!("optimize: [self_join]\nmax_future: none\ncache: 0\nidle_after: 0\n{}", pipeline("")),
        format!("internal_topics: {{config: {{min.insync.replicas: 2, preallocate: true}}}}\n{}", pipeline("")),
        "sources: {a: {stream: [a, b], start: 1000}, c: {table: {pattern: c.*}, start: latest}}".into(),
    ] {
        let file = format!("application: a\n{body}");
        Topology::from_yaml(&file, "f").unwrap();
        assert_eq!(fits(&parse(&file)), Ok(()), "{file}");
    }
}

#[test]
fn it_refuses_values_of_the_wrong_kind() {
    let settings = ["guarantee: once", "standbys: -1", "idle_after: 5", "on_error: dead_letter", "optimize: [merge]"];
    let sources = ["{stream: a, value_format: jsno}", "{stream: a, envelope: x}", "{table: a, in_memory: 1}", "a"];
    let steps = ["fliter: true", "count", "filter: [a]", "print: value", "{filter: true, peek: 1}", "{}", "branch: a"];
    let bodies = (settings.map(|setting| format!("{setting}\n{}", pipeline(""))).into_iter())
        .chain(sources.map(|source| format!("sources: {{in: {source}}}")))
        .chain(steps.map(pipeline));
    for file in bodies.map(|body| format!("application: a\n{body}")) {
        assert!(Topology::from_yaml(&file, "f").is_err() && fits(&parse(&file)).is_err(), "{file}");
    }
}

#[test]
fn it_misses_a_key_or_finds_one_too_many_where_the_reader_does() {
    let mut refusals = 0;
    for document in examples().iter().map(|example| parse(&example.file)) {
        for (pointer, mapping) in mappings(&document, String::new()) {
            // A key that the mapping has is taken out, and the last one is put in.
            for key in mapping.keys().map(String::as_str).chain(["zzzzzz"]) {
                let mut changed = document.clone();
                let mapping = changed.pointer_mut(&pointer).unwrap().as_object_mut().unwrap();
                if mapping.shift_remove(key).is_none() {
                    mapping.insert(key.into(), 1.into());
                }
                let error = Topology::from_yaml(&changed.to_string(), "f").err().map(|error| error.to_string());
                let says = |message: String| error.as_ref().is_some_and(|error| error.contains(&message));
                // Whether these are needed depends on other keys.
                let depends = key == "advance"
                    || (key == "init" && pointer.ends_with("/aggregate"))
                    || pointer.ends_with("/cogroup/add")
                    || (key == "store" && pointer.ends_with("/join"));
                if fits(&changed).is_err() {
                    assert!(error.is_some(), "only the schema refuses {changed}");
                    refusals += 1;
                } else if !depends {
                    let is_at_fault = says(format!("`{key}` is missing")) || says(format!("unknown key `{key}`"));
                    assert!(!is_at_fault, "only the reader says {error:?} of {changed}");
                }
            }
        }
    }
    assert!(refusals > 200, "{refusals}");
}

#[test]
fn every_key_has_a_description() {
    let schema: Value = serde_json::from_str(&json_schema()).unwrap();
    let all = mappings(&schema, String::new());
    let keys = Vec::from_iter(all.iter().filter(|(at, _)| at.ends_with("/properties")).flat_map(|(_, keys)| *keys));
    assert!(keys.len() > 100, "{}", keys.len());
    for (name, key) in keys {
        assert!(key["description"].as_str().is_some_and(|text| text.ends_with('.')), "{name}: {key}");
    }
}
