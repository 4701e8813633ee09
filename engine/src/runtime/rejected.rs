//! A record for the dead-letter topic or the late topic, with headers that say where it was read and why it is there.

use std::sync::Arc;

use rillway_expr::Origin;
use rillway_record::{Format, Headers, MAX_RECORD_BYTES, RawRecord, Record, Route, Value, json};

use super::batch_state::BatchState;
use super::item::Position;
use super::retry::with_retries;
use super::task_state::TaskState;
use crate::finite::finite;

pub(super) struct RejectedRecord {
    prefix: &'static str,
    details: Headers,
}

pub(super) enum Contents<'a> {
    Original(RawRecord<'a>),
    /// A record whose original bytes are gone, so its key is written as text and its value as JSON.
    Decoded(&'a Record),
}

impl RejectedRecord {
    /// `prefix` starts the names of its headers.
    pub fn new(prefix: &'static str) -> Self {
        Self { prefix, details: Headers::default() }
    }

    pub fn add_header(&mut self, name: &str, fact: impl ToString) {
        self.details.push(format!("{}{name}", self.prefix), Some(fact.to_string().into()));
    }

    pub fn place(&mut self, origin: Origin<'_>) {
        self.add_header("topic", origin.topic);
        self.add_header("partition", origin.partition);
        self.add_header("offset", origin.offset);
    }

    /// Writes the record. It gets the wall clock's time, so that the topic's retention counts from now.
    pub fn send(
        mut self,
        contents: Contents<'_>,
        topic: &Arc<str>,
        at: &Position,
        batch: &BatchState,
        state: &mut TaskState,
    ) {
        let (encoded, kept);
        let (key, value, own) = match contents {
            Contents::Original(raw) => (raw.key, raw.value, raw.headers),
            Contents::Decoded(record) => {
                encoded = (as_text(record.key.unwindowed()), as_json(&record.value));
                kept = record.headers.without_stale_ids([None; 2], None);
                (encoded.0.as_deref(), encoded.1.as_deref(), kept.as_ref().unwrap_or(&record.headers))
            }
        };
        // A record that was rejected before has such headers already, which would be taken for these.
        let own = own.iter().filter(|header| !header.name.starts_with(self.prefix));
        let headers = own.chain(self.details.iter()).cloned().collect();
        let mut rejected = RawRecord { key, value, timestamp: batch.wall_time, headers: &headers };
        if rejected.size() > MAX_RECORD_BYTES {
            // The headers still say where the record can be found.
            self.add_header("omitted", "the record is too large to copy");
            if self.details.size() > MAX_RECORD_BYTES {
                self.details = with_retries(&self.details, |_| false);
            }
            rejected = RawRecord { key: None, value: None, headers: &self.details, ..rejected };
        }
        state.send(batch.ordered.then_some(at), topic, Route::by_key(key, batch.partition.0), rejected);
    }
}

fn as_text(value: &Value) -> Option<Vec<u8>> {
    Format::String.encode(value, &mut Vec::new()).map_or_else(|_| as_json(value), |bytes| bytes.map(<[u8]>::to_vec))
}

/// A number that JSON cannot hold may be why the record failed, and must not cost the copy its other fields.
fn as_json(value: &Value) -> Option<Vec<u8>> {
    if value.is_null() {
        return None;
    }
    let text = json::to_string(value).or_else(|_| finite(value).and_then(|value| json::to_string(&value)));
    Some(text.unwrap_or_else(|_| format!("{value:?}")).into_bytes())
}

#[cfg(test)]
mod tests {
    use rillway_record::{Object, Text};

    use super::*;

    #[test]
    fn a_number_that_json_cannot_hold_is_written_as_text_beside_the_other_fields() {
        let fields = [(Text::from("id"), Value::Int(7)), (Text::from("x"), Value::Float(f64::INFINITY))];
        let value = Value::from(fields.into_iter().collect::<Object>());
        assert_eq!(String::from_utf8(as_json(&value).unwrap()).unwrap(), r#"{"id":7,"x":"inf"}"#);
    }
}
