//! Prints records, and turns record lines into what a topic holds.

use std::collections::BTreeMap;
use std::io::{BufWriter, IsTerminal, Stdout, Write, stdout};

use anyhow::{Context, Result, bail, ensure};
use rillway_proto::admin::{Base64, WireRecord};
use rillway_record::key::{self, KeyBytes};
use rillway_record::{DataError, Formats, MAX_RECORD_BYTES, RawRecord, RecordLine, Text, Value, Window, time};

use super::escape::{escape_unicode_controls, printable};
use super::output::written;
use crate::files::kcat;

/// A topic, a key and its window.
type Slot = (Text, KeyBytes, Option<Window>);

/// Writes record lines, or for a terminal something easier on the eye.
pub struct Printer {
    out: BufWriter<Stdout>,
    on_terminal: bool,
    for_people: bool,
    /// Under `--final`, each key's last record so far.
    finals: Option<BTreeMap<Slot, RecordLine>>,
}

impl Printer {
    pub fn new(json: bool, only_final: bool) -> Self {
        let on_terminal = stdout().is_terminal();
        let for_people = !json && on_terminal;
        Self { out: BufWriter::new(stdout()), on_terminal, for_people, finals: only_final.then(BTreeMap::new) }
    }

    /// A record that a later one of its key replaces.
    pub fn update(&mut self, line: RecordLine) -> Result<()> {
        let Some(finals) = self.finals.as_mut().filter(|_| !line.record.key.is_null()) else {
            return self.print(&line);
        };
        let slot = (line.topic.clone(), key::encode(&line.record.key)?, line.window);
        match line.record.value.is_null() {
            true => finals.remove(&slot),
            false => finals.insert(slot, line),
        };
        Ok(())
    }

    pub fn print(&mut self, line: &RecordLine) -> Result<()> {
        let text = if self.for_people { for_people(line) } else { line.to_json()? };
        self.write(&text)
    }

    /// A record line that is already JSON.
    pub fn print_json(&mut self, line: &str) -> Result<()> {
        match self.for_people {
            true => self.print(&RecordLine::parse(line, 0)?),
            false => self.write(line),
        }
    }

    /// A file or a pipe gets the bytes as they are, since a key that is produced again must keep them.
    fn write(&mut self, line: &str) -> Result<()> {
        let line = if self.on_terminal { escape_unicode_controls(line) } else { line.into() };
        written(writeln!(self.out, "{line}"))
    }

    pub fn flush(&mut self) -> Result<()> {
        written(self.out.flush())
    }

    pub fn finish(mut self) -> Result<()> {
        self.finals.take().into_iter().flat_map(BTreeMap::into_values).try_for_each(|line| self.print(&line))?;
        self.flush()
    }
}

fn for_people(line: &RecordLine) -> String {
    let RecordLine { topic, record, window } = line;
    let mut parts = vec![time::format_timestamp(record.timestamp), topic.to_string(), record.key.to_string()];
    parts
        .extend(window.map(|Window { start, end }| {
            format!("{}..{}", time::format_timestamp(start), time::format_timestamp(end))
        }));
    parts.push(format!("{:?}", record.value));
    parts.extend(record.headers.iter().map(|header| {
        format!("{}={}", header.name, String::from_utf8_lossy(header.value.as_deref().unwrap_or_default()))
    }));
    printable(&parts.join("  "))
}

/// A line of a file of records.
pub enum Line {
    Written(RecordLine),
    /// By `kcat -J`, with its topic. Its bytes are in the topic's formats already.
    Dumped(String, WireRecord),
}

impl Line {
    /// `read` reads the JSON of a record line.
    pub fn parse(
        line: &[u8],
        default_timestamp: i64,
        read: impl FnOnce(&str, i64) -> Result<RecordLine, DataError>,
    ) -> Result<Self> {
        let text = str::from_utf8(line).context("not UTF-8; save the file as UTF-8");
        text.and_then(|text| Ok(Self::Written(read(text, default_timestamp)?))).or_else(|error| {
            kcat::parse(line, default_timestamp)
                .unwrap_or(Err(error))
                .map(|(topic, record)| Self::Dumped(topic, record))
        })
    }

    pub fn topic(&self) -> &str {
        match self {
            Self::Written(line) => &line.topic,
            Self::Dumped(topic, _) => topic,
        }
    }

    pub fn encode(self, formats: &Formats) -> Result<WireRecord> {
        match self {
            Self::Written(line) => encode(&line, formats),
            Self::Dumped(_, record) => record.with_raw(check_size).map(|()| record),
        }
    }
}

pub fn check_size(record: RawRecord<'_>) -> Result<()> {
    let size = record.size();
    ensure!(size <= MAX_RECORD_BYTES, "the record has {size} bytes, and the limit is {MAX_RECORD_BYTES}");
    Ok(())
}

pub fn encode(line: &RecordLine, formats: &Formats) -> Result<WireRecord> {
    let key = match (line.window, formats.window) {
        (None, _) => line.record.key.clone(),
        (Some(window), Some(kind)) => Value::windowed(line.record.key.clone(), window, kind),
        (Some(_), None) => bail!("it has a `window`, but the keys of `{}` are not windowed", line.topic),
    };
    let key = RecordLine::bytes(&key, &formats.key).context("the key")?;
    let value = RecordLine::bytes(&line.record.value, &formats.value).context("the value")?;
    let (timestamp, headers) = (line.record.timestamp, &line.record.headers);
    check_size(RawRecord { key: key.as_deref(), value: value.as_deref(), timestamp, headers })?;
    let headers = headers.iter().map(|header| (header.name.to_string(), header.value.clone().map(Base64)));
    Ok(WireRecord { key: key.map(Base64), value: value.map(Base64), timestamp, headers: headers.collect() })
}
