//! How a task cuts up its work must not show in its results.

use std::collections::BTreeMap;

use rillway_engine::{Batching, Driver};

use super::case::{Case, Message};
use super::input;

const SEEDS: u64 = 3;

const ONE_BY_ONE: Batching = Batching { records: 1, batches_per_commit: 1, piece_bytes: usize::MAX, restarts: false };

/// Nodes pause after each record that they take or emit, or after a few.
const IN_PIECES: [Batching; 2] = [
    Batching { records: 7, batches_per_commit: 1, piece_bytes: 0, restarts: true },
    Batching { records: 40, batches_per_commit: 3, piece_bytes: 2000, restarts: false },
];

/// Runs `check` for every topology and seed, with the input and what it gives record by record.
fn for_every_input(mut check: impl FnMut(&Case, &[Message], &(Vec<Message>, Driver)) -> Result<(), String>) {
    let mut failures = Vec::new();
    for case in Case::selected() {
        let checked = input::seeds(SEEDS).try_for_each(|seed| {
            let input = input::random(&case, seed);
            let plain = case.together(&input, ONE_BY_ONE, false);
            assert!(!plain.0.is_empty(), "{} has no output with seed {seed}", case.name);
            check(&case, &input, &plain).map_err(|failure| format!("== {} with seed {seed}, {failure}", case.name))
        });
        failures.extend(checked.err());
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn same_output(case: &Case, input: &[Message], expected: &[Message], batching: Batching) -> Result<(), String> {
    match case.difference(expected, &case.together(input, batching, false).0) {
        Some((_, difference)) => Err(format!("{batching:?}: {difference}")),
        None => Ok(()),
    }
}

#[test]
fn the_batch_size_does_not_change_the_output() {
    for_every_input(|case, input, (expected, _)| {
        [(7, 1), (7, 3), (1024, 1)].into_iter().try_for_each(|(records, batches_per_commit)| {
            same_output(case, input, expected, Batching { records, batches_per_commit, ..ONE_BY_ONE })
        })
    });
}

/// Restarting after every record tries each commit that there can be.
#[test]
fn a_restart_at_any_commit_does_not_change_the_output() {
    for_every_input(|case, input, (expected, _)| {
        [(1, 1), (3, 4)].into_iter().try_for_each(|(records, batches_per_commit)| {
            same_output(case, input, expected, Batching { records, batches_per_commit, restarts: true, ..ONE_BY_ONE })
        })
    });
}

#[test]
fn pieces_and_restarts_between_them_do_not_change_the_output() {
    for_every_input(|case, input, (expected, _)| {
        IN_PIECES.into_iter().try_for_each(|batching| same_output(case, input, expected, batching))
    });
}

/// The twins meet the optimized plans, so this ties the plans as written to them too.
#[test]
fn the_optimizer_does_not_change_the_output() {
    for case in Case::selected() {
        let as_written = Case::new(&case.name, format!("optimize: none\n{}", case.text));
        for seed in input::seeds(1) {
            let input = input::random(&case, seed);
            if let Some((_, difference)) = case.difference(&as_written.one_by_one(&input), &case.one_by_one(&input)) {
                panic!("{} with seed {seed}: {difference}", case.name);
            }
        }
    }
}

#[test]
fn the_cache_does_not_change_the_final_tables() {
    let mut collapsed = 0;
    for_every_input(|case, input, plain| {
        let expected = final_tables(case, plain);
        let whole = [(1, 1, false), (7, 1, true), (7, 3, false), (1024, 1024, false)];
        let whole = whole.map(|(records, batches_per_commit, restarts)| Batching {
            records,
            batches_per_commit,
            restarts,
            ..ONE_BY_ONE
        });
        for batching in whole.into_iter().chain(IN_PIECES) {
            let cached = case.together(input, batching, true);
            collapsed += plain.0.len().saturating_sub(cached.0.len());
            let actual = final_tables(case, &cached);
            if let Some(row) = expected.keys().chain(actual.keys()).find(|row| expected.get(*row) != actual.get(*row)) {
                return Err(format!("{batching:?}: {row} is {:?}, not {:?}", actual.get(row), expected.get(row)));
            }
        }
        Ok(())
    });
    assert!(collapsed > 0, "the cache held no update back");
}

/// The rows of every store that can be queried, and of every sink read as a table.
fn final_tables(case: &Case, (output, driver): &(Vec<Message>, Driver)) -> BTreeMap<String, String> {
    let stores = case.layout.stores.iter().filter(|store| store.kind != "buffer");
    let stored = stores.flat_map(|store| driver.store(&store.name).unwrap());
    let mut rows = BTreeMap::new();
    for line in stored.chain(output.iter().map(|message| case.line(message))) {
        let row = format!("{} {} {:?}", line.topic, line.record.key, line.window);
        if line.record.value.is_null() {
            rows.remove(&row);
        } else {
            rows.insert(row, line.record.value.to_string());
        }
    }
    rows
}
