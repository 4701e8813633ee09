//! The rules on which crates and modules may depend on which.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

#[test]
fn workers_run_plans_without_the_planner() {
    let mut open = vec!["worker".to_owned(), "engine".to_owned()];
    while let Some(name) = open.pop() {
        let manifest = fs::read_to_string(root().join(&name).join("Cargo.toml")).unwrap();
        let dependencies =
            manifest.split("\n[").filter(|table| table.starts_with("dependencies]")).flat_map(str::lines);
        for own in dependencies.filter_map(|line| line.strip_prefix("rillway-")?.split(['.', ' ']).next()) {
            assert!(!["topology", "sql"].contains(&own), "`{name}` must not depend on `{own}`");
            open.push(own.into());
        }
    }
}

/// Each module's path with its code, without comments and tests.
fn modules(folder: &Path, path: Vec<String>, found: &mut BTreeMap<Vec<String>, String>) {
    for file in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = file.file_stem().unwrap().to_string_lossy().into_owned();
        let own = path.iter().cloned().chain((name != "mod" && name != "lib").then(|| name.clone())).collect();
        if file.is_dir() && name != "tests" {
            modules(&file, own, found);
        } else if !name.ends_with("tests") {
            let text = fs::read_to_string(file).unwrap();
            let code = text.lines().take_while(|line| *line != "mod tests {");
            found.insert(own, code.filter(|line| !line.trim().starts_with("//")).collect());
        }
    }
}

/// The full paths of what a module imports from its own crate.
fn imports(module: &[String], code: &str) -> Vec<Vec<String>> {
    let mut paths = Vec::new();
    for import in code.split("use ").skip(1).filter_map(|rest| rest.split(';').next()) {
        let (prefix, names) = import.split_once('{').unwrap_or(("", import));
        for name in names.split([',', '}']).map(str::trim).filter(|name| !name.is_empty()) {
            let mut path = module.to_vec();
            prefix.split("::").chain(name.split("::")).for_each(|part| match part {
                "crate" => path.clear(),
                "super" => _ = path.pop(),
                "self" | "" => {}
                _ => path.push(part.into()),
            });
            paths.push(path);
        }
    }
    paths
}

#[test]
fn sibling_modules_form_no_cycles() {
    for name in [
        "schema",
        "expr",
        "plan",
        "topology",
        "sql",
        "engine",
        "functions",
        "state",
        "log",
        "proto",
        "worker",
        "coordinator",
    ] {
        let (mut all, mut edges) = (BTreeMap::new(), BTreeSet::new());
        modules(&root().join(name).join("src"), Vec::new(), &mut all);
        let used: BTreeMap<_, _> = all.iter().map(|(module, code)| (&module[..], imports(module, code))).collect();
        for (from, path) in used.iter().flat_map(|(from, paths)| paths.iter().map(move |path| (*from, path))) {
            // A name that a module re-exports stands for the child that defines it.
            let (item, parent) = path.split_last().unwrap();
            let to = used.get(parent).into_iter().flatten().find(|it| it.last() == Some(item)).unwrap_or(path);
            let fork = from.iter().zip(to).position(|(a, b)| a != b).filter(|at| all.contains_key(&to[..=*at]));
            edges.extend(fork.map(|at| (from[..=at].join("::"), to[..=at].join("::"))));
        }
        assert!(!edges.is_empty(), "no import was found in `{name}`");
        // Only cycles are left once all edges that nothing leads to, or that lead nowhere, are gone.
        for _ in 0..all.len() {
            let (sources, targets): (BTreeSet<_>, BTreeSet<_>) = edges.iter().cloned().unzip();
            edges.retain(|(from, to)| targets.contains(from) && sources.contains(to));
        }
        assert!(edges.is_empty(), "modules of `{name}` import each other: {edges:?}");
    }
}
