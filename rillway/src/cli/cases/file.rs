//! The file of test cases.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rillway_record::{Object, RecordLine, Text, Value, json};
use serde::Deserialize;
use serde_saphyr::Spanned;

use super::diff::Expected;
use super::literal::{Literal, value_of};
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

type WrittenRecord = Spanned<Literal>;

impl CaseFile {
    pub fn read(source: &Source) -> Result<Self> {
        Self::parse(&source.read_to_string(MAX_FILE_BYTES)?).with_context(|| source.to_string())
    }

    fn parse(text: &str) -> Result<Self> {
        ensure!(!text.trim().is_empty(), "the file is empty; it needs `topology` and `cases`");
        let options = serde_saphyr::options! { strict_booleans: true, leading_zero_numbers_as_strings: true };
        let file: WrittenFile = serde_saphyr::from_str_with_options(text, options).map_err(|error| {
            let message = error.to_string();
            // Its pointer to the place knows no file name.
            let lines = message.strip_prefix("error: ").unwrap_or(&message).lines();
            let mut lines: Vec<_> = lines.filter(|line| !line.trim_start().starts_with("--> ")).collect();
            // Text from a web page has them, and the quoted lines then look right.
            if message.contains('\u{a0}') {
                lines.push("these lines hold a no-break space, which YAML does not take for a space");
            }
            anyhow!("{}", lines.join("\n"))
        })?;
        ensure!(!file.cases.is_empty(), "`cases` is empty");
        let cases = file.cases.into_iter().map(|written| case(written, text)).collect::<Result<_>>()?;
        Ok(Self { topology: file.topology, cases })
    }
}

fn case(written: Spanned<WrittenCase>, file: &str) -> Result<Case> {
    let (line, WrittenCase { name, input, output, stores, skipped, error }) =
        (written.referenced.line(), written.value);
    ensure!(
        output.is_some() || !stores.is_empty() || skipped.is_some() || error.is_some(),
        "line {line}: the case expects nothing; give it `output`, `stores`, `skipped` or `error`"
    );
    let mut timestamp = 0;
    let input = input.iter().map(|written| {
        let parsed = record(written, file, None, timestamp)?.line;
        timestamp = parsed.record.timestamp;
        Ok((written.referenced.line(), parsed))
    });
    let expected = |written: &[WrittenRecord], store: Option<&str>| {
        written.iter().map(|written| record(written, file, store, 0)).collect::<Result<Vec<_>>>()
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
fn record(written: &WrittenRecord, file: &str, store: Option<&str>, default_timestamp: i64) -> Result<Expected> {
    let place = || format!("line {}", written.referenced.line());
    let Value::Object(fields) = value_of(written, file) else { bail!("{}: a record must be a mapping", place()) };
    let written = fields.entries()?;
    let topic = store.map(|store| (Text::from("topic"), Value::from(store)));
    let line = json::to_string(&written.iter().cloned().chain(topic).collect::<Object>().into())
        .and_then(|line| RecordLine::parse(&line, default_timestamp));
    Ok(Expected { line: line.with_context(place)?, written })
}

#[cfg(test)]
mod tests {
    use super::CaseFile;

    fn refusal(case: &str) -> String {
        let text = format!("topology: t.yaml\ncases:\n  - name: a\n{case}");
        format!("{:#}", CaseFile::parse(&text).err().expect("the file is refused"))
    }

    #[test]
    fn numbers_keep_their_digits() {
        let input =
            "[{topic: é, value: &v [19.90, 12345678901234567890.12, 0.000001, 1e3, .5, '1.0']}, {topic: t, value: *v}]";
        let file =
            CaseFile::parse(&format!("topology: t.yaml\ncases: [{{name: a, skipped: 0, input: {input}}}]")).unwrap();
        let values: Vec<_> = file.cases[0].input.iter().map(|(_, line)| line.record.value.to_string()).collect();
        assert_eq!(values, [r#"[19.90,12345678901234567890.12,0.000001,1e3,0.5,"1.0"]"#; 2]);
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
        assert!(refusal("    input:\u{a0}[]\n    output: []\n").contains("no-break space"));
        assert!(CaseFile::parse("\n").is_err_and(|error| error.to_string().contains("the file is empty")));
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
