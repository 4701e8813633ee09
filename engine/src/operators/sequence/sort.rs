//! Holds records until no earlier one can come. `match` does the same first.
//!
//! A held record lies among its key's by timestamp and arrival, where queries find it, and has a timer at its timestamp.

use std::sync::LazyLock;

use rillway_plan::Grace;
use rillway_record::key::{self, ordered};
use rillway_record::{DataError, Reader, Record};
use rillway_state::{Cell, Row, Slot, Space, Timeline, Timer, Timers};

use super::is_late;
use crate::operators::held;
use crate::runtime::{Change, Context, Failure, Operator};

pub(super) const DUE: Timers = Timers(Space::Pending);

/// Its rows are deleted when they leave, so no retention applies.
pub(super) static HELD: LazyLock<Timeline> = LazyLock::new(|| Timeline::new(0));

/// The first byte of a held record's timer. Timers with a lower one fire before the records of their time.
pub(super) const OF_RECORD: u8 = 1;

/// Holds the record, and has `operator` advanced if that makes any due.
pub(super) fn hold(
    record: &Record,
    grace: Grace,
    operator: &mut impl Operator,
    cx: &mut Context<'_>,
) -> Result<(), Failure> {
    if is_late(record, record.timestamp, grace, cx) {
        return Ok(());
    }
    let (key, slot) = (key::encode(&record.key)?, Slot { time: record.timestamp, tie: cx.store().next_in_sequence() });
    HELD.hold(cx.store(), &key, slot, held::pack(record));
    DUE.add(cx.store(), slot.time, &[&[OF_RECORD], &key[..], &ordered(slot.tie)].concat(), Row::default());
    // A record that is too large must fail before any other has left because of it.
    cx.store().take_unstorable().map_or(Ok(()), Err)?;
    let now = cx.store().cell(Cell::CLOCK);
    cx.fire_after(now, |cx| operator.advance(now, cx))
}

/// Takes a page of the timers that are due, and reads their records together.
pub(super) fn take_due(now: i64, grace: Grace, cx: &mut Context<'_>) -> Result<Vec<Timer>, Failure> {
    let due = DUE.take_until(cx.store(), now - grace.millis)?;
    HELD.read_ahead(cx.store(), due.iter().filter_map(|timer| place_of(timer).ok()))?;
    Ok(due)
}

/// The key and the slot of a timer's record.
pub(super) fn place_of(timer: &Timer) -> Result<(&[u8], Slot), DataError> {
    let of_record = timer.id.strip_prefix(&[OF_RECORD]).and_then(<[u8]>::split_last_chunk::<8>);
    let (key, tie) = of_record.ok_or_else(Reader::damaged)?;
    Ok((key, Slot { time: timer.time, tie: key::read_ordered(&mut Reader(tie))? }))
}

pub(super) fn read(key: &[u8], slot: Slot, cx: &mut Context<'_>) -> Result<Record, Failure> {
    let row = HELD.get(cx.store(), key, slot)?.ok_or_else(|| cx.stop("a record that it holds is missing"))?;
    Ok(held::unpack(key::read(&mut Reader(key))?, &row)?)
}

/// Implements `sort`.
#[derive(Clone)]
pub(crate) struct Sorter(pub Grace);

impl Operator for Sorter {
    fn process(&mut self, change: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        hold(&change.record, self.0, self, cx)
    }

    fn advance(&mut self, now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        for timer in take_due(now, self.0, cx)? {
            let (key, slot) = place_of(&timer)?;
            let record = read(key, slot, cx)?;
            HELD.update(cx.store(), key, slot, None);
            cx.fire(&timer);
            cx.release(record);
        }
        Ok(())
    }
}
