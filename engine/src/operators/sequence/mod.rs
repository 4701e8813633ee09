//! The operators that look at a key's records one after another.

mod deduplicate;
mod matching;
mod over;
mod partial_matches;
mod sort;

use rillway_plan::Grace;
use rillway_record::Record;

pub(super) use self::deduplicate::{Deduplicator, enclosing};
pub(super) use self::matching::Matcher;
pub(super) use self::over::Over;
pub(super) use self::sort::Sorter;
use crate::runtime::Context;

/// Whether event time is more than `grace` past `deadline`. If so, the record has been dropped or failed as late.
fn is_late(record: &Record, deadline: i64, grace: Grace, cx: &mut Context<'_>) -> bool {
    let now = cx.clock(record.timestamp);
    let (clocks, last) = (cx.clocks(now, grace), deadline + grace.millis);
    if last < clocks.now {
        cx.missed(record, 1, grace, last < clocks.own);
    }
    last < clocks.now
}
