use rillway_record::{Reader, Value, key};
use rillway_state::{Cell, Row, Space, Timer, Timers};

use super::held;
use super::table::value_of;
use crate::Mistake;
use crate::graph::{Builder, Keyed, Shape, Step, StoreOptions, Table, Windows};
use crate::runtime::{Change, Context, Failure, Operator};
use crate::upgrade::FedBy;

#[derive(Debug, Clone)]
pub struct Suppress {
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

const DUE: Timers = Timers(Space::Pending);

/// Holds each key's last change: its timer's time, its size, the record, the first old row, and its stamp.
#[derive(Clone)]
struct Suppressor {
    /// Present if rows wait for their window.
    windows: Option<Windows>,
    /// A row leaves when the clock is this far past its timer.
    wait: i64,
    max_records: i64,
    max_bytes: i64,
}

impl Suppressor {
    fn release(&self, timer: &Timer, cx: &mut Context<'_>) -> Result<(), Failure> {
        let place = Space::Rows.key(&[&timer.id]);
        let Some(row) = cx.store().get(&place)? else { return Ok(()) };
        cx.store().put(place, None);
        let [_, Value::Int(size), packed, old, Value::Int(old_timestamp), Value::Int(stamp)] = held::parts(&row.value)?
        else {
            return Err(Reader::damaged().into());
        };
        cx.store().add(Cell::COUNT, -1);
        cx.store().add(Cell::BYTES, -size);
        let record = held::unpack(key::read(&mut Reader(&timer.id))?, &Row { value: packed.clone(), ..row.clone() })?;
        if !(self.windows.is_some() && record.value.is_null()) {
            cx.fire(timer);
            cx.release(Change {
                old: (!old.is_null()).then(|| Row::new(old.clone(), *old_timestamp)),
                ..record.into()
            });
            if cx.follows_marks() {
                cx.restamp(cx.stamp_after_holding(row.timestamp, *stamp));
            }
        }
        Ok(())
    }

    fn is_overfull(&self, cx: &mut Context<'_>) -> bool {
        cx.store().cell(Cell::COUNT) > self.max_records || cx.store().cell(Cell::BYTES) > self.max_bytes
    }
}

impl Operator for Suppressor {
    fn process(&mut self, Change { record, old, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        let (id, now) = (key::encode(&record.key)?, cx.clock(record.timestamp));
        // After a join, one side may have closed the window here while the other was quiet and kept it open.
        if let Some((windows, window)) = self.windows.zip(record.key.window())
            && cx.follows_marks()
            && !record.value.is_null()
            && windows.last_open(window) + self.wait + windows.reach() <= cx.store().cell(Cell::CLOCK)
        {
            cx.missed(&record, 1, windows.grace, false);
            return Ok(());
        }
        let place = Space::Rows.key(&[&id]);
        let size = (id.len() + record.value.footprint()) as i64;
        let (time, old, old_timestamp) = match cx.store().get(&place)? {
            Some(row) => {
                let [time, Value::Int(earlier_size), _, old, old_timestamp, _] = held::parts(&row.value)? else {
                    return Err(Reader::damaged().into());
                };
                cx.store().add(Cell::BYTES, -earlier_size);
                (time.clone(), old.clone(), old_timestamp.clone())
            }
            None => {
                let time = self
                    .windows
                    .zip(record.key.window())
                    .map_or(record.timestamp, |(windows, window)| windows.last_open(window));
                DUE.set(cx.store(), time, &id, Row::default());
                cx.store().add(Cell::COUNT, 1);
                (time.into(), value_of(old.as_ref()).clone(), old.map_or(0, |old| old.timestamp).into())
            }
        };
        cx.store().add(Cell::BYTES, size);
        let parts = vec![time, size.into(), held::pack(&record).value, old, old_timestamp, cx.stamp().into()];
        cx.store().put(place, Some(Row::new(parts, record.timestamp).spelled(&record.key, None)));
        if !cx.follows_marks() {
            self.advance(now, cx)?;
        }
        while self.is_overfull(cx) {
            if self.windows.is_some() {
                return Err(cx.stop(
                    "its buffer is full, and final results cannot leave early; raise `max_records` or `max_bytes`",
                ));
            }
            let Some(oldest) = DUE.first(cx.store())? else { break };
            DUE.cancel(cx.store(), oldest.time, &oldest.id);
            self.release(&oldest, cx)?;
        }
        Ok(())
    }

    fn advance(&mut self, now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        DUE.take_until(cx.store(), now - self.wait)?.iter().try_for_each(|timer| self.release(timer, cx))
    }
}

impl Builder {
    pub fn suppress(&mut self, table: Table, options: Suppress) -> Result<Table, Mistake> {
        if table.versioned {
            return Err(Mistake::new("a versioned table cannot be suppressed, as every version counts"));
        }
        if options.max_records.into_iter().chain(options.max_bytes).any(|limit| limit < 1) {
            return Err(Mistake::new("`max_records` and `max_bytes` must be above 0"));
        }
        let (windows, wait, holds_back, detail) = match (options.until, table.windows.map(Windows::awaited)) {
            (Until::Elapsed(wait), _) => (None, wait, wait, format!("for {wait} ms")),
            (Until::WindowCloses, Some(windows)) => {
                (Some(windows), windows.closing_delay(), windows.span(), "until the window closes".into())
            }
            (Until::WindowCloses, None) => {
                return Err(Mistake::new("`until: window_closes` needs a windowed aggregation before it"));
            }
        };
        let store = self.add_store(&options.store, Shape::Buffer, format!("rows suppressed {detail}"))?;
        let basis = self.basis(store);
        (basis.fed_by, basis.grace) = (FedBy::Changes, windows.map_or(0, |windows| windows.grace.millis));
        if windows.is_none() {
            basis.holds = "rows suppressed for a time".into();
        }
        let (max_records, max_bytes) = (options.max_records.unwrap_or(i64::MAX), options.max_bytes.unwrap_or(i64::MAX));
        let step = Step {
            keyed: Some(Keyed::named(&options.store.name)),
            stores: vec![store],
            timed: true,
            holds_back: Some(holds_back),
            fires_after: wait,
            reaches_back: windows.map_or(0, Windows::reach),
            closes_within: Some(windows.map_or(wait, Windows::closes_within)),
            awaits_windows: windows.is_some(),
            needs_every_update: true,
            ..Step::new("suppress", detail, Suppressor { windows, wait, max_records, max_bytes })
        };
        let changes = self.then(table.changes, step);
        if windows.is_some() {
            let settles_after = Some(self.await_windows(table)?);
            let provenance = self.provenance(changes);
            (provenance.settles_after, provenance.is_final) = (settles_after, true);
        }
        Ok(Table { changes, ..table })
    }
}
