//! Text, tables and JSON on standard output, and notes on standard error.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::{Result, anyhow};
use comfy_table::{Table, presets};
use serde::Serialize;

use super::escape::{escape_unicode_controls, printable};
use super::progress::Notes;

/// Whoever read standard output has had enough, as `head` does. It needs no message.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct OutputClosed;

pub fn written(outcome: io::Result<()>) -> Result<()> {
    outcome.map_err(|error| match error.kind() {
        ErrorKind::BrokenPipe => OutputClosed.into(),
        _ => anyhow!("cannot write to standard output: {error}"),
    })
}

pub fn line(text: impl Display) -> Result<()> {
    written(writeln!(io::stdout(), "{}", escape_unicode_controls(&text.to_string())))
}

pub fn json(value: &impl Serialize) -> Result<()> {
    line(serde_json::to_string_pretty(value)?)
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    line(table.trim_fmt())
}

/// For people, on standard error. Lines stay lines.
pub fn note(text: impl Display) {
    let lines: Vec<String> = text.to_string().lines().map(printable).collect();
    // There is nowhere left to report a failure.
    let _ = Notes.write_all((lines.join("\n") + "\n").as_bytes());
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

/// An enum's variant as files and JSON spell it.
pub fn spelling(variant: &impl Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|name| name.as_str().map(Into::into)).unwrap_or_default()
}

/// `1 task` or `2 tasks`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_characters_are_shown_and_not_obeyed() {
        assert_eq!(super::printable("a\u{1b}[2J\nü\u{9b}\u{202e}"), "a\\u{1b}[2J\\nü\\u{9b}\\u{202e}");
    }
}
