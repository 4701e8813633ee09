use rillway_record::{Format, Value, WindowKind, check_name};
use rillway_state::{KeyValue, Versioned};

use super::{Builder, Func, Repartition, Source, Windows};
use crate::Mistake;
use crate::error::Span;
use crate::layout::KeyPlacement;
use crate::upgrade::Basis;

/// An index into a plan's stores.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct StoreId(pub(crate) usize);

/// What users choose about a store. Durations are in milliseconds.
#[derive(Debug, Clone, PartialEq)]
pub struct StoreOptions {
    pub name: String,
    pub in_memory: bool,
    pub changelog: bool,
    /// For windows and sessions.
    pub retention: Option<i64>,
    pub ttl: Option<i64>,
    /// The least recently written rows beyond this many are dropped.
    pub max_entries: Option<i64>,
    pub expiry: Option<Expiry>,
    /// How long a table keeps its rows' earlier versions.
    pub versioned: Option<i64>,
    /// For the topics that bring records to the store.
    pub repartition: Option<Repartition>,
    /// The options are ours, as the user named no store.
    pub implied: bool,
}

/// What later steps hear of a row that leaves by `ttl` or `max_entries`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expiry {
    /// The row is deleted from later tables too, and so leaves their totals. This is the default.
    Retract,
    /// Nothing: expiry only frees space. A later record for the key is a new row.
    Silent,
}

#[derive(Clone)]
pub(crate) struct StoreDef {
    pub name: String,
    pub shape: Shape,
    pub in_memory: bool,
    pub changelog: bool,
    pub meaning: String,
    pub basis: Basis,
    /// The partition count that it has in the running version.
    pub pinned: Option<u32>,
    /// The format by which the running version places its keys, where that takes no code.
    pub pinned_format: Option<Format>,
    /// Turns a stored value into the one that queries show.
    pub present: Option<Func<Value>>,
    /// Its windows, if each is emitted only when it closes.
    pub finals: Option<Windows>,
    /// Its step keeps [`Cell::SETTLED`](rillway_state::Cell::SETTLED) up to date.
    pub settles: bool,
    /// Its rows expire, and the user has not said what later steps hear of that.
    pub retracts_by_default: bool,
    /// The format that all of its keys came through, if there is one.
    pub key_format: Option<Format>,
    pub placement: Option<KeyPlacement>,
    pub global: Option<Source>,
    pub repartition: Option<Repartition>,
    pub span: Option<Span>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    KeyValue(KeyValue),
    Versioned(Versioned),
    /// Rows are shown while their start, or a session's end, is within `retention` of the clock.
    Windows {
        kind: WindowKind,
        retention: i64,
    },
    /// Only its operator can read it.
    Buffer,
}

impl Shape {
    pub fn name(self) -> &'static str {
        match self {
            Self::KeyValue(_) => "key_value",
            Self::Versioned(_) => "versioned",
            Self::Windows { kind: WindowKind::Time { .. }, .. } => "window",
            Self::Windows { kind: WindowKind::Session, .. } => "session",
            Self::Buffer => "buffer",
        }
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
    pub(crate) fn table_shape(&self) -> Shape {
        match self.versioned {
            Some(history) => Shape::Versioned(Versioned { history }),
            None => Shape::KeyValue(KeyValue { ttl: self.ttl, max_entries: self.max_entries }),
        }
    }

    fn check(&self, shape: Shape) -> Result<(), Mistake> {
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
            ("versioned", self.versioned, matches!(shape, Shape::Versioned(_))),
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

impl Builder {
    pub(crate) fn add_store(
        &mut self,
        options: &StoreOptions,
        shape: Shape,
        meaning: String,
    ) -> Result<StoreId, Mistake> {
        options.check(shape)?;
        if self.graph.stores.iter().any(|store| store.name == options.name) {
            return Err(Mistake::new(format_args!("another store is already named `{}`", options.name)));
        }
        let store = StoreDef::new(options, shape, meaning);
        self.graph.stores.push(StoreDef { span: self.span.clone(), ..store });
        Ok(StoreId(self.graph.stores.len() - 1))
    }

    /// Makes a number that the user declares part of the meaning of a store, whose closures have no text.
    pub fn declare_revision(&mut self, name: &str, revision: u32) {
        let own = self.graph.stores.iter_mut().filter(|store| store.name.split('.').next() == Some(name));
        for store in own {
            store.meaning += &format!(", revision {revision}");
            store.basis.revision = revision;
        }
    }

    /// At first a store's rows go by all of its meaning. Its operator says what matters less, or more.
    pub(crate) fn basis(&mut self, store: StoreId) -> &mut Basis {
        &mut self.graph.stores[store.0].basis
    }

    /// Options for a join that the user has not named, after what it joins.
    pub fn implied_store(&mut self, after: &str) -> StoreOptions {
        let after = &after[..after.floor_char_boundary(90)];
        self.implied_names.push(after.into());
        let name = match self.implied_names.iter().filter(|name| *name == after).count() {
            1 => after.to_owned(),
            number => format!("{after}-{number}"),
        };
        StoreOptions { implied: true, ..StoreOptions::named(name) }
    }

    /// A further store of the operator that has `main`. The dot keeps it apart from users' names.
    pub(crate) fn add_side_store(&mut self, main: StoreId, part: &str) -> StoreId {
        let main = self.graph.stores[main.0].clone();
        self.graph.stores.push(StoreDef { name: format!("{}.{part}", main.name), shape: Shape::Buffer, ..main });
        StoreId(self.graph.stores.len() - 1)
    }
}

impl StoreDef {
    pub fn new(options: &StoreOptions, shape: Shape, meaning: String) -> Self {
        let StoreOptions { name, in_memory, changelog, repartition, .. } = options.clone();
        let (present, key_format, global, span) = Default::default();
        let limits = [
            options.ttl.map(|ttl| format!("a `ttl` of {ttl} ms")),
            options.max_entries.map(|count| format!("`max_entries` of {count}")),
            (options.expiry == Some(Expiry::Silent)).then(|| "a silent `expiry`".into()),
            options.retention.map(|retention| format!("a `retention` of {retention} ms")),
            options.versioned.map(|history| format!("a history of {history} ms")),
        ];
        let retracts_by_default = options.expiry.is_none() && options.ttl.or(options.max_entries).is_some();
        let options = limits.into_iter().flatten().collect();
        let basis = Basis { holds: meaning.clone(), in_memory, options, ..Basis::default() };
        Self {
            name,
            shape,
            basis,
            pinned: None,
            pinned_format: None,
            in_memory,
            changelog,
            meaning,
            present,
            finals: None,
            settles: false,
            retracts_by_default,
            key_format,
            placement: None,
            global,
            repartition,
            span,
        }
    }
}
