//! Reads a few records of many partitions at once.

use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rillway_log::{ConsumerOptions, Log, LogError};
use rillway_record::{Offset, RecordBuffer, TopicPartition};

/// The most records to read of each span. It is more than a task fetches at once, so a sample from a task's offset has
/// the record that stopped the task.
pub const RECORDS: usize = 1024;
const BYTES: usize = 4 << 20;
const PARTITIONS_AT_ONCE: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(20);

/// Hands `take` the first committed records of each span. No two spans may share a partition.
pub fn read(
    log: &dyn Log,
    mut spans: Vec<(TopicPartition, Range<Offset>)>,
    mut take: impl FnMut(&TopicPartition, &RecordBuffer),
) -> Result<(), LogError> {
    spans.retain(|(_, span)| !span.is_empty());
    if spans.is_empty() {
        return Ok(());
    }
    let reader = thread::current();
    let mut consumer = log.consumer(ConsumerOptions {
        name: "rillway-sample".into(),
        prefetch_bytes: 1 << 20,
        partitions: spans.len().min(PARTITIONS_AT_ONCE),
        waker: Arc::new(move || reader.unpark()),
    })?;
    for group in spans.chunks(PARTITIONS_AT_ONCE) {
        group.iter().try_for_each(|(place, span)| consumer.assign(place, span.start))?;
        let (mut open, started) = (Vec::from_iter(group.iter().map(|span| (span, 0, 0))), Instant::now());
        while let Some(((waited_for, _), ..)) = open.first() {
            if started.elapsed() > TIMEOUT {
                return Err(LogError::Unavailable(format!("{waited_for} has given no sample of its keys")));
            }
            let mut has_moved = false;
            for (span @ (place, Range { end, .. }), records, bytes) in std::mem::take(&mut open) {
                let fetched = consumer.fetch(place, RECORDS - records)?;
                let mut within = RecordBuffer::default();
                fetched.records.iter().filter(|(at, _)| *at < end).for_each(|(at, record)| within.push(*at, record));
                take(place, &within);
                has_moved |= !within.is_empty();
                let (records, bytes) = (records + within.len(), bytes + within.footprint());
                if fetched.at_end || fetched.position >= *end || records >= RECORDS || bytes >= BYTES {
                    consumer.unassign(place)?;
                } else {
                    open.push((span, records, bytes));
                }
            }
            if !has_moved && !open.is_empty() {
                thread::park_timeout(Duration::from_millis(20));
            }
        }
    }
    Ok(())
}
