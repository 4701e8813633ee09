//! What a task commits beside each input offset: `rillway/1 OWNER BASE64`.
//!
//! The last part holds whether the input has ended, its time, and each upstream task's mark. A
//! worker may add further words.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use rillway_record::{DataError, Reader, write_int};

use super::{MAX_TIMESTAMP, Mark};

const FAMILY: &str = "rillway/";
const PREFIX: &str = "rillway/1 ";

/// Kafka allows 4,096 bytes of metadata. A mark takes up to eight bytes before base64, or one if
/// it never carries a time.
pub(crate) const MAX_UPSTREAM_TASKS_WITH_MARKS: u32 = 360;
pub(crate) const MAX_UPSTREAM_TASKS: u32 = 2900;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Progress {
    /// The greatest timestamp that was read.
    pub time: i64,
    pub upstream: Vec<Mark>,
}

impl Progress {
    pub fn write(&self, owner: &str, ended: bool) -> String {
        let mut bytes = vec![ended.into()];
        write_int(self.time, &mut bytes);
        self.upstream.iter().for_each(|mark| write_int(mark.pack(self.time), &mut bytes));
        format!("{PREFIX}{owner} {}", BASE64_STANDARD_NO_PAD.encode(bytes))
    }

    /// Metadata that is not ours, as after a reset with Kafka's tools, gives a fresh start.
    pub fn read(metadata: &str, upstream_tasks: usize) -> Result<Self, DataError> {
        let mut progress = Self { time: -1, upstream: vec![Mark::UNKNOWN; upstream_tasks] };
        if !metadata.starts_with(FAMILY) {
            return Ok(progress);
        }
        let unknown = "the offset's metadata is damaged, or a later release wrote it";
        let bytes = payload(metadata).ok_or_else(|| DataError::new(unknown))?;
        let mut input = Reader(&bytes);
        input.byte()?;
        progress.time = input.int()?.clamp(-1, MAX_TIMESTAMP);
        for mark in &mut progress.upstream {
            if !input.0.is_empty() {
                *mark = Mark::unpack(input.int()?, progress.time)?;
            }
        }
        Ok(progress)
    }
}

fn payload(metadata: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD_NO_PAD.decode(metadata.strip_prefix(PREFIX)?.split(' ').nth(1)?).ok()
}

/// Whether the task that committed this metadata had processed the input to its very end.
pub fn input_ended(metadata: &str) -> bool {
    payload(metadata).is_some_and(|bytes| bytes.first() == Some(&1))
}

/// Who committed this metadata, if Rillway did.
pub fn metadata_owner(metadata: &str) -> Option<&str> {
    metadata.strip_prefix(FAMILY)?.split(' ').nth(1)
}

/// Metadata as `owner` would have committed it. Any that is not Rillway's gives a fresh start.
pub fn with_owner(metadata: &str, owner: &str) -> String {
    match metadata_owner(metadata) {
        Some(former) => metadata.replacen(former, owner, 1),
        None => Progress { time: -1, upstream: Vec::new() }.write(owner, false),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_marks_fit_kafkas_limit_and_read_back() {
        let owner = "rillway-00000000-0000-0000-0000-000000000000-18446744073709551615-18446744073709551615";
        let widest = vec![Mark::Idle(MAX_TIMESTAMP); MAX_UPSTREAM_TASKS_WITH_MARKS as usize];
        let most = [Mark::UNKNOWN, Mark::Ended].repeat(MAX_UPSTREAM_TASKS as usize / 2);
        for progress in [Progress { time: 0, upstream: widest }, Progress { time: MAX_TIMESTAMP, upstream: most }] {
            let metadata = progress.write(owner, true);
            assert!(metadata.len() <= 4096, "{} bytes", metadata.len());
            assert_eq!(Progress::read(&metadata, progress.upstream.len()), Ok(progress));
            assert_eq!((metadata_owner(&metadata), input_ended(&metadata)), (Some(owner), true));
        }
    }

    #[test]
    fn a_later_version_is_refused_and_foreign_metadata_is_not() {
        assert!(Progress::read("rillway/2 x AAA", 0).is_err());
        assert_eq!(Progress::read("AgAAAAAAAAAA", 1), Ok(Progress { time: -1, upstream: vec![Mark::UNKNOWN] }));
    }
}
