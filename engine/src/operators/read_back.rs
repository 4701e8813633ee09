//! Goes on with the application's own records without waiting for their trip through a user's topic.
//!
//! [`Encode`] makes the bytes that a sink would write. [`ReadBack`] gets them in order, writes them, and
//! emits what reading them gives. It counts each such record in its store, under a digest of its key, value
//! and timestamp. When the topic gives a record that has a count, the count goes down and the record is
//! dropped, so only other producers' records come through.

use std::sync::Arc;
use std::time::Instant;

use rillway_expr::Origin;
use rillway_record::key::{self, KeyBytes, ordered};
use rillway_record::{DataError, Offset, RawRecord, Record, Value};
use rillway_state::{Row, Space};
use sha2::{Digest, Sha256};

use super::held;
use super::sink::{Writer, route};
use crate::func::guarded;
use crate::runtime::{Change, Context, Failure, Operator};
use crate::source::Source;

/// Encodes records as a sink would. It emits the key's bytes and the value's as a list, which is a stored format.
#[derive(Clone)]
pub(super) struct Encode {
    pub writer: Writer,
    pub source: Source,
}

/// Decodes a record as the source will. A bad record gives `None`, and fails later, when it is read from the topic.
fn read(source: &Source, raw: RawRecord<'_>, cx: &Context<'_>) -> Result<Option<Record>, DataError> {
    let origin = Origin { topic: &source.topic, partition: cx.partition(), offset: Offset::default() };
    let decode = || source.decode(origin, (raw, None), cx.field_names(), Some(Instant::now()), 0, |_| Ok(()));
    DataError::blocking(|| guarded(decode))
        .map(Some)
        .or_else(|error| if error.is_unavailable() { Err(error) } else { Ok(None) })
}

impl Operator for Encode {
    fn process(&mut self, Change { record, expired, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        if expired {
            return Ok(());
        }
        let encoded = self.writer.encode(&record, cx, |_, raw, cx| {
            let bytes = [raw.key, raw.value].map(|part| part.map_or(Value::Null, |bytes| Value::Bytes(bytes.into())));
            Ok((read(&self.source, raw, cx), Value::List(bytes.into()), raw.headers.clone()))
        });
        let (read, value, headers) = encoded?;
        let key = read.map_err(|outage| cx.stop(outage))?.map_or(record.key, |read| read.key);
        cx.emit(Record { key, value, timestamp: record.timestamp, headers });
        Ok(())
    }
}

#[derive(Clone)]
pub(super) struct ReadBack {
    topic: Arc<str>,
    source: Source,
}

impl ReadBack {
    pub fn new(source: Source) -> Self {
        Self { topic: source.topic.as_str().into(), source }
    }

    /// The store key under which the record is counted, and how many equal records are yet to be read back.
    fn unread(record: &Record, cx: &mut Context<'_>) -> Result<(KeyBytes, i64), Failure> {
        let digest = Sha256::new().chain_update(key::encode(&record.key)?).chain_update(key::encode(&record.value)?);
        let place = Space::Rows.key(&[&ordered(record.timestamp), &digest.finalize()]);
        let count = cx.store().get(&place)?.map_or(0, |row| if let Value::Int(count) = row.value { count } else { 0 });
        Ok((place, count))
    }
}

impl Operator for ReadBack {
    fn process(&mut self, Change { record, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        if cx.port() == 1 {
            match Self::unread(&record, cx)? {
                (_, 0) => cx.emit(record),
                (place, count) => cx.store().put(place, (count > 1).then(|| Row::new(count - 1, record.timestamp))),
            }
            return Ok(());
        }
        let bytes = held::parts(&record.value)?.each_ref();
        let [key, value] = bytes.map(|part| if let Value::Bytes(bytes) = part { Some(&**bytes) } else { None });
        let raw = RawRecord { key, value, timestamp: record.timestamp, headers: &record.headers };
        if let Some(read) = read(&self.source, raw, cx).map_err(|outage| cx.stop(outage))? {
            let (place, count) = Self::unread(&read, cx)?;
            cx.store().put(place, Some(Row::new(count.saturating_add(1), read.timestamp)));
            cx.emit(read);
        }
        Ok(cx.send(&self.topic, route(&record.key, raw, cx.partition()), raw)?)
    }
}
