//! RE2's syntax and LIKE patterns, rewritten for the `regex` crate.

use regex_syntax::{ParserBuilder, escape};
use rillway_record::DataError;

use super::Regex;
use crate::error::excerpt;

/// `options` are DuckDB's letters.
pub fn compile(pattern: &str, options: &str, whole_text: bool) -> Result<Regex, DataError> {
    let (mut ignore_case, mut dot_matches_line_break, mut literal) = (false, false, false);
    for option in options.chars() {
        match option {
            'c' | 'i' => ignore_case = option == 'i',
            's' | 'm' | 'n' | 'p' => dot_matches_line_break = option == 's',
            'l' => literal = true,
            'g' => {}
            _ => {
                let options = excerpt(options);
                return Err(DataError::new(format_args!("'{options}' has an option other than c, i, l, s and g")));
            }
        }
    }
    let translated = if literal { escape(pattern) } else { translate(pattern) };
    let build = |translated: &str| build(translated, pattern, ignore_case, dot_matches_line_break);
    // Alone first, or the added group could balance a stray parenthesis.
    let regex = build(&translated)?;
    if whole_text { build(&format!(r"\A(?:{translated})\z")) } else { Ok(regex) }
}

pub fn like(pattern: &str, escape_text: &str, ignore_case: bool) -> Result<Regex, DataError> {
    if escape_text.chars().count() > 1 {
        return Err(DataError::new("ESCAPE takes one character"));
    }
    let mut translated = String::from(r"\A");
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        match c {
            _ if escape_text.starts_with(c) => {
                let escaped =
                    chars.next().ok_or_else(|| DataError::new("the pattern ends with its ESCAPE character"))?;
                push_literal(escaped, &mut translated);
            }
            '%' => translated.push_str(".*"),
            '_' => translated.push('.'),
            _ => push_literal(c, &mut translated),
        }
    }
    build(&(translated + r"\z"), pattern, ignore_case, true)
}

fn build(translated: &str, written: &str, ignore_case: bool, dot_matches_line_break: bool) -> Result<Regex, DataError> {
    let mut parser =
        ParserBuilder::new().case_insensitive(ignore_case).dot_matches_new_line(dot_matches_line_break).build();
    parser.parse(translated).map_err(|error| error.to_string()).and_then(Regex::new).map_err(|error| {
        // The lines before the last draw the translated pattern, which the user did not write.
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        DataError::new(format_args!("'{}' is not a valid pattern: {cause}", excerpt(written)))
    })
}

fn push_literal(c: char, out: &mut String) {
    out.push_str(&escape(c.encode_utf8(&mut [0; 4])));
}

/// RE2's `\w`, `\d`, `\s` and `\b` are ASCII, and it reads literally some marks that `regex` does not.
fn translate(pattern: &str) -> String {
    let mut out = String::new();
    let mut rest = pattern;
    let (mut in_class, last_class_end) = (false, pattern.rfind(":]"));
    while let Some(c) = rest.chars().next() {
        let mut taken = c.len_utf8();
        match c {
            '\\' => taken = translate_escape(rest, &mut out),
            '[' if !in_class => {
                in_class = true;
                taken = if rest.starts_with("[^") { 2 } else { 1 };
                out.push_str(&rest[..taken]);
                // First in a class these are plain characters, but `regex` starts a range only at escaped ones.
                if let Some(first @ (']' | '-')) = rest[taken..].chars().next() {
                    push_literal(first, &mut out);
                    taken += 1;
                }
            }
            '[' if rest.starts_with("[:") && last_class_end.is_some_and(|end| end >= pattern.len() - rest.len()) => {
                taken = rest.find(":]").map_or(1, |end| end + 2);
                out.push_str(&rest[..taken]);
            }
            ']' if in_class => {
                in_class = false;
                out.push(c);
            }
            '[' | '&' | '~' if in_class => push_literal(c, &mut out),
            // After a class such as `\w` a dash cannot make a range, and two dashes are no set difference.
            '-' if in_class && out.strip_suffix(['-', ']']).is_some_and(|before| !before.ends_with('\\')) => {
                push_literal(c, &mut out)
            }
            '{' if !starts_repetition(&rest[1..]) => push_literal(c, &mut out),
            _ => out.push(c),
        }
        rest = &rest[taken..];
    }
    out
}

/// `text` starts with a backslash. Returns how many of its bytes were translated.
fn translate_escape(text: &str, out: &mut String) -> usize {
    let Some(escaped) = text[1..].chars().next() else {
        out.push('\\');
        return 1;
    };
    let mut taken = 1 + escaped.len_utf8();
    out.push_str(match escaped {
        'd' => "[0-9]",
        'D' => "[^0-9]",
        'w' => "[0-9A-Za-z_]",
        'W' => "[^0-9A-Za-z_]",
        's' => r"[\t\n\f\r ]",
        'S' => r"[^\t\n\f\r ]",
        'b' => r"(?-u:\b)",
        'B' => r"(?-u:\B)",
        '<' | '>' => &text[1..2],
        'Q' => {
            let quoted = text[2..].split(r"\E").next().unwrap_or_default();
            out.push_str(&escape(quoted));
            return text.len().min(quoted.len() + 4);
        }
        'p' | 'P' | 'x' if text[2..].starts_with('{') => {
            taken = text.find('}').map_or(text.len(), |end| end + 1);
            &text[..taken]
        }
        _ => &text[..taken],
    });
    taken
}

fn starts_repetition(text: &str) -> bool {
    let after_counts = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',');
    text.starts_with(|c: char| c.is_ascii_digit()) && after_counts.starts_with('}')
}
