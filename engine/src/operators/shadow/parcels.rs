//! Carries a store's entries through a repartition topic, many to a record.
//!
//! A parcel's value is bytes: for each entry its stored key, and then its encoded row, which is empty for a deletion.

use std::collections::BTreeMap;
use std::sync::Arc;

use rillway_record::{DataError, Partition, RawRecord, Reader, Record, Route, Value, write_int};

use crate::runtime::{Context, Failure, repartition};

/// The size at which a parcel is sent. Only a parcel of a single entry can be larger.
const MAX_BYTES: usize = 32 << 10;

/// The earliest time that Kafka's client leaves alone, so that a parcel moves no clock.
const TIMESTAMP: i64 = 1;

/// The parcel that is being filled for each partition. All must be sent by the end of the piece.
#[derive(Clone)]
pub(super) struct Parcels {
    topic: Arc<str>,
    open: BTreeMap<Partition, Vec<u8>>,
}

impl Parcels {
    pub fn new(topic: &str) -> Self {
        Self { topic: topic.into(), open: BTreeMap::new() }
    }

    pub fn add(&mut self, to: Partition, key: &[u8], row: &[u8], cx: &mut Context<'_>) -> Result<(), Failure> {
        if self.open.get(&to).is_some_and(|parcel| parcel.len() + key.len() + row.len() > MAX_BYTES) {
            self.send(to, cx)?;
        }
        let parcel = self.open.entry(to).or_default();
        for part in [key, row] {
            write_int(part.len() as i64, parcel);
            parcel.extend_from_slice(part);
        }
        Ok(())
    }

    pub fn send_all(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        while let Some(to) = self.open.keys().next().copied() {
            self.send(to, cx)?;
        }
        Ok(())
    }

    /// A parcel that cannot be sent stops the task, as no `on_error` may cost a store its rows.
    fn send(&mut self, to: Partition, cx: &mut Context<'_>) -> Result<(), Failure> {
        let (key, value) = (Value::Int(0), Value::Bytes(self.open.remove(&to).unwrap_or_default().into()));
        let (encoded_key, mut encoded) = (rillway_record::key::encode(&key)?, Vec::new());
        let parcel = Record { key, value, timestamp: TIMESTAMP, ..Record::default() }.into();
        repartition::write_change(&parcel, TIMESTAMP, None, cx.partition(), &mut encoded)?;
        let record = RawRecord::new(Some(&encoded_key), Some(&encoded), TIMESTAMP);
        cx.send(&self.topic, Route::To(to), record).map_err(|cause| cx.stop(cause))
    }
}

/// The stored key and encoded row of each entry in a parcel.
pub(super) fn unpack(parcel: &Value) -> Result<Vec<[&[u8]; 2]>, DataError> {
    let Value::Bytes(bytes) = parcel else { return Err(Reader::damaged()) };
    let (mut input, mut entries) = (Reader(bytes), Vec::new());
    while !input.0.is_empty() {
        let mut part = || {
            let length = usize::try_from(input.int()?).ok();
            length.and_then(|length| input.0.split_off(..length)).ok_or_else(Reader::damaged)
        };
        entries.push([part()?, part()?]);
    }
    Ok(entries)
}
