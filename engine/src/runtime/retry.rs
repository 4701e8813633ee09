//! The headers by which a dead letter can be taken back to the steps where it failed.
//!
//! A letter has a `rillway.error.retry` header for each failure that left no trace: `PARTITION PORT LIKENESS RECORD STEP`.
//! `RECORD` is the record that the step got, in base64. It is `-` if the steps before hold no state, since the letter's
//! own key and value can then pass them again, and so meet a fix that was made there.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use rillway_plan::SubTopology;
use rillway_record::{
    DataError, FieldNames, Header, Headers, Partition, RawRecord, Reader, Record, key_hash, write_int, write_value,
};

pub(super) const PREFIX: &str = "rillway.error.";

/// The application that writes a letter, by an id that all its versions share, and the version that does.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LetterWriter {
    pub application: String,
    pub version: u32,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Retry {
    /// The task that it failed in.
    pub partition: Partition,
    /// The node's name. It is empty if no other step has taken the record, so that it can start again from its source.
    pub step: String,
    pub likeness: [u32; 2],
    pub port: u16,
    pub record: Option<Vec<u8>>,
}

impl LetterWriter {
    pub(super) fn to_header(&self) -> String {
        format!("{} {}", self.application, self.version)
    }

    pub(super) fn of(letter: RawRecord<'_>) -> Option<Self> {
        let (application, version) = header(letter, "writer")?.split_once(' ')?;
        Some(Self { application: application.into(), version: version.parse().ok()? })
    }
}

impl Retry {
    pub fn to_header(&self) -> String {
        let record = self.record.as_ref().map_or("-".into(), |bytes| BASE64_STANDARD_NO_PAD.encode(bytes));
        let [own, before] = self.likeness;
        format!("{} {} {own}:{before} {record} {}", self.partition, self.port, self.step)
    }

    pub fn all_of(letter: RawRecord<'_>) -> impl Iterator<Item = Self> {
        headers(letter, "retry").filter_map(|text| {
            let mut words = text.splitn(5, ' ');
            let (partition, port) = (Partition(words.next()?.parse().ok()?), words.next()?.parse().ok()?);
            let likeness = words
                .next()?
                .split_once(':')
                .and_then(|(own, before)| own.parse().ok().zip(before.parse().ok()))?
                .into();
            let record = Some(words.next()?).filter(|it| *it != "-").map(|it| BASE64_STANDARD_NO_PAD.decode(it));
            Some(Self { partition, port, likeness, record: record.transpose().ok()?, step: words.next()?.into() })
        })
    }
}

/// Hashes of what a node does, and of what the one before its port does. An edit can give a step's name to another step,
/// since like steps are numbered. It is taken for the same while either hash is.
pub(super) fn likeness(part: &SubTopology, node: usize, port: u16) -> [u32; 2] {
    let before = part.nodes[node].edges.get(usize::from(port)).map_or(node, |edge| edge.from);
    [node, before].map(|it| part.nodes[it].step.op().describe()).map(|(kind, text)| key_hash((text + kind).as_bytes()))
}

fn headers<'a>(letter: RawRecord<'a>, name: &'a str) -> impl Iterator<Item = &'a str> {
    let named = letter.headers.iter().filter(move |header| header.name.strip_prefix(PREFIX) == Some(name));
    named.filter_map(|header| str::from_utf8(header.value.as_deref()?).ok())
}

pub(super) fn header<'a>(letter: RawRecord<'a>, name: &'a str) -> Option<&'a str> {
    headers(letter, name).last()
}

/// A letter's headers, with only those of its retries whose indexes are `wanted`.
pub(super) fn with_retries(headers: &Headers, wanted: impl Fn(usize) -> bool) -> Headers {
    let mut indexes = 0..;
    let is_retry = |header: &Header| header.name.strip_prefix(PREFIX) == Some("retry");
    headers.iter().filter(|header| !is_retry(header) || indexes.next().is_some_and(&wanted)).cloned().collect()
}

/// The headers that a letter's record had.
pub(super) fn own_headers(headers: &Headers) -> Headers {
    headers.iter().filter(|header| !header.name.starts_with(PREFIX)).cloned().collect()
}

pub(super) fn encode(record: &Record) -> Result<Vec<u8>, DataError> {
    let mut bytes = Vec::new();
    write_int(record.timestamp, &mut bytes);
    record.headers.write(&mut bytes);
    write_value(&record.key, &mut bytes).and_then(|()| write_value(&record.value, &mut bytes)).map(|()| bytes)
}

pub(super) fn decode(bytes: &[u8], wanted: &FieldNames) -> Result<Record, DataError> {
    let mut input = Reader(bytes);
    let (timestamp, headers) = (crate::source::in_range(input.int()?)?, Headers::read(&mut input)?);
    Ok(Record { key: input.value(wanted)?, value: input.value(wanted)?, timestamp, headers })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers_of(pairs: &[(&str, &str)]) -> Headers {
        pairs.iter().map(|&(name, value)| Header { name: name.into(), value: Some(value.into()) }).collect()
    }

    #[test]
    fn a_records_own_header_is_not_taken_for_a_retry() {
        let (own, first, second) = (("http.retry", "3"), ("rillway.error.retry", "a"), ("rillway.error.retry", "b"));
        let letter = headers_of(&[own, first, second]);
        assert_eq!(with_retries(&letter, |index| index == 0), headers_of(&[own, first]));
        assert_eq!(with_retries(&letter, |index| index == 1), headers_of(&[own, second]));
        assert_eq!(with_retries(&letter, |_| false), headers_of(&[own]));
    }
}
