//! The list of queries. Each has a topology and a Flink job in `nexmark/`, and a function in `expected`.

use std::iter;
use std::time::Duration;

use anyhow::Result;
use nexmark::event::Event;
use nexmark::event::EventType::{self, Auction, Bid, Person};

use super::expected::{aggregates, joins, stateless, windows};
use super::input::{self, Events, LABEL_COUNT, LABELS, Pace};
use crate::tally::Tally;
use crate::workloads::script::Script;
use crate::workloads::{AddResult, Scale, Workload};

/// Rillway's. Flink's checkpoints are further apart.
pub const COMMIT_INTERVAL: Duration = Duration::from_secs(1);
const CACHE_MIB: u32 = 256;
/// The numbers of records that warm up, and that are measured.
const MANY: (usize, usize) = (300_000, 1_000_000);
const FEWER: (usize, usize) = (250_000, 500_000);

pub struct Query {
    pub name: &'static str,
    topology: &'static str,
    sql: &'static str,
    kinds: &'static [EventType],
    sizes: (usize, usize),
    expected: fn(&Events) -> Tally,
    add_result: AddResult,
    pace: Pace,
    has_windows: bool,
    has_labels: bool,
}

macro_rules! query {
    ($module:ident::$name:ident, $kinds:expr, $sizes:expr) => {
        Query {
            name: stringify!($name),
            topology: include_str!(concat!("../../nexmark/", stringify!($name), ".yaml")),
            sql: include_str!(concat!("../../nexmark/", stringify!($name), ".sql")),
            kinds: &$kinds,
            sizes: $sizes,
            expected: $module::$name,
            add_result,
            pace: Pace::Usual,
            has_windows: false,
            has_labels: false,
        }
    };
}

pub const ALL: [Query; 21] = [
    query!(stateless::q0, [Bid], MANY),
    query!(stateless::q1, [Bid], MANY),
    query!(stateless::q2, [Bid], MANY),
    query!(joins::q3, [Person, Auction], FEWER),
    query!(joins::q4, [Auction, Bid], FEWER),
    Query { has_windows: true, ..query!(windows::q5, [Bid], MANY) },
    Query { has_windows: true, ..query!(windows::q7, [Bid], MANY) },
    Query { has_windows: true, ..query!(windows::q8, [Person, Auction], FEWER) },
    query!(joins::q9, [Auction, Bid], FEWER),
    query!(stateless::q10, [Bid], MANY),
    Query { has_windows: true, ..query!(windows::q11, [Bid], FEWER) },
    Query { has_labels: true, ..query!(joins::q13, [Bid], MANY) },
    query!(stateless::q14, [Bid], MANY),
    query!(aggregates::q15, [Bid], MANY),
    query!(aggregates::q16, [Bid], FEWER),
    query!(aggregates::q17, [Bid], MANY),
    Query { pace: Pace::OnePerMillisecond, ..query!(aggregates::q18, [Bid], FEWER) },
    Query {
        pace: Pace::OnePerMillisecond,
        add_result: aggregates::add_places,
        ..query!(aggregates::q19, [Bid], FEWER)
    },
    query!(joins::q20, [Auction, Bid], FEWER),
    query!(stateless::q21, [Bid], MANY),
    query!(stateless::q22, [Bid], MANY),
];

/// A stream's rows are whole in their values. Rillway also writes the key that they last had, and Flink none.
fn add_result(tally: &mut Tally, key: &[u8], value: &[u8]) -> Result<()> {
    tally.add(if matches!(tally, Tally::Table(_)) { key } else { b"" }, value);
    Ok(())
}

impl Query {
    pub fn workload(&self, scale: Scale) -> Workload {
        let (mut script, mut events) = (Script::default(), Events::default());
        if self.has_labels {
            (0..LABEL_COUNT).for_each(|key| script.push(LABELS, &key.to_string(), input::label(key).as_bytes(), 0));
            script.end_warm_up();
        }
        let mut generated = input::generate(self.kinds, self.pace).peekable();
        let mut warm_up: Vec<_> = generated.by_ref().take(scale.of(self.sizes.0)).collect();
        // A bid looks up an auction of its own millisecond, which must not be held back.
        let last = warm_up.last().map(Event::timestamp);
        warm_up.extend(iter::from_fn(|| generated.next_if(|event| Some(event.timestamp()) == last)));
        let sizes = (warm_up.len(), scale.of(self.sizes.1));
        script.fill(warm_up.into_iter().chain(generated), sizes, |script, event| {
            input::push(script, &event);
            events.add(event);
        });
        if self.has_windows {
            events.closing().for_each(|event| input::push(&mut script, &event));
        }
        Workload {
            sql: Some(self.sql),
            global_tables: vec![LABELS],
            add_result: self.add_result,
            commit_interval: COMMIT_INTERVAL,
            cache_mib: CACHE_MIB,
            ..Workload::new(self.name, self.topology, script, (self.expected)(&events))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_query_expects_results_that_depend_on_its_input() {
        for query in ALL {
            let [less, more] = [0.002, 0.012].map(|scale| query.workload(Scale(scale)).expected);
            assert!(more.emptied().check_against(&more).is_err(), "{} expects nothing", query.name);
            assert!(less.check_against(&more).is_err(), "{} would not notice lost input", query.name);
        }
    }
}
