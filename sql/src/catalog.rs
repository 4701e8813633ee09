//! The streams and tables that a script has declared.

use std::collections::BTreeMap;

use rillway_plan::Mistake;
use rillway_record::{Formats, WindowKind, did_you_mean};
use rillway_schema::{Column, Columns, Encoding, Type};

use crate::syntax::ast::{Kind, Name};

/// The columns that every row has without their being declared.
pub const PSEUDO_COLUMNS: [(&str, Type, &str); 3] = [
    ("ROWTIME", Type::BigInt, "timestamp"),
    ("ROWPARTITION", Type::Int, "partition"),
    ("ROWOFFSET", Type::BigInt, "offset"),
];

/// The columns that a row with a windowed key has besides.
pub const WINDOW_BOUNDS: [(&str, &str); 2] = [("WINDOWSTART", "window.start"), ("WINDOWEND", "window.end")];

/// A stream or a table.
#[derive(Debug, Clone, PartialEq)]
pub struct Relation {
    pub name: String,
    pub kind: Kind,
    pub topic: String,
    pub key: Columns,
    pub value: Columns,
    /// Each with the name of its header, unless it holds all.
    pub headers: Vec<(Column, Option<String>)>,
    pub window: Option<WindowKind>,
    pub timestamp: Option<Timestamp>,
    /// `CREATE SOURCE` made it.
    pub is_read_only: bool,
    /// A query of the script made it.
    pub is_derived: bool,
}

/// The column that gives a row's event time.
#[derive(Debug, Clone, PartialEq)]
pub struct Timestamp {
    pub column: String,
    /// For a STRING.
    pub pattern: Option<String>,
}

impl Relation {
    pub fn formats(&self) -> Result<Formats, Mistake> {
        let build = |columns: &Columns, part| columns.clone().build().map_err(|error| Mistake::new(error.within(part)));
        // Without key columns, whatever key a record has is ignored.
        let ignored = Columns { encoding: Encoding::None, is_bare: false, ..self.key.clone() };
        let key = if self.key.columns.is_empty() { &ignored } else { &self.key };
        Ok(Formats { key: build(key, "its key")?, value: build(&self.value, "its value")?, window: self.window })
    }

    /// The name of a table's store.
    pub fn store(&self) -> String {
        store_name(&self.name)
    }

    /// All that are declared: those of the key, of the value and of the headers.
    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.key.columns.iter().chain(&self.value.columns).chain(self.headers.iter().map(|(column, _)| column))
    }
}

/// A quoted name may have characters that the name of a store cannot.
pub fn store_name(name: &str) -> String {
    name.chars().take(100).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}

pub fn is_reserved(name: &str) -> bool {
    PSEUDO_COLUMNS.iter().any(|(own, ..)| *own == name) || WINDOW_BOUNDS.iter().any(|(own, _)| *own == name)
}

#[derive(Debug, Clone, Default)]
pub struct Catalog(pub BTreeMap<String, Relation>);

impl Catalog {
    pub fn get(&self, name: &Name) -> Result<&Relation, Mistake> {
        self.0.get(&name.it).ok_or_else(|| {
            let hint = did_you_mean(&name.it, self.0.keys().map(String::as_str));
            name.mistake(format_args!("there is no stream or table `{}`{hint}", name.it))
        })
    }
}
