//! Steps that make, change, group and suppress tables.

use rillway_plan::{Keyed, Mistake, Op, Pair, Shape, Step, StoreOptions, Suppress, Transform, Windows};

use super::provenance::Updates;
use super::{Builder, Grouped, Stream, Table};

#[derive(Debug, Clone)]
pub struct SuppressOptions {
    pub store: StoreOptions,
    pub until: Until,
    /// Beyond a limit, the oldest rows leave early; or, if they wait for their window, the task stops.
    pub max_records: Option<i64>,
    pub max_bytes: Option<i64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Until {
    WindowCloses,
    /// Milliseconds of event time after a key's first buffered update.
    Elapsed(i64),
}

impl Builder {
    /// A step for an operator that has a store of its own, and needs each key's records in one task.
    pub fn with_store(&mut self, op: Op, options: &StoreOptions, shape: Shape) -> Result<Step, Mistake> {
        Ok(Step::from(op).with_stores([self.add_store(options, shape)?]).keyed(Keyed::named(&options.name)))
    }

    pub fn to_table(&mut self, stream: Stream, options: StoreOptions) -> Result<Table, Mistake> {
        self.keep_last(stream, options, false)
    }

    /// Keeps a derived table in a store of its own, where it can be queried.
    pub fn materialize(&mut self, table: Table, options: StoreOptions) -> Result<Table, Mistake> {
        Ok(Table { windows: table.windows, ..self.keep_last(table.changes, options, true)? })
    }

    fn keep_last(&mut self, stream: Stream, options: StoreOptions, of_table: bool) -> Result<Table, Mistake> {
        let shape = options.table_shape();
        let step = self.with_store(Op::ToTable { shape, of_table }, &options, shape)?;
        Ok(Table { versioned: options.versioned.is_some(), ..Table::of(self.then(stream, step)) })
    }

    pub fn to_stream(&mut self, table: Table) -> Stream {
        let stream = self.then(table.changes, Op::ToStream);
        let updates = if stream.window.is_some() { Updates::OfWindows } else { Updates::OfRows };
        let provenance = self.provenance(stream);
        provenance.updates = (!provenance.is_final).then_some(updates);
        (provenance.has_tombstones, provenance.expires_in) = (true, None);
        stream
    }

    pub fn transform(&mut self, table: Table, transform: Transform) -> Table {
        let omits_nothings = matches!(transform, Transform::Filter(_)) && !table.versioned;
        Table { changes: self.then(table.changes, Op::Table { transform, omits_nothings }), ..table }
    }

    /// `pair` gives a row's group and the value to aggregate. Without it, rows are grouped by their keys.
    pub fn group_table(&mut self, table: Table, pair: Option<Pair>) -> Grouped {
        let by = pair.as_ref().map(|pair| pair.parts()[0].clone());
        let records = pair.map_or(table.changes, |pair| self.then(table.changes, Op::GroupTable(pair)));
        Grouped { by, records, from_table: true, table: Some(table) }
    }

    pub fn suppress(&mut self, table: Table, options: SuppressOptions) -> Result<Table, Mistake> {
        if table.versioned {
            return Err(Mistake::new("a versioned table cannot be suppressed, as every version counts"));
        }
        let [max_records, max_bytes] = [options.max_records, options.max_bytes].map(|limit| limit.unwrap_or(i64::MAX));
        if max_records.min(max_bytes) < 1 {
            return Err(Mistake::new("`max_records` and `max_bytes` must be above 0"));
        }
        let (windows, wait) = match (options.until, table.windows.map(Windows::awaited)) {
            (Until::Elapsed(wait), _) => (None, wait),
            (Until::WindowCloses, Some(windows)) => (Some(windows), windows.closing_delay()),
            (Until::WindowCloses, None) => {
                return Err(Mistake::new("`until: window_closes` needs a windowed aggregation before it"));
            }
        };
        let op = Op::Suppress(Suppress { windows, wait, max_records, max_bytes });
        let step = self.with_store(op, &options.store, Shape::Buffer)?;
        let changes = self.then(table.changes, step);
        if windows.is_some() {
            let settles_after = Some(self.await_windows(table, "suppressed results")?);
            let provenance = self.provenance(changes);
            (provenance.settles_after, provenance.is_final) = (settles_after, true);
        }
        Ok(Table { changes, ..table })
    }
}
