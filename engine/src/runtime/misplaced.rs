//! Notices input keys that are not on the partition where state looks for them.

use rillway_plan::{KeyPlacement, TopicLayout};
use rillway_record::{Offset, Partition, Partitioner, Reader, RecordBuffer, TopicPartition, WindowKind, key};
use rillway_state::Space;

use super::Program;
use crate::keys::fit_key;

impl Program {
    /// The offset of the first of an input's records that state would miss or split by processing it.
    /// It looks at every key, since added partitions move only some.
    pub fn first_misplaced(&self, place: &TopicPartition, records: &RecordBuffer) -> Option<Offset> {
        let mut inputs = self.0.sub_topologies.iter().flat_map(|part| &part.inputs);
        inputs.find(|input| input.topic == place.topic).filter(|input| input.feeds_state && input.partitions > 1)?;
        let topic = self.layout().topic(&place.topic).filter(|topic| !topic.role.is_internal())?;
        first_misplaced_key(topic, self.layout().settings.partitioner_of(&place.topic), place, records)
    }
}

/// Whether `partitioner` would have put the rows among these changelog records on this partition.
pub fn rows_are_placed_by(
    placement: &KeyPlacement,
    partitioner: Partitioner,
    partition: Partition,
    changes: &RecordBuffer,
) -> bool {
    let mut scratch = Vec::new();
    let mut is_in_place = |stored: &[u8]| {
        let key = key::read(&mut Reader(stored.strip_prefix(&[Space::Rows as u8])?)).ok()?;
        let key = fit_key(&placement.format, key.unwindowed())?;
        Some(partitioner.allows(placement.format.encode(&key, &mut scratch).ok()??, partition, placement.partitions))
    };
    changes.iter().all(|(_, change)| change.value.and(change.key).and_then(&mut is_in_place).unwrap_or(true))
}

/// The offset of the first of these records whose key `partitioner` would not put on this partition.
pub fn first_misplaced_key(
    topic: &TopicLayout,
    partitioner: Partitioner,
    place: &TopicPartition,
    records: &RecordBuffer,
) -> Option<Offset> {
    // Java's windowed partitioner leaves the window's bounds out.
    let window = topic.formats.as_ref().and_then(|formats| formats.window);
    let bounds = window.map_or(0, |kind| if kind == WindowKind::Session { 16 } else { 8 });
    records.iter().find_map(|(offset, record)| {
        let key = record.key?;
        let key = &key[..key.len().checked_sub(bounds)?];
        (!partitioner.allows(key, place.partition, topic.partitions)).then_some(*offset)
    })
}
