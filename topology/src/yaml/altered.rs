//! Where YAML's quotes, escapes and folded lines would change what an expression means.
//!
//! Each function takes a scalar's `text` as YAML gives it, and the scalar as it is `written` in the file.

use std::sync::LazyLock;

use regex::Regex;
use rillway_record::time;

/// The start of an SQL comment. Quoted text and block comments are matched only to pass over them.
static COMMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"'[^']*'|"[^"]*"|(?s:/\*.*?\*/)|--"#).expect("the pattern is valid"));

/// Digits in the form of a date. Quoted text and comments are matched only to pass over them.
static DATE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"'[^']*'|"[^"]*"|(?s:/\*.*?\*/)|--.*|\b[0-9]{4}-[0-9]{2}-[0-9]{2}\b"#).expect("the pattern is valid")
});

/// Puts back the line break that ends each `--` comment, where YAML has made a space of it.
/// Every character stays in its place.
pub(super) fn with_comments_ended(text: &str, written: &str) -> String {
    let (mut ended, mut from) = (text.to_owned(), 0);
    // Folding changes only white space, so dashes and words can be counted in either text.
    let in_text: Vec<usize> = text.match_indices("--").map(|(at, _)| at).collect();
    let in_file: Vec<usize> = written.match_indices("--").map(|(at, _)| at).collect();
    while let Some(found) = COMMENT.find_at(text, from) {
        from = found.end();
        if found.as_str() != "--" {
            continue;
        }
        let comment = text[found.start()..].lines().next().unwrap_or_default();
        let later = in_text.len() - in_text.partition_point(|at| *at < found.start());
        let line = in_file.len().checked_sub(later).and_then(|index| written[*in_file.get(index)?..].lines().next());
        let words = line.map_or(usize::MAX, |line| line.trim_end_matches('\\').split_ascii_whitespace().count());
        let is_word_end = |at: &usize| !comment[..*at].ends_with([' ', '\t']);
        let end = comment.match_indices([' ', '\t']).map(|(at, _)| at).filter(is_word_end).nth(words - 1);
        from = found.start() + end.unwrap_or(comment.len());
        if end.is_some() {
            ended.replace_range(from..=from, "\n");
        }
    }
    ended
}

/// Why the expression cannot be what its author meant, if YAML's `quote` or an escape shows that.
pub(super) fn refusal(text: &str, written: &str, quote: char) -> Option<String> {
    // With SQL's own quotes or brackets, YAML's quotes are needed and mean no text.
    let is_mark = |c: char| c == ' ' || (c.is_ascii_punctuation() && !"'\"[]{}".contains(c));
    if text.contains(|c: char| c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_digit() || is_mark(c)) {
        return Some(format!(
            "YAML takes these quotes off, and {text} would be computed as a number; \
             for the text write \"'{text}'\", and for the number leave the quotes out"
        ));
    }
    let mut characters = written.chars().filter(|_| quote == '"');
    while characters.any(|c| c == '\\') {
        // Line breaks, tabs and characters given by their codes are written on purpose.
        if let Some(letter) = characters.next().filter(|letter| "0abefvLNP_".contains(*letter)) {
            return Some(format!(
                "in double quotes, YAML turns `\\{letter}` into an invisible character; write `\\\\{letter}`, \
                 or put the expression in a `>-` block. For that character itself, use chr(...)"
            ));
        }
    }
    None
}

/// A remark on a date that has no quotes at all, which is two subtractions.
pub(super) fn bare_date(text: &str) -> Option<String> {
    let is_date = |found: &&str| found.starts_with(char::is_numeric) && time::parse_timestamp(found).is_ok();
    let date = DATE.find_iter(text).map(|found| found.as_str()).find(is_date)?;
    Some(format!("{date} is a subtraction; for a date write DATE '{date}', and for text \"'{date}'\""))
}
