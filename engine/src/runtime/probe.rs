//! How a task learns that others are still at their ends, through the application's progress topic.
//!
//! An old mark proves nothing: its task may have stalled since, with records to read. Repeating
//! marks for ever would keep an idle application busy. So a task that has read records writes a
//! probe, which every task hears. Each looks at its inputs again, and answers in its next marks.
//! A probe also tells how far event time has come, so that quiet inputs know whether they hold it back.

use std::collections::{BTreeMap, BTreeSet};

use rillway_record::{DataError, Partition, Reader, write_int};

use super::order::read_time;
use super::{END_OF_TIME, MAX_TIMESTAMP};

/// A probe that its own writer has not heard after this many milliseconds is written again.
const REPEAT_AFTER: i64 = 5000;

/// An entry of the progress topic. Each number is the greatest, or least, that its writer knows of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Probe {
    /// A reading of the wall clock that is later than every probe heard before, so that no two
    /// workers' clocks have to agree.
    pub at: i64,
    /// The time of the last record that was labelled.
    pub furthest: i64,
    /// The range of the timestamps that were read from inputs whose marks are wanted.
    pub earliest: i64,
    pub newest: i64,
}

impl Probe {
    pub const NONE: Self = Self { at: 0, furthest: -1, earliest: END_OF_TIME, newest: -1 };

    pub fn and(self, other: Self) -> Self {
        Self {
            at: self.at.max(other.at),
            furthest: self.furthest.max(other.furthest),
            earliest: self.earliest.min(other.earliest),
            newest: self.newest.max(other.newest),
        }
    }
}

/// How far one of a task's inputs has come in event time.
pub(super) struct SourceTime {
    /// The rank of the source node, which identifies it across tasks.
    pub source: usize,
    pub time: i64,
    /// The task's partition, once it has read all that this source will ever have.
    pub ended_in: Option<Partition>,
}

/// All the probes that a thread has read.
pub(super) struct HeardProbes {
    all: Probe,
    /// For each source, by its rank, the greatest timestamp that any task has told of.
    by_source: BTreeMap<usize, i64>,
    /// For each source, the tasks that were heard to have read all of it.
    ended: BTreeMap<usize, BTreeSet<u32>>,
    /// How many have asked for a repeat.
    asks: u64,
}

impl HeardProbes {
    pub fn new() -> Self {
        Self { all: Probe::NONE, by_source: BTreeMap::new(), ended: BTreeMap::new(), asks: 0 }
    }

    pub fn receive(&mut self, bytes: &[u8]) -> Result<(), DataError> {
        let mut input = Reader(bytes);
        self.asks += u64::from(input.byte()?);
        let mut next = || read_time(&mut input);
        self.all = self.all.and(Probe { at: next()?, furthest: next()?, earliest: next()?, newest: next()? });
        while !input.0.is_empty() {
            let source = usize::from(u16::from_be_bytes(input.array()?));
            let newest = self.by_source.entry(source).or_insert(-1);
            *newest = read_time(&mut input)?.max(*newest);
            if let Ok(partition) = u16::try_from(input.int()?) {
                self.ended.entry(source).or_default().insert(partition.into());
            }
        }
        Ok(())
    }
}

/// The probes that one task has heard and written.
pub(super) struct Probes {
    pub heard: Probe,
    sent: Probe,
    sent_at: i64,
    /// For each source, by its rank, the greatest timestamp that any task has told of.
    by_source: BTreeMap<usize, i64>,
    /// For each source, how many tasks were heard to have read all of it.
    ended: BTreeMap<usize, usize>,
    /// The sources whose end this task has announced.
    told_ends: BTreeSet<usize>,
    /// The latest [`Label::read_at`](super::order::Label::read_at) that needs an answer.
    needed: i64,
    /// The task has just begun to listen, so its next probe asks the others to repeat their probes and marks.
    asks: bool,
    /// Another task has asked for such a repeat.
    pub repeats: bool,
    asks_heard: u64,
}

impl Probes {
    pub fn new() -> Self {
        let (sent_at, by_source, ended, told_ends, needed, asks, repeats) = Default::default();
        Self {
            heard: Probe::NONE,
            sent: Probe::NONE,
            sent_at,
            by_source,
            ended,
            told_ends,
            needed,
            asks,
            repeats,
            asks_heard: 0,
        }
    }

    /// The greatest timestamp that is known of any partition of a source.
    pub fn newest_of(&self, source: usize) -> i64 {
        self.by_source.get(&source).copied().unwrap_or(-1)
    }

    /// How many tasks have read all of a source.
    pub fn ends_of(&self, source: usize) -> usize {
        self.ended.get(&source).copied().unwrap_or(0)
    }

    fn note(&mut self, source: usize, newest: i64) {
        self.by_source.insert(source, newest.max(self.newest_of(source)).min(MAX_TIMESTAMP));
    }

    pub fn ask(&mut self, heard: &HeardProbes) {
        // The ask that is heard again is the task's own, and has it repeat too.
        (self.asks, self.asks_heard) = (true, heard.asks);
    }

    /// The time on the probes' clock: later than every probe so far, so that only a new probe answers for it.
    pub fn clock(&self, now: i64) -> i64 {
        now.max(self.heard.at.max(self.sent.at) + 1)
    }

    #[inline]
    pub fn need(&mut self, read_at: i64) {
        self.needed = self.needed.max(read_at);
    }

    pub fn hear(&mut self, heard: &HeardProbes) {
        self.heard = self.heard.and(heard.all);
        self.repeats |= std::mem::replace(&mut self.asks_heard, heard.asks) < heard.asks;
        heard.by_source.iter().for_each(|(source, newest)| self.note(*source, *newest));
        for (source, tasks) in &heard.ended {
            self.ended.insert(*source, tasks.len().max(self.ends_of(*source)));
        }
    }

    /// Whether the task has a probe to write. `own` is what its inputs say together, and `times` what each says.
    pub fn is_due(&self, own: Probe, times: &[SourceTime], now: i64) -> bool {
        let known = self.heard.and(self.sent);
        let is_lost = self.sent.at > self.heard.at && now - self.sent_at >= REPEAT_AFTER;
        let is_news = |it: &SourceTime| {
            it.time > self.newest_of(it.source) || (it.ended_in.is_some() && !self.told_ends.contains(&it.source))
        };
        let is_ahead = known.and(own) != known || times.iter().any(is_news);
        self.asks || self.repeats || is_lost || self.needed > known.at || is_ahead
    }

    /// The probe to write with this commit, if one is due.
    pub fn take(&mut self, own: Probe, times: &[SourceTime], now: i64) -> Option<Vec<u8>> {
        if !self.is_due(own, times, now) {
            return None;
        }
        let mut probe = self.heard.and(self.sent).and(own);
        if self.needed > probe.at {
            probe.at = self.needed.max(now);
        }
        let mut bytes = vec![self.asks.into()];
        [probe.at, probe.furthest, probe.earliest, probe.newest].into_iter().for_each(|it| write_int(it, &mut bytes));
        for SourceTime { source, time, ended_in } in times {
            self.note(*source, *time);
            bytes.extend((*source as u16).to_be_bytes());
            write_int(self.newest_of(*source), &mut bytes);
            write_int(ended_in.map_or(-1, |partition| partition.0.into()), &mut bytes);
            self.told_ends.extend(ended_in.map(|_| *source));
        }
        (self.sent, self.sent_at, self.asks, self.repeats) = (probe, now, false, false);
        Some(bytes)
    }
}
