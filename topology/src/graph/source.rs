use std::fmt;
use std::time::Instant;

use regex::{Regex, RegexBuilder};
use rillway_record::{DataError, FieldNames, Format, Formats, RawRecord, Value, check_topic};
use rillway_schema::EnvelopeReader;

use super::{Builder, Func, GlobalTable, Shape, StoreOptions, Stream, Table, Work};
use crate::Mistake;
use crate::layout::{SourceKind, Start};
use crate::upgrade::FedBy;

/// Where records come from, and how to read them.
#[derive(Clone)]
pub struct Source {
    pub topics: Topics,
    pub formats: Formats,
    pub envelope: Option<EnvelopeReader>,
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
    /// The same source for one of its topics, whose subjects in a registry are then known.
    pub(crate) fn for_topic(&self, topic: &str) -> Self {
        let envelope = self.envelope.as_ref().map(|envelope| envelope.for_topic(topic));
        Self { formats: self.formats.for_topic(topic), envelope, ..self.clone() }
    }

    /// Only files and tests write a source's topic, and any of its topics serves them.
    fn bind_formats(&mut self) {
        *self = self.for_topic(self.topics.names().first().map_or("input", String::as_str));
    }

    #[inline]
    pub(crate) fn key_of(
        &self,
        raw: RawRecord<'_>,
        wanted: &FieldNames,
        fetched: Option<Instant>,
    ) -> Result<Value, DataError> {
        match &self.envelope {
            Some(envelope) => envelope.key_of(raw, wanted, fetched),
            None => self.formats.key_of(raw, wanted, fetched),
        }
        .map_err(|error| explain_empty(error, "key", raw.key, &self.formats.key))
    }

    #[inline]
    pub(crate) fn value_of(
        &self,
        raw: RawRecord<'_>,
        wanted: &FieldNames,
        fetched: Option<Instant>,
    ) -> Result<Value, DataError> {
        match &self.envelope {
            Some(envelope) => envelope.value_of(raw, wanted, fetched),
            None => self.formats.value_of(raw, wanted, fetched),
        }
        .map_err(|error| explain_empty(error, "value", raw.value, &self.formats.value))
    }

    /// One of its formats, as a store's basis names it.
    pub(crate) fn describe(&self, format: &Format) -> String {
        self.envelope.as_ref().map_or_else(|| format.to_string(), |it| format!("{} {format}", it.envelope.name()))
    }

    fn check(&self) -> Result<(), Mistake> {
        if matches!(&self.topics, Topics::Named(names) if names.is_empty()) {
            return Err(Mistake::new("a source needs at least one topic"));
        }
        self.topics.names().iter().try_for_each(|topic| check_topic(topic).map_err(Mistake::new))
    }
}

/// Some producers write zero bytes where they mean null.
#[cold]
fn explain_empty(error: DataError, part: &str, bytes: Option<&[u8]>, format: &Format) -> DataError {
    // An empty Protobuf message is valid, and may only be waiting for its schema.
    if bytes != Some(&[]) || error.is_unavailable() {
        return error;
    }
    let null = if part == "key" { "a null key" } else { "a tombstone" };
    DataError::new(format_args!(
        "it is empty, and zero bytes are neither `{format}` nor {null}; have the producer write null, \
         pass over such records with `on_error`, or read them with `{part}_format: string`"
    ))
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
        // Its producer hashed a key with the envelope around it.
        source.misplaced_keys |= source.envelope.is_some() && source.formats.key == Format::String;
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
        let (keys, values) = (source.describe(&source.formats.key), source.describe(&source.formats.value));
        let meaning = format!("{} with {keys} keys and {values} values", source.topics);
        let id =
            self.add_store(&StoreOptions { changelog: false, ..store }, Shape::KeyValue(Default::default()), meaning)?;
        let store = &mut self.graph.stores[id.0];
        store.key_format = Some(source.formats.key.clone());
        store.basis.fed_by = FedBy::Source;
        store.global = Some(source);
        Ok(GlobalTable(id))
    }
}
