//! Compares records with what a case expects. `-` marks what is missing, and `+` what is extra.

use std::collections::BTreeSet;

use anyhow::Result;
use rillway_record::{Object, RecordLine, Text, Value, json};

use crate::cli::output::counted;

/// The most lines shown of each of the two kinds, for one topic or store.
const SHOWN: usize = 20;

/// Only the fields that the case wrote are compared.
pub struct Expected {
    pub line: RecordLine,
    pub written: Vec<(Text, Value)>,
}

/// A record as it prints, so that a time equals its text, and bytes their base64.
struct Found {
    line: RecordLine,
    text: String,
}

impl Found {
    fn new(line: &RecordLine) -> Result<Self> {
        let text = line.to_json()?;
        Ok(Self { line: RecordLine::parse(&text, 0)?, text })
    }
}

impl Expected {
    fn matches(&self, found: &Found) -> bool {
        let (wanted, record) = (&self.line.record, &found.line.record);
        self.written.iter().all(|(field, _)| match field.as_str() {
            "key" => wanted.key == record.key,
            "value" => wanted.value == record.value,
            "timestamp" => wanted.timestamp == record.timestamp,
            "window" => self.line.window == found.line.window,
            "headers" if wanted.headers.is_empty() => record.headers.is_empty(),
            "headers" => wanted.headers.iter().all(|header| record.headers.iter().any(|other| other == header)),
            _ => true,
        })
    }
}

/// Order counts within each topic.
pub fn topics(expected: &[Expected], output: &[RecordLine]) -> Result<Vec<String>> {
    let names: BTreeSet<_> = expected.iter().map(|wanted| &wanted.line).chain(output).map(|line| &line.topic).collect();
    let mut lines = Vec::new();
    for name in names {
        let expected: Vec<_> = expected.iter().filter(|wanted| wanted.line.topic == name).collect();
        let found = output.iter().filter(|line| line.topic == name).map(Found::new).collect::<Result<Vec<_>>>()?;
        let start = expected.iter().zip(&found).take_while(|(wanted, found)| wanted.matches(found)).count();
        let (missing, extra) = (&expected[start..], &found[start..]);
        let pairs_from_end = missing.iter().rev().zip(extra.iter().rev());
        let end = pairs_from_end.take_while(|(wanted, found)| wanted.matches(found)).count();
        let heading = format!(
            "topic `{name}` has {} and should have {}; they differ from record {} on:",
            counted(found.len(), "record"),
            expected.len(),
            start + 1
        );
        lines.extend(describe(heading, &missing[..missing.len() - end], &extra[..extra.len() - end])?);
    }
    Ok(lines)
}

/// Order does not count.
pub fn store(name: &str, expected: &[Expected], rows: &[RecordLine]) -> Result<Vec<String>> {
    let mut extra = rows.iter().map(Found::new).collect::<Result<Vec<_>>>()?;
    let mut missing: Vec<_> = expected.iter().collect();
    // A row that says little must not take the match of one that says more.
    missing.sort_by_key(|wanted| std::cmp::Reverse(wanted.written.len()));
    missing.retain(|wanted| extra.iter().position(|found| wanted.matches(found)).map(|at| extra.remove(at)).is_none());
    let heading = format!("store `{name}` has {} and should have {}:", counted(rows.len(), "row"), expected.len());
    describe(heading, &missing, &extra)
}

fn describe(heading: String, missing: &[&Expected], extra: &[Found]) -> Result<Vec<String>> {
    if missing.is_empty() && extra.is_empty() {
        return Ok(Vec::new());
    }
    let mut lines = vec![heading];
    for wanted in missing.iter().take(SHOWN) {
        lines.push(format!("- expected {}", json::to_string(&Object::from_iter(wanted.written.clone()).into())?));
    }
    lines.extend((missing.len() > SHOWN).then(|| format!("- and {} more", missing.len() - SHOWN)));
    lines.extend(extra.iter().take(SHOWN).map(|found| format!("+ found    {}", found.text)));
    lines.extend((extra.len() > SHOWN).then(|| format!("+ and {} more", extra.len() - SHOWN)));
    Ok(lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expected(lines: &[&str]) -> Vec<Expected> {
        let one = |text: &&str| {
            let Ok(Value::Object(written)) = json::parse(text) else { panic!("{text} is no object") };
            Expected { line: RecordLine::parse(text, 0).unwrap(), written: written.entries().unwrap() }
        };
        lines.iter().map(one).collect()
    }

    fn found(lines: &[&str]) -> Vec<RecordLine> {
        lines.iter().map(|text| RecordLine::parse(text, 5).unwrap()).collect()
    }

    const A: &str = r#"{"topic":"t","key":"a","value":1}"#;
    const B: &str = r#"{"topic":"t","key":"b","value":{"x":1,"y":2}}"#;
    const C: &str = r#"{"topic":"u","key":"c","value":null}"#;

    #[test]
    fn each_written_field_is_compared_and_no_other() {
        let passes = |wanted: &str| topics(&expected(&[wanted]), &found(&[B])).unwrap().is_empty();
        assert!(passes(r#"{"topic":"t","value":{"y":2.0,"x":1},"timestamp":5,"window":null,"headers":{}}"#));
        let wrong = [
            r#""key":null"#,
            r#""value":{"x":1}"#,
            r#""value":{"x":"1","y":2}"#,
            r#""timestamp":0"#,
            r#""window":{"start":0,"end":1}"#,
            r#""headers":{"h":"1"}"#,
        ];
        for field in wrong {
            assert!(!passes(&format!(r#"{{"topic":"t",{field}}}"#)), "{field}");
        }
    }

    #[test]
    fn order_counts_only_within_a_topic() {
        assert!(topics(&expected(&[C, A, B]), &found(&[A, B, C])).unwrap().is_empty());
        assert!(!topics(&expected(&[B, A]), &found(&[A, B])).unwrap().is_empty());
        assert!(!topics(&expected(&[A]), &found(&[A, C])).unwrap().is_empty());
        assert!(store("t", &expected(&[B, A]), &found(&[A, B])).unwrap().is_empty());
        assert!(!store("t", &expected(&[A, A]), &found(&[A])).unwrap().is_empty());
    }

    #[test]
    fn a_difference_leaves_out_what_matches_around_it() {
        let lines = [
            "topic `t` has 3 records and should have 3; they differ from record 2 on:",
            r#"- expected {"topic":"t","key":"b","value":{"x":1,"y":2}}"#,
            r#"+ found    {"topic":"t","key":"a","value":1,"timestamp":5}"#,
        ];
        assert_eq!(topics(&expected(&[A, B, A]), &found(&[A, A, A])).unwrap(), lines);
    }
}
