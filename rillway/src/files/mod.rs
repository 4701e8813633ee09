//! Reads the files that people have into keys and values, in constant memory.

mod json;
pub mod kcat;
mod lines;
mod options;
mod table;
#[cfg(test)]
mod tests;
mod text;

use std::collections::BTreeSet;
use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use rillway_record::{DataError, Format, Formats, MAX_RECORD_BYTES, Value};
use rillway_schema::{Columns, Encoding};

pub use lines::Lines;
pub use options::{ColumnType, Kind, Options, parse_character, parse_encoding};

/// The limit for Kafka's settings, a certificate or a key.
pub const MAX_SETTINGS_BYTES: usize = 1 << 20;
/// The limit for a file of tokens or credentials.
const MAX_SECRET_BYTES: usize = 16 << 10;

/// A file, or standard input if its path is `-`.
#[derive(Debug, Clone)]
pub struct Source(pub PathBuf);

impl Source {
    pub fn is_stdin(&self) -> bool {
        self.0.as_os_str() == "-"
    }

    pub fn can_be_read_twice(&self) -> bool {
        !self.is_stdin() && self.0.is_file()
    }

    /// Finds a wrong path early. It opens nothing, since a pipe can be opened only once.
    pub fn check(&self) -> Result<()> {
        match self.is_stdin() {
            true => Ok(()),
            false => self.0.metadata().map(drop).with_context(|| format!("{self}: cannot open it")),
        }
    }

    fn open(&self) -> Result<Box<dyn Read>> {
        if self.is_stdin() {
            return Ok(Box::new(io::stdin()));
        }
        ensure!(!self.0.is_dir(), "this is a folder, not a file");
        Ok(Box::new(File::open(&self.0).context("cannot open it")?))
    }

    /// The whole of a file that is at most `limit` bytes long.
    pub fn read_to_string(&self, limit: usize) -> Result<String> {
        self.read_whole(limit).with_context(|| self.to_string())
    }

    fn read_whole(&self, limit: usize) -> Result<String> {
        let mut bytes = Vec::new();
        text::open(self.open()?, None)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() <= limit, "the file is longer than the limit of {limit} bytes");
        String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            anyhow!(
                "line {} is not UTF-8; save the file as UTF-8",
                valid.iter().filter(|byte| **byte == b'\n').count() + 1
            )
        })
    }

    pub fn lines(&self) -> Result<Lines<impl BufRead + use<>>> {
        self.open().and_then(|bytes| text::open(bytes, None)).map(Lines::new).with_context(|| self.to_string())
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_stdin() { f.write_str("standard input") } else { self.0.display().fmt(f) }
    }
}

/// The flag's value, or with `@FILE` that file's text. No error shows the path, which may be a secret that begins with `@`.
pub fn secret(flag: &str, value: &str) -> Result<String> {
    let Some(path) = value.strip_prefix('@') else { return Ok(value.trim().into()) };
    let text = Source(path.into()).read_whole(MAX_SECRET_BYTES);
    Ok(text.with_context(|| format!("cannot read the file that {flag} names"))?.trim().into())
}

/// Takes each record's key and value, in the topic's formats.
pub type Sink<'a> = dyn FnMut(Option<&[u8]>, Option<&[u8]>) -> Result<()> + 'a;

/// What reading a file found.
#[derive(Debug, Default)]
pub struct Summary {
    pub records: u64,
    /// A table's column names, or the fields of the first JSON records.
    pub fields: BTreeSet<String>,
    /// Guesses that the user should know of.
    pub notes: Vec<String>,
}

/// Hands `sink` every record of `source`. An error of the sink's comes back as it is.
pub fn read(source: &Source, options: &Options, formats: &Formats, sink: &mut Sink<'_>) -> Result<Summary> {
    let mut refusal = None;
    let mut guarded = |key: Option<&[u8]>, value: Option<&[u8]>| {
        sink(key, value).map_err(|error| {
            refusal = Some(error);
            anyhow!("the record was refused")
        })
    };
    let kind = options.kind.or_else(|| Kind::of(&source.0));
    let outcome = source.open().and_then(|bytes| read_bytes(bytes, kind, options, formats, &mut guarded));
    refusal.map_or_else(|| outcome.with_context(|| source.to_string()), Err)
}

fn read_bytes(
    bytes: Box<dyn Read>,
    kind: Option<Kind>,
    options: &Options,
    formats: &Formats,
    sink: &mut Sink<'_>,
) -> Result<Summary> {
    // A script's columns are only its view of JSON. Other readers of the topic may want the rest.
    let is_json = Columns::of(&formats.value).is_some_and(|it| it.encoding == Encoding::Json && !it.is_bare);
    let formats = &Formats { value: if is_json { Format::Json } else { formats.value.clone() }, ..formats.clone() };
    let mut text = text::open(bytes, options.encoding)?;
    let mut start = Vec::new();
    let kind = match kind {
        Some(kind) => kind,
        None => match text.fill_buf()?.trim_ascii_start().first() {
            _ if formats.value != Format::Json => Kind::Txt,
            Some(b'{') | None => Kind::Jsonl,
            Some(b'[') => Kind::Json,
            Some(_) => {
                text.by_ref().take(MAX_RECORD_BYTES as u64).read_until(b'\n', &mut start)?;
                let is_header = start.iter().any(|byte| b",;\t".contains(byte));
                ensure!(is_header, "say what it holds with --format: csv, tsv, jsonl, json or txt");
                Kind::Csv
            }
        },
    };
    let mut out = Encoder { formats, sink, key: Vec::new(), value: Vec::new(), summary: Summary::default() };
    if !start.is_empty() {
        out.note("it is read as CSV; --format names another kind");
    }
    match kind {
        Kind::Csv => table::read(start.as_slice().chain(&mut text), b',', options, &mut out),
        Kind::Tsv => table::read(&mut text, b'\t', options, &mut out),
        Kind::Jsonl => json::read_lines(&mut text, options, &mut out),
        Kind::Json => json::read_document(&mut text, options, &mut out),
        Kind::Txt => lines::read_text(&mut text, options, &mut out),
    }?;
    if out.summary.records == 0 {
        out.note("it holds no records");
    }
    Ok(out.summary)
}

/// Puts what a reader found into the topic's formats.
struct Encoder<'a, 's> {
    formats: &'a Formats,
    sink: &'a mut Sink<'s>,
    key: Vec<u8>,
    value: Vec<u8>,
    summary: Summary,
}

impl Encoder<'_, '_> {
    fn note(&mut self, note: impl Into<String>) {
        self.summary.notes.push(note.into());
    }

    fn push(&mut self, key: Value, value: &Value) -> Result<()> {
        let mut buffer = std::mem::take(&mut self.value);
        let bytes = match &self.formats.value {
            format @ Format::Schema(_) => format.encode_line(value, &mut buffer)?,
            format => encode(format, value, &mut buffer)?,
        };
        self.push_bytes(key, bytes)?;
        self.value = buffer;
        Ok(())
    }

    fn push_bytes(&mut self, key: Value, value: Option<&[u8]>) -> Result<()> {
        // Canonical, as a join's foreign key is, so that `1.0` and `1` are one key.
        let key = rillway_record::key::canonical(key)
            .and_then(|key| encode(&self.formats.key, &key, &mut self.key))
            .context("the key")?;
        let size = key.map_or(0, <[u8]>::len) + value.map_or(0, <[u8]>::len);
        ensure!(size <= MAX_RECORD_BYTES, "the record has {size} bytes, and the limit is {MAX_RECORD_BYTES}");
        self.summary.records += 1;
        (self.sink)(key, value)
    }
}

/// As [`Format::encode`], except that text may spell a number and anything may become bytes.
fn encode<'a>(format: &Format, value: &Value, out: &'a mut Vec<u8>) -> Result<Option<&'a [u8]>, DataError> {
    match (format, value) {
        (Format::Int | Format::Long | Format::Double, Value::Text(text)) => {
            format.encode(rillway_record::json::parse(text).as_ref().unwrap_or(value), out)
        }
        (Format::Bytes, _) => Format::String.encode(value, out),
        _ => format.encode(value, out),
    }
}

/// The start of a piece of a file, for a message.
fn quote(text: &str) -> String {
    const SHOWN_CHARS: usize = 60;
    let shown: String = text.chars().take(SHOWN_CHARS).collect();
    format!("`{}{}`", shown.replace('\n', "\\n"), if shown.len() < text.len() { "..." } else { "" })
}
