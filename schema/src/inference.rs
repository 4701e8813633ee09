//! The SQL type of the records that a schema describes. Names are upper-cased, as ksqlDB does.

use rillway_record::{DataError, Decimal};
use serde_json::Value as Json;

use crate::types::{Column, Type};

const MAX_DEPTH: usize = 20;
const MAX_PARTS: usize = 2000;

pub(crate) type Inferred = Result<Type, DataError>;

/// Bounds a walk through a schema, which may contain itself.
#[derive(Default)]
pub(crate) struct Walk {
    depth: usize,
    parts: usize,
}

pub(crate) fn untypable(what: &str) -> DataError {
    DataError::new(format_args!("no SQL type fits {what}"))
}

pub(crate) fn decimal(precision: u32, scale: i64) -> Inferred {
    let scale =
        u32::try_from(scale).ok().filter(|scale| *scale <= precision && (1..=Decimal::MAX_DIGITS).contains(&precision));
    scale.map(|scale| Type::Decimal { precision, scale }).ok_or_else(|| untypable("a decimal of this size"))
}

impl Walk {
    pub fn within(&mut self, part: impl FnOnce(&mut Self) -> Inferred) -> Inferred {
        (self.depth, self.parts) = (self.depth + 1, self.parts + 1);
        if self.depth > MAX_DEPTH || self.parts > MAX_PARTS {
            return Err(untypable(&format!(
                "a schema of over {MAX_DEPTH} levels or {MAX_PARTS} parts, or one that contains itself"
            )));
        }
        let of = part(self);
        self.depth -= 1;
        of
    }

    pub fn fields<'a, T>(
        &mut self,
        fields: impl Iterator<Item = (&'a str, T)>,
        of: impl Fn(T, &mut Self) -> Inferred,
    ) -> Inferred {
        let is_outermost = self.depth == 0;
        let column = |(name, field): (&str, T)| match self.within(|walk| of(field, walk)) {
            Ok(of) => Ok(Column::new(name.to_uppercase(), of)),
            Err(error) if is_outermost => Err(error.within(format_args!("the field `{name}`"))),
            Err(error) => Err(error),
        };
        fields.map(column).collect::<Result<_, _>>().map(Type::Struct)
    }
}

pub(crate) fn of_json_schema(schema: &Json, walk: &mut Walk) -> Inferred {
    let choices = ["oneOf", "anyOf"].iter().find_map(|key| schema[key].as_array());
    if let Some(choices) = choices {
        return match Vec::from_iter(choices.iter().filter(|choice| choice["type"] != "null"))[..] {
            [only] => walk.within(|walk| of_json_schema(only, walk)),
            _ => Err(untypable("a choice of several types")),
        };
    }
    let names = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    let title = schema["title"].as_str().and_then(|title| title.strip_prefix("org.apache.kafka.connect.data."));
    let parameter = |name| schema["connect.parameters"][name].as_str().and_then(|digits| digits.parse::<u32>().ok());
    Ok(match (&Vec::from_iter(names.iter().filter_map(Json::as_str).filter(|name| *name != "null"))[..], title) {
        (_, Some("Timestamp")) => Type::Timestamp,
        (_, Some("Date")) => Type::Date,
        (_, Some("Time")) => Type::Time,
        (_, Some("Decimal")) => {
            decimal(parameter("connect.decimal.precision").unwrap_or(0), parameter("scale").unwrap_or(0).into())?
        }
        (["boolean"], _) => Type::Boolean,
        (["integer"], _) if schema["connect.type"].as_str().is_some_and(|bits| bits != "int64") => Type::Int,
        (["integer"], _) => Type::BigInt,
        (["number"], _) => Type::Double,
        (["string"], _) if schema["connect.type"] == "bytes" => Type::Bytes,
        (["string"], _) => Type::String,
        (["array"], _) => Type::array(walk.within(|walk| of_json_schema(&schema["items"], walk))?),
        (["object"], _) => match schema["properties"].as_object() {
            Some(properties) => {
                let mut fields = Vec::from_iter(properties.iter().map(|(name, field)| (name.as_str(), field)));
                fields.sort_by_key(|(_, field)| field["connect.index"].as_u64());
                walk.fields(fields.into_iter(), of_json_schema)?
            }
            None => Type::map(walk.within(|walk| of_json_schema(&schema["additionalProperties"], walk))?),
        },
        _ => return Err(untypable("a part that does not name one `type`")),
    })
}
