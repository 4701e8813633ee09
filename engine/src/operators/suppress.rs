use rillway_plan::Suppress;
use rillway_record::{Reader, Value, key};
use rillway_state::{Cell, Row, Space, Timer, Timers};

use super::held;
use super::table::value_of;
use crate::runtime::{Change, Context, Failure, Operator};

const DUE: Timers = Timers(Space::Pending);

/// The place at which it pauses: the record in hand is in the buffer.
const IS_STORED: u8 = 1;

/// Implements `suppress`. Each key's row has its last change: the timer's time, size, record, first old row and stamp.
#[derive(Clone)]
pub(super) struct Suppressor(pub Suppress);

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
        if !(self.0.windows.is_some() && record.value.is_null()) {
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

    /// Releases what the record in hand has made due, a page in each call, and then makes room.
    fn release_due(&mut self, now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        if cx.fire_page(|cx| self.advance(now, cx))? { Err(cx.pause(vec![IS_STORED])) } else { self.make_room(cx) }
    }

    /// Releases the oldest changes until the buffer is within its limits.
    fn make_room(&self, cx: &mut Context<'_>) -> Result<(), Failure> {
        while self.is_overfull(cx) {
            if self.0.windows.is_some() {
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

    fn is_overfull(&self, cx: &mut Context<'_>) -> bool {
        cx.store().cell(Cell::COUNT) > self.0.max_records || cx.store().cell(Cell::BYTES) > self.0.max_bytes
    }
}

impl Operator for Suppressor {
    fn process(&mut self, Change { record, old, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        let (id, now) = (key::encode(&record.key)?, cx.clock(record.timestamp));
        if !cx.resumed_at().is_empty() {
            return self.release_due(now, cx);
        }
        // After a join, one side may have closed the window here while the other was quiet and kept it open.
        if let Some((windows, window)) = self.0.windows.zip(record.key.window())
            && cx.follows_marks()
            && !record.value.is_null()
            && windows.last_open(window) + self.0.wait + windows.reach() <= cx.store().cell(Cell::CLOCK)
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
                    .0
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
        if cx.follows_marks() { self.make_room(cx) } else { self.release_due(now, cx) }
    }

    fn may_pause(&self) -> bool {
        true
    }

    fn advance(&mut self, now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        let due = DUE.take_until(cx.store(), now - self.0.wait)?;
        cx.store().read_ahead(due.iter().map(|timer| Space::Rows.key(&[&timer.id])))?;
        due.iter().try_for_each(|timer| self.release(timer, cx))
    }
}
