//! Aggregates each commit's records before a repartition, so that only partial results cross it.
//!
//! A partial result's value is a list: the name of its aggregation's store, its window's start, and
//! its state. It is part of the repartition topic's format.

use foldhash::HashMap;
use rillway_record::key::{self, KeyBytes, ordered};
use rillway_record::{Record, Text, Value};
use smallvec::SmallVec;

use super::hopping::windows_at;
use super::{Fold, WindowShape, Windows};
use crate::graph::{Func, Step};
use crate::operators::branch::branch;
use crate::operators::held::parts;
use crate::runtime::{Change, Context, Failure, Operator};

#[derive(Clone)]
pub(super) struct Combine {
    fold: Fold,
    windows: Option<Windows>,
    store: Text,
    /// Each with its window's start. A record's value is its state.
    partials: Vec<(i64, Record)>,
    /// Indexes into `partials`, by key and window.
    places: HashMap<KeyBytes, u32>,
    /// The latest timestamp since the task started. The aggregation's own clock covers what came before.
    clock: i64,
}

impl Combine {
    pub fn new(fold: Fold, windows: Option<Windows>, store: &str) -> Self {
        Self { fold, windows, store: store.into(), partials: Vec::new(), places: HashMap::default(), clock: -1 }
    }

    /// The index of the partial result, if there is one, and its state with the record added.
    #[inline]
    fn added(&self, place: &KeyBytes, record: &Record, cx: &Context<'_>) -> Result<(Option<u32>, Value), Failure> {
        let index = self.places.get(place).copied();
        let state = index.map_or(&Value::Null, |index| &self.partials[index as usize].1.value);
        Ok((index, self.fold.add(0, state, cx.scope(record))?))
    }

    #[inline]
    fn keep(
        &mut self,
        place: KeyBytes,
        start: i64,
        (index, state): (Option<u32>, Value),
        record: &Record,
        cx: &mut Context<'_>,
    ) {
        let index = index.map_or(self.partials.len(), |index| index as usize);
        if index == self.partials.len() {
            cx.hold_until_commit(2 * size_of::<(KeyBytes, i64, Record)>() + record.key.footprint());
            self.places.insert(place, index as u32);
            self.partials.push((start, Record { key: record.key.clone(), ..Record::default() }));
        }
        let partial = &mut self.partials[index].1;
        cx.hold_until_commit(state.footprint().saturating_sub(partial.value.footprint()));
        (partial.value, partial.timestamp) = (state, partial.timestamp.max(record.timestamp));
        partial.headers.clone_from(&record.headers);
    }
}

impl Operator for Combine {
    fn process(&mut self, Change { record, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        if record.key.is_null() {
            return cx.drop_record("null_key");
        }
        let key = key::encode(&record.key)?;
        let Some(windows @ Windows { shape: WindowShape::Hopping { size, advance }, .. }) = self.windows else {
            if record.value.is_null() {
                return cx.drop_record("null_value");
            }
            let state = self.added(&key, &record, cx)?;
            self.keep(key, 0, state, &record, cx);
            return Ok(());
        };
        let now = if cx.stamps_judge_downstream() { cx.stamp() } else { self.clock.max(record.timestamp) };
        // Nothing here can be rolled back, so all that may fail comes first.
        let (mut states, mut missed) = (SmallVec::<[_; 4]>::new(), 0);
        for window in windows_at(record.timestamp, size, advance) {
            if windows.is_closed(window, now) {
                missed += 1;
                continue;
            }
            let mut place = key.clone();
            place.extend_from_slice(&ordered(window.start));
            states.push((self.added(&place, &record, cx)?, place, window.start));
        }
        states.into_iter().for_each(|(state, place, start)| self.keep(place, start, state, &record, cx));
        if missed > 0 {
            cx.missed(&record, missed, windows.grace, true);
        }
        self.clock = now;
        Ok(())
    }

    fn end_batch(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        if !cx.precedes_commit() {
            return Ok(());
        }
        self.places.clear();
        self.places.shrink_to(self.partials.len());
        self.partials.shrink_to(2 * self.partials.len());
        // Earlier windows first, so that no partial result makes another one late.
        self.partials.sort_by_key(|(start, _)| *start);
        for (start, mut record) in self.partials.drain(..) {
            record.value = Value::List([self.store.clone().into(), start.into(), record.value].into());
            cx.release(record);
        }
        Ok(())
    }
}

/// Deals the partial results on a shared topic out to the aggregations with these stores.
pub(crate) fn deal_partials(stores: &[String]) -> Step {
    let is_for = |store: &String| {
        let name = Value::from(store.as_str());
        Some(Func::new(store, move |scope| Ok(parts::<3>(scope.value)?[0] == name)))
    };
    branch(stores.iter().map(is_for).collect())
}
