//! Reads a schema's JSON.
//!
//! It takes all that Java's parser takes without validation, as registries do. So a name may hold any
//! character, and a logical type or a default that makes no sense is ignored. The Rust libraries refuse
//! such schemas, and drop the attributes by which Kafka Connect names its types.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use rillway_record::{DataError, FieldNames, Text, did_you_mean};
use serde_json::Value as Json;

use super::{Field, Record, Type};
use crate::connect::Logical;

const PRIMITIVES: [(&str, Type); 8] = [
    ("null", Type::Null),
    ("boolean", Type::Boolean),
    ("int", Type::Int),
    ("long", Type::Long),
    ("float", Type::Float),
    ("double", Type::Double),
    ("bytes", Type::Bytes),
    ("string", Type::String),
];

pub(super) fn invalid(what: impl Display) -> DataError {
    DataError::new(format_args!("not a valid Avro schema: {what}"))
}

#[derive(Default)]
pub(super) struct Parser {
    types: Vec<Type>,
    /// By full name.
    places: HashMap<String, usize>,
    /// Each name that was used before its definition, with the namespace around it and a place that stands in for it.
    uses: Vec<(String, String, usize)>,
    /// The full names that the document in hand has defined.
    own: HashSet<String>,
}

fn full_name(name: &str, namespace: &str) -> String {
    match name.strip_prefix('.') {
        Some(bare) => bare.into(),
        None if name.contains('.') || namespace.is_empty() => name.into(),
        None => format!("{namespace}.{name}"),
    }
}

fn need<'a, T>(schema: &'a Json, key: &str, read: impl Fn(&'a Json) -> Option<T>) -> Result<T, DataError> {
    schema.get(key).and_then(read).ok_or_else(|| invalid(format_args!("{:.60} needs its `{key}`", schema.to_string())))
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Result<FieldNames, DataError> {
    let mut seen = HashSet::new();
    let once = |name: &'a str| {
        seen.insert(name).then(|| name.into()).ok_or_else(|| invalid(format_args!("`{name}` is there twice")))
    };
    names.map(once).collect()
}

impl Parser {
    /// Adds a schema, which may use the names of all others. Gives the place of its root.
    pub fn document(&mut self, text: &str) -> Result<usize, DataError> {
        self.own.clear();
        self.add(&serde_json::from_str(text).map_err(invalid)?, "")
    }

    pub fn finish(mut self) -> Result<Vec<Type>, DataError> {
        for (name, namespace, place) in std::mem::take(&mut self.uses) {
            let Some(defined) = self.find(&name, &namespace) else {
                let known = self.places.keys().map(String::as_str).chain(PRIMITIVES.map(|(name, _)| name));
                return Err(invalid(format_args!("it has no type `{name}`{}", did_you_mean(&name, known))));
            };
            self.types[place] = self.types[defined].clone();
        }
        Ok(self.types)
    }

    /// As in Java, a name that its namespace lacks may be one without a namespace.
    fn find(&self, name: &str, namespace: &str) -> Option<usize> {
        self.places.get(&full_name(name, namespace)).or(self.places.get(name)).copied()
    }

    fn push(&mut self, new: Type) -> usize {
        self.types.push(new);
        self.types.len() - 1
    }

    fn add(&mut self, schema: &Json, namespace: &str) -> Result<usize, DataError> {
        let plain = match schema {
            Json::Array(branches) if branches.iter().any(Json::is_array) => {
                return Err(invalid("a union holds a union"));
            }
            Json::Array(branches) => {
                Type::Union(branches.iter().map(|branch| self.add(branch, namespace)).collect::<Result<_, _>>()?)
            }
            _ => match schema.as_str().map_or_else(|| need(schema, "type", Json::as_str), Ok)? {
                "array" => Type::Array(self.add(need(schema, "items", Some)?, namespace)?),
                "map" => Type::Map(self.add(need(schema, "values", Some)?, namespace)?),
                kind @ ("record" | "error" | "enum" | "fixed") => return self.define(kind, schema, namespace),
                name => match PRIMITIVES.into_iter().find(|(known, _)| *known == name) {
                    Some((_, primitive)) => primitive,
                    None => return Ok(self.refer(name, namespace)),
                },
            },
        };
        let refined = self.refine(plain, schema);
        Ok(self.push(refined))
    }

    fn refer(&mut self, name: &str, namespace: &str) -> usize {
        self.places.get(&full_name(name, namespace)).copied().unwrap_or_else(|| {
            let place = self.push(Type::Null);
            self.uses.push((name.into(), namespace.into(), place));
            place
        })
    }

    fn define(&mut self, kind: &str, schema: &Json, around: &str) -> Result<usize, DataError> {
        let name = full_name(need(schema, "name", Json::as_str)?, schema["namespace"].as_str().unwrap_or(around));
        if !self.own.insert(name.clone()) {
            return Err(invalid(format_args!("`{name}` is defined twice")));
        }
        // It has its place before its fields are read, since they may refer to it.
        let place = self.push(Type::Null);
        self.places.insert(name.clone(), place);
        let plain = match kind {
            "fixed" => Type::Fixed(need(schema, "size", |size| i32::try_from(size.as_u64()?).ok())? as usize),
            "enum" => {
                let symbols =
                    need(schema, "symbols", |it| it.as_array()?.iter().map(Json::as_str).collect::<Option<Vec<_>>>())?;
                Type::Enum(distinct(symbols.into_iter())?)
            }
            _ => Type::Record(self.record(name, need(schema, "fields", Json::as_array)?)?),
        };
        self.types[place] = self.refine(plain, schema);
        Ok(place)
    }

    fn record(&mut self, name: String, fields: &[Json]) -> Result<Record, DataError> {
        let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
        let names = fields.iter().map(|field| need(field, "name", Json::as_str)).collect::<Result<Vec<_>, _>>()?;
        let fields = fields.iter().map(|field| {
            let aliases = field["aliases"].as_array().into_iter().flatten();
            Ok(Field {
                of: self.add(need(field, "type", Some)?, namespace)?,
                aliases: aliases.filter_map(Json::as_str).map(Text::from).collect(),
                written_default: field.get("default").cloned().map(Into::into),
                default: None,
            })
        });
        Ok(Record { fields: fields.collect::<Result<_, DataError>>()?, names: distinct(names.into_iter())?, name })
    }

    /// Applies Avro's logical type, or else Connect's.
    fn refine(&mut self, plain: Type, schema: &Json) -> Type {
        logical_type(&plain, schema).unwrap_or_else(|| {
            match Logical::named(&schema["connect.name"], &schema["connect.parameters"]) {
                Some(logical) => Type::Connect(logical, self.push(plain)),
                None => plain,
            }
        })
    }
}

fn logical_type(plain: &Type, schema: &Json) -> Option<Type> {
    let decimal = |size| {
        let precision = u32::try_from(schema["precision"].as_u64()?).ok()?;
        let scale = schema.get("scale").map_or(Some(0), Json::as_i64)?;
        (precision > 0 && (0..=precision.into()).contains(&scale)).then_some(Type::Decimal { precision, scale, size })
    };
    Some(match (schema["logicalType"].as_str()?, plain) {
        ("decimal", Type::Bytes) => decimal(None)?,
        ("decimal", Type::Fixed(size)) => decimal(Some(*size))?,
        ("big-decimal", Type::Bytes) => Type::BigDecimal,
        ("uuid", Type::Fixed(16)) => Type::BinaryUuid,
        ("date", Type::Int) => Type::Date,
        ("timestamp-millis" | "local-timestamp-millis", Type::Long) => Type::Timestamp(1_000_000),
        ("timestamp-micros" | "local-timestamp-micros", Type::Long) => Type::Timestamp(1_000),
        ("timestamp-nanos" | "local-timestamp-nanos", Type::Long) => Type::Timestamp(1),
        _ => return None,
    })
}
