//! The ways by which keys or values reach a store, and how two versions' ways differ.

use std::collections::BTreeMap;
use std::fmt;

use rillway_record::{Text, WindowKind};
use rillway_schema::{Columns, Envelope};

use super::comparison::list;
use crate::formula::{Formula, joined};
use crate::op::Op;
use crate::source::Source;
use crate::term::Term;

/// The most bytes that a message shows of a path's steps.
const MAX_TEXT: usize = 600;

/// One way by which something gets from topics to a store.
#[derive(Clone, PartialEq)]
pub(super) struct LineagePath {
    /// The input of the store's step that it ends at, and at how many joins it is the right side.
    pub side: (usize, usize),
    pub topics: Vec<String>,
    pub derivation: Derivation,
}

/// What is read of a topic's records, and what is made of that.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Derivation {
    pub reading: Reading,
    /// The steps from the store back to the topic.
    pub steps: Vec<LineageStep>,
}

/// How the parts of a record that are used are read.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Reading {
    pub key: Option<ReadAs>,
    pub value: Option<ReadAs>,
}

#[derive(Clone)]
pub(super) struct ReadAs {
    /// The format's name alone, as a schema may evolve.
    format: String,
    /// Declared columns may come and go, but one that stays must keep its meaning.
    columns: Option<Columns>,
    envelope: Option<Envelope>,
    window: Option<WindowKind>,
}

impl PartialEq for ReadAs {
    fn eq(&self, other: &Self) -> bool {
        let columns_agree = match (&self.columns, &other.columns) {
            (Some(own), Some(its)) => own.agree(its),
            (own, its) => own == its,
        };
        columns_agree && (&self.format, self.envelope, self.window) == (&other.format, other.envelope, other.window)
    }
}

#[derive(Clone, PartialEq)]
pub(super) enum LineageStep {
    Set(Part, Term),
    Filter(Formula),
    ReadBack(Reading),
    /// The source has `repartition`.
    PlacedAnew,
    RightFoundBy(Term),
    RightIn(Vec<String>, [ReadAs; 2]),
    /// There are too many paths to follow, so any edit counts as a change.
    AllOf(Vec<Op>),
}

#[derive(Clone, PartialEq)]
pub(super) enum Part {
    Key,
    Value,
    Field(Text),
    Headers,
}

pub(super) enum Difference<T> {
    /// What a topic gave is now made in another way.
    Changed { from: T, to: T },
    /// None of the topics is left.
    Moved { from: String, to: String },
}

/// Finds a change between two versions' paths. Paths may come and go, as with a further topic or arm of a merge, as
/// long as one stays and none is replaced. `part` gives what is compared of each.
pub(super) fn difference<'a, T: PartialEq>(
    old: &'a [LineagePath],
    new: &'a [LineagePath],
    part: fn(&Derivation) -> &T,
) -> Option<Difference<&'a T>> {
    let by_side = |paths: &'a [LineagePath]| {
        let mut sides = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for LineagePath { side, topics, derivation } in paths {
            topics
                .iter()
                .for_each(|topic| sides.entry(*side).or_default().entry(topic).or_default().push(part(derivation)));
        }
        sides
    };
    let (old, new) = (by_side(old), by_side(new));
    old.iter().find_map(|(side, old)| {
        let new = new.get(side)?;
        let mut common = old.iter().filter_map(|(topic, old)| Some((old, new.get(topic)?))).peekable();
        if common.peek().is_none() {
            return Some(Difference::Moved { from: list(old.keys().copied()), to: list(new.keys().copied()) });
        }
        let only_in = |one: &[&'a T], other: &[&T]| one.iter().copied().find(|it| !other.contains(it));
        common.find_map(|(old, new)| Some(Difference::Changed { from: only_in(old, new)?, to: only_in(new, old)? }))
    })
}

impl Derivation {
    /// Whether its topic has declared columns, as in SQL.
    pub fn is_declared(&self) -> bool {
        self.reading.key.iter().chain(&self.reading.value).any(|part| part.columns.is_some())
    }

    pub fn reads_timestamp(&self) -> bool {
        self.steps.iter().any(|step| match step {
            LineageStep::Set(_, Term::Formula(it)) | LineageStep::RightFoundBy(Term::Formula(it)) => {
                it.reads_timestamp()
            }
            _ => false,
        })
    }

    /// The columns of the values that reach the store, if their topic has declared ones.
    pub fn columns(&self) -> Option<Vec<String>> {
        let (value, is_declared) = (&self.reading.value, self.is_declared());
        match self.steps.first() {
            None => Some(value.as_ref()?.columns.as_ref()?.columns.iter().map(|it| it.name.clone()).collect()),
            Some(LineageStep::Set(Part::Value, Term::Formula(Formula::Object(fields)))) if is_declared => {
                Some(fields.iter().map(|(name, _)| name.to_string()).collect())
            }
            Some(_) => None,
        }
    }
}

impl ReadAs {
    /// How a source reads its keys, and its values.
    pub fn of(Source { formats, envelope, .. }: &Source) -> [Self; 2] {
        [(&formats.key, formats.window), (&formats.value, None)].map(|(format, window)| Self {
            format: format.to_string(),
            columns: Columns::of(format),
            envelope: *envelope,
            window,
        })
    }

    /// `part` is `keys` or `values`.
    pub fn describe(&self, part: &str) -> String {
        let within = self.envelope.map(|envelope| format!("{} ", envelope.name())).unwrap_or_default();
        let windowed = self.window.map(|window| format!(", windowed as {window:?}")).unwrap_or_default();
        let columns = self.columns.as_ref().map(|it| format!(" ({})", joined(&it.columns, ", "))).unwrap_or_default();
        format!("{within}{} {part}{columns}{windowed}", self.format)
    }
}

impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [(&self.key, "keys"), (&self.value, "values")];
        f.write_str(&joined(parts.iter().filter_map(|(read, part)| Some(read.as_ref()?.describe(part))), " and "))
    }
}

impl fmt::Display for Derivation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut steps = joined(&self.steps, ", where ");
        if steps.len() > MAX_TEXT {
            steps.replace_range(steps.floor_char_boundary(MAX_TEXT).., "…");
        }
        match &self.reading {
            reading if steps.is_empty() => write!(f, "the source's own {reading}"),
            Reading { key: None, value: None } => write!(f, "`{steps}`"),
            reading => write!(f, "`{steps}` (of {reading})"),
        }
    }
}

impl fmt::Display for LineageStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Set(Part::Key, term) => write!(f, "key = {term}"),
            Self::Set(Part::Value, term) => write!(f, "value = {term}"),
            Self::Set(Part::Field(name), term) => write!(f, "value.{name} = {term}"),
            Self::Set(Part::Headers, term) => write!(f, "headers = {term}"),
            Self::Filter(keeps) => write!(f, "filter: {keeps}"),
            Self::ReadBack(reading) => write!(f, "read back as {reading}"),
            Self::PlacedAnew => f.write_str("placed anew"),
            Self::RightFoundBy(term) => write!(f, "right is found by {term}"),
            Self::RightIn(topics, [key, value]) => {
                let (key, value) = (key.describe("keys"), value.describe("values"));
                write!(f, "right is a row of {} with {key} and {value}", topics.join(", "))
            }
            Self::AllOf(_) => f.write_str("too many paths to follow"),
        }
    }
}
