use rillway_record::{Format, WindowKind, check_name};
use serde::{Deserialize, Serialize};

use crate::internal_topics::Repartition;
use crate::mistake::{Mistake, Span};
use crate::source::Source;

/// An index into a plan's stores.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StoreId(pub usize);

/// What users choose about a store. Durations are in milliseconds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoreOptions {
    pub name: String,
    pub in_memory: bool,
    pub changelog: bool,
    /// How long windows and sessions are kept.
    pub retention: Option<i64>,
    pub ttl: Option<i64>,
    /// The least recently written rows beyond this many are dropped.
    pub max_entries: Option<i64>,
    pub expiry: Option<Expiry>,
    /// How long a table keeps its rows' earlier versions.
    pub versioned: Option<i64>,
    /// Choices for the repartition topics that bring records to the store.
    pub repartition: Option<Repartition>,
    /// Rillway chose these options, as the user named no store.
    pub implied: bool,
}

/// What later steps hear of a row that leaves by `ttl` or `max_entries`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Expiry {
    /// The row is deleted from later tables too, and so leaves their totals. This is the default.
    Retract,
    /// Nothing: expiry only frees space. A later record for the key is a new row.
    Silent,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoreDef {
    pub options: StoreOptions,
    pub shape: Shape,
    /// A number that a Rust topology raises when its closures give the rows another meaning.
    pub revision: Option<u32>,
    /// The source of a global table.
    pub global: Option<Source>,
    pub span: Option<Span>,
    /// The planner sets the rest. Keys lie where a topic with this key format and partition count would have them.
    pub placed: Option<(Format, u32)>,
    /// All of a table's keys came through that format.
    pub has_typed_keys: bool,
    /// For a copy of a table: the name of the node that needs it, and the table's port there.
    pub copy_for: Option<(String, usize)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Shape {
    KeyValue(Eviction),
    Versioned {
        history: i64,
    },
    /// Rows are shown while their start, or a session's end, is within `retention` of the clock.
    Windows {
        kind: WindowKind,
        retention: i64,
    },
    /// Only its operator can read it.
    Buffer,
    /// The records of each key, in timestamp order.
    Records,
}

/// When rows leave a table that has one for each key. By default they stay.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Eviction {
    pub ttl: Option<i64>,
    pub max_entries: Option<i64>,
    /// Later steps hear nothing of it.
    pub is_silent: bool,
}

/// A key's partition is the murmur2 hash of the key in `format`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KeyPlacement {
    pub format: Format,
    /// All keys are of the format's type.
    pub typed: bool,
    pub partitions: u32,
    /// Rillway placed every key itself. Otherwise a producer with another partitioner may have.
    pub certain: bool,
}

impl StoreDef {
    pub fn new(options: StoreOptions, shape: Shape) -> Self {
        let (revision, global, span, placed, has_typed_keys, copy_for) = Default::default();
        Self { options, shape, revision, global, span, placed, has_typed_keys, copy_for }
    }

    pub fn name(&self) -> &String {
        &self.options.name
    }

    /// The format that all of its keys came through, if there is one.
    pub fn key_format(&self) -> Option<&Format> {
        let placed = self.placed.as_ref().filter(|_| self.has_typed_keys).map(|(format, _)| format);
        placed.or(self.global.as_ref().map(|source| &source.formats.key))
    }
}

impl Shape {
    pub fn name(self) -> &'static str {
        match self {
            Self::KeyValue(_) => "key_value",
            Self::Versioned { .. } => "versioned",
            Self::Windows { kind: WindowKind::Session, .. } => "session",
            Self::Windows { .. } => "window",
            Self::Records => "records",
            Self::Buffer => "buffer",
        }
    }

    /// Whether its rows leave as event time passes.
    pub fn expires(self) -> bool {
        matches!(self, Self::KeyValue(Eviction { ttl: Some(_), .. }) | Self::Windows { .. })
    }
}

impl Eviction {
    pub fn evicts(self) -> bool {
        self.ttl.or(self.max_entries).is_some()
    }
}

impl StoreOptions {
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            in_memory: false,
            changelog: true,
            retention: None,
            ttl: None,
            max_entries: None,
            expiry: None,
            versioned: None,
            repartition: None,
            implied: false,
        }
    }

    /// The shape of a table with one row per key.
    pub fn table_shape(&self) -> Shape {
        match self.versioned {
            Some(history) => Shape::Versioned { history },
            None => Shape::KeyValue(self.eviction()),
        }
    }

    pub fn eviction(&self) -> Eviction {
        Eviction { ttl: self.ttl, max_entries: self.max_entries, is_silent: self.expiry == Some(Expiry::Silent) }
    }

    pub fn check(&self, shape: Shape) -> Result<(), Mistake> {
        check_name(&self.name).map_err(Mistake::new)?;
        self.repartition.iter().try_for_each(Repartition::check)?;
        if self.expiry.is_some() && self.ttl.or(self.max_entries).is_none() {
            let name = &self.name;
            return Err(Mistake::new(format_args!("`expiry` needs a `ttl` or `max_entries` on the store `{name}`")));
        }
        let by_key = matches!(shape, Shape::KeyValue(_));
        let options = [
            ("retention", self.retention, matches!(shape, Shape::Windows { .. })),
            ("ttl", self.ttl, by_key),
            ("max_entries", self.max_entries, by_key),
            ("versioned", self.versioned, matches!(shape, Shape::Versioned { .. })),
        ];
        for (option, given, applies) in options {
            let (name, kind) = (&self.name, shape.name().replace('_', "-"));
            match given {
                Some(_) if !applies => {
                    return Err(Mistake::new(format_args!("`{option}` does not apply to `{name}`, a {kind} store")));
                }
                Some(amount) if amount <= 0 => {
                    return Err(Mistake::new(format_args!("`{option}` of the store `{name}` must be above 0")));
                }
                _ => {}
            }
        }
        Ok(())
    }
}
