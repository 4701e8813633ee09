//! Reads a record of a user's topic, and finds its event time.

use std::time::Instant;

use rillway_expr::{Origin, Scope};
use rillway_record::{DataError, FieldNames, RawRecord, Record, time};

use super::MAX_TIMESTAMP;
use super::input::Head;
use crate::graph::Source;

#[inline]
pub(super) fn decode(
    source: &Source,
    origin: Origin<'_>,
    raw: RawRecord<'_>,
    wanted: &FieldNames,
    fetched: Option<Instant>,
    input_time: i64,
    check_time: impl Fn(i64) -> Result<(), DataError>,
) -> Result<Head, DataError> {
    let key = source.key_of(raw, wanted, fetched).map_err(|error| error.within("its key cannot be read"))?;
    let value = source.value_of(raw, wanted, fetched).map_err(|error| error.within("its value cannot be read"))?;
    let mut record = Record { key, value, timestamp: raw.timestamp, headers: raw.headers.clone() };
    if let Some(check) = &source.check
        && let Some(key) = check.call(&Scope::new(&record))?
    {
        record.key = key;
    }
    if let Some(extractor) = &source.timestamp {
        let extracted = extractor.call(&Scope { origin: Some(origin), ..Scope::new(&record) });
        record.timestamp = match extracted {
            // A tombstone has no fields to take a time from.
            Ok(nothing) if nothing.is_null() && record.value.is_null() => Ok(input_time.max(0)),
            other => other.and_then(|at| time::checked_time(&at)),
        }
        .map_err(|error| error.within(format_args!("its timestamp, `{extractor}`")))?;
    }
    if !(0..=MAX_TIMESTAMP).contains(&record.timestamp) {
        let message = format_args!("its timestamp, {} ms, is not within the years 1970 to 9999", record.timestamp);
        return Err(DataError::new(message));
    }
    // A tombstone may have taken its partition's time, which was believed when it was read.
    if record.timestamp > input_time {
        check_time(record.timestamp)?;
    }
    Ok(Head::Change(record.into(), None))
}
