//! Regular expressions.

use std::ops::Range;

use rillway_record::{DataError, Text, Value};

use super::{Arguments, Function, Outcome, Setting, function, re2};
use crate::error::expected;
use crate::limits::{Collected, check_list, check_text};
use crate::work;

const fn options_at(index: usize) -> Setting {
    Setting::Pattern(index, |pattern, options| re2::compile(pattern, options, false))
}

pub static ALL: &[Function] = &[
    function(&["regexp_matches"], 2..=3, matches).with(options_at(2)),
    function(&["regexp_full_match"], 2..=3, matches)
        .with(Setting::Pattern(2, |pattern, options| re2::compile(pattern, options, true))),
    function(&["regexp_extract"], 2..=4, extract).with(options_at(3)),
    function(&["regexp_extract_all"], 2..=4, extract_all).with(options_at(3)),
    function(&["regexp_replace"], 3..=4, replace).with(options_at(3)),
    function(&["regexp_split_to_array", "string_split_regex", "str_split_regex"], 2..=3, split).with(options_at(2)),
];

pub(super) fn matches(a: &Arguments<'_>) -> Outcome {
    a.regex()?.is_match(a.text(0)?).map(Value::from)
}

fn group(a: &Arguments<'_>) -> Result<usize, DataError> {
    a.integer_or(2, 0)?.try_into().map_err(|_| expected("the number of a group", &a[2]))
}

fn extract(a: &Arguments<'_>) -> Outcome {
    let (regex, text, group) = (a.regex()?, a.text(0)?, group(a)?);
    let mut searches = regex.searches(text)?;
    let found = searches.find(0, group > 0)?;
    Ok(found.and_then(|whole| if group > 0 { searches.group(group) } else { Some(&text[whole]) }).unwrap_or("").into())
}

/// Where the search goes on after a match. After an empty one it moves on by a character, if there is one.
fn after(text: &str, whole: &Range<usize>) -> Option<usize> {
    Some(whole.end + if whole.is_empty() { text[whole.end..].chars().next()?.len_utf8() } else { 0 })
}

fn extract_all(a: &Arguments<'_>) -> Outcome {
    let (regex, text, group) = (a.regex()?, a.text(0)?, group(a)?);
    if group >= regex.groups() {
        return Err(DataError::new(format_args!("the pattern has no group {group}")));
    }
    let (mut searches, mut next) = (regex.searches(text)?, Some(0));
    let (mut found, mut collected) = (Vec::new(), Collected::default());
    // As DuckDB does, it also reports an empty match right after another match.
    while let Some(from) = next
        && let Some(whole) = searches.find(from, group > 0)?
    {
        next = after(text, &whole);
        let item = Value::from(if group > 0 { searches.group(group) } else { Some(&text[whole]) });
        check_list(found.len() + 1).and_then(|()| collected.count(&item))?;
        found.push(item);
    }
    Ok(found.into())
}

fn replace(a: &Arguments<'_>) -> Outcome {
    let (regex, text, replacement) = (a.regex()?, a.text(0)?, a.text(2)?);
    let (replaces_all, with_groups) = (a.text_or(3, "")?.contains('g'), replacement.contains('\\'));
    let (mut searches, mut next) = (regex.searches(text)?, Some(0));
    let (mut out, mut copied, mut last_end) = (Text::default(), 0, None);
    while let Some(from) = next
        && let Some(whole) = searches.find(from, with_groups)?
    {
        next = after(text, &whole).filter(|_| replaces_all);
        // An empty match right after another match is none.
        if last_end.replace(whole.end) == Some(whole.end) {
            continue;
        }
        work::spend(4 * replacement.len())?;
        out.push_str(&text[copied..whole.start]);
        copied = whole.end;
        let mut chars = replacement.chars();
        while let Some(c) = chars.next() {
            match (c == '\\').then(|| chars.next()) {
                None | Some(Some('\\')) => out.push(c),
                Some(digit) => {
                    let index = digit.and_then(|digit| digit.to_digit(10)).map(|index| index as usize);
                    let index = index.filter(|index| *index < regex.groups()).ok_or_else(|| {
                        DataError::new(
                            "in the replacement, `\\` must come before the number of a group or another `\\`",
                        )
                    })?;
                    out.push_str(searches.group(index).unwrap_or(""));
                }
            }
            check_text(out.len())?;
        }
    }
    out.push_str(&text[copied..]);
    check_text(out.len()).map(|()| out.into())
}

fn split(a: &Arguments<'_>) -> Outcome {
    let (regex, text) = (a.regex()?, a.text(0)?);
    let (mut searches, mut parts, mut start) = (regex.searches(text)?, Vec::<Value>::new(), 0);
    while let Some(first) = text[start..].chars().next()
        && let Some(found) = searches.find(start, false)?
    {
        // An empty match where a part starts cuts off one character.
        let (stalled, next) = (found.end == start, start + first.len_utf8());
        if stalled && next == text.len() {
            break;
        }
        let separator = if stalled { next..next } else { found };
        check_list(parts.len() + 2)?;
        parts.push(text[start..separator.start].into());
        start = separator.end;
    }
    parts.push(text[start..].into());
    Ok(parts.into())
}
