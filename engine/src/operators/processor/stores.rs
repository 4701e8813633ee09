//! The stores that users' processors read and write.

use std::ops::{Bound, RangeInclusive};

use rillway_plan::MAX_TIMESTAMP;
use rillway_record::key::{self, KeyBytes};
use rillway_record::{DataError, MAX_RECORD_BYTES, Reader, Spelling, Value, Window, write_value};
use rillway_state::{Cell, Put, Row, Slot, Space, Store, Timeline, after_prefix};

use crate::runtime::{Failure, Shape};

/// A key and its value must fit in one changelog record.
const MAX_ROW_BYTES: usize = MAX_RECORD_BYTES - 10_000;

/// Whether a store's rows leave as event time passes.
pub(super) fn expires(shape: Shape) -> bool {
    match shape {
        Shape::KeyValue(table) => table.ttl.is_some(),
        Shape::Windows { .. } => true,
        Shape::Versioned(_) | Shape::Buffer | Shape::Records => false,
    }
}

pub(super) fn check_timestamp(timestamp: i64) -> Result<(), DataError> {
    if (0..=MAX_TIMESTAMP).contains(&timestamp) {
        return Ok(());
    }
    Err(DataError::new(format_args!("the timestamp {timestamp} ms is not within the years 1970 to 9999")))
}

/// One of a processor's stores, during one call. In a window or session store, keys are windowed.
pub struct Rows<'a> {
    pub(super) store: &'a mut Store,
    pub(super) shape: Shape,
    /// The event time of the call.
    pub(super) time: i64,
    /// Present if the store's clock follows upstream marks: the time of the record's upstream task.
    pub(super) stamp: Option<i64>,
}

/// Where a scan goes on from, and where it ends.
pub struct Cursor {
    next: KeyBytes,
    end: KeyBytes,
}

impl Cursor {
    pub fn over(from: Bound<Value>, to: Bound<Value>) -> Result<Self, DataError> {
        let place = |key: &Value| Ok::<_, DataError>(Space::Rows.key(&[&key::encode(key)?]));
        let all = Space::Rows.key(&[]);
        let end = match to {
            Bound::Included(key) => after_prefix(&place(&key)?),
            Bound::Excluded(key) => place(&key)?,
            Bound::Unbounded => after_prefix(&all),
        };
        let next = match from {
            Bound::Included(key) => place(&key)?,
            Bound::Excluded(key) => after_prefix(&place(&key)?),
            Bound::Unbounded => all,
        };
        Ok(Self { next, end })
    }
}

impl Rows<'_> {
    /// Brings the store's clock to `time`, and lets go of the rows that have expired by then.
    pub(super) fn expire(&mut self, time: i64) -> Result<(), Failure> {
        let now = self.store.advance(Cell::CLOCK, time);
        match self.shape {
            Shape::KeyValue(table) => _ = table.evict(self.store, now)?,
            Shape::Windows { retention, .. } => Timeline::new(retention).expire(self.store, now - retention - 1)?,
            Shape::Versioned(_) | Shape::Buffer | Shape::Records => {}
        }
        Ok(())
    }

    /// The earliest row timestamp, window start or session end that has not expired.
    fn horizon(&self) -> i64 {
        let clock = self.store.cell(Cell::CLOCK);
        match self.shape {
            Shape::KeyValue(table) => table.ttl.map_or(0, |ttl| clock.max(self.stamp.unwrap_or(self.time)) - ttl + 1),
            Shape::Windows { retention, .. } => clock.max(self.stamp.unwrap_or(clock)) - retention,
            Shape::Versioned(_) | Shape::Buffer | Shape::Records => 0,
        }
    }

    /// Reads a key's row. A versioned store answers as of `at`, or else with the latest version.
    pub fn get(&mut self, key: &Value, at: Option<i64>) -> Result<Option<Row>, Failure> {
        let (id, horizon) = (id_of(key)?, self.horizon());
        Ok(match (self.shape, key.window()) {
            (Shape::KeyValue(table), _) => {
                table.touch(self.store, &id)?;
                table.get(self.store, &id)?.filter(|row| row.timestamp >= horizon)
            }
            (Shape::Versioned(table), _) => table.as_of(self.store, &id, at.unwrap_or(i64::MAX))?,
            (Shape::Windows { kind, retention }, Some(window)) if Slot::of_window(kind, window).time >= horizon => {
                Timeline::new(retention).get(self.store, &id, Slot::of_window(kind, window))?
            }
            _ => None,
        })
    }

    /// Writes a row, or deletes it for NULL, and says whether it is recent enough to be kept. `at` is a version's time.
    pub fn put(&mut self, key: &Value, value: Value, at: Option<i64>) -> Result<bool, Failure> {
        let (id, timestamp) = (id_of(key)?, at.unwrap_or(self.time));
        check_timestamp(timestamp)?;
        check_size(&id, key, &value)?;
        let row = Row::new(value, timestamp).spelled(key, None);
        let present = |row: Row| Some(row).filter(|row| !row.value.is_null());
        let time = match (self.shape, key.window()) {
            (Shape::Versioned(table), _) => return Ok(table.put(self.store, &id, row)? != Put::Rejected),
            (Shape::KeyValue(table), _) => {
                table.put(self.store, &id, present(row))?;
                if !table.evicts() {
                    return Ok(true);
                }
                timestamp
            }
            (Shape::Windows { kind, retention }, Some(window)) => {
                let (timeline, slot) = (Timeline::new(retention), Slot::of_window(kind, window));
                check_timestamp(window.start).and(check_timestamp(slot.time))?;
                if window.end < window.start {
                    return Err(DataError::new("a session cannot end before it starts").into());
                }
                if slot.time < self.horizon() {
                    return Ok(false);
                }
                match (timeline.get(self.store, &id, slot)?, present(row)) {
                    (Some(_), row) => timeline.update(self.store, &id, slot, row),
                    (None, Some(row)) => timeline.insert(self.store, &id, slot, row)?,
                    (None, None) => {}
                }
                slot.time
            }
            _ => return Err(DataError::new("the store is of another kind").into()),
        };
        // Under marks, a fast upstream task must not expire what a slow one still needs.
        let (shape, stamp, time) = (self.shape, self.stamp, if self.stamp.is_some() { -1 } else { time });
        self.store.one_timer_page(|store| Rows { store, shape, time, stamp }.expire(time))?;
        Ok(true)
    }

    /// A key's windows that start, or sessions that end, at these times.
    pub fn windows(&mut self, key: &Value, times: RangeInclusive<i64>) -> Result<Vec<(Window, Value)>, Failure> {
        let Shape::Windows { kind, retention } = self.shape else { return Ok(Vec::new()) };
        let times = self.horizon().max(*times.start())..=*times.end();
        let rows = Timeline::new(retention).range(self.store, &id_of(key)?, times, usize::MAX)?;
        Ok(rows.into_iter().map(|(slot, row)| (slot.window(kind), row.value)).collect())
    }

    /// The next key and value in key order. The store may change between calls.
    pub fn next(&mut self, cursor: &mut Cursor) -> Result<Option<(Value, Value)>, Failure> {
        while let Some((place, row)) = self.store.scan(&cursor.next, &cursor.end, 1)?.pop() {
            cursor.next = after_prefix(&place);
            let key = row.spelling.apply(key::read(&mut Reader(&place[1..]))?)?;
            let (time, key) = match self.shape {
                Shape::Windows { kind, .. } => {
                    let slot = Slot::of(&place)?;
                    (slot.time, Value::windowed(key, slot.window(kind), kind))
                }
                _ => (row.timestamp, key),
            };
            if time >= self.horizon() {
                return Ok(Some((key, row.value)));
            }
        }
        Ok(None)
    }
}

fn id_of(key: &Value) -> Result<KeyBytes, DataError> {
    match key.unwindowed() {
        Value::Null => Err(DataError::new("a store's key cannot be null")),
        key => key::encode(key),
    }
}

/// Checks a row's size, so that the record which wrote it fails, and not a later commit.
fn check_size(id: &[u8], key: &Value, value: &Value) -> Result<(), DataError> {
    let spelling = Spelling::of(key);
    let roughly = id.len() + spelling.footprint() + value.footprint();
    if matches!(value, Value::List(_) | Value::Object(_)) || roughly > MAX_ROW_BYTES / 2 {
        let mut bytes = Vec::new();
        write_value(value, &mut bytes)?;
        spelling.write(&mut bytes)?;
        let size = id.len() + bytes.len();
        if size > MAX_ROW_BYTES {
            return Err(DataError::new(format_args!(
                "the row would take {size} bytes, and the limit is {MAX_ROW_BYTES}"
            )));
        }
    }
    Ok(())
}
