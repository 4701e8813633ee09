//! A temporary file for the pages of [channels](super::channels) that do not fit in memory. Freed blocks are used
//! again.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use rillway_record::{DataError, Headers, Offset, RawRecord, Reader, RecordBuffer, write_bytes, write_int};

const BLOCK_BYTES: usize = 4 << 10;

/// Where one page of records lies.
pub(super) struct Spilled {
    blocks: Vec<u32>,
    bytes: usize,
}

/// The file has no name, so it goes with the task. A task's next owner reads the records from the log again.
pub(super) struct Spill {
    pub folder: PathBuf,
    file: Option<File>,
    blocks: u32,
    free: Vec<u32>,
}

fn start_of(block: u32) -> u64 {
    u64::from(block) * BLOCK_BYTES as u64
}

impl Spill {
    pub fn new() -> Self {
        Self { folder: std::env::temp_dir(), file: None, blocks: 0, free: Vec::new() }
    }

    pub fn write(&mut self, records: &RecordBuffer) -> io::Result<Spilled> {
        let file = match &mut self.file {
            Some(file) => file,
            absent => {
                std::fs::create_dir_all(&self.folder)?;
                absent.insert(tempfile::tempfile_in(&self.folder)?)
            }
        };
        let (bytes, mut blocks) = (encode(records), Vec::new());
        for piece in bytes.chunks(BLOCK_BYTES) {
            let block = self.free.pop().unwrap_or(self.blocks);
            self.blocks = self.blocks.max(block + 1);
            file.write_all_at(piece, start_of(block))?;
            blocks.push(block);
        }
        Ok(Spilled { blocks, bytes: bytes.len() })
    }

    pub fn take(&mut self, page: Spilled) -> io::Result<RecordBuffer> {
        let (file, mut bytes) = (self.file.as_ref().expect("the page was written to it"), vec![0; page.bytes]);
        for (piece, block) in bytes.chunks_mut(BLOCK_BYTES).zip(&page.blocks) {
            file.read_exact_at(piece, start_of(*block))?;
        }
        self.free.extend(page.blocks);
        if self.free.len() == self.blocks as usize {
            (self.file, self.blocks, self.free) = (None, 0, Vec::new());
        }
        decode(&bytes).map_err(io::Error::other)
    }
}

fn encode(records: &RecordBuffer) -> Vec<u8> {
    let mut out = Vec::with_capacity(records.footprint());
    for (offset, record) in records.iter() {
        write_int(offset.0, &mut out);
        write_int(record.timestamp, &mut out);
        write_bytes(record.key.unwrap_or_default(), &mut out);
        write_bytes(record.value.unwrap_or_default(), &mut out);
        record.headers.write(&mut out);
    }
    out
}

/// Reads what [`encode`] wrote. An absent key or value comes back empty, which means the same in a repartition topic.
fn decode(bytes: &[u8]) -> Result<RecordBuffer, DataError> {
    let (mut input, mut records) = (Reader(bytes), RecordBuffer::default());
    while !input.0.is_empty() {
        let (offset, timestamp, key, value) = (input.int()?, input.int()?, input.bytes()?, input.bytes()?);
        let headers = Headers::read(&mut input)?;
        records.push(Offset(offset), RawRecord { key: Some(key), value: Some(value), timestamp, headers: &headers });
    }
    Ok(records)
}
