//! The lines that `kcat -J` writes.
//!
//! It puts a key's, payload's or header's bytes between quotes whether or not they are UTF-8, so such a
//! line need not be valid JSON, and what it holds is already in its topic's format.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result, bail};
use rillway_proto::admin::{Base64, WireRecord};
use serde::de::{IgnoredAny, Visitor};
use serde::{Deserialize, Deserializer};

/// Every line has these, and no record line has any.
pub const FIELDS: [&str; 3] = ["partition", "offset", "payload"];

/// kcat adds one of these where `-s avro` has turned the bytes into Avro's own JSON, or has failed to.
const FIELDS_OF_DECODED: [&str; 4] = ["key_schema_id", "value_schema_id", "key_error", "payload_error"];

#[derive(Deserialize)]
struct Line {
    topic: String,
    ts: Option<i64>,
    /// Names and values in turn.
    #[serde(default)]
    headers: Vec<Option<Bytes>>,
    key: Option<Bytes>,
    payload: Option<Bytes>,
}

/// The topic and the record, if kcat wrote the line. One without a timestamp takes `default_timestamp`.
pub fn parse(line: &[u8], default_timestamp: i64) -> Option<Result<(String, WireRecord)>> {
    let fields: BTreeMap<String, IgnoredAny> = serde_json::from_slice(line).ok()?;
    let read = || {
        if FIELDS_OF_DECODED.iter().any(|name| fields.contains_key(*name)) {
            bail!("kcat has decoded this record; dump the topic without -s, so that its bytes stay as they are");
        }
        let Line { topic, ts, headers, key, payload } =
            serde_json::from_slice(line).context("not a line as kcat -J writes it")?;
        let (mut parts, mut headers) = (headers.into_iter(), Vec::new());
        while let Some(name) = parts.next() {
            let (name, value) = name.zip(parts.next()).context("`headers` must list a name and a value in turn")?;
            headers.push((String::from_utf8(name.0).context("a header's name is not UTF-8")?, wire(value)));
        }
        let timestamp = ts.filter(|time| *time >= 0).unwrap_or(default_timestamp);
        Ok((topic, WireRecord { key: wire(key), value: wire(payload), timestamp, headers }))
    };
    FIELDS.iter().all(|name| fields.contains_key(*name)).then(read)
}

fn wire(bytes: Option<Bytes>) -> Option<Base64> {
    bytes.map(|bytes| Base64(bytes.0))
}

/// A JSON string that need not be UTF-8.
struct Bytes(Vec<u8>);

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(Bytes(Vec::new()))
    }
}

impl Visitor<'_> for Bytes {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self, E> {
        Ok(Self(bytes.into()))
    }
}
