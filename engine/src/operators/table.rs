//! Turns a stream into a table, and writes rows for every operator that keeps a table.

use rillway_expr::Aggregation;
use rillway_plan::{Eviction, Shape};
use rillway_record::{Reader, Record, Value, key};
use rillway_state::{Cell, KeyValue, Put, Row, Versioned};

use super::cloning;
use super::multisets::release_multisets;
use super::window_expiry::WindowExpiry;
use crate::runtime::{Change, Context, Factory, Failure, Operator};

/// A table with one row per key, in the node's first store.
#[derive(Clone, Default)]
pub(super) struct Rows {
    pub table: KeyValue,
    /// Later steps hear nothing of a row that expires.
    expires_silently: bool,
    /// The aggregation whose states the rows are, if they have multisets that must be deleted with them.
    states_of: Option<Aggregation>,
}

impl Rows {
    pub fn of(Eviction { ttl, max_entries, is_silent }: Eviction) -> Self {
        Self { table: KeyValue { ttl, max_entries }, expires_silently: is_silent, states_of: None }
    }

    pub fn of_states(self, states_of: Option<Aggregation>) -> Self {
        Self { states_of, ..self }
    }

    /// Reads a key's row, after evicting the rows that have expired by `timestamp`. That [may pause](Rows::may_pause).
    #[inline]
    pub fn get(&self, key: &[u8], timestamp: i64, cx: &mut Context<'_>) -> Result<Option<Row>, Failure> {
        let Some(ttl) = self.table.ttl else { return Ok(self.table.get(cx.store(), key)?) };
        let now = cx.clock(timestamp);
        cx.fire_before(|cx| self.evict(cx))?;
        let row = self.table.get(cx.store(), key)?;
        // Under marks the store's clock lags, but this record must see what its own time says.
        let Some(stale) = row.clone().filter(|row| row.timestamp + ttl <= now) else { return Ok(row) };
        self.table.put(cx.store(), key, None)?;
        self.retract(key, stale, cx).map(|()| None)
    }

    /// Stores the record's value, or deletes the row, and emits the change.
    #[inline]
    pub fn update(
        &self,
        key: &[u8],
        mut record: Record,
        old: Option<Row>,
        cx: &mut Context<'_>,
    ) -> Result<(), Failure> {
        let row = Row::new(record.value.clone(), record.timestamp).spelled(&record.key, old.as_ref());
        record.key = row.spelling.apply(record.key)?;
        self.table.put(cx.store(), key, Some(row).filter(|row| !row.value.is_null()))?;
        cx.emit(Change { old, ..record.into() });
        // Tables evict by their stores' clocks, whatever time they are told.
        if self.table.max_entries.is_some() { cx.fire_after(0, |cx| self.evict(cx)) } else { Ok(()) }
    }

    pub fn may_pause(&self) -> bool {
        self.table.ttl.is_some()
    }

    pub fn evict(&self, cx: &mut Context<'_>) -> Result<(), Failure> {
        let now = cx.store().cell(Cell::CLOCK);
        self.table.evict(cx.store(), now)?.into_iter().try_for_each(|(key, row)| self.retract(&key, row, cx))
    }

    fn retract(&self, key: &[u8], row: Row, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.states_of.iter().try_for_each(|fields| release_multisets(fields, key, &row, cx.store()))?;
        if self.expires_silently {
            return Ok(());
        }
        let timestamp = cx.store().cell(Cell::CLOCK).max(row.timestamp);
        let record = Record { key: row.spelling.apply(key::read(&mut Reader(key))?)?, timestamp, ..Record::default() };
        cx.release(Change { record, old: Some(row), superseded: false, expired: true });
        Ok(())
    }
}

#[derive(Clone)]
struct ToTable {
    rows: Rows,
    /// Some row may have its key in another spelling than the next record.
    has_spellings: bool,
}

impl ToTable {
    fn new(rows: Rows) -> Self {
        Self { rows, has_spellings: false }
    }
}

impl Operator for ToTable {
    fn process(&mut self, Change { record, superseded, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        if record.key.is_null() {
            return cx.drop_record("null_key");
        }
        if superseded {
            return Ok(());
        }
        let key = key::encode(&record.key)?;
        if !key::is_canonical(&record.key) {
            cx.store().set_cell(Cell::SPELLED, 1);
        }
        self.has_spellings = cx.store().cell(Cell::SPELLED) > 0;
        let old = if self.reads_own_row(cx) { self.rows.get(&key, record.timestamp, cx)? } else { None };
        self.rows.update(&key, record, old, cx)
    }

    /// The old row is read only if something needs it, as that may cost a disk read.
    fn reads_own_row(&self, cx: &Context<'_>) -> bool {
        cx.old_rows_wanted() || self.rows.table.ttl.is_some() || self.has_spellings
    }

    fn may_pause(&self) -> bool {
        self.rows.may_pause()
    }

    fn advance(&mut self, _now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.rows.evict(cx)
    }
}

/// A copy of a table that only a join reads, so its windows are dropped as soon as the join is done with them.
#[derive(Clone, Default)]
struct CopyTable(WindowExpiry);

impl Operator for CopyTable {
    fn process(&mut self, change: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        if let Some(window) = change.record.key.window().filter(|_| cx.least_pin().is_some()) {
            WindowExpiry::note(cx.store(), &key::encode(&change.record.key)?, window)?;
        }
        ToTable::new(Rows::default()).process(change, cx)
    }

    fn reads_own_row(&self, cx: &Context<'_>) -> bool {
        cx.old_rows_wanted()
    }

    fn end_batch(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        cx.least_pin().filter(|_| cx.precedes_commit()).map_or(Ok(()), |end| self.0.expire(end, cx))
    }
}

#[derive(Clone)]
struct ToVersionedTable(Versioned);

impl Operator for ToVersionedTable {
    fn process(&mut self, Change { mut record, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        if record.key.is_null() {
            return cx.drop_record("null_key");
        }
        let key = key::encode(&record.key)?;
        let old = self.0.latest(cx.store(), &key)?;
        let row = Row::new(record.value.clone(), record.timestamp).spelled(&record.key, old.as_ref());
        record.key = row.spelling.apply(record.key)?;
        let put = self.0.put(cx.store(), &key, row)?;
        if put == Put::Rejected {
            return cx.drop_record("late");
        }
        cx.emit(Change { record, old, superseded: put == Put::Superseded, expired: false });
        Ok(())
    }
}

/// An operator that keeps the last value of each key, or its versions.
pub(super) fn keeping_last(shape: Shape, is_copy: bool) -> Factory {
    match shape {
        Shape::Versioned { history } => cloning(ToVersionedTable(Versioned { history })),
        Shape::KeyValue(eviction) if !is_copy => cloning(ToTable::new(Rows::of(eviction))),
        _ => cloning(CopyTable::default()),
    }
}

/// The row's value, or NULL.
pub(super) fn value_of(row: Option<&Row>) -> &Value {
    static NULL: Value = Value::Null;
    row.map_or(&NULL, |row| &row.value)
}
