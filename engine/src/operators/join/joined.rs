//! The table that a join of two tables gives.

use rillway_expr::Scope;
use rillway_record::time::format_timestamp;
use rillway_record::{Record, Value, key};
use rillway_state::Cell;

use super::{Join, both};
use crate::linker::Linker;
use crate::operators::table::Rows;
use crate::operators::window_expiry::WindowExpiry;
use crate::runtime::{Context, Failure};

/// The result table of a join. It is stored, so that the old row of each change is exactly the one that was emitted.
#[derive(Clone)]
pub(super) struct Joined {
    pub join: Join,
    rows: Rows,
    /// If its keys are windows that close, how long after its end one can still change.
    settles_after: Option<i64>,
    expiry: WindowExpiry,
}

impl Joined {
    pub fn new(planned: &rillway_plan::Joined, link: &mut Linker<'_>) -> Self {
        let (join, rows) = (Join::new(&planned.join, link), Rows::of(planned.eviction));
        Self { join, rows, settles_after: planned.settles_after, expiry: WindowExpiry::default() }
    }

    /// Whether a change can still be joined. For a window that has settled, the other side may be gone.
    /// Its deletion, as by an earlier table's `ttl`, is of no more interest.
    pub fn admits(&self, record: &Record, is_deletion: bool, cx: &mut Context<'_>) -> bool {
        let Some(window) = record.key.window().filter(|_| self.settles_after.is_some()) else { return true };
        let newest_start = Cell::input_clock(cx.port());
        cx.store().advance(newest_start, window.start);
        let is_open = window.end > cx.store().cell(Cell::SETTLED);
        if !is_open && !is_deletion {
            let cause = format!(
                "its window, which ends at {}, had closed on both sides of the join; \
                 raise the windows' `grace`, or keep such records in a `late_topic`",
                format_timestamp(window.end)
            );
            cx.refuse_late(record, 1, cause);
        }
        is_open
    }

    /// Before each commit, lets go of the windows that have settled on all these ports.
    pub fn expire_settled(&mut self, ports: &[usize], cx: &mut Context<'_>) -> Result<(), Failure> {
        let Some(delay) = self.settles_after.filter(|_| cx.precedes_commit()) else { return Ok(()) };
        let mark = cx.retention_time().filter(|_| cx.follows_marks()).unwrap_or(i64::MAX);
        let mut settled = i64::MAX;
        for port in ports {
            // A mark alone is not enough, as it leaves out a quiet input that may still hold a final result.
            let reached = mark.min(cx.store().cell(Cell::input_clock(*port)));
            settled = settled.min(cx.settled_on(*port)?.unwrap_or(reached - delay));
        }
        let settled = cx.store().advance(Cell::SETTLED, settled);
        cx.move_pins(settled);
        // With a `ttl` or `max_entries`, the user has said how long rows stay.
        if self.rows.table.evicts() {
            return Ok(());
        }
        let unpinned = cx.least_pin().map_or(settled, |pin| pin.min(settled));
        self.expiry.expire(unpinned, cx)
    }

    /// Sets the row at the record's key to the join of `sides`, or deletes it. With `quiet`, a
    /// row that was absent and stays so is not mentioned.
    pub fn update(
        &self,
        mut record: Record,
        sides: Option<(&Value, &Value)>,
        quiet: bool,
        cx: &mut Context<'_>,
    ) -> Result<(), Failure> {
        let key = key::encode(&record.key)?;
        let old = self.rows.get(&key, record.timestamp, cx)?;
        let scope = Scope { key: &record.key, timestamp: record.timestamp, ..Scope::empty() };
        let value =
            sides.and_then(|(left, right)| cx.attempt(&self.join.value, &both(scope, left, right), &record, false));
        if value.is_none() && old.is_none() && (quiet || sides.is_some()) {
            return Ok(());
        }
        if let Some(window) = record.key.window()
            && old.is_none()
            && self.settles_after.is_some()
            && !self.rows.table.evicts()
        {
            WindowExpiry::note(cx.store(), &key, window)?;
        }
        record.value = value.unwrap_or_default();
        self.rows.update(&key, record, old, cx)
    }

    pub fn may_pause(&self) -> bool {
        self.rows.may_pause()
    }

    pub fn evict(&self, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.rows.evict(cx)
    }
}
