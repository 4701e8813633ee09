//! A record that is set aside in a topic, with headers that say where it was and why.

use std::sync::Arc;

use rillway_expr::Origin;
use rillway_record::{Format, Headers, MAX_RECORD_BYTES, RawRecord, Record, Route, Value};

use super::item::Position;
use super::ledger::Ledger;
use super::round::Round;

pub(super) struct Letter {
    prefix: &'static str,
    facts: Headers,
}

pub(super) enum Contents<'a> {
    Original(RawRecord<'a>),
    /// Its bytes are gone, so its key goes as text and its value as JSON.
    Decoded(&'a Record),
}

impl Letter {
    /// `prefix` starts the names of its headers.
    pub fn new(prefix: &'static str) -> Self {
        Self { prefix, facts: Headers::default() }
    }

    pub fn say(&mut self, name: &str, fact: impl ToString) {
        self.facts.push(format!("{}{name}", self.prefix), Some(fact.to_string().into()));
    }

    pub fn place(&mut self, origin: Origin<'_>) {
        self.say("topic", origin.topic);
        self.say("partition", origin.partition);
        self.say("offset", origin.offset);
    }

    /// It has the wall clock's time, so that the topic's retention counts from now.
    pub fn send(mut self, contents: Contents<'_>, topic: &Arc<str>, at: &Position, round: &Round, ledger: &mut Ledger) {
        let (encoded, kept);
        let (key, value, own) = match contents {
            Contents::Original(raw) => (raw.key, raw.value, raw.headers),
            Contents::Decoded(record) => {
                encoded = (as_text(record.key.unwindowed()), as_json(&record.value));
                kept = record.headers.without_stale_ids([None; 2], None);
                (encoded.0.as_deref(), encoded.1.as_deref(), kept.as_ref().unwrap_or(&record.headers))
            }
        };
        let headers = own.iter().chain(self.facts.iter()).cloned().collect();
        let mut letter = RawRecord { key, value, timestamp: round.wall_time, headers: &headers };
        if letter.size() > MAX_RECORD_BYTES {
            // Its place still says where the record is.
            self.say("omitted", "the record is too large to copy");
            letter = RawRecord { key: None, value: None, headers: &self.facts, ..letter };
        }
        ledger.send(round.ordered.then_some(at), topic, Route::by_key(key, round.partition.0), letter);
    }
}

fn as_text(value: &Value) -> Option<Vec<u8>> {
    Format::String.encode(value, &mut Vec::new()).map_or_else(|_| as_json(value), |bytes| bytes.map(<[u8]>::to_vec))
}

fn as_json(value: &Value) -> Option<Vec<u8>> {
    (!value.is_null()).then(|| format!("{value:?}").into_bytes())
}
