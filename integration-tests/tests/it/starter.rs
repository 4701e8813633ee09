//! What `init` writes.

use rillway_record::json;
use rillway_schema::{Declaration, Language};
use serde_json::{Value, json};

use crate::harness::{Sandbox, repository};

#[test]
fn the_starter_runs_passes_its_test_and_overwrites_nothing() {
    let sandbox = Sandbox::new();
    let advice = sandbox.run("init").ok().stdout;
    let outputs: Vec<_> =
        advice.lines().filter_map(|line| line.strip_prefix("  rillway ")).map(|it| sandbox.run(it).ok()).collect();
    assert_eq!((outputs.len(), &outputs[0].records()[0]["value"]), (2, &json!({"orders": 2, "cents": 4250})));
    sandbox.run("init").refused(&["orders.yaml exists"]);
}

#[test]
fn the_starter_in_sql_runs_and_passes_its_test() {
    let sandbox = Sandbox::new();
    let advice = sandbox.run("init --sql").ok().stdout;
    let outputs: Vec<_> =
        advice.lines().filter_map(|line| line.strip_prefix("  rillway ")).map(|it| sandbox.run(it).ok()).collect();
    assert_eq!((outputs.len(), &outputs[0].records()[0]["value"]), (2, &json!({"ORDERS": 2, "CENTS": 4250})));
}

#[test]
fn the_schema_for_editors_takes_every_topology_here_and_refuses_a_typo() {
    let sandbox = Sandbox::new();
    sandbox.run("init").ok();
    let schema = Some(std::fs::read_to_string(sandbox.path("topology.schema.json")).unwrap());
    let format = Declaration { schema, plain: true, ..Declaration::of(Language::JsonSchema) }.build().unwrap();
    let check = |document: &Value| format.encode(&json::parse(&document.to_string())?, &mut Vec::new()).map(drop);
    let (mut open, mut checked) =
        (["examples", "integration-tests/oracle", "rillway/starter"].map(repository).to_vec(), 0);
    while let Some(path) = open.pop() {
        open.extend(path.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()));
        if path.extension().is_some_and(|extension| extension == "yaml") {
            let options = serde_saphyr::options! { strict_booleans: true };
            let documents: Vec<Value> =
                serde_saphyr::from_multiple_with_options(&std::fs::read_to_string(&path).unwrap(), options).unwrap();
            for document in documents.iter().filter(|document| document.get("sources").is_some()) {
                check(document).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
                checked += 1;
            }
        }
    }
    assert!(checked > 100, "only {checked} topologies were found");
    assert!(check(&json!({"application": "a", "sources": {"s": {"straem": "t"}}})).is_err());
}
