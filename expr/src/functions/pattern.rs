//! Regular expressions.

use regex::Regex;
use rillway_record::{DataError, Text, Value};

use super::{Arguments, Function, Outcome, Setting, function, list, re2};
use crate::error::expected;
use crate::limits::{check_list, check_text};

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
    Ok(a.regex()?.is_match(a.text(0)?).into())
}

fn group(a: &Arguments<'_>) -> Result<usize, DataError> {
    a.integer_or(2, 0)?.try_into().map_err(|_| expected("the number of a group", &a[2]))
}

/// The whole of the first match at or after `from`, and one group of it. Groups cost more to find.
fn find<'t>(regex: &Regex, text: &'t str, from: usize, group: usize) -> Option<(regex::Match<'t>, Option<&'t str>)> {
    if group == 0 {
        return regex.find_at(text, from).map(|found| (found, Some(found.as_str())));
    }
    let groups = regex.captures_at(text, from)?;
    Some((groups.get(0)?, groups.get(group).map(|group| group.as_str())))
}

fn extract(a: &Arguments<'_>) -> Outcome {
    Ok(find(&*a.regex()?, a.text(0)?, 0, group(a)?).and_then(|(_, group)| group).unwrap_or("").into())
}

fn extract_all(a: &Arguments<'_>) -> Outcome {
    let (regex, text, group) = (a.regex()?, a.text(0)?, group(a)?);
    if group >= regex.captures_len() {
        return Err(DataError::new(format_args!("the pattern has no group {group}")));
    }
    // Unlike `find_iter`, DuckDB also reports an empty match right after another match.
    let mut from = Some(0);
    list::collect(std::iter::from_fn(|| {
        let (whole, group) = find(&regex, text, from?, group)?;
        let step = if whole.is_empty() { text[whole.end()..].chars().next().map(char::len_utf8) } else { Some(0) };
        from = step.map(|step| whole.end() + step);
        Some(group.into())
    }))
}

fn replace(a: &Arguments<'_>) -> Outcome {
    let (regex, text, replacement) = (a.regex()?, a.text(0)?, a.text(2)?);
    let limit = if a.text_or(3, "")?.contains('g') { usize::MAX } else { 1 };
    let mut out = Text::default();
    let mut copied = 0;
    for groups in regex.captures_iter(text).take(limit) {
        let whole = groups.get_match();
        out.push_str(&text[copied..whole.start()]);
        copied = whole.end();
        let mut chars = replacement.chars();
        while let Some(c) = chars.next() {
            match (c == '\\').then(|| chars.next()) {
                None | Some(Some('\\')) => out.push(c),
                Some(digit) => {
                    let index = digit.and_then(|digit| digit.to_digit(10)).map(|index| index as usize);
                    let index = index.filter(|index| *index < groups.len()).ok_or_else(|| {
                        DataError::new(
                            "in the replacement, `\\` must come before the number of a group or another `\\`",
                        )
                    })?;
                    out.push_str(groups.get(index).map_or("", |group| group.as_str()));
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
    let (mut parts, mut start) = (Vec::<Value>::new(), 0);
    while let Some(first) = text[start..].chars().next()
        && let Some(found) = regex.find_at(text, start)
    {
        // An empty match where a part starts cuts off one character.
        let (stalled, next) = (found.end() == start, start + first.len_utf8());
        if stalled && next == text.len() {
            break;
        }
        let separator = if stalled { next..next } else { found.range() };
        check_list(parts.len() + 2)?;
        parts.push(text[start..separator.start].into());
        start = separator.end;
    }
    parts.push(text[start..].into());
    Ok(parts.into())
}
