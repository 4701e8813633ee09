//! Explains an error that comes of a field's name which needs quotes, as `@timestamp` and `trace-id` do.

use std::sync::LazyLock;

use regex::Regex;

use crate::CompileError;
use crate::error::excerpt;

/// What follows a dot. Quoted text and numbers are matched only to pass over them.
static FIELD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"'[^']*'|"[^"]*"|\b\d+\.|\.([\w@$#-]+)"#).expect("the pattern is valid"));

/// Gives `error` back unless it lies within such a name.
pub fn blame_odd_name(text: &str, error: CompileError) -> CompileError {
    let mut names = FIELD.captures_iter(text).filter_map(|found| found.get(1));
    // A dot and the digits after it are one token.
    let Some(found) = names.find(|name| name.start() <= error.span.start + 1 && error.span.end <= name.end()) else {
        return error;
    };
    let name = found.as_str();
    let cause = match name.chars().enumerate().find(|(at, c)| "@#-".contains(*c) || (*at == 0 && c.is_ascii_digit())) {
        // What follows the minus is a call, so this is a subtraction with a mistake of its own.
        Some((1.., '-')) if text[found.end()..].starts_with('(') => return error,
        Some((1.., '-')) => "`-` subtracts".into(),
        Some((0, odd)) => format!("a name cannot start with `{odd}`"),
        Some((_, odd)) => format!("a name cannot hold `{odd}`"),
        None => return error,
    };
    let (name, owner) =
        (excerpt(name), text[..found.start() - 1].rsplit(|c: char| !c.is_alphanumeric() && !"._".contains(c)).next());
    let owner = excerpt(owner.unwrap_or_default());
    let message =
        format_args!("{cause}, so the field `{name}` needs quotes: write {owner}.\"{name}\" or {owner}['{name}']");
    CompileError::new(message, found.range())
}
