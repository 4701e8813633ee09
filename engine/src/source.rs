//! Reads a record of a user's topic, and finds its event time.

use std::time::Instant;

use rillway_expr::{Origin, Scope};
use rillway_plan::{Formula, MAX_TIMESTAMP};
use rillway_record::{DataError, FieldNames, Format, Formats, Page, RawRecord, Record, Value, json, time};
use rillway_schema::EnvelopeReader;

use crate::func::Func;

/// A [source](rillway_plan::Source) that is linked for one of its topics.
#[derive(Clone)]
pub(crate) struct Source {
    pub topic: String,
    pub formats: Formats,
    pub envelope: Option<EnvelopeReader>,
    pub timestamp: Option<(Func<Value>, Formula)>,
    pub check: Option<Func<Option<Value>>>,
}

impl Source {
    /// Decodes a record and sets its timestamp. `input_time` is the greatest timestamp of its partition so far. If
    /// the record lies in a `page`, its value may point into that.
    #[inline]
    pub fn decode(
        &self,
        origin: Origin<'_>,
        (raw, page): (RawRecord<'_>, Option<&Page>),
        wanted: &FieldNames,
        fetched: Option<Instant>,
        input_time: i64,
        check_time: impl Fn(i64) -> Result<(), DataError>,
    ) -> Result<Record, DataError> {
        let key = self.key_of(raw, wanted, fetched).map_err(|error| error.within("its key cannot be read"))?;
        let value = match (page, raw.value, &self.formats.value, &self.envelope) {
            (Some(page), Some(bytes @ [_, ..]), Format::Json, None) => json::read_in(page, bytes, wanted),
            _ => self.value_of(raw, wanted, fetched),
        };
        let value = value.map_err(|error| error.within("its value cannot be read"))?;
        let mut record = Record { key, value, timestamp: raw.timestamp, headers: raw.headers.clone() };
        if let Some(check) = &self.check
            && let Some(key) = check.call(&Scope::new(&record))?
        {
            record.key = key;
        }
        if let Some((extractor, formula)) = &self.timestamp {
            let extracted = extractor.call(&Scope { origin: Some(origin), ..Scope::new(&record) });
            record.timestamp = match extracted {
                // A tombstone has no fields to take a time from.
                Ok(nothing) if nothing.is_null() && record.value.is_null() => Ok(input_time.max(0)),
                other => other.and_then(|at| time::checked_time(&at)),
            }
            .map_err(|error| error.within(format_args!("its timestamp, `{formula}`")))?;
        }
        in_range(record.timestamp)?;
        // A tombstone may have taken its partition's time, which was believed when it was read.
        if record.timestamp > input_time {
            check_time(record.timestamp)?;
        }
        Ok(record)
    }

    #[inline]
    pub fn key_of(
        &self,
        raw: RawRecord<'_>,
        wanted: &FieldNames,
        fetched: Option<Instant>,
    ) -> Result<Value, DataError> {
        match &self.envelope {
            Some(envelope) => envelope.key_of(raw, wanted, fetched),
            None => self.formats.key_of(raw, wanted, fetched),
        }
        .map_err(|error| explain_empty(error, "key", raw.key, &self.formats.key))
    }

    #[inline]
    pub fn value_of(
        &self,
        raw: RawRecord<'_>,
        wanted: &FieldNames,
        fetched: Option<Instant>,
    ) -> Result<Value, DataError> {
        match &self.envelope {
            Some(envelope) => envelope.value_of(raw, wanted, fetched),
            None => self.formats.value_of(raw, wanted, fetched),
        }
        .map_err(|error| explain_empty(error, "value", raw.value, &self.formats.value))
    }
}

#[inline]
pub(crate) fn in_range(timestamp: i64) -> Result<i64, DataError> {
    let beyond = || DataError::new(format_args!("its timestamp, {timestamp} ms, is not within the years 1970 to 9999"));
    if (0..=MAX_TIMESTAMP).contains(&timestamp) { Ok(timestamp) } else { Err(beyond()) }
}

/// Some producers write zero bytes where they mean null.
#[cold]
fn explain_empty(error: DataError, part: &str, bytes: Option<&[u8]>, format: &Format) -> DataError {
    // An empty Protobuf message is valid, and may only be waiting for its schema.
    if bytes != Some(&[]) || error.is_unavailable() {
        return error;
    }
    let null = if part == "key" { "a null key" } else { "a tombstone" };
    DataError::new(format_args!(
        "it is empty, and zero bytes are neither `{format}` nor {null}; have the producer write null, \
         pass over such records with `on_error`, or read them with `{part}_format: string`"
    ))
}
