//! What the user can say about a file, where a guess would be wrong or impossible.

use std::path::Path;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use encoding_rs::Encoding;

#[derive(Debug, Clone, Default)]
pub struct Options {
    pub kind: Option<Kind>,
    pub key: Option<String>,
    pub types: Vec<(String, ColumnType)>,
    pub encoding: Option<&'static Encoding>,
    pub separator: Option<u8>,
    pub decimal: Option<Decimal>,
    pub date_order: Option<DateOrder>,
    pub header_line: Option<u64>,
    /// The lines that are no rows.
    pub skip_lines: Vec<u64>,
    /// Repeats of the header are no rows.
    pub skip_headers: bool,
    /// The lines that are data, although they look like units, a total or the header.
    pub keep_lines: Vec<u64>,
    /// Lines that begin with it are no rows.
    pub comment: Option<u8>,
    /// The names of the columns of a file that has no header.
    pub columns: Option<Vec<String>>,
    /// What precedes a flag's value to aim it at this file, for messages: `flights=`, or nothing.
    pub scope: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    Csv,
    Tsv,
    #[value(alias = "ndjson")]
    Jsonl,
    Json,
    #[value(alias = "text")]
    Txt,
}

impl Kind {
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let (_, extension) = name.strip_suffix(".gz").unwrap_or(&name).rsplit_once('.')?;
        Self::from_str(extension, false).ok()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ColumnType {
    #[value(alias = "string")]
    Text,
    #[value(alias = "double", alias = "float")]
    Number,
    #[value(alias = "int", alias = "long")]
    Integer,
    #[value(alias = "bool")]
    Boolean,
    #[value(alias = "timestamp")]
    Date,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Decimal {
    #[value(alias = ".")]
    Point,
    #[value(alias = ",")]
    Comma,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum DateOrder {
    Dmy,
    Mdy,
}

pub fn parse_character(text: &str) -> Result<u8> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => bail!("`{text}` is neither one ASCII character nor `tab`"),
    }
}

pub fn parse_encoding(label: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .with_context(|| format!("`{label}` is not an encoding such as utf-8, utf-16le, windows-1250 or shift_jis"))
}
