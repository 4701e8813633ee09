//! Runs the commands and topologies that the manual shows.

mod shell;

use self::shell::{Shell, blocks};
use crate::harness::{Sandbox, repository};

/// One test, since both pages use the topic `flights`.
#[test]
fn the_tutorial_and_the_readme_work_as_written() {
    follow_the_tutorial();
    let mut shell = Shell::new();
    let [_, cluster] = &blocks("README.md", "sh")[..] else { panic!("the README has other commands") };
    let (set_up, lookup) = cluster.trim_end().rsplit_once('\n').unwrap();
    shell.run_block(set_up);
    shell.await_output(lookup, "Envoy Air");
    shell.stop_servers(&["flights", "flight-delays", "airline"]);
}

fn follow_the_tutorial() {
    let [yaml, commands, json, text] = ["yaml", "sh", "json", "text"].map(|it| blocks("docs/tutorial.md", it));
    let [on_a_file, in_a_cluster, on_kafka, drain, plan, reset, rebuild, discard] = &commands[..] else {
        panic!("the tutorial has other commands")
    };
    let (mut shell, lookup) = (Shell::new(), "rillway query delays late-by-airport JFK");
    shell.sandbox.write("delays.yaml", &yaml[0]);
    assert!(shell.run_block(on_a_file).ends_with(&json[0]));

    // A reader types too slowly to ask before the records have been counted.
    let (fill, look) = in_a_cluster.split_once("\n\n").unwrap();
    for servers in ["rillway dev &", on_kafka] {
        shell.stop_servers(&[]);
        shell.run_block(servers);
        shell.run_block(fill);
        shell.await_output(lookup, r#""value":1480"#);
        shell.run_block(look);
    }
    // A finding about the filter may stand between these, as the tutorial says.
    let shown = text[0].split(", and nothing").next().unwrap();
    shown.split("\n\n").for_each(|paragraph| shell.await_output("rillway why delays", paragraph));
    assert!(shell.run_block(drain).contains(r#""value":1480"#));

    let edited = yaml[0].replace("> 15", "> 60");
    shell.sandbox.write("delays.yaml", &edited);
    assert_eq!(shell.run_block(plan), text[1]);
    let (reset, last_look) = reset.trim_end().rsplit_once('\n').unwrap();
    assert!(shell.run_block(reset).contains(r#""value":1480"#));
    shell.await_output(last_look, r#""value":523"#);

    let edited = edited.replace("      - count: {store: late-by-airport}\n", &yaml[1]);
    shell.sandbox.write("delays.yaml", &edited);
    assert!(shell.run("rillway submit delays.yaml").stderr.contains("--rebuild"));
    let row = rebuild.lines().find_map(|line| line.split_once("# ")).unwrap().1;
    assert!(shell.run_block(rebuild).contains(row));
    shell.await_output("rillway consume late-flights --final", row);

    shell.sandbox.write("delays.yaml", edited.replace("value.origin", "value.dest"));
    assert!(!shell.run("rillway submit delays.yaml").status.success());
    shell.run_block(discard);
    shell.stop_servers(&["flights", "late-flights", "delays."]);
}

#[test]
fn the_rust_example_works_as_written() {
    let mut shell = Shell::new();
    let commands = blocks("docs/rust.md", "sh").remove(0);
    let (fill, looks) = commands.split_at(commands.find("orders query").unwrap());
    shell.run_block(fill);
    looks.lines().for_each(|look| shell.await_output(look, r#""key":"c1""#));
}

#[test]
fn the_sql_page_works_as_written() {
    let [sql, commands, json] = ["sql", "sh", "json"].map(|it| blocks("docs/sql.md", it));
    let mut shell = Shell::new();
    for (name, text) in [("shop.sql", &sql[0]), ("shop.jsonl", &json[0]), ("typed.sql", &sql[1])] {
        shell.sandbox.write(name, text);
    }
    assert!(shell.run_block(&commands[0]).ends_with(&json[1]));
    assert!(shell.run_block("rillway dev &\nrillway sql typed.sql").ends_with("PAGE  VISITS\nhome  1\nVISITS\n1\n"));
}

#[test]
fn the_page_on_functions_works_as_written() {
    let [yaml, python, commands] = ["yaml", "python", "sh"].map(|it| blocks("docs/functions.md", it).remove(0));
    let mut shell = Shell::new();
    shell.sandbox.write("payments.yaml", yaml);
    shell.sandbox.write("scoring.py", python);
    assert!(shell.run_block(&commands).contains("199.90"));
}

#[test]
fn every_whole_topology_passes_its_check() {
    let sandbox = Sandbox::new();
    sandbox.write("big-order.proto", "syntax = \"proto3\"; message BigOrder { string id = 1; double total = 2; }");
    let pages =
        repository("docs").read_dir().unwrap().map(|page| format!("docs/{}", page.unwrap().file_name().display()));
    let pages = pages.filter(|page| page.ends_with(".md")).chain(["README.md".into()]);
    let whole: Vec<_> =
        pages.flat_map(|page| blocks(&page, "yaml")).filter(|it| it.starts_with("application:")).collect();
    assert!(whole.len() >= 5, "only {} topologies were found", whole.len());
    for topology in whole {
        sandbox.write("shown.yaml", topology);
        sandbox.run("check shown.yaml").ok();
    }
}
