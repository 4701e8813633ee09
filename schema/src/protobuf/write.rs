use bigdecimal::num_bigint::BigInt;
use prost::encoding::{WireType, encode_key, encode_varint};
use prost_reflect::Kind;
use rillway_record::{DataError, Value, json, time};

use super::{Field, Message, Protobuf, Repeats, StandsFor, Type};
use crate::numbers::{days, float, narrow_float, unscaled_bytes, whole};
use crate::values::{bytes_of, check_known, deeper, to_write, unfit};

fn zigzag(number: i64) -> u64 {
    (number << 1 ^ number >> 63) as u64
}

/// Puts the length in front of what `write` appends.
fn counted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> Result<(), DataError>) -> Result<(), DataError> {
    let start = out.len();
    write(out)?;
    let end = out.len();
    encode_varint((end - start) as u64, out);
    let prefix = out.len() - end;
    out[start..].rotate_right(prefix);
    Ok(())
}

impl Protobuf {
    /// `framed` says that a schema id precedes it, so that it must say which message it is.
    pub fn encode(&self, value: &Value, framed: bool, out: &mut Vec<u8>) -> Result<(), DataError> {
        if framed {
            let indexes = if self.indexes == [0] { &[][..] } else { &self.indexes };
            [indexes.len() as i64].iter().chain(indexes).for_each(|number| encode_varint(zigzag(*number), out));
        }
        match value {
            Value::Object(object) if let Some(bytes) = object.binary(self.fingerprint) => {
                if self.has_required {
                    // Reading lets a record lack one, and other readers do not.
                    self.write_message(&self.all[self.root], value, 0, &mut Vec::new())?;
                }
                out.extend_from_slice(bytes);
            }
            _ => self.write_message(&self.all[self.root], value, 0, out)?,
        }
        Ok(())
    }

    fn write_message(
        &self,
        message: &Message,
        value: &Value,
        depth: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), DataError> {
        let parts: Vec<Value> = match (message.stands_for, value) {
            (StandsFor::Object | StandsFor::Date | StandsFor::Timestamp, Value::Object(object)) => {
                return object.with_fields(|names, values| {
                    check_known(names, values, &message.names, &message.name)?;
                    let given =
                        |name| names.iter().position(|known| known == name).map_or(&Value::Null, |at| &values[at]);
                    self.write_fields(message, message.names.iter().map(given), depth, out)
                });
            }
            (StandsFor::Object | StandsFor::VariableScaleDecimal, _) => {
                return Err(unfit(value, &format!("a message `{}`", message.name)));
            }
            (StandsFor::ItsValue, _) => vec![value.clone()],
            (StandsFor::Timestamp, _) => {
                let nanos = time::exact_time(value)?;
                [nanos.div_euclid(1_000_000_000), nanos.rem_euclid(1_000_000_000)]
                    .map(|part| Value::Int(part as i64))
                    .into()
            }
            (StandsFor::Decimal, _) => {
                let (units, scale) = unscaled_bytes(value, None, u32::MAX)?;
                let digits = BigInt::from_signed_bytes_be(&units).magnitude().to_string().len() as i64;
                vec![Value::Bytes(units.into()), digits.into(), scale.into()]
            }
            (StandsFor::Date, _) => {
                let parts: Option<Vec<_>> =
                    time::format_date(days(value)?).split('-').map(|it| it.parse().ok().map(Value::Int)).collect();
                parts.filter(|parts| parts.len() == 3).ok_or_else(|| unfit(value, "a date of the years 1 to 9999"))?
            }
        };
        self.write_fields(message, parts.iter(), depth, out)
    }

    fn write_fields<'a>(
        &self,
        message: &Message,
        values: impl Iterator<Item = &'a Value>,
        depth: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), DataError> {
        let mut chosen = Vec::new();
        for ((name, field), value) in message.names.iter().zip(&message.fields).zip(values) {
            if value.is_null() && field.is_required {
                return Err(DataError::new(format_args!("the field `{name}` is required, and it is NULL")));
            } else if value.is_null() {
                continue;
            }
            if let Some(oneof) = &field.oneof {
                if chosen.contains(&oneof) {
                    return Err(DataError::new(format_args!("only one field of the oneof `{oneof}` may have a value")));
                }
                chosen.push(oneof);
            }
            self.write_field(field, to_write(value), deeper(depth)?, out)
                .map_err(|error| error.within(format_args!("the field `{name}`")))?;
        }
        Ok(())
    }

    fn write_field(&self, field: &Field, value: &Value, depth: usize, out: &mut Vec<u8>) -> Result<(), DataError> {
        let tagged = |value: &Value, out: &mut Vec<u8>| {
            encode_key(field.number, field.of.wire_type(), out);
            self.write_value(&field.of, value, depth, out)
        };
        match (field.repeats, value, &field.of) {
            // As other writers do, so that equal keys go to equal partitions.
            (Repeats::No, ..) if !field.absent.is_null() && *value == field.absent => Ok(()),
            (Repeats::No, ..) => tagged(value, out),
            (Repeats::List { packed: true }, Value::List(items), _) if !items.is_empty() => {
                encode_key(field.number, WireType::LengthDelimited, out);
                counted(out, |out| items.iter().try_for_each(|item| self.write_value(&field.of, item, depth, out)))
            }
            (Repeats::List { .. }, Value::List(items), _) => items.iter().try_for_each(|item| tagged(item, out)),
            (Repeats::Map, Value::Object(object), Type::Message(entry)) => {
                let entry = &self.all[*entry];
                object.entries()?.into_iter().try_for_each(|(key, value)| {
                    let is_text = matches!(entry.fields[0].of, Type::Scalar(Kind::String));
                    let key = if is_text { key.into() } else { json::parse(&key).unwrap_or(key.into()) };
                    encode_key(field.number, WireType::LengthDelimited, out);
                    counted(out, |out| self.write_fields(entry, [key, value].iter(), depth, out))
                })
            }
            (Repeats::List { .. }, ..) => Err(unfit(value, "a list")),
            (Repeats::Map, ..) => Err(unfit(value, "a map")),
        }
    }

    fn write_value(&self, of: &Type, value: &Value, depth: usize, out: &mut Vec<u8>) -> Result<(), DataError> {
        let mut append = |bytes: &[u8]| {
            encode_varint(bytes.len() as u64, out);
            out.extend_from_slice(bytes);
        };
        match (of, value) {
            (Type::Message(index), _) => counted(out, |out| self.write_message(&self.all[*index], value, depth, out))?,
            (Type::Enum(choices), Value::Text(text)) => match choices.iter().find(|(_, name)| name == text) {
                Some((number, _)) => encode_varint(*number as u64, out),
                None => {
                    return Err(unfit(
                        value,
                        &format!("one of {}", Vec::from_iter(choices.iter().map(|it| &*it.1)).join(", ")),
                    ));
                }
            },
            (Type::Enum(_) | Type::Scalar(Kind::Int32), _) => {
                encode_varint(whole::<i32>(value, "an int32")? as u64, out)
            }
            (Type::Scalar(kind), _) => match (kind, value) {
                (Kind::Int64, _) => encode_varint(whole::<i64>(value, "an int64")? as u64, out),
                (Kind::Uint32, _) => encode_varint(whole::<u32>(value, "a uint32")?.into(), out),
                (Kind::Uint64, _) => encode_varint(whole(value, "a uint64")?, out),
                (Kind::Sint32, _) => encode_varint(zigzag(whole::<i32>(value, "a sint32")?.into()), out),
                (Kind::Sint64, _) => encode_varint(zigzag(whole(value, "a sint64")?), out),
                (Kind::Fixed32, _) => out.extend(whole::<u32>(value, "a fixed32")?.to_le_bytes()),
                (Kind::Fixed64, _) => out.extend(whole::<u64>(value, "a fixed64")?.to_le_bytes()),
                (Kind::Sfixed32, _) => out.extend(whole::<i32>(value, "an sfixed32")?.to_le_bytes()),
                (Kind::Sfixed64, _) => out.extend(whole::<i64>(value, "an sfixed64")?.to_le_bytes()),
                (Kind::Float, _) => out.extend(narrow_float(value)?.to_le_bytes()),
                (Kind::Double, _) => out.extend(float(value)?.to_le_bytes()),
                (Kind::Bool, Value::Bool(flag)) => out.push((*flag).into()),
                (Kind::Bool, _) => return Err(unfit(value, "a bool")),
                (Kind::String, Value::Text(text)) => append(text.as_bytes()),
                (Kind::String, Value::Timestamp(_) | Value::FineTimestamp(..) | Value::Date(_)) => {
                    append(value.to_string().as_bytes())
                }
                (Kind::String, _) => return Err(unfit(value, "a string")),
                _ => append(&bytes_of(value)?),
            },
        }
        Ok(())
    }
}
