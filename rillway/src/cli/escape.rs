//! Keeps control characters in users' text from acting on the terminal.

use std::borrow::Cow;

/// Keeps text from data from driving the terminal.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match (character.is_control() && character != '\t') || is_unicode_control(character) {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    shown
}

/// The controls that JSON lets pass: those from DEL on, line separators, and the marks that set the direction of text.
fn is_unicode_control(character: char) -> bool {
    matches!(
        character,
        '\u{7f}'..='\u{9f}' | '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
    )
}

/// For whole lines of output or of a log. It writes JSON's escapes, so JSON keeps its meaning.
pub fn escape_unicode_controls(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unicode_control) {
        return text.into();
    }
    let escaped = |c: char| if is_unicode_control(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    text.chars().map(escaped).collect()
}
