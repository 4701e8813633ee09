//! Converts between the values of a script's types and those that a function sees.

use rillway_expr::Answer;
use rillway_record::time::MILLIS_PER_DAY;
use rillway_record::{DataError, Object, Value};
use rillway_schema::Type;

/// A script holds timestamps and dates as integers.
pub fn argument(of: &Type, value: &Value) -> Answer {
    map_scalars(of, value, &|of, value| match (of, value) {
        (Type::Timestamp, Value::Int(millis)) => Ok(Value::Timestamp(*millis)),
        (Type::Date, Value::Int(days)) => Ok(Value::Date(*days as i32)),
        _ => Ok(value.clone()),
    })
}

/// Unlike a column of a topic, a result does not become one of another kind.
pub fn result(of: &Type, value: &Value) -> Answer {
    let checked = map_scalars(of, value, &|of, value| {
        let fits = match (of, value.plain()) {
            (Type::Timestamp, Value::Date(days)) => return Ok(Value::Timestamp(i64::from(*days) * MILLIS_PER_DAY)),
            (_, Value::Date(_)) => matches!(of, Type::Date | Type::String),
            (_, Value::Timestamp(_) | Value::FineTimestamp(..)) => matches!(of, Type::Timestamp | Type::String),
            (_, Value::Bytes(_)) => *of == Type::Bytes,
            (Type::String, Value::List(_) | Value::Object(_)) => false,
            _ => true,
        };
        if fits {
            Ok(value.clone())
        } else {
            Err(DataError::new(format_args!("{} is not of the type {of}", value.describe())))
        }
    });
    checked.and_then(|value| of.conform(value)).map_err(|error| error.within("its result"))
}

fn map_scalars(of: &Type, value: &Value, map: &dyn Fn(&Type, &Value) -> Answer) -> Answer {
    match (of, value) {
        (Type::Array(of), Value::List(items)) => {
            items.iter().map(|item| map_scalars(of, item, map)).collect::<Result<_, _>>().map(Value::List)
        }
        (Type::Map(_) | Type::Struct(_), Value::Object(object)) => {
            let type_of = |name: &str| match of {
                Type::Map(of) => Some(&**of),
                Type::Struct(fields) => fields.iter().find(|it| it.name.eq_ignore_ascii_case(name)).map(|it| &it.of),
                _ => None,
            };
            let entries = object.entries()?.into_iter().map(|(name, field)| {
                type_of(&name).map_or(Ok(field.clone()), |of| map_scalars(of, &field, map)).map(|field| (name, field))
            });
            entries.collect::<Result<Object, _>>().map(Value::from)
        }
        _ => map(of, value),
    }
}
