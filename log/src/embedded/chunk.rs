//! Consecutive records of one partition, stored as one value.

use rillway_record::{DataError, Headers, Offset, RawRecord, Reader, RecordBuffer, write_bytes, write_int};

use super::format::damaged;
use crate::LogError;

/// A chunk ends with the record that passes this size.
const FULL_BYTES: usize = 64 << 10;

const HAS_KEY: u8 = 1;
const HAS_VALUE: u8 = 2;
const HAS_HEADERS: u8 = 4;

#[derive(Clone, Copy)]
pub struct Summary {
    /// How many offsets the chunk covers. Compaction leaves it with fewer records than that.
    pub span: i64,
    pub newest_timestamp: i64,
    /// When the chunk was written, by the wall clock.
    pub written_at: i64,
}

/// Builds a chunk. Offsets in it are relative to its start, so it can be built before that is known.
pub struct ChunkWriter {
    pub summary: Summary,
    records: Vec<u8>,
}

impl ChunkWriter {
    pub fn new(written_at: i64) -> Self {
        Self { summary: Summary { span: 0, newest_timestamp: i64::MIN, written_at }, records: Vec::new() }
    }

    pub fn push(&mut self, record: RawRecord<'_>) {
        self.push_at(self.summary.span, record);
    }

    pub fn push_at(&mut self, index: i64, record: RawRecord<'_>) {
        self.summary.span = index + 1;
        self.summary.newest_timestamp = self.summary.newest_timestamp.max(record.timestamp);
        let out = &mut self.records;
        let flag = |present: bool, flag: u8| if present { flag } else { 0 };
        out.push(
            flag(record.key.is_some(), HAS_KEY)
                | flag(record.value.is_some(), HAS_VALUE)
                | flag(!record.headers.is_empty(), HAS_HEADERS),
        );
        write_int(index, out);
        write_int(record.timestamp, out);
        [record.key, record.value].into_iter().flatten().for_each(|bytes| write_bytes(bytes, out));
        if !record.headers.is_empty() {
            record.headers.write(out);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.records.len() >= FULL_BYTES
    }

    pub fn finish(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.records.len() + 40);
        let Summary { span, newest_timestamp, written_at } = self.summary;
        [span, newest_timestamp, written_at].into_iter().for_each(|number| write_int(number, &mut out));
        write_bytes(&self.records, &mut out);
        out
    }
}

pub struct Chunk<'a> {
    pub summary: Summary,
    pub end: Offset,
    records: &'a [u8],
}

impl<'a> Chunk<'a> {
    pub fn open(end: Offset, bytes: &'a [u8]) -> Result<Self, LogError> {
        let read = |mut input: Reader<'a>| -> Result<_, DataError> {
            let summary = Summary { span: input.int()?, newest_timestamp: input.int()?, written_at: input.int()? };
            Ok(Self { summary, end, records: input.bytes()? })
        };
        read(Reader(bytes)).map_err(damaged)
    }

    pub fn start(&self) -> Offset {
        Offset(self.end.0 - self.summary.span)
    }

    pub fn size(&self) -> usize {
        self.records.len()
    }

    /// The records from `from` on.
    pub fn read(&self, from: Offset) -> Result<RecordBuffer, LogError> {
        let mut records = RecordBuffer::with_capacity(0, self.size());
        self.visit(|offset, record| {
            if offset >= from {
                records.push(offset, record);
            }
        })?;
        Ok(records)
    }

    pub fn visit(&self, mut visit: impl FnMut(Offset, RawRecord<'_>)) -> Result<(), LogError> {
        let mut input = Reader(self.records);
        let mut next = |input: &mut Reader<'_>| -> Result<(), DataError> {
            let (flags, index, timestamp) = (input.byte()?, input.int()?, input.int()?);
            let key = (flags & HAS_KEY != 0).then(|| input.bytes()).transpose()?;
            let value = (flags & HAS_VALUE != 0).then(|| input.bytes()).transpose()?;
            let headers = if flags & HAS_HEADERS != 0 { Headers::read(input)? } else { Headers::default() };
            visit(Offset(self.start().0 + index), RawRecord { key, value, timestamp, headers: &headers });
            Ok(())
        };
        while !input.0.is_empty() {
            next(&mut input).map_err(damaged)?;
        }
        Ok(())
    }
}
