//! What a task commits beside each input offset: `rillway/1 OWNER BASE64`.
//!
//! That part holds whether the input has ended, its time, and the marks that came among its records. Words may
//! follow: `live=MILLISECONDS` for an input that keeps up with the wall clock, `lanes=BASE64` where
//! records beyond the offset have been processed, `in-flight` where records before it are [unfinished](super::in_flight),
//! those for a [swap](super::swap), and those of a worker.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use rillway_record::{DataError, Offset, Reader, write_int};

use super::{MAX_TIMESTAMP, Watermark};

const FAMILY: &str = "rillway/";
const PREFIX: &str = "rillway/1 ";

const LIVE: &str = "live=";
const IN_FLIGHT: &str = "in-flight";
const CHANNELS: &str = "lanes=";

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Progress {
    /// The greatest timestamp that was read.
    pub time: i64,
    /// Each upstream task's last mark among the input's own records. It is empty until there is one.
    pub upstream: Vec<Watermark>,
    /// How far the input's time is behind the present, if it is live.
    pub lag: Option<i64>,
}

impl Progress {
    const NEW: Self = Self { time: -1, upstream: Vec::new(), lag: None };

    /// Makes the metadata for `offset`. `done` has the offset up to which each channel is processed.
    pub fn write(&self, owner: &str, ended: bool, in_flight: bool, offset: Offset, done: &[Offset]) -> String {
        let mut bytes = vec![ended.into()];
        write_int(self.time, &mut bytes);
        self.upstream.iter().for_each(|mark| write_int(mark.pack(self.time), &mut bytes));
        let mut metadata = format!("{PREFIX}{owner} {}", BASE64_STANDARD_NO_PAD.encode(&bytes));
        metadata.extend(self.lag.map(|lag| format!(" {LIVE}{lag}")));
        metadata.extend(in_flight.then(|| format!(" {IN_FLIGHT}")));
        if done.iter().any(|done| *done > offset) {
            bytes.clear();
            done.iter().for_each(|done| write_int((done.0 - offset.0).max(0), &mut bytes));
            metadata += &format!(" {CHANNELS}{}", BASE64_STANDARD_NO_PAD.encode(bytes));
        }
        metadata
    }

    /// Parses metadata, and also gives how far each channel is processed, if any is ahead. Metadata that Rillway did not write, as after
    /// a reset with Kafka's tools, gives a fresh start.
    pub fn read(metadata: &str, offset: Offset, upstream_tasks: usize) -> Result<(Self, Vec<Offset>), DataError> {
        let (mut progress, mut done) = (Self::NEW, Vec::new());
        if !metadata.starts_with(FAMILY) {
            return Ok((progress, done));
        }
        let unknown = || DataError::new("the offset's metadata is damaged, or a later release wrote it");
        let bytes = payload(metadata).ok_or_else(unknown)?;
        let mut input = Reader(&bytes);
        input.byte()?;
        progress.time = input.int()?.clamp(-1, MAX_TIMESTAMP);
        while !input.0.is_empty() && progress.upstream.len() < upstream_tasks {
            progress.upstream.push(Watermark::unpack(input.int()?, progress.time)?);
        }
        if !progress.upstream.is_empty() {
            progress.upstream.resize(upstream_tasks, Watermark::UNKNOWN);
        }
        let lag = word(metadata, LIVE).map(str::parse::<i64>).transpose().map_err(|_| unknown())?;
        progress.lag = lag.map(|lag| lag.clamp(-MAX_TIMESTAMP, MAX_TIMESTAMP));
        let leads =
            BASE64_STANDARD_NO_PAD.decode(word(metadata, CHANNELS).unwrap_or_default()).map_err(|_| unknown())?;
        let mut leads = Reader(&leads);
        while !leads.0.is_empty() && done.len() < upstream_tasks {
            done.push(Offset(offset.0.saturating_add(leads.int()?)));
        }
        Ok((progress, done))
    }
}

pub(super) fn word<'a>(metadata: &'a str, name: &str) -> Option<&'a str> {
    metadata.split(' ').skip(3).find_map(|word| word.strip_prefix(name))
}

/// Whether records beyond the offset have been processed, so that it cannot stand without this metadata.
pub fn has_records_ahead(metadata: &str) -> bool {
    word(metadata, CHANNELS).is_some()
}

/// Whether records before the offset are unfinished, and wait in one of the task's stores.
pub fn has_records_in_flight(metadata: &str) -> bool {
    metadata.starts_with(FAMILY) && word(metadata, IN_FLIGHT).is_some()
}

/// The words of the metadata that still hold when the input's times are forgotten, each with a space before it.
pub fn metadata_without_times(metadata: &str) -> String {
    let words = metadata.split(' ').skip(3).filter(|word| metadata.starts_with(FAMILY) && !word.starts_with(LIVE));
    words.flat_map(|word| [" ", word]).collect()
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
        None => Progress::NEW.write(owner, false, false, Offset(0), &[]),
    }
}

#[cfg(test)]
mod tests {
    use rillway_plan::max_upstream_tasks;

    use super::*;

    #[test]
    fn the_most_marks_fit_kafkas_limit_and_read_back() {
        let owner = "rillway-00000000-0000-0000-0000-000000000000-18446744073709551615-18446744073709551615";
        for has_channels in [true, false] {
            let tasks = max_upstream_tasks(has_channels) as usize;
            let upstream = [Watermark::UNKNOWN, Watermark::ENDED].repeat(if has_channels { 0 } else { tasks / 2 });
            let progress = Progress { time: 0, upstream, lag: Some(-7) };
            let done = vec![Offset(10_000_000_000); if has_channels { tasks } else { 0 }];
            let metadata = progress.write(owner, true, true, Offset(5), &done);
            assert!(metadata.len() <= 4096, "{} bytes", metadata.len());
            assert_eq!(Progress::read(&metadata, Offset(5), tasks), Ok((progress, done.clone())));
            assert_eq!((metadata_owner(&metadata), input_ended(&metadata)), (Some(owner), true));
            assert_eq!(has_records_ahead(&metadata), has_channels);
            let timeless = with_owner("", owner) + &metadata_without_times(&metadata);
            assert_eq!(Progress::read(&timeless, Offset(5), tasks), Ok((Progress::NEW, done)));
            assert!(has_records_in_flight(&timeless) && !has_records_in_flight(&with_owner("", owner)));
        }
    }

    #[test]
    fn a_later_version_is_refused_and_foreign_metadata_is_not() {
        assert!(Progress::read("rillway/2 x AAA", Offset(0), 0).is_err());
        assert_eq!(Progress::read("AgAAAAAAAAAA", Offset(3), 1), Ok((Progress::NEW, Vec::new())));
    }
}
