//! The file of test cases.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use rillway_record::{RecordLine, json};
use serde::Deserialize;
use serde_saphyr::Spanned;

use super::diff::Expected;
use crate::files::Source;

const MAX_FILE_BYTES: usize = 8 << 20;

pub struct CaseFile {
    /// A path from this file's folder, or an application's name.
    pub topology: PathBuf,
    pub cases: Vec<Case>,
}

pub struct Case {
    pub name: String,
    pub line: u64,
    /// Each with its line.
    pub input: Vec<(u64, RecordLine)>,
    pub output: Option<Vec<Expected>>,
    pub stores: BTreeMap<String, Vec<Expected>>,
    pub skipped: u64,
    pub error: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenFile {
    topology: PathBuf,
    cases: Vec<Spanned<WrittenCase>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenCase {
    name: String,
    input: Vec<WrittenRecord>,
    output: Option<Vec<WrittenRecord>>,
    #[serde(default)]
    stores: BTreeMap<String, Vec<WrittenRecord>>,
    skipped: Option<u64>,
    error: Option<String>,
}

type WrittenRecord = Spanned<serde_json::Map<String, serde_json::Value>>;

impl CaseFile {
    pub fn read(source: &Source) -> Result<Self> {
        Self::parse(&source.read_to_string(MAX_FILE_BYTES)?).with_context(|| source.to_string())
    }

    fn parse(text: &str) -> Result<Self> {
        let options = serde_saphyr::options! { strict_booleans: true, leading_zero_numbers_as_strings: true };
        let file: WrittenFile = serde_saphyr::from_str_with_options(text, options).map_err(|error| {
            let message = error.to_string();
            // Its pointer to the place knows no file name.
            let lines = message.strip_prefix("error: ").unwrap_or(&message).lines();
            let lines: Vec<_> = lines.filter(|line| !line.trim_start().starts_with("--> ")).collect();
            anyhow!("{}", lines.join("\n"))
        })?;
        ensure!(!file.cases.is_empty(), "`cases` is empty");
        Ok(Self { topology: file.topology, cases: file.cases.into_iter().map(case).collect::<Result<_>>()? })
    }
}

fn case(written: Spanned<WrittenCase>) -> Result<Case> {
    let (line, WrittenCase { name, input, output, stores, skipped, error }) =
        (written.referenced.line(), written.value);
    ensure!(
        output.is_some() || !stores.is_empty() || skipped.is_some() || error.is_some(),
        "line {line}: the case expects nothing; give it `output`, `stores`, `skipped` or `error`"
    );
    let mut timestamp = 0;
    let input = input.iter().map(|written| {
        let parsed = record(written, None, timestamp)?;
        timestamp = parsed.record.timestamp;
        Ok((written.referenced.line(), parsed))
    });
    let expected = |written: &[WrittenRecord], store: Option<&str>| {
        let one = |written| Ok(Expected { line: record(written, store, 0)?, written: written.value.clone() });
        written.iter().map(one).collect::<Result<Vec<_>>>()
    };
    let stores = stores.iter().map(|(name, rows)| Ok((name.clone(), expected(rows, Some(name))?)));
    Ok(Case {
        name,
        line,
        input: input.collect::<Result<_>>()?,
        output: output.map(|output| expected(&output, None)).transpose()?,
        stores: stores.collect::<Result<_>>()?,
        skipped: skipped.unwrap_or(0),
        error,
    })
}

/// A store's rows need not name it as their topic.
fn record(written: &WrittenRecord, store: Option<&str>, default_timestamp: i64) -> Result<RecordLine> {
    let mut fields = written.value.clone();
    fields.extend(store.map(|store| ("topic".to_owned(), store.into())));
    json::parse(&serde_json::to_string(&fields)?)
        .and_then(|line| RecordLine::from_value(&line, default_timestamp))
        .with_context(|| format!("line {}", written.referenced.line()))
}

#[cfg(test)]
mod tests {
    use super::CaseFile;

    fn refusal(case: &str) -> String {
        let text = format!("topology: t.yaml\ncases:\n  - name: a\n{case}");
        format!("{:#}", CaseFile::parse(&text).err().expect("the file is refused"))
    }

    #[test]
    fn a_mistake_is_refused_with_its_line() {
        let message = refusal("    input: []\n    outputs: []\n");
        assert!(message.contains("line 5") && message.contains("`outputs`"), "{message}");
        assert_eq!(
            refusal("    input: []\n    output:\n      - {topic: t, valeu: 1}\n"),
            "line 6: a record has no field `valeu`; did you mean `value`?"
        );
        assert!(refusal("    input: []\n").starts_with("line 3: the case expects nothing"));
    }

    #[test]
    fn text_stays_text_and_a_timestamp_carries_over() {
        let text = "topology: t.yaml\ncases:\n  - name: a\n    output: []\n    input:\n      \
                    - {topic: t, key: NO, value: 007, timestamp: 1970-01-01T00:00:05Z}\n      - {topic: t, value: 7}\n";
        let file = CaseFile::parse(text).unwrap();
        let lines: Vec<_> = file.cases[0].input.iter().map(|(_, record)| record.to_json().unwrap()).collect();
        let expected = [
            r#"{"topic":"t","key":"NO","value":"007","timestamp":5000}"#,
            r#"{"topic":"t","key":null,"value":7,"timestamp":5000}"#,
        ];
        assert_eq!(lines, expected);
    }
}
