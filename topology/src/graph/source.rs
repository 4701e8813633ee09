use std::fmt;

use regex::{Regex, RegexBuilder};
use rillway_record::{Format, Formats, Value, check_topic};

use super::{Builder, Func, GlobalTable, Shape, StoreOptions, Stream, Table, Work};
use crate::Mistake;
use crate::layout::{SourceKind, Start};
use crate::upgrade::FedBy;

/// Where records come from, and how to read them.
#[derive(Clone)]
pub struct Source {
    pub topics: Topics,
    pub formats: Formats,
    /// Gives epoch milliseconds or ISO 8601 text. Without it, the record's own timestamp counts.
    pub timestamp: Option<Func<Value>>,
    pub start: Start,
    /// Refuses a record that has been decoded, but is not of the types that a Rust topology declares.
    /// It may give the key anew, as its type would write it.
    pub check: Option<Func<Option<Value>>>,
    /// Its producers do not place keys as Java's does, so state needs a repartition first.
    pub misplaced_keys: bool,
}

#[derive(Clone)]
pub enum Topics {
    Named(Vec<String>),
    /// Those that match as a whole when the application is submitted.
    Matching(Regex),
}

impl Topics {
    pub fn matching(pattern: &str) -> Result<Self, Mistake> {
        let compile = |pattern: &str| RegexBuilder::new(pattern).size_limit(1 << 20).build();
        // On its own first, so that it cannot close the group that it is put in.
        let whole = compile(pattern).and_then(|_| compile(&format!("^(?:{pattern})$")));
        whole.map(Self::Matching).map_err(|error| {
            let cause = error.to_string();
            Mistake::new(format_args!("not a valid pattern: {}", cause.lines().last().unwrap_or_default()))
        })
    }

    pub(crate) fn names(&self) -> &[String] {
        if let Self::Named(names) = self { names } else { &[] }
    }
}

impl fmt::Display for Topics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(names) => f.write_str(&names.join(", ")),
            Self::Matching(pattern) => pattern.fmt(f),
        }
    }
}

impl Source {
    /// Only files and tests write a source's topic, and any of its topics serves them.
    fn bind_formats(&mut self) {
        let topic = self.topics.names().first().map_or("input", String::as_str);
        (self.formats.key, self.formats.value) =
            (self.formats.key.for_topic(topic, true), self.formats.value.for_topic(topic, false));
    }

    fn check(&self) -> Result<(), Mistake> {
        if matches!(&self.topics, Topics::Named(names) if names.is_empty()) {
            return Err(Mistake::new("a source needs at least one topic"));
        }
        self.topics.names().iter().try_for_each(|topic| check_topic(topic).map_err(Mistake::new))
    }
}

impl Builder {
    pub fn stream(&mut self, source: Source) -> Result<Stream, Mistake> {
        self.source(source, SourceKind::Stream)
    }

    pub fn table(&mut self, source: Source, store: StoreOptions) -> Result<Table, Mistake> {
        let updates = self.source(source, SourceKind::Table)?;
        self.to_table(updates, store)
    }

    fn source(&mut self, mut source: Source, kind: SourceKind) -> Result<Stream, Mistake> {
        source.check()?;
        source.bind_formats();
        // Equal keys have other bytes, and so other partitions, under another version of their schema.
        source.misplaced_keys |= matches!(source.formats.key, Format::Schema(_));
        let window = source.formats.window;
        Ok(Stream { node: self.add_node("source", Work::Source(source, kind), Vec::new()), output: 0, window })
    }

    pub fn global_table(&mut self, mut source: Source, store: StoreOptions) -> Result<GlobalTable, Mistake> {
        source.check()?;
        source.bind_formats();
        let refuse = |what| Err(Mistake::new(format_args!("a global table {what}")));
        match &store {
            _ if source.topics.names().len() != 1 => return refuse("reads exactly one topic"),
            _ if source.start != Start::Earliest => return refuse("always reads its topic from the start"),
            _ if source.misplaced_keys => return refuse("is whole on every worker, so it takes no `repartition`"),
            StoreOptions { repartition: Some(_), .. } => return refuse("is never repartitioned"),
            StoreOptions { versioned: Some(_), .. } => return refuse("cannot be versioned"),
            StoreOptions { ttl: Some(_), .. } | StoreOptions { max_entries: Some(_), .. } => {
                return refuse("keeps every row, so it takes no `ttl` or `max_entries`");
            }
            _ => {}
        }
        let meaning = format!("{} with {} keys and {} values", source.topics, source.formats.key, source.formats.value);
        let id =
            self.add_store(&StoreOptions { changelog: false, ..store }, Shape::KeyValue(Default::default()), meaning)?;
        let store = &mut self.graph.stores[id.0];
        store.key_format = Some(source.formats.key.clone());
        store.basis.fed_by = FedBy::Source;
        store.global = Some(source);
        Ok(GlobalTable(id))
    }
}
