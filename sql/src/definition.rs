//! Makes a stream or table of a `CREATE` statement: its columns, and the properties after `WITH`.

use rillway_plan::Mistake;
use rillway_record::time::MAX_DURATION;
use rillway_record::{WindowKind, check_topic, did_you_mean};
use rillway_schema::{Column, Columns, Encoding, ProtobufNulls, Type};

use crate::catalog::{Relation, Timestamp, is_reserved};
use crate::options::{Options, choice, encoding, flag};
use crate::registry::{self, ReadFile, has_subjects};
use crate::syntax::ast::{Constraint, Create, Kind, Name, unit_millis};

#[rustfmt::skip]
const PROPERTIES: [&str; 19] = [
    "KAFKA_TOPIC", "FORMAT", "KEY_FORMAT", "VALUE_FORMAT", "KEY_DELIMITER", "VALUE_DELIMITER", "WRAP_SINGLE_VALUE",
    "KEY_SCHEMA_FULL_NAME", "VALUE_SCHEMA_FULL_NAME", "VALUE_AVRO_SCHEMA_FULL_NAME", "KEY_PROTOBUF_NULLABLE_REPRESENTATION",
    "VALUE_PROTOBUF_NULLABLE_REPRESENTATION", "TIMESTAMP", "TIMESTAMP_FORMAT", "WINDOW_TYPE", "WINDOW_SIZE", "PARTITIONS",
    "REPLICAS", "RETENTION_MS",
];

/// They set up a topic, and say nothing about its records.
pub const OF_TOPICS: [&str; 3] = ["PARTITIONS", "REPLICAS", "RETENTION_MS"];

/// What a query gives.
#[derive(Debug, Clone, PartialEq)]
pub struct Shape {
    pub kind: Kind,
    pub keys: Vec<Column>,
    pub values: Vec<Column>,
    pub window: Option<WindowKind>,
    /// `PARTITION BY NULL` has taken its key away.
    pub drops_key: bool,
    /// A column of the value can be NULL.
    pub has_nulls: bool,
}

struct Definition<'a> {
    create: &'a Create,
    options: &'a Options,
}

/// A stream or table over a topic that exists.
pub fn declared(create: &Create, options: &Options, read: ReadFile<'_>) -> Result<Relation, Mistake> {
    let definition = Definition::new(create, options)?;
    let (mut keys, mut values, mut headers) = (Vec::new(), Vec::new(), Vec::<(Column, Option<String>)>::new());
    for (index, element) in create.elements.iter().enumerate() {
        let column = element.it.column.clone();
        let is_taken = create.elements[..index].iter().any(|earlier| earlier.it.column.name == column.name);
        let all_headers =
            Type::array(Type::Struct(vec![Column::new("KEY", Type::String), Column::new("VALUE", Type::Bytes)]));
        let flaw = match (&element.it.constraint, create.kind) {
            _ if is_reserved(&column.name) => format!("every row has `{}`, so it cannot be declared", column.name),
            _ if is_taken => format!("the column `{}` is declared twice", column.name),
            (Constraint::Key, Kind::Table) => "a table has a PRIMARY KEY, not a KEY".into(),
            (Constraint::PrimaryKey, Kind::Stream) => "a stream has a KEY, not a PRIMARY KEY".into(),
            (Constraint::Header(None), _) if column.of != all_headers => {
                format!("a HEADERS column must be {all_headers}")
            }
            (Constraint::Header(Some(_)), _) if column.of != Type::Bytes => "a HEADER column must be BYTES".into(),
            (constraint, _) => {
                match constraint {
                    Constraint::None => values.push(column),
                    Constraint::Header(name) => headers.push((column, name.clone())),
                    _ => keys.push(column),
                }
                continue;
            }
        };
        return Err(element.mistake(flaw));
    }
    let encodings = definition.encodings([options.key_format.or(Some(Encoding::Kafka)), options.value_format])?;
    let window = definition.window()?;
    let topic = definition
        .get("KAFKA_TOPIC")
        .ok_or_else(|| create.name.mistake("name its topic: WITH (KAFKA_TOPIC = '...')"))?;
    let mut is_bare = false;
    if values.is_empty() && has_subjects(encodings[1]) {
        (values, is_bare) = registry::columns(&topic.it, false, encodings[1], read)?;
        if keys.is_empty() && has_subjects(encodings[0]) {
            keys = registry::columns(&topic.it, true, encodings[0], read)?.0;
        }
        values.retain(|value| {
            !is_reserved(&value.name)
                && keys.iter().chain(headers.iter().map(|it| &it.0)).all(|other| other.name != value.name)
        });
    }
    let flaw = match create.kind {
        _ if keys.is_empty() && values.is_empty() => {
            Some("declare its columns; only AVRO, JSON_SR and PROTOBUF have theirs in a registry")
        }
        Kind::Table if keys.is_empty() => Some("a table needs a PRIMARY KEY column"),
        _ if window.is_some() && keys.is_empty() => Some("windows are part of a key, so it needs a KEY column"),
        _ => None,
    };
    flaw.map_or(Ok(()), |flaw| Err(create.name.mistake(flaw)))?;
    let mut relation = definition
        .relation(Shape { kind: create.kind, keys, values, window, drops_key: false, has_nulls: true }, encodings)?;
    relation.value.is_bare |= is_bare;
    definition.checked(Relation { headers, ..relation })
}

/// The stream or table that a query fills. It has the formats of the query's first source unless it names others.
pub fn derived(create: &Create, shape: Shape, source: &Relation, options: &Options) -> Result<Relation, Mistake> {
    let definition = Definition::new(create, options)?;
    if shape.kind != create.kind {
        return Err(create.name.mistake(format_args!("the query gives a {0}, so write CREATE {0}", shape.kind)));
    } else if let Some(name) = definition.get("WINDOW_TYPE").or(definition.get("WINDOW_SIZE")) {
        return Err(name.mistake("the query decides whether its keys have windows"));
    }
    let inherited = match source.key.encoding {
        _ if shape.drops_key => Encoding::None,
        Encoding::None if !shape.keys.is_empty() => options.key_format.unwrap_or(Encoding::Kafka),
        other => other,
    };
    let encodings = definition.encodings([Some(inherited), Some(source.value.encoding)])?;
    if shape.drops_key && encodings[0] != Encoding::None {
        return Err(create.name.mistake("PARTITION BY NULL leaves no key, so its KEY_FORMAT can only be NONE"));
    }
    definition.checked(Relation { is_derived: true, ..definition.relation(shape, encodings)? })
}

impl<'a> Definition<'a> {
    fn new(create: &'a Create, options: &'a Options) -> Result<Self, Mistake> {
        for (index, (name, value)) in create.properties.iter().enumerate() {
            if !PROPERTIES.contains(&name.it.as_str()) {
                return Err(name.mistake(format_args!(
                    "the property `{}` is not supported{}",
                    name.it,
                    did_you_mean(&name.it, PROPERTIES)
                )));
            } else if create.properties[..index].iter().any(|(earlier, _)| earlier == name) {
                return Err(name.mistake(format_args!("`{}` is given twice", name.it)));
            } else if OF_TOPICS.contains(&name.it.as_str()) && value.it.parse::<i64>().is_err() {
                return Err(value.mistake("expected a whole number"));
            }
        }
        Ok(Self { create, options })
    }

    fn get(&self, property: &str) -> Option<&'a Name> {
        self.create.properties.iter().find(|(name, _)| name.it == property).map(|(_, value)| value)
    }

    /// Those of the key and of the value.
    fn encodings(&self, defaults: [Option<Encoding>; 2]) -> Result<[Encoding; 2], Mistake> {
        Ok([self.encoding("KEY", defaults[0])?, self.encoding("VALUE", defaults[1])?])
    }

    fn encoding(&self, part: &str, default: Option<Encoding>) -> Result<Encoding, Mistake> {
        let own = |property| self.get(&format!("{part}_{property}"));
        if let Some((_, both)) = own("FORMAT").zip(self.get("FORMAT")) {
            return Err(both.mistake(format_args!("FORMAT sets both formats, so it cannot stand beside {part}_FORMAT")));
        }
        let named = own("FORMAT").or(self.get("FORMAT")).map(encoding).transpose()?;
        // The same format keeps its delimiter and the like.
        let chosen = default.filter(|default| named.is_none_or(|named| named.name() == default.name())).or(named);
        let mut chosen =
            chosen.ok_or_else(|| self.create.name.mistake("name its format: WITH (VALUE_FORMAT = 'JSON')"))?;
        if let Some(value) = own("DELIMITER") {
            let Encoding::Delimited(delimiter) = &mut chosen else {
                return Err(value.mistake("only the format DELIMITED has a delimiter"));
            };
            *delimiter = match (value.it.as_str(), value.it.parse::<char>()) {
                ("SPACE", _) => ' ',
                ("TAB", _) => '\t',
                (_, Ok(c)) if !c.is_whitespace() && c != '"' => c,
                _ => return Err(value.mistake("a delimiter is 'SPACE', 'TAB', or one character other than `\"`")),
            };
        }
        if let Some(value) = own("PROTOBUF_NULLABLE_REPRESENTATION") {
            let Encoding::Protobuf { nulls, .. } = &mut chosen else {
                return Err(value.mistake("this is only for Protobuf"));
            };
            *nulls = choice(
                value,
                "representation",
                &[("OPTIONAL", ProtobufNulls::Optional), ("WRAPPER", ProtobufNulls::Wrapper)],
            )?;
        }
        Ok(chosen)
    }

    fn window(&self) -> Result<Option<WindowKind>, Mistake> {
        let kinds = [("SESSION", true), ("TUMBLING", false), ("HOPPING", false)];
        let is_session = self.get("WINDOW_TYPE").map(|kind| choice(kind, "kind of window", &kinds)).transpose()?;
        match (is_session, self.get("WINDOW_SIZE")) {
            (None, None) => Ok(None),
            (Some(true), None) => Ok(Some(WindowKind::Session)),
            (Some(false), None) => {
                Err(self.create.name.mistake("its keys do not tell their windows' size, so it needs WINDOW_SIZE"))
            }
            (Some(false), Some(size)) => {
                let millis = size
                    .it
                    .trim()
                    .split_once(' ')
                    .and_then(|(count, unit)| count.parse::<i64>().ok()?.checked_mul(unit_millis(unit.trim())?));
                let millis = millis.filter(|millis| (1..=MAX_DURATION.as_millis() as i64).contains(millis));
                Ok(Some(WindowKind::Time {
                    size: millis.ok_or_else(|| size.mistake("expected a size such as '30 SECONDS'"))?,
                }))
            }
            (_, Some(size)) => Err(size.mistake("only TUMBLING and HOPPING windows have a size")),
        }
    }

    fn schema_name(&self, properties: &[&str], encoding: Encoding) -> Result<Option<String>, Mistake> {
        match properties.iter().find_map(|property| self.get(property)) {
            Some(name) if !matches!(encoding, Encoding::Avro | Encoding::Protobuf { .. }) => {
                Err(name.mistake("only Avro and Protobuf name their schemas"))
            }
            Some(name) if name.it.trim().is_empty() => Err(name.mistake("the name is empty")),
            name => Ok(name.map(|name| name.it.clone())),
        }
    }

    fn is_value_bare(&self, encoding: Encoding, columns: usize) -> Result<bool, Mistake> {
        let can_choose = matches!(encoding, Encoding::Json | Encoding::JsonSchema | Encoding::Avro);
        let Some(value) = self.get("WRAP_SINGLE_VALUE") else {
            return Ok(encoding == Encoding::Kafka
                || (can_choose && columns == 1 && self.options.wraps_single_values == Some(false)));
        };
        match flag(value)? {
            _ if columns != 1 => Err(value.mistake("WRAP_SINGLE_VALUE is for a value of one column")),
            wraps if can_choose || wraps == matches!(encoding, Encoding::Protobuf { .. }) => {
                Ok(!wraps && !matches!(encoding, Encoding::Delimited(_)))
            }
            wraps => Err(value.mistake(format_args!(
                "the format {} {} wraps a value",
                encoding.name(),
                if wraps { "never" } else { "always" }
            ))),
        }
    }

    fn relation(&self, shape: Shape, [of_key, of_value]: [Encoding; 2]) -> Result<Relation, Mistake> {
        let Create { name, is_read_only, .. } = self.create;
        if let Some(column) = shape.keys.iter().find(|column| column.of.has(&|of| matches!(of, Type::Map(_)))) {
            return Err(
                name.mistake(format_args!("`{}` cannot be a key, as a map's entries have no fixed order", column.name))
            );
        } else if (of_key == Encoding::None && !shape.keys.is_empty())
            || (of_value == Encoding::None && !shape.values.is_empty())
        {
            return Err(name.mistake("the format NONE holds no columns"));
        }
        let topic = self
            .get("KAFKA_TOPIC")
            .cloned()
            .unwrap_or_else(|| Name::new(self.options.topic_prefix.clone() + &name.it, name.span.clone()));
        check_topic(&topic.it).map_err(|error| topic.mistake(error))?;
        let key = Columns {
            encoding: of_key,
            is_key: true,
            is_bare: of_key == Encoding::Kafka
                || (shape.keys.len() == 1 && !matches!(of_key, Encoding::Delimited(_) | Encoding::Protobuf { .. })),
            schema_name: self.schema_name(&["KEY_SCHEMA_FULL_NAME"], of_key)?,
            columns: shape.keys,
            unread: Vec::new(),
        };
        let value = Columns {
            encoding: of_value,
            is_key: false,
            is_bare: self.is_value_bare(of_value, shape.values.len())?,
            schema_name: self.schema_name(&["VALUE_SCHEMA_FULL_NAME", "VALUE_AVRO_SCHEMA_FULL_NAME"], of_value)?,
            columns: shape.values,
            unread: Vec::new(),
        };
        let pattern = self.get("TIMESTAMP_FORMAT").map(|pattern| pattern.it.clone());
        let column = |name: &Name| {
            name.it.strip_prefix('`').and_then(|it| it.strip_suffix('`')).map_or(name.it.to_uppercase(), str::to_owned)
        };
        Ok(Relation {
            name: name.it.clone(),
            kind: shape.kind,
            topic: topic.it,
            key,
            value,
            headers: Vec::new(),
            window: shape.window,
            timestamp: self.get("TIMESTAMP").map(|name| Timestamp { column: column(name), pattern }),
            is_read_only: *is_read_only,
            is_derived: false,
        })
    }

    fn checked(&self, relation: Relation) -> Result<Relation, Mistake> {
        relation.formats().map_err(|mistake| mistake.or_at(Some(&self.create.name.span)))?;
        let Some((Timestamp { column, pattern }, written)) = relation.timestamp.as_ref().zip(self.get("TIMESTAMP"))
        else {
            return self
                .get("TIMESTAMP_FORMAT")
                .map_or(Ok(relation), |it| Err(it.mistake("name its column too, with TIMESTAMP")));
        };
        let all = || relation.key.columns.iter().chain(&relation.value.columns);
        let flaw = match (all().find(|it| it.name == *column).map(|it| &it.of), pattern) {
            (Some(Type::BigInt | Type::Timestamp), None) | (Some(Type::String), Some(_)) => return Ok(relation),
            (None, _) => {
                format!("there is no column `{column}`{}", did_you_mean(column, all().map(|it| it.name.as_str())))
            }
            (Some(Type::String), None) => "a STRING needs TIMESTAMP_FORMAT to be read as a time".into(),
            (Some(of), None) => format!("a time is a BIGINT, a TIMESTAMP or a STRING, not {of}"),
            (Some(of), Some(_)) => format!("TIMESTAMP_FORMAT is for a STRING, not for {of}"),
        };
        Err(written.mistake(flaw))
    }
}
