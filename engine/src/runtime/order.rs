//! The order in which one task would have processed all of an application's input.
//!
//! A record that is bound for a step which depends on order carries a [`Label`] through each
//! repartition, and each mark carries a [`Frontier`]. With those, a task [merges](super::merge) what
//! its upstream tasks send, and gets the same sequence whatever their number and speed.

use rillway_record::{DataError, Offset, Partition, Reader, write_bytes, write_int};
use smallvec::SmallVec;

use super::END_OF_TIME;

/// At equal times, timers fire before the input record that makes them due.
const TIMER: u8 = 0;
const INPUT: u8 = 1;
const END_OF_BATCH: u8 = 2;

/// A sort key that puts records in the order of processing by a single task. It compares field by field.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Order {
    /// The greatest timestamp of the input's partition so far, or the time at which a timer was due.
    /// Sorting by it is the same as merging partitions by timestamp.
    pub time: i64,
    /// Which input record or timer the record stems from.
    root: SmallVec<[u8; 16]>,
    /// How many repartitions it has passed. All that an input causes in one task comes before the next task's part.
    hops: u8,
    /// The record's index at each fan-out on the way.
    path: SmallVec<[u8; 16]>,
}

/// A record's place in the order of the whole application, and what a merge needs to know before it takes the record.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Label {
    pub order: Order,
    /// When the input record was known to exist, on the clock of [probes](super::probe). The record must follow all
    /// earlier input that existed by then.
    pub read_at: i64,
    /// The least time of the inputs that were quiet as it passed. No timer fires beyond it.
    pub horizon: i64,
}

/// What a task promises of the labels that it has yet to send.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Frontier {
    /// No label to come is earlier than this, among those of input that existed at the probe `as_of`.
    pub time: i64,
    pub as_of: i64,
    /// All that stems from input that existed at this probe has been sent.
    pub complete_to: i64,
    /// As [`Label::horizon`].
    pub horizon: i64,
}

/// Appends a number so that bytes compare as numbers do. It never starts with a zero byte.
fn push_number(number: u64, out: &mut SmallVec<[u8; 16]>) {
    let unused = number.leading_zeros() as usize / 8;
    out.push(9 - unused as u8);
    out.extend_from_slice(&number.to_be_bytes()[unused..]);
}

impl Order {
    /// The order of an input record. `rank` breaks ties between topics.
    pub fn of_input(time: i64, rank: u64, partition: Partition, offset: Offset) -> Self {
        let mut root = SmallVec::from_slice(&[INPUT]);
        [rank, partition.0.into(), offset.0 as u64].into_iter().for_each(|number| push_number(number, &mut root));
        Self { time, root, ..Self::default() }
    }

    pub fn of_timer(time: i64, node: usize, id: &[u8]) -> Self {
        let mut root = SmallVec::from_slice(&[TIMER]);
        push_number(node as u64, &mut root);
        root.extend_from_slice(id);
        Self { time, root, ..Self::default() }
    }

    /// An order behind all input with this time.
    pub fn after(time: i64) -> Self {
        Self { time, root: SmallVec::from_slice(&[END_OF_BATCH]), ..Self::default() }
    }
}

impl Label {
    /// A label that precedes all others, and waits for no probe.
    pub const FIRST: Self = Self {
        order: Order { time: -1, root: SmallVec::new_const(), hops: 0, path: SmallVec::new_const() },
        read_at: 0,
        horizon: END_OF_TIME,
    };

    /// The label of a repartition record that was written without one.
    pub fn at(time: i64) -> Self {
        Self { order: Order::after(time), read_at: 1, horizon: END_OF_TIME }
    }

    /// The label of a record that has taken these turns in a task, and leaves it by `hops` repartitions.
    pub fn onward(&self, turns: &[u32], hops: u8) -> Self {
        let mut next = self.clone();
        turns.iter().for_each(|turn| push_number((*turn).into(), &mut next.order.path));
        next.order.path.push(0);
        next.order.hops = next.order.hops.saturating_add(hops);
        next
    }

    /// Times are written relative to `base`, which keeps them short.
    pub fn write(&self, base: i64, out: &mut Vec<u8>) {
        write_int(self.order.time - base, out);
        write_bytes(&self.order.root, out);
        out.push(self.order.hops);
        write_bytes(&self.order.path, out);
        write_int(self.read_at, out);
        write_int(END_OF_TIME - self.horizon, out);
    }

    pub fn read(base: i64, input: &mut Reader<'_>) -> Result<Self, DataError> {
        let time = base.saturating_add(input.int()?).clamp(-1, END_OF_TIME - 1);
        let (root, hops, path) = (input.bytes()?.into(), input.byte()?, input.bytes()?.into());
        let read_at = read_time(input)?.min(END_OF_TIME - 1);
        let horizon = END_OF_TIME.saturating_sub(input.int()?).clamp(-1, END_OF_TIME);
        Ok(Self { order: Order { time, root, hops, path }, read_at, horizon })
    }
}

pub(super) fn read_time(input: &mut Reader<'_>) -> Result<i64, DataError> {
    Ok(input.int()?.clamp(-1, END_OF_TIME))
}

impl Frontier {
    pub const UNKNOWN: Self = Self { time: -1, as_of: 0, complete_to: 0, horizon: END_OF_TIME };
    pub const ENDED: Self =
        Self { time: END_OF_TIME, as_of: END_OF_TIME, complete_to: END_OF_TIME, horizon: END_OF_TIME };

    /// The frontier where two paths meet: what both promise.
    pub fn and(self, other: Self) -> Self {
        Self {
            time: self.time.min(other.time),
            as_of: self.as_of.min(other.as_of),
            complete_to: self.complete_to.min(other.complete_to),
            horizon: self.horizon.min(other.horizon),
        }
    }

    /// Whether nothing that is still to come has to precede this record.
    #[inline]
    pub fn has_passed(self, label: &Label) -> bool {
        self.complete_to >= label.read_at || (self.time > label.order.time && self.as_of >= label.read_at)
    }

    pub fn write(self, out: &mut Vec<u8>) {
        [self.time, self.as_of, self.complete_to, self.horizon].into_iter().for_each(|time| write_int(time, out));
    }

    pub fn read(input: &mut Reader<'_>) -> Result<Self, DataError> {
        let mut next = || read_time(input);
        Ok(Self { time: next()?, as_of: next()?, complete_to: next()?, horizon: next()? })
    }
}
