//! JSON Lines, and JSON files that hold a list of records or one record after another.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufRead, Read};

use anyhow::{Context, Result, anyhow, bail};
use rillway_record::{DataError, FieldNames, Format, MAX_RECORD_BYTES, Value, did_you_mean, json};
use serde::de::{self, Deserializer as _, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{Encoder, Lines, Options, Summary, kcat};

/// Indentation makes a record longer in its file than in its topic.
const MAX_INDENTED_BYTES: usize = 8 * MAX_RECORD_BYTES;

/// How much is looked at to learn which fields a file has.
const SAMPLE_RECORDS: u64 = 10_000;
const SAMPLE_FIELDS: usize = 10_000;

pub(super) fn read_lines(mut text: impl BufRead, options: &Options, out: &mut Encoder<'_, '_>) -> Result<()> {
    let mut records = Records::new(options);
    let mut lines = Lines::new(&mut text);
    let (mut broken, mut first_broken) = (0u64, None);
    while let Some((number, line)) = lines.read()? {
        if line.trim_ascii().is_empty() {
            continue;
        }
        match records.parse(line) {
            Ok(value) => records.push(line, &value, out),
            // An indented file under the wrong name: each of its lines would pass for a broken record.
            Err(_) if number == 1 && matches!(line.trim_ascii(), b"[" | b"{") => {
                let start = [line, b"\n"].concat();
                return read_document(start.as_slice().chain(text), options, out);
            }
            // It is one bad record, for the topology's `on_error` to deal with.
            Err(error) => {
                broken += 1;
                first_broken.get_or_insert_with(|| format!("line {number} is {}", explain(line, &error)));
                out.push_bytes(Value::Null, Some(line))
            }
        }
        .with_context(|| format!("line {number}"))?;
    }
    match first_broken {
        Some(first) if broken > 1 => out.note(format!("{first} ({broken} lines are broken)")),
        Some(first) => out.note(first),
        None => {}
    }
    records.finish(out)
}

fn explain(line: &[u8], error: &DataError) -> String {
    match str::from_utf8(line) {
        Ok(_) => error.to_string().replace(" at line 1 column ", " at column "),
        Err(_) => "not UTF-8; --encoding names another encoding".into(),
    }
}

pub(super) fn read_document(mut text: impl BufRead, options: &Options, out: &mut Encoder<'_, '_>) -> Result<()> {
    let mut start = Vec::new();
    let is_list = loop {
        match text.fill_buf()?.first().copied() {
            Some(blank) if blank.is_ascii_whitespace() && start.len() < MAX_INDENTED_BYTES => start.push(blank),
            first => break first == Some(b'['),
        }
        text.consume(1);
    };
    let allowance = Cell::new(MAX_INDENTED_BYTES);
    let mut parser =
        serde_json::Deserializer::from_reader(Bounded { text: start.as_slice().chain(text), allowance: &allowance });
    let mut records = Records::new(options);
    let mut take = |raw: &RawValue| {
        allowance.set(MAX_INDENTED_BYTES);
        let (number, compact) = (out.summary.records + 1, without_layout(raw.get()));
        let value = records.parse(&compact).map_err(anyhow::Error::from);
        value.and_then(|value| records.push(&compact, &value, out)).with_context(|| format!("record {number}"))
    };
    if is_list {
        let mut failure = None;
        let parsed = parser.deserialize_seq(Elements { take: &mut take, failure: &mut failure });
        failure.map_or_else(|| parsed.and_then(|()| parser.end()).map_err(invalid), Err)?;
    } else {
        for raw in parser.into_iter::<Box<RawValue>>() {
            take(&raw.map_err(invalid)?)?;
        }
    }
    records.finish(out)
}

fn invalid(error: serde_json::Error) -> anyhow::Error {
    match error.to_string() {
        cause if error.is_io() => anyhow!(cause),
        cause if cause.contains("unicode code point") => {
            anyhow!("not UTF-8: {cause}; --encoding names another encoding")
        }
        cause => anyhow!("not valid JSON: {cause}"),
    }
}

/// `json` without the white space between its tokens.
fn without_layout(json: &str) -> Vec<u8> {
    let (mut in_string, mut escaped) = (false, false);
    let kept = json.bytes().filter(|byte| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            _ => {}
        }
        in_string || !byte.is_ascii_whitespace()
    });
    kept.collect()
}

fn learn_fields(value: &Value, summary: &mut Summary) {
    let Value::Object(object) = value else { return };
    // A fault that only this finds is the topology's to report.
    for (name, _) in object.entries().into_iter().flatten() {
        if summary.fields.len() < SAMPLE_FIELDS {
            summary.fields.insert(name.into());
        }
    }
}

fn are_record_lines(Summary { fields, .. }: &Summary) -> bool {
    let is_theirs = |field: &String| ["topic", "key", "value", "timestamp", "headers"].contains(&field.as_str());
    let are_ours = fields.contains("value") && fields.iter().all(is_theirs);
    fields.contains("key") && (are_ours || kcat::FIELDS.iter().all(|name| fields.contains(*name)))
}

struct Records<'a> {
    key: Option<&'a str>,
    wanted: FieldNames,
    key_seen: bool,
}

impl<'a> Records<'a> {
    fn new(options: &'a Options) -> Self {
        let key = options.key.as_deref();
        Self { key, wanted: key.into_iter().map(Into::into).collect(), key_seen: false }
    }

    fn parse(&self, text: &[u8]) -> Result<Value, DataError> {
        json::read(text, &self.wanted)
    }

    fn push(&mut self, text: &[u8], value: &Value, out: &mut Encoder<'_, '_>) -> Result<()> {
        let key = self.key_of(value)?;
        if out.summary.records < SAMPLE_RECORDS {
            learn_fields(value, &mut out.summary);
        }
        match (&out.formats.value, value) {
            (Format::String | Format::Bytes, Value::Text(_)) => out.push(key, value),
            (Format::Json | Format::String | Format::Bytes, _) => out.push_bytes(key, Some(text)),
            _ => out.push(key, value),
        }
    }

    /// The field of that name, or else the one that its dots lead to.
    fn key_of(&mut self, value: &Value) -> Result<Value, DataError> {
        let Some(name) = self.key else { return Ok(Value::Null) };
        let field = |value: &Value, name: &str| match value {
            Value::Object(object) => object.get(name).map(|field| field.into_owned()),
            _ => Ok(Value::Null),
        };
        let mut key = field(value, name)?;
        if key.is_null() && name.contains('.') {
            key = name.split('.').try_fold(value.clone(), |value, name| field(&value, name))?;
        }
        self.key_seen |= !key.is_null();
        Ok(key)
    }

    fn finish(self, out: &mut Encoder<'_, '_>) -> Result<()> {
        if are_record_lines(&out.summary) {
            out.note("each whole line became a value; if these are record lines, use --records");
        }
        match self.key {
            Some(key) if !self.key_seen && out.summary.records > 0 => {
                if !out.summary.fields.contains(key) {
                    let hint = did_you_mean(key, out.summary.fields.iter().map(String::as_str));
                    bail!("--key names the field `{key}`, which no record has{hint}");
                }
                out.note(format!("the key `{key}` is null in every record"));
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

/// Keeps the parser from gathering a record of any size.
struct Bounded<'a, R> {
    text: R,
    allowance: &'a Cell<usize>,
}

impl<R: Read> Read for Bounded<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.text.read(out)?;
        self.allowance.set(self.allowance.get().checked_sub(length).ok_or_else(|| {
            io::Error::other(format!(
                "a record is longer than the limit of {MAX_RECORD_BYTES} bytes; many records go in a list at the top level"
            ))
        })?);
        Ok(length)
    }
}

struct Elements<'a, T> {
    take: T,
    failure: &'a mut Option<anyhow::Error>,
}

impl<'de, T: FnMut(&RawValue) -> Result<()>> Visitor<'de> for Elements<'_, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<(), A::Error> {
        while let Some(raw) = list.next_element::<Box<RawValue>>()? {
            if let Err(error) = (self.take)(&raw) {
                *self.failure = Some(error);
                return Err(de::Error::custom("stopped"));
            }
        }
        Ok(())
    }
}
