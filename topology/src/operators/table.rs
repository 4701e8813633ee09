//! Turns a stream into a table and back, and writes rows for every operator that keeps a table.

use rillway_expr::Aggregation;
use rillway_record::{Reader, Record, Value, key};
use rillway_state::{Cell, KeyValue, Put, Row, Versioned};

use super::aggregate::release_multisets;
use super::window_expiry::WindowExpiry;
use crate::Mistake;
use crate::graph::{Builder, Expiry, Shape, Step, StoreId, StoreOptions, Stream, Table, Updates};
use crate::runtime::{Change, Context, Failure, Operator};
use crate::upgrade::FedBy;

/// A table with one row per key, in the node's first store.
#[derive(Clone, Default)]
pub(super) struct Rows {
    pub table: KeyValue,
    /// Later steps hear nothing of a row that expires.
    expires_silently: bool,
    /// What the rows are states of, if they own entries that must go with them.
    states_of: Option<Aggregation>,
}

impl Rows {
    pub fn of(options: &StoreOptions) -> Self {
        let table = KeyValue { ttl: options.ttl, max_entries: options.max_entries };
        Self { table, expires_silently: options.expiry == Some(Expiry::Silent), states_of: None }
    }

    pub fn of_states(self, states_of: Option<Aggregation>) -> Self {
        Self { states_of, ..self }
    }

    /// First lets go of the rows that a record at `timestamp` shows to have expired.
    #[inline]
    pub fn get(&self, key: &[u8], timestamp: i64, cx: &mut Context<'_>) -> Result<Option<Row>, Failure> {
        let Some(ttl) = self.table.ttl else { return Ok(self.table.get(cx.store(), key)?) };
        let now = cx.clock(timestamp);
        self.evict(cx)?;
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
        if self.table.max_entries.is_some() { self.evict(cx) } else { Ok(()) }
    }

    pub fn evict(&self, cx: &mut Context<'_>) -> Result<(), Failure> {
        let now = cx.store().cell(Cell::CLOCK);
        self.table.evict(cx.store(), now)?.into_iter().try_for_each(|(key, row)| self.retract(&key, row, cx))
    }

    pub fn step(&self, step: Step, store: StoreId, name: &str) -> Step {
        let (one_to_one, needs_order) =
            (step.one_to_one && !self.table.evicts(), step.needs_order || self.table.evicts());
        let timed = self.table.ttl.is_some();
        Step { timed, retracts_in_time: timed && !self.expires_silently, one_to_one, needs_order, ..step }
            .keeping(store, name)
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

    /// Only if it must, as that may cost a trip to disk.
    fn reads_own_row(&self, cx: &Context<'_>) -> bool {
        cx.old_rows_wanted() || self.rows.table.ttl.is_some() || self.has_spellings
    }

    fn advance(&mut self, _now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.rows.evict(cx)
    }
}

/// A table that only a join reads, so its windows can go as soon as that needs them no more.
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

#[derive(Clone)]
struct ToStream;

impl Operator for ToStream {
    fn process(&mut self, change: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        if !change.expired {
            cx.emit(change.record);
        }
        Ok(())
    }
}

/// Keeps a table's rows for a join, where no store beside the join has them.
pub(crate) fn copy_table(store: StoreId, shape: Shape) -> Step {
    match shape {
        Shape::Versioned(table) => {
            Step { collapses: false, ..Step::new("copy", "", ToVersionedTable(table)).keeping(store, "") }
        }
        _ => Step { one_to_one: true, ..Step::new("copy", "", CopyTable::default()) }.keeping(store, ""),
    }
}

impl Builder {
    pub fn to_table(&mut self, stream: Stream, options: StoreOptions) -> Result<Table, Mistake> {
        self.keep_last(stream, options, true)
    }

    /// A table's own changes need no ordering, as those of one key all come from one task.
    fn keep_last(&mut self, stream: Stream, options: StoreOptions, needs_order: bool) -> Result<Table, Mistake> {
        let (shape, name) = (options.table_shape(), &options.name);
        let store = self.add_store(&options, shape, "the last value of each key".into())?;
        let step = match shape {
            // Every version counts, so none may collapse.
            Shape::Versioned(table) => {
                Step { collapses: false, ..Step::new("to_table", name, ToVersionedTable(table)).keeping(store, name) }
            }
            _ => Rows::of(&options).step(
                Step { one_to_one: true, ..Step::new("to_table", name, ToTable::new(Rows::of(&options))) },
                store,
                name,
            ),
        };
        let step = Step { needs_order: needs_order || step.needs_order, ..step };
        Ok(Table { versioned: options.versioned.is_some(), ..Table::of(self.then(stream, step)) })
    }

    pub fn to_stream(&mut self, table: Table) -> Stream {
        let step = Step { one_to_one: true, shows_updates: true, ..Step::new("to_stream", "", ToStream) };
        let stream = self.then(table.changes, step);
        let updates = if stream.window.is_some() { Updates::OfWindows } else { Updates::OfRows };
        let provenance = self.provenance(stream);
        provenance.updates = (!provenance.is_final).then_some(updates);
        (provenance.has_tombstones, provenance.expires_in) = (true, None);
        stream
    }

    /// Keeps a derived table in a store of its own, where it can be queried.
    pub fn materialize(&mut self, table: Table, options: StoreOptions) -> Result<Table, Mistake> {
        let kept = self.keep_last(table.changes, options, false)?;
        self.basis(StoreId(self.graph.stores.len() - 1)).fed_by = FedBy::Rows;
        Ok(Table { windows: table.windows, ..kept })
    }
}

impl Table {
    /// For a sink, which writes a table as it would its stream of changes.
    pub fn changes(self) -> Stream {
        self.changes
    }
}

/// The row's value, or NULL.
pub(super) fn value_of(row: Option<&Row>) -> &Value {
    static NULL: Value = Value::Null;
    row.map_or(&NULL, |row| &row.value)
}
