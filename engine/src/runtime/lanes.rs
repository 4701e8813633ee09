//! A partition of a repartition topic, sorted into one queue for each upstream task.
//!
//! A fast task's records may lie far ahead of those that must precede them, so they wait here. The
//! log keeps them meanwhile: the committed offset is that of the earliest one, and its metadata says
//! how far each lane has been processed beyond that.

use std::collections::VecDeque;
use std::io;
use std::mem;
use std::path::Path;

use rillway_record::{Offset, RawRecord, RecordBuffer};

use super::order::Label;
use super::spill::{Spill, Spilled};

const PAGE_BYTES: usize = 16 << 10;
/// Beyond each lane's first and last page. Further pages go to disk.
const MEMORY_BYTES: usize = 1 << 20;

enum Page {
    InMemory(RecordBuffer),
    OnDisk(Spilled),
}

#[derive(Default)]
struct Lane {
    /// It is used up only if the lane is empty.
    first: RecordBuffer,
    next: usize,
    middle: VecDeque<Page>,
    last: RecordBuffer,
}

pub(super) struct Lanes {
    lanes: Vec<Lane>,
    /// The label of each lane's next record.
    pub heads: Vec<Option<Label>>,
    /// For each lane, the offset behind the last record that was taken.
    pub done: Vec<Offset>,
    records: usize,
    bytes_in_memory: usize,
    spill: Spill,
}

impl Lanes {
    pub fn new(done: Vec<Offset>) -> Self {
        let (lanes, heads) = done.iter().map(|_| Default::default()).unzip();
        Self { lanes, heads, done, records: 0, bytes_in_memory: 0, spill: Spill::new() }
    }

    pub fn spill_to(&mut self, folder: &Path) {
        self.spill.folder = folder.into();
    }

    /// How many records and marks wait.
    pub fn len(&self) -> usize {
        self.records
    }

    /// Passes over a record that an earlier owner of the task has processed.
    pub fn push(&mut self, lane: usize, offset: Offset, record: RawRecord<'_>) -> io::Result<()> {
        if offset < self.done[lane] {
            return Ok(());
        }
        self.records += 1;
        let lane = &mut self.lanes[lane];
        if lane.first.is_empty() {
            lane.first.push(offset, record);
            return Ok(());
        }
        lane.last.push(offset, record);
        if lane.last.footprint() >= PAGE_BYTES {
            let page = mem::take(&mut lane.last);
            lane.middle.push_back(if self.bytes_in_memory + page.footprint() > MEMORY_BYTES {
                Page::OnDisk(self.spill.write(&page)?)
            } else {
                self.bytes_in_memory += page.footprint();
                Page::InMemory(page)
            });
        }
        Ok(())
    }

    #[inline]
    pub fn front(&self, lane: usize) -> Option<(Offset, RawRecord<'_>)> {
        let Lane { first, next, .. } = &self.lanes[lane];
        (*next < first.len()).then(|| first.get(*next)).map(|(offset, record)| (*offset, record))
    }

    /// Removes the record that [`Lanes::front`] gives.
    pub fn pop(&mut self, index: usize) -> io::Result<()> {
        let lane = &mut self.lanes[index];
        (self.done[index], self.heads[index]) = (lane.first.get(lane.next).0.next(), None);
        (lane.next, self.records) = (lane.next + 1, self.records - 1);
        if lane.next == lane.first.len() {
            lane.next = 0;
            lane.first = match lane.middle.pop_front() {
                Some(Page::OnDisk(page)) => self.spill.take(page)?,
                Some(Page::InMemory(page)) => {
                    self.bytes_in_memory -= page.footprint();
                    page
                }
                None => mem::take(&mut lane.last),
            };
        }
        Ok(())
    }

    pub fn earliest_offset(&self) -> Option<Offset> {
        (0..self.lanes.len()).filter_map(|lane| Some(self.front(lane)?.0)).min()
    }
}
