//! Rows that may not be data: units below the header, and a total at the end.
//!
//! To leave one out could lose a record, and to read it could spoil every sum. So the user must say.

use anyhow::{Error, anyhow};

use super::column::{is_missing, is_number};
use super::rows::Row;

const TOTAL_LABELS: [&str; 9] =
    ["total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal", "total general"];

/// It has nothing but words, and only above columns of numbers.
pub fn may_be_units(row: &Row, below: &[Row]) -> bool {
    let mut words = row.cells().enumerate().filter(|(_, cell)| !is_missing(cell)).peekable();
    let holds_numbers = |index| {
        let mut cells = below.iter().map(|row| row.cell(index)).filter(|cell| !is_missing(cell)).peekable();
        cells.peek().is_some() && cells.all(is_number)
    };
    (row.width() > 1 && below.len() > 1 && words.peek().is_some())
        && words.all(|(index, cell)| !cell.starts_with(char::is_numeric) && !is_number(cell) && holds_numbers(index))
}

pub fn may_be_total(row: &Row) -> bool {
    let label = row.cells().find(|cell| !cell.is_empty()).unwrap_or_default().trim_end_matches(':');
    row.filled() > 1 && TOTAL_LABELS.iter().any(|total| total.eq_ignore_ascii_case(label))
}

pub fn doubt(&Row { line, .. }: &Row, what: &str, scope: &str) -> Error {
    anyhow!(
        "line {line} may be {what}; --skip-lines {scope}{line} leaves it out, and --skip-lines {scope}none reads it"
    )
}
