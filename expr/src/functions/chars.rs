//! What the functions on text and on lists share: counting, slicing and joining code points.

use std::ops::Range;

use rillway_record::{Text, Value};

use super::Outcome;
use crate::cast::append_text;

/// Skips NULLs.
pub(super) fn join<'a>(values: impl Iterator<Item = &'a Value>, separator: &str) -> Outcome {
    let mut text = Text::default();
    for (index, value) in values.filter(|value| !value.is_null()).enumerate() {
        text.push_str(if index == 0 { "" } else { separator });
        append_text(value, &mut text)?;
    }
    Ok(text.into())
}

pub(super) fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// The code points in `range`, counted from 0, as far as the text has them.
pub(super) fn characters(text: &str, range: Range<i64>) -> &str {
    let offset = |text: &str, count: i64| text.char_indices().nth(count as usize).map_or(text.len(), |(at, _)| at);
    let start = range.start.max(0);
    let rest = &text[offset(text, start)..];
    &rest[..offset(rest, range.end.max(start) - start)]
}
