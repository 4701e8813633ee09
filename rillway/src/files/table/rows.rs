//! Splits text into rows of cells.

use std::io::BufRead;
use std::ops::RangeInclusive;

use anyhow::{Result, anyhow, bail, ensure};
use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use rillway_record::MAX_RECORD_BYTES;

use crate::files::Options;
use crate::files::text::NAME_THE_ENCODING;

const MAX_COLUMNS: usize = 20_000;

#[derive(Debug, Clone, Default)]
pub struct Row {
    /// Where it begins.
    pub line: u64,
    text: String,
    ends: Vec<u32>,
}

impl Row {
    pub fn width(&self) -> usize {
        self.ends.len()
    }

    /// Empty past the row's end.
    pub fn cell(&self, index: usize) -> &str {
        let start = index.checked_sub(1).and_then(|before| self.ends.get(before)).map_or(0, |end| *end as usize);
        self.ends.get(index).map_or("", |end| &self.text[start..*end as usize])
    }

    pub fn cells(&self) -> impl DoubleEndedIterator<Item = &str> + ExactSizeIterator {
        (0..self.width()).map(|index| self.cell(index))
    }

    /// How many cells hold something.
    pub fn filled(&self) -> usize {
        self.cells().filter(|cell| !cell.is_empty()).count()
    }

    /// The width without the empty cells at the end.
    pub fn extent(&self) -> usize {
        self.cells().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    /// A quoted cell may hold line breaks.
    pub fn lines(&self) -> RangeInclusive<u64> {
        self.line..=self.line + self.text.matches('\n').count() as u64
    }

    pub fn footprint(&self) -> usize {
        self.text.len() + self.ends.len() * size_of::<u32>()
    }
}

/// White space, and the invisible marks that copying and joining files leave.
pub fn trim(cell: &str) -> &str {
    cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{1a}'))
}

pub struct Rows<'a, R> {
    text: R,
    options: &'a Options,
    parser: Reader,
    separator: u8,
    line: u64,
    cell: Vec<u8>,
}

impl<'a, R: BufRead> Rows<'a, R> {
    pub fn new(text: R, separator: u8, first_line: u64, options: &'a Options) -> Self {
        let parser = ReaderBuilder::new().delimiter(separator).build();
        Self { text, options, parser, separator, line: first_line, cell: vec![0; MAX_RECORD_BYTES] }
    }

    /// The next row that holds anything.
    pub fn read(&mut self) -> Result<Option<Row>> {
        loop {
            let Some(first) = self.skip(|byte| byte == b'\n')? else { return Ok(None) };
            if Some(first) == self.options.comment || self.options.skip_lines.contains(&self.line) {
                self.skip(|byte| byte != b'\n')?;
                continue;
            }
            let mut row = Row { line: self.line, ..Row::default() };
            while !self.read_cell(&mut row)? {
                ensure!(row.width() < MAX_COLUMNS, "line {} has more than {MAX_COLUMNS} cells", row.line);
            }
            if !trim(&row.text).is_empty() {
                return Ok(Some(row));
            }
        }
    }

    /// Gives the first byte that is not skipped.
    fn skip(&mut self, skipped: impl Fn(u8) -> bool) -> Result<Option<u8>> {
        loop {
            match self.text.fill_buf()?.first().copied() {
                Some(byte) if skipped(byte) => self.line += u64::from(byte == b'\n'),
                next => return Ok(next),
            }
            self.text.consume(1);
        }
    }

    /// Says whether the cell was the row's last. Only quotes keep a cell's padding.
    fn read_cell(&mut self, row: &mut Row) -> Result<bool> {
        let separator = self.separator;
        let first = self.skip(|byte| byte == b' ' && byte != separator)?;
        if row.width() == 0 && matches!(first, None | Some(b'\n')) {
            return Ok(true);
        }
        let mut length = 0;
        let last = loop {
            let input = self.text.fill_buf()?;
            let ended = input.is_empty();
            // A line break ends the last row, unless a quote is still open.
            let input = if ended { b"\n" } else { input };
            let (outcome, read, written) = self.parser.read_field(input, &mut self.cell[length..]);
            length += written;
            if !ended {
                self.line += input[..read].iter().filter(|byte| **byte == b'\n').count() as u64;
                self.text.consume(read);
            }
            match outcome {
                ReadFieldResult::Field { record_end } if row.text.len() + length <= MAX_RECORD_BYTES => {
                    break record_end;
                }
                ReadFieldResult::InputEmpty if !ended => {}
                ReadFieldResult::InputEmpty | ReadFieldResult::End => {
                    bail!("line {} opens a quote that is never closed", row.line)
                }
                _ => bail!(
                    "line {} opens a quote that is never closed, or is longer than the limit of {MAX_RECORD_BYTES} bytes",
                    row.line
                ),
            }
        };
        let cell = str::from_utf8(&self.cell[..length])
            .map_err(|_| anyhow!("line {} is not UTF-8; {NAME_THE_ENCODING}", row.line))?;
        row.text.push_str(if first == Some(b'"') { cell } else { trim(cell) });
        row.ends.push(row.text.len() as u32);
        Ok(last)
    }
}
