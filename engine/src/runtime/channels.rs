//! Splits a partition of a repartition topic into one queue for each upstream task, like Flink's input channels.
//!
//! A fast task's records may lie far ahead of those that must precede them, so they wait here. The log keeps them
//! meanwhile: the committed offset is that of the earliest one, and its metadata says how far each channel has been
//! processed beyond that.

use std::collections::VecDeque;
use std::io;
use std::mem;
use std::path::Path;

use rillway_record::{Offset, RawRecord, RecordBuffer};

use super::order::Label;
use super::spill::{Spill, Spilled};
use super::{Watermark, repartition};

const PAGE_BYTES: usize = 16 << 10;
/// The memory for all waiting pages, beside each channel's first and last. Further pages go to disk.
const MEMORY_BYTES: usize = 1 << 20;

/// How many marks wait in one channel. A further one replaces the last.
const MAX_WAITING_MARKS: usize = 16;

enum Page {
    InMemory(RecordBuffer),
    OnDisk(Spilled),
}

#[derive(Default)]
struct Channel {
    /// The page being read, from `next` on. It is empty only if the whole channel is.
    first: RecordBuffer,
    next: usize,
    middle: VecDeque<Page>,
    last: RecordBuffer,
    /// The offset of its last record.
    last_offset: Offset,
    /// The marks that follow waiting records, each with the offset of the record before it.
    marks: VecDeque<(Offset, Watermark)>,
    last_mark: Option<Watermark>,
}

pub(super) struct Channels {
    channels: Vec<Channel>,
    /// The label of each channel's next record.
    pub heads: Vec<Option<Label>>,
    /// For each channel, the last mark before its next record.
    pub marks: Vec<Watermark>,
    /// For each channel, the offset behind the last record that was taken.
    pub done: Vec<Offset>,
    records: usize,
    bytes_in_memory: usize,
    spill: Spill,
}

impl Channels {
    pub fn new(done: Vec<Offset>) -> Self {
        let (channels, heads) = done.iter().map(|_| Default::default()).unzip();
        Self {
            channels,
            heads,
            marks: vec![Watermark::UNKNOWN; done.len()],
            done,
            records: 0,
            bytes_in_memory: 0,
            spill: Spill::new(),
        }
    }

    pub fn spill_to(&mut self, folder: &Path) {
        self.spill.folder = folder.into();
    }

    /// How many records wait.
    pub fn len(&self) -> usize {
        self.records
    }

    /// Appends a record to a channel, unless an earlier owner of the task has processed it.
    pub fn push(&mut self, channel: usize, offset: Offset, record: RawRecord<'_>) -> io::Result<()> {
        if offset < self.done[channel] {
            return Ok(());
        }
        self.records += 1;
        let channel = &mut self.channels[channel];
        channel.last_offset = offset;
        if channel.first.is_empty() {
            channel.first.push(offset, record);
            return Ok(());
        }
        channel.last.push(offset, record);
        if channel.last.footprint() >= PAGE_BYTES {
            let page = mem::take(&mut channel.last);
            channel.middle.push_back(if self.bytes_in_memory + page.footprint() > MEMORY_BYTES {
                Page::OnDisk(self.spill.write(&page)?)
            } else {
                self.bytes_in_memory += page.footprint();
                Page::InMemory(page)
            });
        }
        Ok(())
    }

    /// Appends each upstream task's mark to its channel, if it is a new one.
    pub fn push_marks(&mut self, marks: &[Watermark]) {
        for ((channel, current), mark) in self.channels.iter_mut().zip(&mut self.marks).zip(marks) {
            if channel.last_mark.replace(*mark) == Some(*mark) {
                continue;
            }
            if channel.first.is_empty() {
                *current = *mark;
                continue;
            }
            channel.marks.pop_back_if(|(after, _)| *after == channel.last_offset);
            channel.marks.truncate(MAX_WAITING_MARKS - 1);
            channel.marks.push_back((channel.last_offset, *mark));
        }
    }

    #[inline]
    pub fn front(&self, channel: usize) -> Option<(Offset, RawRecord<'_>)> {
        let Channel { first, next, .. } = &self.channels[channel];
        (*next < first.len()).then(|| first.get(*next)).map(|(offset, record)| (*offset, record))
    }

    /// Gives the channel's next record its place in `heads`, unless it has that.
    #[inline]
    pub fn label_head(&mut self, channel: usize) {
        if self.heads[channel].is_none() {
            self.heads[channel] = self.front(channel).map(|(_, it)| repartition::label(it).unwrap_or(Label::FIRST));
        }
    }

    /// Removes the record that [`Channels::front`] gives.
    pub fn pop(&mut self, index: usize) -> io::Result<()> {
        let channel = &mut self.channels[index];
        (self.done[index], self.heads[index]) = (channel.first.get(channel.next).0.next(), None);
        if let Some((_, mark)) = channel.marks.pop_front_if(|(after, _)| *after < self.done[index]) {
            self.marks[index] = mark;
        }
        (channel.next, self.records) = (channel.next + 1, self.records - 1);
        if channel.next == channel.first.len() {
            channel.next = 0;
            channel.first = match channel.middle.pop_front() {
                Some(Page::OnDisk(page)) => self.spill.take(page)?,
                Some(Page::InMemory(page)) => {
                    self.bytes_in_memory -= page.footprint();
                    page
                }
                None => mem::take(&mut channel.last),
            };
        }
        Ok(())
    }

    pub fn earliest_offset(&self) -> Option<Offset> {
        (0..self.channels.len()).filter_map(|channel| Some(self.front(channel)?.0)).min()
    }
}
