//! Aggregates each commit's records before a repartition, so that only partial results cross it.
//!
//! A partial result's value is a list: the name of its aggregation's store, its window's start, its
//! state, and how many records are in it. It is part of the repartition topic's format. Release 0.1.0
//! left the last item out.
//!
//! A partial result fails as a whole. So a record that may be the one to make it fail gets one of its own.

use foldhash::HashMap;
use rillway_plan::Windows;
use rillway_record::key::{self, KeyBytes, ordered};
use rillway_record::{DataError, Reader, Record, Text, Value};
use smallvec::SmallVec;

use super::Fold;
use crate::func::Func;
use crate::linker::Linker;
use crate::runtime::{Change, Context, Failure, Operator};

/// A partial result that lists this many bytes of values takes no more records, as each would copy them all.
const MAX_LISTED_BYTES: usize = 2 << 10;

/// A decoded partial result, as the aggregation behind the repartition reads it.
pub(super) struct Partial<'a> {
    store: &'a Value,
    pub start: i64,
    pub state: &'a Value,
    records: u32,
}

impl<'a> Partial<'a> {
    fn read(value: &'a Value) -> Result<Self, DataError> {
        let Value::List(items) = value else { return Err(Reader::damaged()) };
        let (store, start, state, records) = match &items[..] {
            [store, Value::Int(start), state] => (store, *start, state, 1),
            [store, Value::Int(start), state, Value::Int(records @ 1..)] => (store, *start, state, *records),
            _ => return Err(Reader::damaged()),
        };
        Ok(Self { store, start, state, records: records.try_into().map_err(|_| Reader::damaged())? })
    }

    /// Reads the current record as a partial result. If it is dropped or fails, all the records in it are counted.
    pub fn read_counted(value: &'a Value, cx: &mut Context<'_>) -> Result<Self, DataError> {
        Self::read(value).inspect(|partial| cx.count_as(partial.records))
    }
}

#[derive(Clone)]
struct OpenPartial {
    /// The start of the window that the partial result is for, or 0 without windows.
    start: i64,
    records: u32,
    /// The record to send, whose value is the state so far.
    record: Record,
}

#[derive(Clone)]
pub(crate) struct Combine {
    fold: Fold,
    windows: Option<Windows>,
    store: Text,
    partials: Vec<OpenPartial>,
    /// Indexes of the partial results that take more records, by key, class and window.
    places: HashMap<KeyBytes, u32>,
    /// The latest timestamp since the task started. The aggregation's own clock covers what came before.
    clock: i64,
}

impl Combine {
    pub fn new(fold: &rillway_plan::Fold, windows: Option<Windows>, store: &str, link: &mut Linker<'_>) -> Self {
        let fold = Fold::new(fold, false, link);
        Self { fold, windows, store: store.into(), partials: Vec::new(), places: HashMap::default(), clock: -1 }
    }

    /// The key under which the record is combined with others, or `None` if it must have a partial result to itself.
    #[inline]
    fn place(&self, record: &Record, cx: &Context<'_>) -> Result<Option<KeyBytes>, DataError> {
        let mut place = key::encode(&record.key)?;
        Ok(self.fold.classify(place.len(), cx.scope(record), &mut place).then_some(place))
    }

    /// The index of the partial result, if there is one, and its state with the record added.
    #[inline]
    fn added(
        &self,
        place: Option<&KeyBytes>,
        record: &Record,
        cx: &Context<'_>,
    ) -> Result<(Option<u32>, Value), Failure> {
        let index = place.and_then(|place| self.places.get(place)).copied();
        let state = index.map_or(&Value::Null, |index| &self.partials[index as usize].record.value);
        Ok((index, self.fold.add_to_partial(0, state, cx.scope(record))?))
    }

    #[inline]
    fn keep(
        &mut self,
        place: Option<KeyBytes>,
        start: i64,
        (index, state): (Option<u32>, Value),
        record: &Record,
        cx: &mut Context<'_>,
    ) {
        let index = index.map_or(self.partials.len(), |index| index as usize);
        let (is_new, bytes) = (index == self.partials.len(), state.footprint());
        if is_new {
            cx.hold_until_commit(2 * size_of::<(KeyBytes, OpenPartial)>() + record.key.footprint());
            let record = Record { key: record.key.clone(), ..Record::default() };
            self.partials.push(OpenPartial { start, records: 0, record });
        }
        let OpenPartial { records, record: partial, .. } = &mut self.partials[index];
        cx.hold_until_commit(bytes.saturating_sub(partial.value.footprint()));
        (partial.value, partial.timestamp) = (state, partial.timestamp.max(record.timestamp));
        partial.headers.clone_from(&record.headers);
        *records += 1;
        let is_full = *records == u32::MAX || (bytes > MAX_LISTED_BYTES && self.fold.grows());
        match place {
            Some(place) if is_full => _ = self.places.remove(&place),
            Some(place) if is_new => _ = self.places.insert(place, index as u32),
            _ => {}
        }
    }
}

impl Operator for Combine {
    fn process(&mut self, Change { record, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        if record.key.is_null() {
            return cx.drop_record("null_key");
        }
        let place = self.place(&record, cx)?;
        let Some(windows) = self.windows else {
            if record.value.is_null() {
                return cx.drop_record("null_value");
            }
            let state = self.added(place.as_ref(), &record, cx)?;
            self.keep(place, 0, state, &record, cx);
            return Ok(());
        };
        let now = if cx.stamps_judge_downstream() { cx.stamp() } else { self.clock.max(cx.own_time(record.timestamp)) };
        // Nothing here can be rolled back, so all that may fail comes first.
        let (mut states, mut missed) = (SmallVec::<[_; 4]>::new(), 0);
        for window in windows.shape.windows_at(record.timestamp) {
            if windows.is_closed(window, now) {
                missed += 1;
                continue;
            }
            let mut place = place.clone();
            place.iter_mut().for_each(|place| place.extend_from_slice(&ordered(window.start)));
            states.push((self.added(place.as_ref(), &record, cx)?, place, window.start));
        }
        states.into_iter().for_each(|(state, place, start)| self.keep(place, start, state, &record, cx));
        if missed > 0 {
            cx.missed(&record, missed, windows.grace, true);
        }
        self.clock = now;
        Ok(())
    }

    fn end_piece(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        if !cx.flushes() {
            return Ok(());
        }
        self.places.clear();
        self.places.shrink_to(self.partials.len());
        self.partials.shrink_to(2 * self.partials.len());
        // Earlier windows first, so that no partial result makes another one late.
        self.partials.sort_by_key(|partial| partial.start);
        for OpenPartial { start, records, mut record } in self.partials.drain(..) {
            record.value =
                Value::List([self.store.clone().into(), start.into(), record.value, i64::from(records).into()].into());
            cx.release(record);
        }
        Ok(())
    }
}

/// Whether a partial result on a shared topic is for the aggregation with this store.
pub(crate) fn is_partial_of(store: &str) -> Func<bool> {
    let name = Value::from(store);
    Func::new(move |scope| Ok(*Partial::read(scope.value)?.store == name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partial_result_of_the_first_release_counts_as_one_record() {
        let value = Value::from(vec!["store".into(), 1000.into(), 7.into()]);
        let Partial { start, state, records, .. } = Partial::read(&value).unwrap();
        assert_eq!((start, state, records), (1000, &7.into(), 1));
    }
}
