//! Rows around a spreadsheet's data that are not data: units below the header, and a total at the end.

use super::column::{is_missing, is_number};
use super::rows::Row;

const TOTAL_LABELS: [&str; 9] =
    ["total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal", "total general"];
const MAX_UNIT_CHARS: usize = 12;

/// It has nothing but short words, and only above columns of numbers.
pub fn is_units(row: &Row, below: &[Row]) -> bool {
    let filled = || row.cells().enumerate().filter(|(_, cell)| !cell.is_empty());
    let holds_numbers = |index| {
        let mut cells = below.iter().map(|row| row.cell(index)).filter(|cell| !is_missing(cell)).peekable();
        cells.peek().is_some() && cells.all(is_number)
    };
    let is_unit = |cell: &str| cell.chars().count() <= MAX_UNIT_CHARS && !cell.starts_with(|c: char| c.is_numeric());
    row.width() > 1
        && below.len() > 1
        && filled().any(|(_, cell)| cell == "-" || !is_missing(cell))
        && filled().all(|(index, cell)| is_unit(cell) && !is_number(cell) && holds_numbers(index))
}

/// Only its sums can tell it from a record about a firm named Total.
pub fn may_be_total(row: &Row) -> bool {
    let label = row.cells().find(|cell| !cell.is_empty()).unwrap_or_default().trim_end_matches(':');
    row.filled() > 1 && TOTAL_LABELS.iter().any(|total| total.eq_ignore_ascii_case(label))
}
