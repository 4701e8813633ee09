//! The flags that say how to read a file.

use anyhow::{Context, Result, anyhow, bail};
use clap::{Args, ValueEnum};
use rillway_record::did_you_mean;

use crate::files::{ColumnType, Options, parse_character, parse_encoding};

/// A value that begins with `TOPIC=` is for that topic's files alone.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Reading files (TOPIC= before a value aims it at one input)")]
pub struct FileFlags {
    /// The column or field that is each record's key
    #[arg(long, value_name = "FIELD")]
    key: Vec<String>,
    /// csv, tsv, jsonl, json or txt [default: by the file's name]
    #[arg(long, value_name = "KIND")]
    format: Vec<String>,
    /// What columns hold: text, number, integer, boolean or date
    #[arg(long, value_name = "COLUMN:TYPE,...")]
    types: Vec<String>,
    /// Such as windows-1252 or shift_jis, for a file without a byte-order mark [default: UTF-8]
    #[arg(long, value_name = "NAME")]
    encoding: Vec<String>,
    /// One character, or `tab`
    #[arg(long, value_name = "CHARACTER")]
    separator: Vec<String>,
    /// The decimal mark: point or comma
    #[arg(long, value_name = "MARK")]
    decimal: Vec<String>,
    /// How to read 03/04/2024: dmy or mdy
    #[arg(long, value_name = "ORDER")]
    date_order: Vec<String>,
    /// The line that holds the header
    #[arg(long, value_name = "N")]
    header_line: Vec<String>,
    /// Lines of a table to leave out, such as units or a total; `headers` is every repeat of the header
    #[arg(long, value_name = "N,...")]
    skip_lines: Vec<String>,
    /// Lines of a table to read as data, although they look like units, a total or the header
    #[arg(long, value_name = "N,...")]
    keep_lines: Vec<String>,
    /// Leave out the lines of a table that begin with this
    #[arg(long, value_name = "CHARACTER")]
    comment: Vec<String>,
    /// Names for the columns of a file that has no header
    #[arg(long, value_name = "NAME,...")]
    columns: Vec<String>,
}

impl FileFlags {
    /// The options for a file of `topic`, which is one of `topics`.
    pub fn options(&self, topic: &str, topics: &[&str]) -> Result<Options> {
        let aim = Aim { topic, topics };
        let mut types = Vec::new();
        for list in aim.values(&self.types) {
            types.extend(list.split(',').map(column_type).collect::<Result<Vec<_>>>().context("--types")?);
        }
        let line = |text: &str| text.parse().ok().filter(|line| *line > 0).context("expected a line's number, from 1");
        let lines = |list: Vec<&str>| list.into_iter().map(line).collect::<Result<Vec<_>>>();
        let (headers, skipped): (Vec<_>, _) =
            aim.items("--skip-lines", &self.skip_lines)?.into_iter().partition(|item| *item == "headers");
        Ok(Options {
            kind: aim.last("--format", &self.format, choice)?,
            key: aim.last("--key", &self.key, |field| Ok(field.to_owned()))?,
            types,
            encoding: aim.last("--encoding", &self.encoding, parse_encoding)?,
            separator: aim.last("--separator", &self.separator, parse_character)?,
            decimal: aim.last("--decimal", &self.decimal, choice)?,
            date_order: aim.last("--date-order", &self.date_order, choice)?,
            header_line: aim.last("--header-line", &self.header_line, line)?,
            skip_lines: lines(skipped).context("--skip-lines")?,
            skip_headers: !headers.is_empty(),
            keep_lines: lines(aim.items("--keep-lines", &self.keep_lines)?).context("--keep-lines")?,
            comment: aim.last("--comment", &self.comment, parse_character)?,
            columns: aim.last("--columns", &self.columns, |names| Ok(names.split(',').map(Into::into).collect()))?,
            scope: if topics.len() > 1 { format!("{topic}=") } else { String::new() },
        })
    }
}

struct Aim<'a> {
    topic: &'a str,
    topics: &'a [&'a str],
}

impl Aim<'_> {
    /// The values for all files, then those for this topic's.
    fn values<'v>(&self, given: &'v [String]) -> Vec<&'v str> {
        let (mut for_all, mut for_this) = (Vec::new(), Vec::new());
        for value in given {
            match value.split_once('=') {
                Some((topic, value)) if topic == self.topic => for_this.push(value),
                Some((topic, _)) if self.topics.contains(&topic) => {}
                _ => for_all.push(value.as_str()),
            }
        }
        [for_all, for_this].concat()
    }

    /// The items of all the flag's lists, so that each use of it adds to the others.
    fn items<'v>(&self, flag: &str, given: &'v [String]) -> Result<Vec<&'v str>> {
        self.check(flag, given)?;
        Ok(self.values(given).into_iter().flat_map(|list| list.split(',')).collect())
    }

    fn last<T>(&self, flag: &str, given: &[String], parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        self.check(flag, given)?;
        self.values(given).pop().map(parse).transpose().context(flag.to_owned())
    }

    fn check(&self, flag: &str, given: &[String]) -> Result<()> {
        let mut aims = given.iter().filter_map(|value| Some(value.split_once('=')?.0));
        if let Some(stray) = aims.find(|topic| !topic.is_empty() && !self.topics.contains(topic)) {
            bail!(
                "{flag} is aimed at `{stray}`, which has no file{}",
                did_you_mean(stray, self.topics.iter().copied())
            );
        }
        Ok(())
    }
}

fn column_type(entry: &str) -> Result<(String, ColumnType)> {
    let (column, holds) = entry.rsplit_once([':', '=']).with_context(|| format!("`{entry}` is not COLUMN:TYPE"))?;
    Ok((column.trim().to_owned(), choice(holds.trim())?))
}

fn choice<T: ValueEnum>(text: &str) -> Result<T> {
    T::from_str(text, true).map_err(|_| {
        let choices = T::value_variants().iter().filter_map(T::to_possible_value);
        let names: Vec<String> = choices.map(|choice| choice.get_name().to_owned()).collect();
        anyhow!("`{text}` is not one of {}", names.join(", "))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_for_one_topic_beats_the_one_for_all() {
        let flags = FileFlags {
            key: vec!["planes=tailnum".into(), "id".into()],
            types: vec!["flights=zip:text,n=integer".into()],
            ..FileFlags::default()
        };
        let options = |topic| flags.options(topic, &["flights", "planes"]).unwrap();
        assert_eq!((options("planes").key, options("planes").types), (Some("tailnum".into()), vec![]));
        assert_eq!(options("flights").key.unwrap(), "id");
        assert_eq!(options("flights").types, [("zip".into(), ColumnType::Text), ("n".into(), ColumnType::Integer)]);
        let refusal = flags.options("plane", &["plane"]).unwrap_err().to_string();
        assert_eq!(refusal, "--key is aimed at `planes`, which has no file; did you mean `plane`?");
    }

    #[test]
    fn lists_of_lines_add_up() {
        let skip_lines = ["2", "planes=headers,9", "flights=5"].map(String::from).into();
        let flags = FileFlags { skip_lines, keep_lines: vec!["3,4".into()], ..FileFlags::default() };
        let options = flags.options("planes", &["flights", "planes"]).unwrap();
        assert_eq!((options.skip_lines, options.skip_headers, options.keep_lines), (vec![2, 9], true, vec![3, 4]));
    }
}
