//! Values on their way to and from Python, as JSON, which Python reads and writes quickest.
//!
//! What JSON lacks is an object with one field, `{TAG: [KIND, TEXT]}`. The tag is random, so no record can pass for
//! such a value. A bare fraction is a decimal on the way to Python unless it has an exponent, and a float on the way back.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use rillway_expr::Answer;
use rillway_record::{DataError, Decimal, MAX_NESTING, Object, Value, json};
use serde_json::value::RawValue;

use crate::transport::excerpt;

pub struct Tag(String);

impl Tag {
    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().simple().to_string())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn write_calls(&self, calls: &[Vec<Value>]) -> Result<Vec<u8>, DataError> {
        let mut out = Vec::new();
        write_each(b"[]", calls, &mut out, |arguments, out| {
            write_each(b"[]", arguments, out, |it, out| self.write(it, out))
        })?;
        // Only white space between the parts of an object that has kept its text can be a line's end.
        out.iter_mut().filter(|byte| **byte == b'\n').for_each(|byte| *byte = b' ');
        Ok(out)
    }

    /// The arguments were read from their compact form, which bounds their nesting.
    fn write(&self, value: &Value, out: &mut Vec<u8>) -> Result<(), DataError> {
        let mut tagged = |kind, text: &dyn std::fmt::Display| write!(out, r#"{{"{}":["{kind}","{text}"]}}"#, self.0);
        match value {
            Value::Float(number) if number.is_finite() => write!(out, "{number:e}"),
            Value::Float(number) => tagged("float", number),
            Value::Decimal(decimal) if decimal.scale() == 0 => tagged("decimal", &decimal.to_text()),
            Value::Bytes(bytes) => tagged("bytes", &BASE64_STANDARD.encode(bytes)),
            Value::Timestamp(millis) => tagged("time", &(i128::from(*millis) * 1000)),
            Value::FineTimestamp(millis, nanos) => {
                tagged("time", &(i128::from(*millis) * 1000 + i128::from(nanos / 1000)))
            }
            Value::Date(days) => tagged("date", days),
            Value::List(items) => return write_each(b"[]", &items[..], out, |item, out| self.write(item, out)),
            Value::Object(object) if object.json().is_none() => {
                return write_each(b"{}", &object.entries()?, out, |(name, field), out| {
                    json::write(&name.clone().into(), out)?;
                    out.push(b':');
                    self.write(field, out)
                });
            }
            other => return json::write(other, out),
        }
        .map_err(DataError::new)
    }

    pub fn read_answers(&self, reply: &[u8]) -> Option<Vec<Answer>> {
        let texts: Vec<&RawValue> = serde_json::from_slice(reply).ok()?;
        Some(texts.iter().map(|text| self.read(text.get(), 0)).collect())
    }

    fn read(&self, text: &str, depth: usize) -> Answer {
        if depth > MAX_NESTING {
            return Err(DataError::new(format_args!("its result is nested more than {MAX_NESTING} levels deep")));
        }
        let unreadable = |error| DataError::new(format_args!("its result cannot be read: {error}"));
        match text.as_bytes()[0] {
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(text).map_err(unreadable)?;
                items.iter().map(|item| self.read(item.get(), depth + 1)).collect::<Result<_, _>>().map(Value::List)
            }
            b'{' => {
                let fields: hashlink::LinkedHashMap<String, &RawValue> =
                    serde_json::from_str(text).map_err(unreadable)?;
                if let Some(tagged) = fields.get(&self.0) {
                    let (kind, text): (&str, String) = serde_json::from_str(tagged.get()).map_err(unreadable)?;
                    return read_tagged(kind, &text);
                }
                let entries = fields.into_iter().map(|(name, field)| Ok((name, self.read(field.get(), depth + 1)?)));
                entries.collect::<Result<Object, _>>().map(Value::from)
            }
            b'-' | b'0'..=b'9' if text.contains(['.', 'e']) => text.parse().map(Value::Float).map_err(DataError::new),
            _ => json::scanned(text),
        }
    }
}

fn read_tagged(kind: &str, text: &str) -> Answer {
    let value = match kind {
        "error" => return Err(DataError::new(excerpt(text, 1000))),
        "float" => text.parse().ok().map(Value::Float),
        "decimal" => Decimal::parse_rounded(text, Decimal::MAX_SCALE).map(Value::from),
        "bytes" => BASE64_STANDARD.decode(text).ok().map(|bytes| Value::Bytes(bytes.into())),
        "time" => text.parse::<i64>().ok().and_then(|micros| Value::of_nanos(i128::from(micros) * 1000)),
        "date" => text.parse().ok().map(Value::Date),
        _ => None,
    };
    value.ok_or_else(|| DataError::new(format_args!("its result, the {kind} {}, is out of range", excerpt(text, 60))))
}

fn write_each<T>(
    [open, close]: &[u8; 2],
    items: &[T],
    out: &mut Vec<u8>,
    write: impl Fn(&T, &mut Vec<u8>) -> Result<(), DataError>,
) -> Result<(), DataError> {
    out.push(*open);
    for (index, item) in items.iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        write(item, out)?;
    }
    out.push(*close);
    Ok(())
}
