//! Lines of bounded length, and files in which each line is a text.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, bail, ensure};
use rillway_record::{Format, MAX_RECORD_BYTES, Value};

use super::text::NAME_THE_ENCODING;
use super::{Encoder, Options};

/// Room for the largest record as a record line, which escapes or base64 make longer.
const MAX_LINE_BYTES: usize = 8 * MAX_RECORD_BYTES;

pub struct Lines<R> {
    text: R,
    line: Vec<u8>,
    number: u64,
}

impl<R: BufRead> Lines<R> {
    pub(super) fn new(text: R) -> Self {
        Self { text, line: Vec::new(), number: 0 }
    }

    /// The next line's number, and the line without its end.
    pub fn read(&mut self) -> Result<Option<(u64, &[u8])>> {
        self.line.clear();
        self.number += 1;
        if self.text.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut self.line)? == 0 {
            return Ok(None);
        }
        self.line.pop_if(|byte| *byte == b'\n');
        ensure!(
            self.line.len() <= MAX_LINE_BYTES,
            "line {} is too long: a record's limit is {MAX_RECORD_BYTES} bytes",
            self.number
        );
        // Files that were joined with `cat` have a byte-order mark where each began.
        Ok(Some((self.number, self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line))))
    }
}

pub(super) fn read_text(text: impl BufRead, options: &Options, out: &mut Encoder<'_, '_>) -> Result<()> {
    if let Some(key) = &options.key {
        bail!("--key names the field `{key}`, but lines of text have no fields; --format reads it as csv or jsonl");
    }
    let numeric = matches!(out.formats.value, Format::Int | Format::Long | Format::Double);
    let mut lines = Lines::new(text);
    let mut empty_lines = 0u64;
    while let Some((number, line)) = lines.read()? {
        let Ok(line) = str::from_utf8(line) else {
            bail!("line {number} is not UTF-8; {NAME_THE_ENCODING}");
        };
        // Empty lines wait for a line to follow them, because those at the end are no records.
        if line.is_empty() {
            empty_lines += u64::from(!numeric);
            continue;
        }
        for _ in 0..std::mem::take(&mut empty_lines) {
            out.push(Value::Null, &"".into())?;
        }
        out.push(Value::Null, &line.into()).with_context(|| format!("line {number}"))?;
    }
    Ok(())
}
