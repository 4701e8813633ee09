//! Each query's results, worked out from all its input at once, as the JSON that both engines write.
//! No text of Nexmark's needs an escape.

pub mod aggregates;
pub mod joins;
pub mod stateless;
pub mod windows;

use std::collections::HashMap;
use std::hash::Hash;

use jiff::Timestamp;

use crate::tally::Tally;

/// Records without keys.
fn stream(values: impl IntoIterator<Item = String>) -> Tally {
    let mut tally = Tally::stream();
    values.into_iter().for_each(|value| tally.add(b"", value.as_bytes()));
    tally
}

fn table(rows: impl IntoIterator<Item = (String, String)>) -> Tally {
    Tally::Table(rows.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
}

/// Each group keeps the order of its items.
fn grouped<K: Hash + Eq, T>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> HashMap<K, Vec<T>> {
    let mut groups: HashMap<_, Vec<_>> = HashMap::new();
    items.into_iter().for_each(|item| groups.entry(key(&item)).or_default().push(item));
    groups
}

fn instant(time: u64) -> Timestamp {
    Timestamp::from_millisecond(time as i64).expect("events are of our time")
}

fn day(time: u64) -> String {
    instant(time).strftime("%Y-%m-%d").to_string()
}

fn minute(time: u64) -> String {
    instant(time).strftime("%H:%M").to_string()
}
