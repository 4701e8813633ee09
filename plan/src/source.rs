//! Where records come from, and where they go.

use std::fmt;

use regex::{Regex, RegexBuilder};
use rillway_record::{Formats, time};
use rillway_schema::Envelope;
use serde::{Deserialize, Serialize};

use crate::code::Closure;
use crate::formula::Formula;
use crate::mistake::Mistake;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub topics: Topics,
    pub formats: Formats,
    pub envelope: Option<Envelope>,
    /// Gives epoch milliseconds or ISO 8601 text. Without it, the record's own timestamp counts.
    pub timestamp: Option<Formula>,
    pub start: Start,
    /// Refuses a record that has been decoded, but is not of the types that a Rust topology declares.
    /// It may give the key anew, as its type would write it.
    pub check: Option<Closure>,
    /// Its producers do not place keys as Java's does, so state needs a repartition first.
    pub misplaced_keys: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Topics {
    Named(Vec<String>),
    Matching(Pattern),
}

/// A regular expression for the whole of a topic's name.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Pattern {
    text: String,
    anchored: Regex,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceKind {
    Stream,
    Table,
    GlobalTable,
}

/// Where a new application begins to read a topic.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    #[default]
    Earliest,
    Latest,
    /// Epoch milliseconds.
    At(i64),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sink {
    pub topic: SinkTopic,
    pub formats: Formats,
    /// Picks a record's partition, modulo the topic's count. Without it, as Java's producer would.
    pub partitioner: Option<Closure>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum SinkTopic {
    Named(String),
    Computed(Formula),
}

impl Topics {
    pub fn matching(pattern: &str) -> Result<Self, Mistake> {
        pattern.to_owned().try_into().map(Self::Matching)
    }

    /// The topics' names. A pattern has none.
    pub fn names(&self) -> &[String] {
        if let Self::Named(names) = self { names } else { &[] }
    }

    /// Its names, or else those of `existing` that match.
    pub fn among<'a>(&self, existing: impl IntoIterator<Item = &'a String>) -> Vec<String> {
        match self {
            Self::Named(names) => names.clone(),
            Self::Matching(it) => existing.into_iter().filter(|name| it.anchored.is_match(name)).cloned().collect(),
        }
    }
}

impl TryFrom<String> for Pattern {
    type Error = Mistake;

    fn try_from(text: String) -> Result<Self, Mistake> {
        let compile = |pattern: &str| RegexBuilder::new(pattern).size_limit(1 << 20).build();
        // On its own first, so that it cannot close the group that it is put in.
        let anchored = compile(&text).and_then(|_| compile(&format!("^(?:{text})$")));
        anchored.map(|anchored| Self { text, anchored }).map_err(|error| {
            let cause = error.to_string();
            Mistake::new(format_args!("not a valid pattern: {}", cause.lines().last().unwrap_or_default()))
        })
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.text
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Display for Topics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(names) => f.write_str(&names.join(", ")),
            Self::Matching(pattern) => pattern.anchored.fmt(f),
        }
    }
}

impl fmt::Display for SinkTopic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) => name.fmt(f),
            Self::Computed(name) => name.fmt(f),
        }
    }
}

impl fmt::Display for Start {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Earliest => f.write_str("earliest"),
            Self::Latest => f.write_str("latest"),
            Self::At(at) => f.write_str(&time::format_timestamp(*at)),
        }
    }
}
