//! A workload's input, made once and written anew for each run.

use std::ops::Range;

#[derive(Clone, Copy, PartialEq)]
pub struct Topic {
    pub name: &'static str,
    pub compacted: bool,
}

pub struct Record<'a> {
    /// Its place among the script's topics.
    pub topic: usize,
    /// Records with an empty one have none, and are dealt evenly.
    pub key: &'a [u8],
    pub value: &'a [u8],
    pub timestamp: i64,
}

#[derive(Default)]
pub struct Records {
    bytes: Vec<u8>,
    entries: Vec<(usize, Range<usize>, usize, i64)>,
}

impl Records {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        self.entries.iter().map(|(topic, key, end, timestamp)| Record {
            topic: *topic,
            key: &self.bytes[key.clone()],
            value: &self.bytes[key.end..*end],
            timestamp: *timestamp,
        })
    }
}

#[derive(Default)]
pub struct Script {
    pub topics: Vec<Topic>,
    /// Each is handled to its end before the next is written.
    pub warm_ups: Vec<Records>,
    pub measured: Records,
}

impl Script {
    pub fn push(&mut self, topic: Topic, key: &str, value: &[u8], timestamp: u64) {
        let topic = self.topics.iter().position(|known| *known == topic).unwrap_or_else(|| {
            self.topics.push(topic);
            self.topics.len() - 1
        });
        let Records { bytes, entries } = &mut self.measured;
        let key_range = bytes.len()..bytes.len() + key.len();
        bytes.extend_from_slice(key.as_bytes());
        bytes.extend_from_slice(value);
        entries.push((topic, key_range, bytes.len(), timestamp as i64));
    }

    /// Takes what was pushed so far as a warm-up.
    pub fn end_warm_up(&mut self) {
        self.warm_ups.push(std::mem::take(&mut self.measured));
    }

    /// Has `push` push the first `warm_up` events, which are not measured, and then `measured` more.
    pub fn fill<E>(
        &mut self,
        mut events: impl Iterator<Item = E>,
        (warm_up, measured): (usize, usize),
        mut push: impl FnMut(&mut Self, E),
    ) {
        events.by_ref().take(warm_up).for_each(|event| push(self, event));
        self.end_warm_up();
        events.take(measured).for_each(|event| push(self, event));
    }
}
