//! Reads a store's committed rows for people.

use std::sync::Arc;

use rillway_expr::Scope;
use rillway_record::key::{self, KeyBytes};
use rillway_record::{DataError, Format, Reader, Record, RecordLine, Value, Window, WindowKind, json};
use rillway_state::{Cell, Row, Shelf, Slot, Space, Store, after_prefix};

use super::{fit_key, guarded};
use crate::graph::{Shape, StoreDef};
use crate::plan::Plan;

pub struct StoreReader<'a> {
    def: &'a StoreDef,
    shelf: Arc<dyn Shelf>,
}

#[derive(Debug, Default)]
pub struct Page {
    /// Their topic is the store's name.
    pub lines: Vec<RecordLine>,
    /// Where the next page starts, if there may be one.
    pub next: Option<Vec<u8>>,
}

impl<'a> StoreReader<'a> {
    /// `store` is an index into the layout's stores.
    pub fn new(plan: &'a Plan, store: usize, shelf: Arc<dyn Shelf>) -> Self {
        Self { def: &plan.0.stores[store], shelf }
    }

    /// The keys that typed text may stand for: the text itself, and what it spells as JSON.
    pub fn keys_spelt(&self, text: &str) -> Vec<Value> {
        let spelt = [Some(Value::from(text)), json::parse(text).ok().filter(|key| !key.is_null())];
        let format = self.def.key_format.as_ref().filter(|format| **format != Format::Json);
        spelt
            .into_iter()
            .flatten()
            .filter_map(|key| format.map_or_else(|| Some(key.clone()), |format| fit_key(format, &key)))
            .collect()
    }

    /// Rows in key order: those of `keys`, or else all. `from` is an earlier page's `next`.
    pub fn page(&self, keys: Option<&[Value]>, from: Option<&[u8]>, limit: usize) -> Result<Page, DataError> {
        if self.def.shape == Shape::Buffer {
            return Err(DataError::new(format_args!(
                "`{}` is an operator's own buffer, and cannot be queried",
                self.def.name
            )));
        }
        let mut prefixes: Vec<KeyBytes> = match keys {
            Some(keys) => keys.iter().map(prefixes_of).collect::<Result<Vec<_>, _>>()?.concat(),
            None => vec![Space::Rows.key(&[])],
        };
        prefixes.sort();
        prefixes.dedup();
        let mut store = Store::open(self.shelf.clone(), Default::default()).map_err(DataError::new)?;
        let mut page = Page::default();
        for prefix in prefixes {
            let (mut at, end) = (KeyBytes::from_slice(from.unwrap_or_default().max(&prefix)), after_prefix(&prefix));
            // A versioned key has many rows, of which only the first counts.
            let step = if matches!(self.def.shape, Shape::Versioned(_)) { 1 } else { 256 };
            loop {
                let rows = store.scan(&at, &end, step).map_err(DataError::new)?;
                let last_page = rows.len() < step;
                for (place, row) in rows {
                    if page.lines.len() >= limit {
                        page.next = Some(place.to_vec());
                        return Ok(page);
                    }
                    let mut rest = Reader(&place[1..]);
                    let key = key::read(&mut rest)?;
                    at = after_prefix(if step == 1 { &place[..place.len() - rest.0.len()] } else { &place });
                    page.lines.extend(self.line(key, &place, row, store.cell(Cell::CLOCK))?);
                }
                if last_page {
                    break;
                }
            }
        }
        Ok(page)
    }

    fn line(&self, mut key: Value, place: &[u8], row: Row, clock: i64) -> Result<Option<RecordLine>, DataError> {
        if let Shape::Windows { kind, retention } = self.def.shape {
            let Slot { time, tie } = Slot::of(place).map_err(DataError::new)?;
            if time < clock - retention {
                return Ok(None);
            }
            let window = if kind == WindowKind::Session {
                Window { start: tie, end: time }
            } else {
                Window { start: time, end: tie }
            };
            key = Value::windowed(key, window, kind);
        }
        let mut record = Record { key, value: row.value, timestamp: row.timestamp, ..Record::default() };
        if let Some(present) = self.def.present.as_ref().filter(|_| !record.value.is_null()) {
            record.value = guarded(|| present.call(&Scope::new(&record)))?;
        }
        Ok((!record.value.is_null()).then(|| RecordLine::new(&self.def.name, record)))
    }
}

/// Where a key's rows start. A table that is derived from windows has them as part of its keys.
fn prefixes_of(key: &Value) -> Result<Vec<KeyBytes>, DataError> {
    const BOUNDS: usize = 2 * size_of::<i64>();
    let mut prefixes = vec![Space::Rows.key(&[&key::encode(key)?])];
    for kind in [WindowKind::Time { size: 0 }, WindowKind::Session] {
        let windowed = key::encode(&Value::windowed(key.clone(), Window { start: 0, end: 0 }, kind))?;
        prefixes.push(Space::Rows.key(&[&windowed[..windowed.len() - BOUNDS]]));
    }
    Ok(prefixes)
}
