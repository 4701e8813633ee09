//! Where a task's changelogs stood at a commit, as the last word of its offsets' metadata.
//!
//! A restore compares each changelog with this. It finds one that was created again or truncated,
//! and a broker that has lost the lead without knowing it and reports an old end. Records beyond
//! an end show that the offsets are not those of the last commit.

use rillway_log::{LogError, MAX_METADATA_BYTES, Producer};
use rillway_record::{Offset, TopicPartition, key_hash};
use rillway_state::{Checkpoint, Fingerprint, Origin};

const CHANGELOG_ENDS: &str = " ends=";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ChangelogEnd {
    pub origin: Origin,
    /// The changelog's end at the commit. It is never too low, as a restore takes records beyond it for a later
    /// commit's.
    pub end: Offset,
    /// The commit's last record, unless it is a tombstone. Compaction never removes such a record.
    pub last_row: Option<LastRow>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct LastRow {
    pub offset: Offset,
    /// A hash that tells the record from one that had its offset before the changelog was truncated.
    digest: u32,
}

impl From<Fingerprint> for LastRow {
    fn from(fingerprint: Fingerprint) -> Self {
        Self { offset: fingerprint.offset, digest: fingerprint.digest() }
    }
}

impl ChangelogEnd {
    /// The end that a checkpoint shows, or `None` for a store without a changelog.
    pub fn of(checkpoint: &Checkpoint) -> Option<Self> {
        let last_row = checkpoint.fingerprints.first().copied().flatten().filter(|last| last.has_value());
        Some(Self {
            origin: checkpoint.origin?,
            end: *checkpoint.offsets.first()?,
            last_row: last_row.map(LastRow::from),
        })
    }
}

/// The label of an end in the metadata. It is a hash of the backend's name, so it holds for as long as new versions
/// keep the store.
fn label(backend: &str) -> String {
    format!("{:x}:", key_hash(backend.as_bytes()))
}

/// Writes the ends into the metadata, in place of any that it has. It leaves out those for which there is no room,
/// which takes hundreds of upstream tasks, or about a hundred stores in one task.
pub(crate) fn write(metadata: &mut String, ends: &[(String, ChangelogEnd)]) {
    metadata.truncate(metadata.find(CHANGELOG_ENDS).unwrap_or(metadata.len()));
    let mut separator = CHANGELOG_ENDS;
    for (backend, ChangelogEnd { origin, end, last_row }) in ends {
        let (gap, digest) = last_row.map_or((0, 0), |last| (last.offset.behind(*end), last.digest));
        let entry = format!(
            "{separator}{}{:x}:{:x}:{:x}:{gap:x}:{digest:x}",
            label(backend),
            origin.topic,
            origin.start.0,
            end.0
        );
        if metadata.len() + entry.len() <= MAX_METADATA_BYTES {
            metadata.push_str(&entry);
            separator = ",";
        }
    }
}

pub(crate) fn read(metadata: &str, backend: &str) -> Option<ChangelogEnd> {
    let label = label(backend);
    let entry = metadata.split_once(CHANGELOG_ENDS)?.1.split(',').find_map(|entry| entry.strip_prefix(&label))?;
    let numbers = entry.split(':').map(|number| i64::from_str_radix(number, 16).ok().filter(|number| *number >= 0));
    let [topic, start, end, gap, digest] = numbers.collect::<Option<Vec<_>>>()?.try_into().ok()?;
    Some(ChangelogEnd {
        origin: Origin { topic: topic.try_into().ok()?, start: Offset(start) },
        end: Offset(end),
        last_row: (gap > 0).then_some(LastRow { offset: Offset(end - gap), digest: digest.try_into().ok()? }),
    })
}

/// Where a changelog ends that reached `before`, now that `producer` has flushed `count` records to it.
/// If they went to earlier offsets, nothing may be committed on top of what is left of it.
pub(crate) fn written_after(
    producer: &dyn Producer,
    changelog: &TopicPartition,
    before: Offset,
    count: usize,
) -> Result<Offset, LogError> {
    match producer.written(changelog) {
        _ if count == 0 => Ok(before),
        Some(end) if before.behind(end) >= count as u64 => Ok(end),
        Some(_) => Err(LogError::Aborted(format!("{changelog} was truncated, or deleted and created again"))),
        None => Err(LogError::Aborted(format!("the broker did not tell where {changelog} ends"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ends_read_back_and_never_overfill_the_metadata() {
        let origin = Origin { topic: u32::MAX, start: Offset(17) };
        let [empty, filled] = [(17, None), (1234, Some(LastRow { offset: Offset(1232), digest: u32::MAX }))]
            .map(|(end, last_row)| ChangelogEnd { origin, end: Offset(end), last_row });
        let (mut short, mut long) = ("rillway/1 a AQE".to_owned(), "x".repeat(4090));
        write(&mut short, &[("gone".into(), empty)]);
        for metadata in [&mut short, &mut long] {
            write(metadata, &[("a".into(), empty), ("b@2".into(), filled)]);
        }
        assert_eq!(
            ["a", "b@2", "b", "gone"].map(|backend| read(&short, backend)),
            [Some(empty), Some(filled), None, None]
        );
        assert!(rillway_engine::runtime::input_ended(&short));
        assert_eq!((read(&long, "a"), long.len()), (None, 4090));
    }
}
