//! Gives fields' defaults their types. A schema has them as JSON, in the terms of the types that logical types are made of.

use rillway_record::{DataError, Object, Value};
use serde_json::Value as Json;
use uuid::Uuid;

use super::parse::invalid;
use super::{Type, read};
use crate::numbers::read_decimal;
use crate::values::deeper;

/// A default takes in those of the fields that it leaves out, so a short schema could describe any number of values.
const MAX_VALUES: usize = 1_000_000;

struct Defaults<'a> {
    types: &'a [Type],
    applies_connect: bool,
    values: usize,
}

/// A default that does not fit its field counts as none.
pub(super) fn with_defaults(types: &[Type], applies_connect: bool) -> Result<Vec<Type>, DataError> {
    let (mut typed, mut defaults) = (types.to_vec(), Defaults { types, applies_connect, values: 0 });
    for of in &mut typed {
        let Type::Record(record) = of else { continue };
        for field in &mut record.fields {
            field.default = field.written_default.as_ref().and_then(|json| defaults.value(field.of, json, 0));
        }
    }
    if defaults.values > MAX_VALUES {
        return Err(invalid(format_args!("its defaults come to over {MAX_VALUES} values")));
    }
    Ok(typed)
}

impl Defaults<'_> {
    fn value(&mut self, of: usize, json: &Json, depth: usize) -> Option<Value> {
        self.values += 1;
        let depth = deeper(depth).ok().filter(|_| self.values <= MAX_VALUES)?;
        let bytes = || json.as_str()?.chars().map(|byte| u8::try_from(byte).ok()).collect::<Option<Vec<_>>>();
        let int = || i32::try_from(json.as_i64()?).ok();
        Some(match &self.types[of] {
            Type::Null => json.as_null().map(|()| Value::Null)?,
            Type::Given(value) => value.clone(),
            Type::Boolean => json.as_bool()?.into(),
            Type::Int => int()?.into(),
            Type::Long => json.as_i64()?.into(),
            // JSON has no number for NaN and the infinities.
            Type::Float | Type::Double => json.as_f64().or_else(|| json.as_str()?.parse().ok())?.into(),
            Type::String => json.as_str()?.into(),
            Type::Enum(symbols) => symbols.iter().find(|symbol| json == symbol.as_str())?.clone().into(),
            Type::Bytes => Value::Bytes(bytes()?.into()),
            Type::Fixed(size) => Value::Bytes(bytes().filter(|bytes| bytes.len() == *size)?.into()),
            Type::Decimal { scale, .. } => read_decimal(&bytes()?, *scale).ok()?,
            Type::BigDecimal => read::big_decimal(&bytes()?).ok()?,
            Type::BinaryUuid => Uuid::from_slice(&bytes()?).ok()?.to_string().into(),
            Type::Date => Value::Date(int()?),
            Type::Timestamp(unit) => Value::of_nanos(i128::from(json.as_i64()?) * unit)?,
            Type::Connect(logical, plain) if self.applies_connect => {
                logical.read(self.value(*plain, json, depth)?).ok()?
            }
            Type::Connect(_, plain) => self.value(*plain, json, depth)?,
            Type::Union(branches) => branches.iter().find_map(|branch| self.value(*branch, json, depth))?,
            Type::Array(item) => {
                json.as_array()?.iter().map(|it| self.value(*item, it, depth)).collect::<Option<Vec<_>>>()?.into()
            }
            Type::Map(item) => {
                let entries = json.as_object()?.iter().map(|(name, it)| Some((name, self.value(*item, it, depth)?)));
                entries.collect::<Option<Object>>()?.into()
            }
            Type::Record(record) => {
                let given = json.as_object()?;
                let values = record.names.iter().zip(&record.fields).map(|(name, field)| {
                    self.value(field.of, given.get(name.as_str()).or(field.written_default.as_deref())?, depth)
                });
                Object::of_values(record.names.clone(), values.collect::<Option<_>>()?).into()
            }
        })
    }
}
