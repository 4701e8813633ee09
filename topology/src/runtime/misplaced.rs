//! Notices input keys that are not on the partition where state looks for them.

use rillway_record::{RecordBuffer, WindowKind, partition_for};

use super::input::Input;
use crate::plan::InputOrigin;

/// A warning, if a key is misplaced. It looks at every one, since added partitions move only some.
pub(super) fn find(input: &Input, records: &RecordBuffer) -> Option<String> {
    let (place, partitions) = (&input.place, input.plan.partitions);
    let InputOrigin::User(source) = &input.plan.origin else { return None };
    if !input.plan.feeds_state || partitions == 1 {
        return None;
    }
    // Java's windowed partitioner leaves the window's bounds out.
    let bounds = source.formats.window.map_or(0, |kind| if kind == WindowKind::Session { 16 } else { 8 });
    let (offset, expected) = records.iter().find_map(|(offset, record)| {
        let key = record.key?;
        let expected = partition_for(&key[..key.len().checked_sub(bounds)?], partitions);
        (expected != place.partition).then_some((offset, expected))
    })?;
    Some(format!(
        "the key at offset {offset} of {place} belongs on partition {expected}, so joins and queries can miss it and \
         aggregates can split; give its source `repartition: true`, or have the producer place keys as Java's does \
         (librdkafka: `partitioner=murmur2_random`)"
    ))
}
