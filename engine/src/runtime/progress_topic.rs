//! The application's progress topic, by which tasks tell each other their [marks](super::watermark) and
//! [probes](super::probe). Its traffic grows with the number of tasks, and not with that of their pairs.
//!
//! A commit writes what its tasks announce as one record, last in its transaction. Before that, the record gives the new
//! end of each repartition partition that the commit wrote. A task takes a mark once it has read its own partition up
//! to the end that was known with it, as if the mark lay there.
//!
//! A record is a version and then entries, each a tag and its contents. Each thread reads the topic once for all its
//! tasks, from its end on. A task that starts asks the others to announce again.

use std::collections::BTreeMap;
use std::rc::Rc;

use rillway_record::{
    DataError, Offset, Outbox, Partition, RawRecord, Reader, RecordBuffer, Route, TopicPartition, write_bytes,
    write_int,
};

use super::marks::Marks;
use super::probe::HeardProbes;
use super::{Program, Watermark, repartition};

const VERSION: u8 = 1;

const END: u8 = 0;
const MARK: u8 = 1;
const PROBE: u8 = 2;

/// A commit of very many tasks goes on in another record after this many bytes.
const RECORD_BYTES: usize = 256 << 10;

/// One task's entries for a commit.
#[derive(Default)]
pub struct Announcement(Vec<u8>);

impl Announcement {
    pub(super) fn new(from: Partition, probe: Option<Vec<u8>>, marks: BTreeMap<usize, Watermark>) -> Self {
        let (mut entries, mut scratch) = (Vec::new(), Vec::new());
        for (topic, mark) in marks {
            repartition::write_mark(mark, from, &mut scratch);
            entries.push(MARK);
            write_int(topic as i64, &mut entries);
            write_bytes(&scratch, &mut entries);
        }
        if let Some(probe) = probe {
            entries.push(PROBE);
            write_bytes(&probe, &mut entries);
        }
        Self(entries)
    }
}

/// What a commit writes to the progress topic. `ends` must have each of [`Program::marked_partitions`] that it wrote.
pub fn progress_records<'a>(
    plan: &Program,
    ends: &[(TopicPartition, Offset)],
    announcements: impl Iterator<Item = &'a Announcement>,
    now: i64,
) -> Outbox {
    let mut records = Outbox::default();
    let Some(place) = plan.progress_topic() else { return records };
    let mut values: Vec<Vec<u8>> = Vec::new();
    let mut append = |entries: &[u8]| match values.last_mut() {
        Some(value) if value.len() < RECORD_BYTES => value.extend_from_slice(entries),
        _ => values.push([&[VERSION], entries].concat()),
    };
    for (topic, input) in plan.plan().marked_inputs().enumerate() {
        for (place, end) in ends.iter().filter(|(place, _)| place.topic == input.topic) {
            let mut entry = vec![END];
            [topic as i64, place.partition.0.into(), end.0].into_iter().for_each(|it| write_int(it, &mut entry));
            append(&entry);
        }
    }
    announcements.filter(|it| !it.0.is_empty()).for_each(|it| append(&it.0));
    for value in values {
        records.push(&place.topic, Route::To(place.partition), RawRecord::new(None, Some(&value), now));
    }
    records
}

/// What has been read of the progress topic.
pub struct ProgressReader {
    probes: HeardProbes,
    topics: Vec<MarkedTopic>,
}

struct MarkedTopic {
    is_merged: bool,
    /// The last mark of each task that writes it.
    marks: Vec<Watermark>,
    has_news: bool,
    shared: Option<Rc<Marks>>,
    /// For each partition, an offset beyond all that was sent to it before those marks.
    ends: Vec<Offset>,
}

impl ProgressReader {
    /// `ends` are those of [`Program::marked_partitions`]. They must be found out after the offset at which reading
    /// starts, so that they cover all that earlier records told of.
    pub fn new(plan: &Program, ends: impl IntoIterator<Item = Offset>) -> Self {
        let mut ends = ends.into_iter();
        let topics = plan.plan().marked_inputs().map(|input| MarkedTopic {
            is_merged: input.merges,
            marks: vec![Watermark::UNKNOWN; input.upstream_tasks.unwrap_or(0) as usize],
            has_news: false,
            shared: None,
            ends: ends.by_ref().take(input.partitions as usize).collect(),
        });
        Self { probes: HeardProbes::new(), topics: topics.collect() }
    }

    pub fn receive(&mut self, records: &RecordBuffer) {
        // A record that makes no sense is ignored: another program may have written it.
        records.iter().for_each(|(_, record)| _ = self.read(Reader(record.value.unwrap_or_default())));
        for topic in self.topics.iter_mut().filter(|topic| topic.has_news) {
            topic.shared = Some(Rc::new(Marks::of(topic.marks.iter().copied(), topic.is_merged)));
            topic.has_news = false;
        }
    }

    fn read(&mut self, mut input: Reader<'_>) -> Result<(), DataError> {
        fn at<T>(all: &mut [T], index: i64) -> Result<&mut T, DataError> {
            usize::try_from(index).ok().and_then(|index| all.get_mut(index)).ok_or_else(Reader::damaged)
        }
        let VERSION = input.byte()? else { return Err(Reader::damaged()) };
        while !input.0.is_empty() {
            match input.byte()? {
                END => {
                    let topic = at(&mut self.topics, input.int()?)?;
                    let known = at(&mut topic.ends, input.int()?)?;
                    *known = Offset(input.int()?).max(*known);
                }
                MARK => {
                    let topic = at(&mut self.topics, input.int()?)?;
                    let (from, mark) = repartition::read_mark(input.bytes()?)?;
                    topic.has_news |= std::mem::replace(at(&mut topic.marks, from as i64)?, mark) != mark;
                }
                PROBE => self.probes.receive(input.bytes()?)?,
                _ => return Err(Reader::damaged()),
            }
        }
        Ok(())
    }

    pub(super) fn probes(&self) -> &HeardProbes {
        &self.probes
    }

    /// A topic's latest marks, and the offset of a partition from which they hold.
    pub(super) fn marks(&self, topic: usize, partition: Partition) -> Option<(Offset, &Rc<Marks>)> {
        let MarkedTopic { shared, ends, .. } = &self.topics[topic];
        ends.get(partition.0 as usize).copied().zip(shared.as_ref())
    }
}
