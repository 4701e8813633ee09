//! Reads statements from a terminal, with history and completion.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use rillway_sql::shell::{self, Directory};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Context, Helper};

use crate::cli::output;

const MAX_HISTORY: usize = 1000;

pub struct Editor {
    lines: rustyline::Editor<Words, FileHistory>,
    /// Absent once it has turned out that it cannot be written.
    history: Option<PathBuf>,
}

/// What can be completed.
struct Words(BTreeSet<String>);

fn is_farewell(text: &str) -> bool {
    ["exit", "quit"].iter().any(|word| text.trim().trim_end_matches(';').eq_ignore_ascii_case(word))
}

impl Editor {
    pub fn new(directory: &Directory) -> Result<Self> {
        let config = Config::builder().max_history_size(MAX_HISTORY)?.completion_type(CompletionType::List).build();
        let history = std::env::home_dir().map(|home| home.join(".rillway_sql_history"));
        let mut editor = Self { lines: rustyline::Editor::with_config(config)?, history };
        if let Some(path) = editor.history.as_ref().filter(|path| path.exists())
            && let Err(error) = editor.lines.load_history(path)
        {
            output::note(format_args!("note: cannot read {}: {error}", path.display()));
        }
        editor.learn(directory);
        Ok(editor)
    }

    pub fn learn(&mut self, directory: &Directory) {
        self.lines
            .set_helper(Some(Words(shell::words().map(String::from).chain(directory.names().cloned()).collect())));
    }

    /// Gives nothing when the user leaves.
    pub fn read(&mut self) -> Result<Option<String>> {
        let text = match self.lines.readline("sql> ") {
            Ok(text) if is_farewell(&text) => return Ok(None),
            Ok(text) => text,
            Err(ReadlineError::Interrupted) => String::new(),
            Err(ReadlineError::Eof) => return Ok(None),
            Err(error) => return Err(error.into()),
        };
        if self.lines.add_history_entry(text.trim())?
            && let Some(Err(error)) = self.history.as_ref().map(|path| self.lines.append_history(path))
        {
            output::note(format_args!("note: the history is not saved: {error}"));
            self.history = None;
        }
        Ok(Some(text))
    }
}

impl Words {
    /// Where the last word of `typed` starts, and what it may become, in the case that it was begun in.
    fn endings(&self, typed: &str) -> (usize, Vec<String>) {
        let start = typed.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_').len();
        let (begun, upper) = (&typed[start..], typed[start..].to_ascii_uppercase());
        let fitting =
            self.0.iter().filter(|word| !begun.is_empty() && word.starts_with(&upper) && **word == word.to_uppercase());
        (start, fitting.map(|word| if begun == upper { word.clone() } else { word.to_lowercase() }).collect())
    }
}

impl Completer for Words {
    type Candidate = String;

    fn complete(&self, line: &str, at: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        Ok(self.endings(&line[..at]))
    }
}

impl Validator for Words {
    fn validate(&self, cx: &mut ValidationContext<'_>) -> rustyline::Result<ValidationResult> {
        let is_whole = shell::is_complete(cx.input()) || is_farewell(cx.input());
        Ok(if is_whole { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Hinter for Words {
    type Hint = String;
}

impl Highlighter for Words {}

impl Helper for Words {}

#[cfg(test)]
mod tests {
    #[test]
    fn a_word_is_completed_in_the_case_that_it_was_begun_in() {
        let words = super::Words(["ORDERS", "ORIGIN", "SELECT", "ORmixed"].map(String::from).into());
        assert_eq!(words.endings("select é, or"), (11, vec!["orders".into(), "origin".into()]));
        assert_eq!(words.endings("SEL"), (0, vec!["SELECT".into()]));
        assert_eq!(words.endings("select "), (7, Vec::new()));
    }
}
