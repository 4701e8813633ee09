//! Sends many small records through a repartition topic as one, since Kafka's cost is by the record.
//!
//! A bundle has the key of its first record, and so its partition. Its value is bytes: for each
//! record the key, timestamp, headers and value. That is part of the repartition topic's format.

use std::collections::BTreeMap;

use rillway_plan::MAX_TIMESTAMP;
use rillway_record::{DataError, Format, Headers, Reader, Record, Value, write_int, write_value};

use crate::keys::hash_as;
use crate::runtime::{Change, Context, Failure, Operator};

/// The size at which a bundle is sent. Only a bundle of a single record can be larger.
const MAX_BUNDLE_BYTES: usize = 32 << 10;

#[derive(Clone)]
pub(super) struct Bundle {
    format: Format,
    partitions: u32,
    /// The bundle being filled for each partition. All are sent at the end of the piece.
    open: BTreeMap<u32, (Record, Vec<u8>)>,
    scratch: Vec<u8>,
}

impl Bundle {
    pub fn new(format: Format, partitions: u32) -> Self {
        Self { format, partitions, open: BTreeMap::new(), scratch: Vec::new() }
    }
}

fn send((mut first, bytes): (Record, Vec<u8>), cx: &mut Context<'_>) {
    first.value = Value::Bytes(bytes.into());
    cx.release(first);
}

impl Operator for Bundle {
    fn process(&mut self, Change { record, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        let partition = hash_as(&self.format, record.key.unwindowed(), &mut self.scratch)? % self.partitions;
        self.scratch.clear();
        write_value(&record.key, &mut self.scratch)?;
        write_int(record.timestamp, &mut self.scratch);
        record.headers.write(&mut self.scratch);
        write_value(&record.value, &mut self.scratch)?;
        let fresh = || (Record { key: record.key.clone(), ..Record::default() }, Vec::new());
        let open = self.open.entry(partition).or_insert_with(fresh);
        if !open.1.is_empty() && open.1.len() + self.scratch.len() > MAX_BUNDLE_BYTES {
            send(std::mem::replace(open, fresh()), cx);
        }
        open.0.timestamp = open.0.timestamp.max(record.timestamp);
        open.1.extend_from_slice(&self.scratch);
        Ok(())
    }

    fn end_piece(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        std::mem::take(&mut self.open).into_values().for_each(|open| send(open, cx));
        Ok(())
    }
}

#[derive(Clone)]
pub(super) struct Unbundle;

fn unpack(bundle: &Value, cx: &mut Context<'_>) -> Result<(), DataError> {
    let Value::Bytes(bytes) = bundle else { return Err(Reader::damaged()) };
    let (mut input, no_fields) = (Reader(bytes), Default::default());
    while !input.0.is_empty() {
        let (key, timestamp) = (input.value(&no_fields)?, input.int()?.clamp(0, MAX_TIMESTAMP));
        let (headers, value) = (Headers::read(&mut input)?, input.value(&no_fields)?);
        cx.release(Record { key, value, timestamp, headers });
    }
    Ok(())
}

impl Operator for Unbundle {
    fn process(&mut self, change: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        // Skipping a damaged bundle would silently lose part of a result, so the task stops.
        unpack(&change.record.value, cx).map_err(|cause| cx.stop(cause))
    }
}
