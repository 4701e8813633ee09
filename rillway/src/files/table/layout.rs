//! Finds a table's separator and its header.

use std::collections::BTreeMap;

use super::rows::{Row, Rows};
use crate::files::Options;

/// How many rows are looked at.
const ROWS: usize = 200;

/// The separator that Excel's `sep=;` line names, and that line's length.
pub fn declared_separator(start: &[u8]) -> Option<(u8, usize)> {
    match start {
        [b's', b'e', b'p', b'=', separator, b'\n', ..] => Some((*separator, 6)),
        [b'"', b's', b'e', b'p', b'=', separator, b'"', b'\n', ..] => Some((*separator, 8)),
        _ => None,
    }
}

/// The separator that splits the most rows alike.
pub fn guess_separator(start: &[u8], usual: u8, options: &Options) -> u8 {
    let score = |separator: u8| {
        let mut reader = Rows::new(start, separator, 1, options);
        let rows: Vec<Row> = std::iter::from_fn(|| reader.read().ok().flatten()).take(ROWS).collect();
        let (width, count) = commonest(rows.iter().map(Row::width).filter(|width| *width > 1))?;
        // A single column may hold separators too, but its header hardly does.
        let under_titles = separator != b'|' && count >= 2 && count * 2 >= rows.len();
        (rows[0].width() > 1 || under_titles).then_some(((count, width, separator == usual), separator))
    };
    b",;\t|".iter().filter_map(|separator| score(*separator)).max().map_or(usual, |(_, separator)| separator)
}

/// The index of the first row that is as full as a header, and so no title.
pub fn find_header(rows: &[Row]) -> usize {
    let rows = &rows[..rows.len().min(ROWS)];
    let usual = |measure: fn(&Row) -> usize| {
        let measures = rows.iter().map(measure);
        commonest(measures.filter(|cells| *cells > 1)).map_or(1, |(cells, _)| cells)
    };
    let (extent, filled) = (usual(Row::extent), usual(Row::filled));
    let is_header = |row: &Row| {
        let full = row.filled() * 2 > filled && row.extent() + usize::from(row.filled() > 2) >= extent;
        // A data frame's index column has no name.
        let indexed = row.cell(0).is_empty() && row.filled() + 1 == extent;
        let comment = row.cell(0).starts_with("# ") && row.width() != extent;
        (full || indexed) && !comment
    };
    rows.iter().position(is_header).unwrap_or(0)
}

/// The commonest number, the greatest among equals, and how often it occurs.
fn commonest(numbers: impl Iterator<Item = usize>) -> Option<(usize, usize)> {
    let mut counts = BTreeMap::new();
    numbers.for_each(|number| *counts.entry(number).or_insert(0) += 1);
    counts.into_iter().max_by_key(|(number, count)| (*count, *number))
}
