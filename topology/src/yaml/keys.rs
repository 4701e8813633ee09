//! Declares what a topology file may hold.
//!
//! Each section and step lists its keys once, as a [`Kind`] beside the code that reads them. The reader refuses
//! any key that is not listed, and the JSON Schema for editors is generated from the same lists.

use serde_json::{Map, Value as Json, json};

#[derive(Clone, Copy)]
pub(super) struct Key {
    pub name: &'static str,
    pub kind: Kind,
    /// What an editor shows for it.
    about: &'static str,
    /// Editors ask for it. The reader does so with `Fields::need`.
    is_required: bool,
}

/// What may stand after a key.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Nothing,
    Text,
    /// Text, a number, a truth value or null.
    Scalar,
    Flag,
    Count,
    Number,
    Duration,
    Size,
    Expression,
    /// An expression, or a mapping or list of values.
    Value,
    Choice(fn() -> Vec<&'static str>),
    List(&'static Kind),
    /// A mapping whose keys the user chooses.
    Named(&'static Kind),
    /// A mapping with these keys. They come in groups, which sections can share.
    Section(&'static [&'static [Key]]),
    /// A mapping with exactly one of these keys. One that takes nothing may also stand alone.
    OneKey(fn() -> Vec<Key>),
    /// `Nothing` comes first, if it is one of them.
    Either(&'static [Kind]),
}

pub(super) const fn key(name: &'static str, kind: Kind, about: &'static str) -> Key {
    Key { name, kind, about, is_required: false }
}

pub(super) const fn required(name: &'static str, kind: Kind, about: &'static str) -> Key {
    Key { name, kind, about, is_required: true }
}

/// For a [`Kind::Choice`] among the rows that `Yaml::choice` reads by.
pub(super) fn names<'a, T>(choices: &[(&'a str, T)]) -> Vec<&'a str> {
    choices.iter().map(|(name, _)| *name).collect()
}

impl AsRef<str> for Key {
    fn as_ref(&self) -> &str {
        self.name
    }
}

impl Kind {
    /// The keys that it has when it is written as a mapping.
    pub fn keys(self) -> Vec<Key> {
        match self {
            Self::Section(groups) => groups.concat(),
            Self::OneKey(keys) => keys(),
            Self::Either(kinds) => kinds.iter().flat_map(|kind| kind.keys()).collect(),
            _ => Vec::new(),
        }
    }

    fn may_be_absent(self) -> bool {
        matches!(self, Self::Nothing | Self::Either([Self::Nothing, ..]))
    }

    pub fn json_schema(self) -> Json {
        let literal = self.schema_without_parameters();
        match self {
            Self::Flag | Self::Count | Self::Number | Self::Duration | Self::Choice(_) => {
                let description = literal["description"].as_str().unwrap_or_default();
                json!({"description": description, "anyOf": [literal, {"type": "string", "pattern": "\\$\\{"}]})
            }
            _ => literal,
        }
    }

    fn schema_without_parameters(self) -> Json {
        match self {
            Self::Scalar => json!({"type": ["string", "number", "boolean", "null"]}),
            Self::Nothing => json!({"type": ["null", "object"], "maxProperties": 0}),
            Self::Text => json!({"type": "string"}),
            Self::Flag => json!({"type": "boolean"}),
            Self::Count => json!({"type": "integer", "minimum": 0}),
            Self::Number => json!({"type": "number"}),
            Self::Duration => json!({
                "anyOf": [{"type": "string", "pattern": "^[0-9]"}, {"const": 0}],
                "description": "A duration such as 100ms, 30s, 5m, 1h or 7d.",
            }),
            Self::Size => json!({"type": ["string", "integer"], "description": "A size such as 64MiB."}),
            Self::Expression => {
                json!({"type": ["string", "number", "boolean", "null"], "description": "An SQL expression."})
            }
            Self::Value => json!({"description": "An SQL expression, or a mapping or list of values."}),
            Self::Choice(words) => json!({"enum": words()}),
            Self::List(item) => json!({"type": "array", "items": item.json_schema()}),
            Self::Named(value) => json!({"type": "object", "additionalProperties": value.json_schema()}),
            Self::Section(_) => object(&self.keys()),
            Self::OneKey(keys) => {
                let bare = Vec::from_iter(keys().iter().filter(|key| key.kind.may_be_absent()).map(|key| key.name));
                let mut one = object(&keys());
                (one["minProperties"], one["maxProperties"]) = (1.into(), 1.into());
                json!({"anyOf": [{"enum": bare}, one]})
            }
            Self::Either(kinds) => json!({"anyOf": Vec::from_iter(kinds.iter().map(|kind| kind.json_schema()))}),
        }
    }
}

fn object(keys: &[Key]) -> Json {
    let property = |key: &Key| {
        let mut schema = key.kind.json_schema();
        let of_kind = schema["description"].as_str().unwrap_or_default();
        schema["description"] = format!("{} {of_kind}", key.about).trim_end().into();
        (key.name.to_owned(), schema)
    };
    let properties = Map::from_iter(keys.iter().map(property));
    let required = Vec::from_iter(keys.iter().filter(|key| key.is_required).map(|key| key.name));
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}
