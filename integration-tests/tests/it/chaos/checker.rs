//! Judges every committed update against what the load implies. It runs none of Rillway's operators.

use std::collections::{BTreeMap, BTreeSet};

use rillway_plan::Guarantee;
use rillway_record::RawRecord;
use serde_json::{Value, json};

use super::workload::{CARDS, COPIES, TURNS_PER_WINDOW, Variant, id, window_start};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Output {
    Matches,
    Copies,
    Totals,
    Windows,
    Finals,
}

pub const OUTPUTS: [(&str, Output); 5] = [
    ("matches", Output::Matches),
    ("copies", Output::Copies),
    ("totals", Output::Totals),
    ("windows", Output::Windows),
    ("finals", Output::Finals),
];

/// An output, a key, and a window's start.
pub type Row = (Output, String, Option<i64>);

/// Each row's updates, in the order of their topic. Every update names the turn that caused it.
#[derive(Debug, Clone, Default)]
pub struct History(pub BTreeMap<Row, Vec<Value>>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    Lost,
    /// Or out of order.
    Repeated,
    Wrong,
}

fn number(update: &Value, field: &str) -> i64 {
    update[field].as_i64().unwrap_or(i64::MIN)
}

impl History {
    /// What a run without faults or a cache commits.
    pub fn ideal(turns: u64) -> Self {
        let mut history = Self::default();
        for (turn, card) in (0..turns).flat_map(|turn| (0..CARDS).map(move |card| (turn, card))) {
            let mut add = |output, key: &str, window, update: Value| {
                history.0.entry((output, format!("{key}-{card}"), window)).or_default().push(update)
            };
            let (own, window) = (id(turn, card), Some(window_start(turn)));
            add(Output::Matches, "card", None, json!({"turn": turn, "payment": own, "receipt": own}));
            (0..COPIES).for_each(|copy| add(Output::Copies, &format!("copy{copy}-card"), None, json!({"turn": turn})));
            add(Output::Totals, "account", None, json!({"turn": turn, "count": turn + 1, "reached": turn}));
            let ids: Vec<u64> = (turn - turn % TURNS_PER_WINDOW..=turn).map(|turn| id(turn, card)).collect();
            add(Output::Windows, "account", window, json!({"turn": turn, "ids": ids}));
            if (turn + 1) % TURNS_PER_WINDOW == 0 && turn + 1 < turns {
                add(Output::Finals, "account", window, json!({"turn": turn, "ids": ids}));
            }
        }
        history
    }

    pub fn add(&mut self, output: Output, record: RawRecord<'_>) {
        let key = record.key.unwrap_or_default();
        let (key, window) = match key.split_last_chunk().filter(|_| output >= Output::Windows) {
            Some((key, start)) => (key, Some(i64::from_be_bytes(*start))),
            None => (key, None),
        };
        let update = record.value.and_then(|value| serde_json::from_slice(value).ok()).unwrap_or_default();
        self.0.entry((output, String::from_utf8_lossy(key).into(), window)).or_default().push(update);
    }

    pub fn updates(&self) -> usize {
        self.0.values().map(Vec::len).sum()
    }

    /// How many turns have come out for every card, from both sub-topologies.
    pub fn progress(&self) -> u64 {
        let unwindowed = self.0.iter().take_while(|((output, ..), _)| *output < Output::Windows);
        let latest =
            |updates: &Vec<Value>| updates.iter().rev().take(50).map(|update| number(update, "turn") + 1).max();
        let turns: Vec<i64> = unwindowed.filter_map(|(_, updates)| latest(updates)).collect();
        turns
            .iter()
            .min()
            .filter(|_| turns.len() as u64 >= (2 + COPIES) * CARDS)
            .map_or(0, |turns| *turns.max(&0) as u64)
    }

    /// The first flaw of each row that has one.
    pub fn check(&self, ideal: &Self, variant: Variant) -> Vec<(Flaw, String)> {
        let judge = |row: &Row| {
            let [seen, expected] = [self, ideal].map(|history| history.0.get(row).map_or(&[][..], Vec::as_slice));
            let may_skip = variant.cached && matches!(row.0, Output::Totals | Output::Windows);
            let verdict = match variant.guarantee {
                Guarantee::ExactlyOnce => exactly_once(seen, expected, may_skip),
                Guarantee::AtLeastOnce => at_least_once(seen, expected, may_skip),
            };
            verdict.err().map(|(flaw, update)| (flaw, format!("{row:?}: {update}")))
        };
        self.0.keys().chain(ideal.0.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(judge).collect()
    }
}

/// Names the update that is repeated, wrong or lost.
type Verdict<'a> = Result<(), (Flaw, &'a Value)>;

fn place_of(turn: i64, expected: &[Value]) -> Option<usize> {
    expected.binary_search_by_key(&turn, |update| number(update, "turn")).ok()
}

fn exactly_once<'a>(seen: &'a [Value], expected: &'a [Value], may_skip: bool) -> Verdict<'a> {
    let mut next = 0;
    for update in seen {
        match place_of(number(update, "turn"), expected) {
            Some(place) if place < next => return Err((Flaw::Repeated, update)),
            Some(place) if place > next && !may_skip => return Err((Flaw::Lost, &expected[next])),
            Some(place) if expected[place] == *update => next = place + 1,
            _ => return Err((Flaw::Wrong, update)),
        }
    }
    expected.get(next).map_or(Ok(()), |update| Err((Flaw::Lost, update)))
}

/// Updates may repeat, in any order. Stores are exact, so each is one that a run without faults makes.
fn at_least_once<'a>(seen: &'a [Value], expected: &'a [Value], may_skip: bool) -> Verdict<'a> {
    let mut found = vec![false; expected.len()];
    for update in seen {
        let place = place_of(number(update, "turn"), expected).filter(|place| expected[*place] == *update);
        found[place.ok_or((Flaw::Wrong, update))?] = true;
    }
    let needed = if may_skip { expected.len().saturating_sub(1) } else { 0 }..expected.len();
    needed.into_iter().find(|place| !found[*place]).map_or(Ok(()), |place| Err((Flaw::Lost, &expected[place])))
}
