//! Rows that may not be data: units below the header, a repeat of the header, and a total at the end.
//!
//! To leave one out could lose a record, and to read it could spoil every sum. So the user must say.

use anyhow::{Error, anyhow};

use super::column::{is_missing, is_number};
use super::rows::Row;

const TOTAL_LABELS: [&str; 9] =
    ["total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal", "total general"];

/// It has nothing but words, and only above columns of numbers. A dash may stand for no unit.
pub fn may_be_units(row: &Row, below: &[Row]) -> bool {
    let mut words = row.cells().enumerate().filter(|(_, cell)| !is_missing(cell)).peekable();
    let holds_numbers = |index| {
        let mut cells = below.iter().map(|row| row.cell(index)).filter(|cell| !is_missing(cell)).peekable();
        cells.peek().is_some() && cells.all(is_number)
    };
    let has_unit = words.peek().is_some() || row.cells().any(|cell| cell == "-");
    (row.width() > 1 && below.len() > 1 && has_unit)
        && words.all(|(index, cell)| !cell.starts_with(char::is_numeric) && !is_number(cell) && holds_numbers(index))
}

pub fn may_be_total(row: &Row) -> bool {
    let label = row.cells().find(|cell| !cell.is_empty()).unwrap_or_default().trim_end_matches(':');
    row.filled() > 1 && TOTAL_LABELS.iter().any(|total| total.eq_ignore_ascii_case(label))
}

/// Files that were joined with `cat` each bring their header. A byte-order mark there hides the first quote from the parser.
pub fn repeats_header(row: &Row, header: &Row) -> bool {
    let unquoted = |(cell, name): (&str, &str)| cell.trim_matches('"') == name.trim_matches('"');
    header.width() > 1 && row.width() == header.width() && row.cells().zip(header.cells()).all(unquoted)
}

/// `kind` is the word for all such rows in `--skip-lines`, if there is one.
pub fn doubt(row: &Row, what: &str, kind: Option<&str>, scope: &str) -> Error {
    let (line, lines) = (row.line, Vec::from_iter(row.lines().map(|line| line.to_string())).join(","));
    let skipped = kind.unwrap_or(&lines);
    anyhow!(
        "line {line} may be {what}; --skip-lines {scope}{skipped} leaves it out, and --keep-lines {scope}{line} reads it"
    )
}
