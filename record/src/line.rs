use base64::prelude::{BASE64_STANDARD, Engine};

use crate::{
    DataError, FieldNames, Format, Formats, Header, Object, RawRecord, Record, Text, Value, Window, did_you_mean, json,
    time,
};

/// A record as one line of JSON: how commands print records, and how users write them.
#[derive(Debug, Clone, PartialEq)]
pub struct RecordLine {
    pub topic: Text,
    /// Its key is the inner one of a windowed key.
    pub record: Record,
    pub window: Option<Window>,
}

const FIELDS: [&str; 6] = ["topic", "key", "window", "value", "timestamp", "headers"];

impl RecordLine {
    pub fn new(topic: &str, mut record: Record) -> Self {
        let window = record.key.window();
        record.key = record.key.unwindowed().clone();
        Self { topic: topic.into(), record, window }
    }

    /// A key or value that does not fit its format is shown as the bytes that it is.
    pub fn from_raw(topic: &str, raw: RawRecord<'_>, formats: &Formats) -> Self {
        let none = FieldNames::default();
        let or_bytes = |decoded: Result<Value, DataError>, bytes: Option<&[u8]>| {
            decoded.ok().filter(|value| json::to_string(value).is_ok()).unwrap_or_else(|| bytes_value(bytes))
        };
        let key = DataError::blocking(|| formats.key_of(raw, &none, None));
        let key = or_bytes(key.and_then(|key| formats.key.spell(key, raw.key)), raw.key);
        let value = DataError::blocking(|| formats.value_of(raw, &none, None));
        let value = or_bytes(value.and_then(|value| formats.value.spell(value, raw.value)), raw.value);
        Self::new(topic, Record { key, value, timestamp: raw.timestamp, headers: raw.headers.clone() })
    }

    /// The line, without a line break at its end or anywhere else.
    pub fn to_json(&self) -> Result<String, DataError> {
        let Record { key, value, timestamp, headers } = &self.record;
        let mut fields = vec![("topic", self.topic.clone().into()), ("key", key.clone())];
        fields.extend(self.window.map(|Window { start, end }| {
            ("window", Object::from_iter([("start", start.into()), ("end", end.into())]).into())
        }));
        fields.extend([("value", value.clone()), ("timestamp", (*timestamp).into())]);
        if !headers.is_empty() {
            let headers = headers.iter().map(|header| (header.name.clone(), bytes_value(header.value.as_deref())));
            fields.push(("headers", Object::from_iter(headers).into()));
        }
        // In JSON text a raw line break can only be white space between tokens.
        Ok(json::to_string(&Object::from_iter(fields).into())?.replace(['\n', '\r'], " "))
    }

    /// Reads a line. One without a timestamp takes `default_timestamp`.
    pub fn parse(line: &str, default_timestamp: i64) -> Result<Self, DataError> {
        Self::from_value(&json::parse(line)?, default_timestamp)
    }

    pub fn from_value(line: &Value, default_timestamp: i64) -> Result<Self, DataError> {
        let mut parsed = Self::new("", Record { timestamp: default_timestamp, ..Record::default() });
        for (name, field) in object(line, "a record")?.entries()? {
            match (name.as_str(), field) {
                ("key", key) => parsed.record.key = key,
                ("value", value) => parsed.record.value = value,
                ("timestamp" | "window" | "headers", Value::Null) => {}
                ("topic", Value::Text(topic)) => parsed.topic = topic,
                ("topic", other) => {
                    return Err(DataError::new(format_args!("`topic` must be text, not {}", other.describe())));
                }
                ("timestamp", at) => {
                    parsed.record.timestamp = time::event_time(&at).map_err(|error| error.within("`timestamp`"))?
                }
                ("window", bounds) => {
                    let bound = |name| {
                        time::event_time(&*object(&bounds, "`window`")?.get(name)?)
                            .map_err(|error| error.within(format_args!("`window.{name}`")))
                    };
                    parsed.window = Some(Window { start: bound("start")?, end: bound("end")? });
                }
                ("headers", headers) => {
                    let header = |(name, value)| Ok(Header { name, value: Self::bytes(&value, &Format::String)? });
                    let headers = object(&headers, "`headers`")?;
                    let entries = headers.json().map_or_else(|| headers.entries(), json::read_every_entry)?;
                    parsed.record.headers = entries.into_iter().map(header).collect::<Result<_, DataError>>()?;
                }
                (name, _) => {
                    return Err(DataError::new(format_args!(
                        "a record has no field `{name}`{}",
                        did_you_mean(name, FIELDS)
                    )));
                }
            }
        }
        if parsed.topic.is_empty() { Err(DataError::new("the record has no `topic`")) } else { Ok(parsed) }
    }

    /// A line's key or value in `format`. `{"base64": "..."}` gives those bytes in any format.
    pub fn bytes(value: &Value, format: &Format) -> Result<Option<Vec<u8>>, DataError> {
        if let Value::Object(object) = value
            && let Value::Text(encoded) = &*object.get("base64")?
            && object.entries()?.len() == 1
        {
            return BASE64_STANDARD
                .decode(encoded)
                .map(Some)
                .map_err(|error| DataError::new(format_args!("not valid base64: {error}")));
        }
        Ok(format.encode_line(value, &mut Vec::new())?.map(<[u8]>::to_vec))
    }
}

fn bytes_value(bytes: Option<&[u8]>) -> Value {
    bytes.map_or(Value::Null, |bytes| Value::Bytes(bytes.into()))
}

fn object<'a>(value: &'a Value, what: &str) -> Result<&'a Object, DataError> {
    match value {
        Value::Object(object) => Ok(object),
        other => Err(DataError::new(format_args!("{what} must be an object, not {}", other.describe()))),
    }
}
