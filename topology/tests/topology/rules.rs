//! Shows each rule of the optimizer at work, by the scripts in `rules/`.
//!
//! A script is named after its rule. Each case in it has a topology, and its plan without any rule and with that
//! one. `RILLWAY_TEST_REWRITE=1` writes the plans anew.

use std::fs;
use std::path::Path;

use rillway_plan::{NodeLayout, Plan, Rule, SubTopologyLayout};

use crate::script::plan;

const CASE: &str = "=== ";
const BEFORE: &str = "--- before\n";

/// A line for each node, with its parents' numbers, and an empty one between sub-topologies.
fn shown(plan: &Plan) -> String {
    let line = |(node, number): (&NodeLayout, usize)| {
        let from = node.parents.iter().map(|parent| format!(" <{}", parent + 1)).collect::<String>();
        format!("{number}.{from} {} {}", node.operator, node.detail).trim_end().to_owned() + "\n"
    };
    let part = |part: &SubTopologyLayout| part.nodes.iter().zip(1..).map(line).collect::<String>();
    let rewrites = plan.layout().rewrites.iter().map(|rewrite| format!("# {}\n", rewrite.effect));
    rewrites.collect::<String>() + &plan.layout().sub_topologies.iter().map(part).collect::<Vec<_>>().join("\n")
}

#[test]
fn each_rule_changes_plans_as_its_script_shows() {
    for rule in Rule::ALL.map(Rule::name) {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/topology/rules/{rule}.txt"));
        let (script, mut found) = (fs::read_to_string(&path).unwrap(), String::new());
        for case in script.split(CASE).skip(1) {
            let (title, file) = case.split(BEFORE).next().unwrap().split_once('\n').unwrap();
            let with =
                |rules: &str| shown(&plan(&format!("optimize: [{rules}]\n{file}"), &[("in", 3), ("a", 3), ("b", 3)]));
            assert_ne!(with(""), with(rule), "{rule} does nothing for: {title}");
            found += &format!("{CASE}{title}\n{file}{BEFORE}{}--- after\n{}", with(""), with(rule));
        }
        if std::env::var_os("RILLWAY_TEST_REWRITE").is_some() {
            fs::write(&path, &found).unwrap();
        }
        assert!(
            !found.is_empty() && found == fs::read_to_string(&path).unwrap(),
            "{} should be:\n{found}",
            path.display()
        );
    }
}
