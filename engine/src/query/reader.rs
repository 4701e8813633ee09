//! Copies the selected rows out of a snapshot, and only then decodes them.

use std::ops::Bound;
use std::sync::Arc;

use rillway_expr::Scope;
use rillway_record::key::{self, KeyBytes, ordered};
use rillway_record::{DataError, FieldNames, Reader, Record, RecordLine, Value, Window, WindowKind, time};
use rillway_state::{Access, Backend, Cell, Changes, Row, Slot, Snapshot, Space, StateError, Walk, after_prefix};

use super::spans::{self, NumberRange, Span};
use super::{Keys, Page, Paging, Place, QueryError, Selection, invalid, to_json};
use crate::func::guarded;
use crate::runtime::{Program, Shape, StoreDef};

/// The most entries that one page looks at, wanted or not. An in-memory store's writer waits that long.
const MAX_VISITS: usize = 4_096;

pub struct StoreReader<'a> {
    def: &'a StoreDef,
    functions: &'a rillway_functions::Functions,
    backend: Arc<dyn Backend>,
}

/// Decides for each entry whether it is wanted, and where to look next.
struct RowSelector<'a> {
    shape: Shape,
    selection: &'a Selection,
    numbers: Option<NumberRange>,
    /// Windows before this have expired, and versions before it may have been dropped.
    horizon: i64,
    /// Rows, bytes and visits that are still allowed.
    room: [usize; 3],
    picked: Vec<(Place, Value, Vec<u8>)>,
    next: Option<Place>,
    /// Times were asked for, and a key turned out to have no window.
    met_plain_key: bool,
}

impl<'a> StoreReader<'a> {
    /// `store` is an index into the layout's stores.
    pub fn new(plan: &'a Program, store: usize, backend: Arc<dyn Backend>) -> Self {
        Self { def: &plan.0.stores[store], functions: &plan.0.functions, backend }
    }

    /// All rows of `keys`, or else of the store, in key order.
    pub fn rows(&self, keys: Option<&[Value]>) -> Result<Vec<RecordLine>, DataError> {
        let (spans, all) = (keys.map_or_else(|| Ok(spans::everything()), spans::of_keys), Selection::default());
        let snapshot = self.backend.snapshot(Access::Lookup);
        let selector = spans.and_then(|spans| self.pick(&*snapshot, &all, &spans, &[], [usize::MAX; 3]));
        drop(snapshot);
        let picked = selector.map_err(DataError::new)?.picked;
        picked.into_iter().filter_map(|(_, key, row)| self.line(key, &row).transpose()).collect()
    }

    pub fn page(&self, selection: &Selection, paging: &Paging) -> Result<Page, QueryError> {
        let spans = spans::of_selection(&selection.keys, self.def.key_format.as_ref())?;
        let start = match &paging.start {
            Bound::Unbounded => KeyBytes::new(),
            Bound::Included(place) => Space::Rows.key(&[place]),
            Bound::Excluded(place) => after_prefix(&Space::Rows.key(&[place])),
        };
        let room = [paging.max_rows.max(1) as usize, paging.max_bytes.max(1) as usize, MAX_VISITS];
        let access = if matches!(selection.keys, Keys::One(_)) { Access::Lookup } else { Access::Scan };
        let snapshot = self.backend.snapshot(access);
        let RowSelector { picked, next, .. } = self.pick(&*snapshot, selection, &spans, &start, room)?;
        let position = snapshot.checkpoint()?.unwrap_or_default().position();
        drop(snapshot);
        let mut rows = Vec::with_capacity(picked.len());
        for (place, key, row) in picked {
            rows.extend(self.line(key, &row)?.map(to_json).transpose()?.map(|line| (place, line)));
        }
        Ok(Page { rows, next, position })
    }

    /// What records of the store's changelog do to the selected rows, in order. A deletion has a null value. It gives
    /// `None` if that depends on a commit which the backend does not have yet.
    pub fn changes(&self, selection: &Selection, changes: &Changes) -> Result<Option<Page>, QueryError> {
        let spans = spans::of_selection(&selection.keys, self.def.key_format.as_ref())?;
        let mut selector = RowSelector::new(self.def.shape, selection, i64::MIN, [usize::MAX; 3]);
        let (snapshot, mut picked) = (self.backend.snapshot(Access::Lookup), Vec::new());
        let reach = snapshot.checkpoint()?.and_then(|checkpoint| checkpoint.offsets.first().copied());
        for (offset, change) in changes.iter() {
            let Some(entry) =
                change.key.filter(|key| spans.iter().any(|span| (&span.start[..]..&span.end[..]).contains(key)))
            else {
                continue;
            };
            selector.visit(entry, &[])?;
            let Some((place, key, _)) = selector.picked.pop() else { continue };
            if matches!(self.def.shape, Shape::Versioned(_)) {
                if reach.is_none_or(|reach| reach <= *offset) {
                    return Ok(None);
                } else if !is_newest(&*snapshot, &place, entry, change.value.is_none())? {
                    continue;
                }
            }
            picked.push((place, key, change));
        }
        drop(snapshot);
        let mut rows = Vec::with_capacity(picked.len());
        for (place, key, change) in picked {
            let line = change.value.map(|row| self.line(key.clone(), row)).transpose()?.flatten();
            let deletion = Record { key, timestamp: change.timestamp, ..Record::default() };
            rows.push((place, to_json(line.unwrap_or_else(|| RecordLine::new(&self.def.name, deletion)))?));
        }
        Ok(Some(Page { rows, ..Page::default() }))
    }

    fn pick<'s>(
        &self,
        snapshot: &dyn Snapshot,
        selection: &'s Selection,
        spans: &[Span],
        start: &[u8],
        room: [usize; 3],
    ) -> Result<RowSelector<'s>, QueryError> {
        let (name, shape) = (&self.def.name, self.def.shape);
        let horizon = match (shape, selection.as_of) {
            (Shape::Buffer, _) => {
                return Err(invalid(format_args!("`{name}` is an operator's own buffer, and cannot be queried")));
            }
            (Shape::Versioned(table), Some(_)) => snapshot.cell(Cell::CLOCK)? - table.history,
            (_, Some(_)) => return Err(invalid(format_args!("`{name}` is not `versioned`, so it keeps no history"))),
            (Shape::Windows { retention, .. }, None) => snapshot.cell(Cell::CLOCK)? - retention,
            (Shape::KeyValue(_) | Shape::Versioned(_) | Shape::Records, None) => i64::MIN,
        };
        if selection.as_of.is_some_and(|as_of| as_of < horizon) {
            let horizon = time::format_timestamp(horizon);
            return Err(invalid(format_args!("the history of `{name}` reaches back only to {horizon}")));
        }
        let mut selector = RowSelector::new(shape, selection, horizon, room);
        for span in spans.iter().filter(|span| start < &span.end[..]) {
            snapshot.walk(start.max(&span.start), &span.end, &mut |entry, row| selector.visit(entry, row))?;
            if selector.met_plain_key {
                return Err(invalid(format_args!("`{name}` has no windows, so `since` and `until` do not apply")));
            } else if selector.next.is_some() {
                break;
            }
        }
        Ok(selector)
    }

    /// Decodes a row for display. A row that only records a deletion gives `None`.
    fn line(&self, key: Value, row: &[u8]) -> Result<Option<RecordLine>, DataError> {
        let Row { value, timestamp, spelling } = Row::decode(row, &FieldNames::default()).map_err(DataError::new)?;
        let mut record = Record { key: spelling.apply(key)?, value, timestamp, ..Record::default() };
        if let Some(present) = self.def.present.as_ref().filter(|_| !record.value.is_null()) {
            record.value = self.functions.blocking(|| guarded(|| present.call(&Scope::new(&record))))?;
        }
        Ok((!record.value.is_null()).then(|| RecordLine::new(&self.def.name, record)))
    }
}

/// Whether a change to a version decides its key's row. One to an older version does not, be it a late record's or the
/// clearing of the history.
fn is_newest(snapshot: &dyn Snapshot, place: &[u8], entry: &[u8], is_deletion: bool) -> Result<bool, StateError> {
    let (versions, mut decides) = (Space::Rows.key(&[place]), is_deletion);
    snapshot.walk(&versions, &after_prefix(&versions), &mut |newest, _| {
        decides = newest == entry;
        Ok(Walk::Stop)
    })?;
    Ok(decides)
}

impl<'a> RowSelector<'a> {
    fn new(shape: Shape, selection: &'a Selection, horizon: i64, room: [usize; 3]) -> Self {
        let numbers = NumberRange::of(&selection.keys);
        Self { shape, selection, numbers, horizon, room, picked: Vec::new(), next: None, met_plain_key: false }
    }

    fn visit(&mut self, entry: &[u8], row: &[u8]) -> Result<Walk, StateError> {
        let damaged = |error: DataError| StateError::Damaged(error.to_string());
        let mut rest = Reader(&entry[1..]);
        let mut key = key::read(&mut rest).map_err(damaged)?;
        let of_key = &entry[..entry.len() - rest.0.len()];
        // A key's versions are one row.
        let place = &if matches!(self.shape, Shape::Versioned(_)) { of_key } else { entry }[1..];
        if self.room.contains(&0) {
            self.next = Some(place.to_vec());
            return Ok(Walk::Stop);
        }
        self.room[2] -= 1;
        if self.numbers.as_ref().is_some_and(|range| range.excludes(key.unwindowed())) {
            return Ok(Walk::SkipTo(after_prefix(of_key)));
        }
        let skip_to = |time: i64| Ok(Walk::SkipTo(KeyBytes::from_slice(&[of_key, &ordered(time)].concat())));
        let Selection { since, until, as_of, .. } = *self.selection;
        let onward = match self.shape {
            Shape::Versioned(_) => match (!key::read_ordered(&mut rest).map_err(damaged)?, as_of) {
                (version, Some(as_of)) if version > as_of => return skip_to(!as_of),
                _ => Walk::SkipTo(after_prefix(of_key)),
            },
            Shape::Windows { kind, .. } => {
                let (Slot { time, tie }, earliest) = (Slot::of(entry)?, self.horizon.max(since.unwrap_or(i64::MIN)));
                let window = match kind {
                    _ if time < earliest => return skip_to(earliest),
                    WindowKind::Session => Window { start: tie, end: time },
                    _ if until.is_some_and(|until| time > until) => return Ok(Walk::SkipTo(after_prefix(of_key))),
                    WindowKind::Time { .. } | WindowKind::Calendar(_) => Window { start: time, end: tie },
                };
                key = Value::windowed(key, window, kind);
                Walk::Next
            }
            Shape::Records => match (Slot::of(entry)?.time, since) {
                (time, Some(since)) if time < since => return skip_to(since),
                (time, _) if until.is_some_and(|until| time > until) => return Ok(Walk::SkipTo(after_prefix(of_key))),
                _ => Walk::Next,
            },
            Shape::KeyValue(_) | Shape::Buffer => Walk::Next,
        };
        if since.or(until).is_some() && !matches!(self.shape, Shape::Records) {
            let Value::Windowed(windowed) = &key else {
                self.met_plain_key = true;
                return Ok(Walk::Stop);
            };
            let Window { start, end } = windowed.window;
            let latest = if windowed.kind == WindowKind::Session { end } else { start };
            if since.is_some_and(|since| latest < since) || until.is_some_and(|until| start > until) {
                return Ok(onward);
            }
        }
        self.room[0] -= 1;
        self.room[1] = self.room[1].saturating_sub(entry.len() + row.len());
        self.picked.push((place.to_vec(), key, row.to_vec()));
        Ok(onward)
    }
}
