use std::sync::Arc;

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost_reflect::Kind;
use rillway_record::time::{self, MILLIS_PER_DAY};
use rillway_record::{
    DataError, Encoding, FieldNames, FieldValues, MAX_NESTING, MAX_RECORD_BYTES, Object, Text, Value,
};

use super::{Field, File, Message, Protobuf, Repeats, StandsFor, Type};
use crate::numbers::{read_decimal, read_time};
use crate::values::{VALUES_PER_BYTE, deeper};

fn invalid(what: impl std::fmt::Display) -> DataError {
    DataError::new(format_args!("not valid Protobuf for its schema: {what}"))
}

fn unzigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}

#[inline]
fn varint(bytes: &mut &[u8]) -> Result<u64, DataError> {
    decode_varint(bytes).map_err(|_| invalid("it ends within a number"))
}

#[inline]
fn take<'a>(bytes: &mut &'a [u8], count: u64) -> Result<&'a [u8], DataError> {
    bytes.split_off(..count as usize).ok_or_else(|| invalid("it ends too early"))
}

fn fixed<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], DataError> {
    Ok(take(bytes, N as u64)?.try_into().expect("so many were taken"))
}

#[inline]
fn counted<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8], DataError> {
    varint(bytes).and_then(|count| take(bytes, count))
}

/// A number that the schema has no name for stays a number.
pub(super) fn symbol(choices: &[(i32, Text)], number: i32) -> Value {
    choices.iter().find(|(known, _)| *known == number).map_or(number.into(), |(_, name)| name.clone().into())
}

impl File {
    /// Takes the indexes that follow a schema id.
    #[inline]
    pub fn indexed(&self, bytes: &mut &[u8]) -> Result<&Arc<Protobuf>, DataError> {
        let found = match unzigzag(varint(bytes)?) {
            0 => self.own.first(),
            count if (1..=MAX_NESTING as i64).contains(&count) => {
                let indexes = (0..count).map(|_| varint(bytes).map(unzigzag)).collect::<Result<Vec<_>, _>>()?;
                self.own.iter().find(|message| message.indexes == indexes)
            }
            _ => None,
        };
        found.ok_or_else(|| invalid("it names a message that the schema does not have"))
    }
}

impl Encoding for Protobuf {
    fn read_all(&self, bytes: &[u8]) -> Result<(FieldNames, FieldValues), DataError> {
        let message = &self.all[self.root];
        Ok((message.names.clone(), self.decoder(bytes).all_fields(message, bytes, 1)?))
    }

    fn fingerprint(&self) -> Option<[u8; 32]> {
        Some(self.fingerprint)
    }
}

/// The occurrences of a field that only make its value together.
enum Pieces {
    Items(Vec<Value>),
    /// A message that occurs twice is the merge of both.
    Bytes(Vec<u8>),
}

/// Reads one record.
struct Decoder<'a> {
    all: &'a [Message],
    /// An empty message takes two bytes, and yet has a value for each field of its schema.
    values_left: usize,
}

impl Protobuf {
    #[inline]
    pub fn decode(self: &Arc<Self>, bytes: &[u8], wanted: &FieldNames) -> Result<Value, DataError> {
        let message = &self.all[self.root];
        if message.stands_for != StandsFor::Object {
            return self.decoder(bytes).message(message, bytes, 0);
        }
        let slot_of = |field: usize| wanted.iter().position(|name| *name == message.names[field]);
        let values = self.decoder(bytes).fields(message, bytes, wanted.len(), slot_of, 1)?;
        Ok(Object::from_binary(self.clone(), bytes, wanted.clone(), values).into())
    }

    #[inline]
    fn decoder(&self, bytes: &[u8]) -> Decoder<'_> {
        // It is usual to leave most fields out, so a short record may have as many values as a long one.
        Decoder { all: &self.all, values_left: bytes.len().max(MAX_RECORD_BYTES) * VALUES_PER_BYTE }
    }
}

impl Decoder<'_> {
    fn all_fields(&mut self, message: &Message, bytes: &[u8], depth: usize) -> Result<FieldValues, DataError> {
        let too_many = || DataError::new("its messages have too many fields in all, counting those that are left out");
        self.values_left = self.values_left.checked_sub(message.fields.len()).ok_or_else(too_many)?;
        self.fields(message, bytes, message.fields.len(), Some, depth)
    }

    /// Decodes the fields to which `slot_of` gives a place among so many `slots`.
    #[inline]
    fn fields(
        &mut self,
        message: &Message,
        mut bytes: &[u8],
        slots: usize,
        slot_of: impl Fn(usize) -> Option<usize>,
        depth: usize,
    ) -> Result<FieldValues, DataError> {
        let (mut values, mut pieces) = (FieldValues::from_elem(Value::Null, slots), Vec::<(usize, Pieces)>::new());
        while !bytes.is_empty() {
            let (number, wire) = decode_key(&mut bytes).map_err(|_| invalid("a field's tag is damaged"))?;
            let index = message.fields.iter().position(|field| field.number == number);
            if let Some(oneof) = index.and_then(|index| message.fields[index].oneof.as_ref()) {
                let is_rival =
                    |(other, field): &(usize, &Field)| Some(*other) != index && field.oneof.as_ref() == Some(oneof);
                for (rival, _) in message.fields.iter().enumerate().filter(is_rival) {
                    slot_of(rival).inspect(|slot| values[*slot] = Value::Null);
                    pieces.retain(|(known, _)| *known != rival);
                }
            }
            let Some((index, slot)) = index.and_then(|index| Some((index, slot_of(index)?))) else {
                skip_field(wire, number, &mut bytes, DecodeContext::default())
                    .map_err(|_| invalid("it ends too early"))?;
                continue;
            };
            let field = &message.fields[index];
            let is_packed =
                wire == WireType::LengthDelimited && wire != field.of.wire_type() && field.repeats != Repeats::No;
            if wire != field.of.wire_type() && !is_packed {
                return Err(invalid(format_args!("the field `{}` has another type", message.names[index])));
            } else if field.repeats == Repeats::No && !matches!(field.of, Type::Message(_)) {
                values[slot] = self.value(&field.of, &mut bytes, depth)?;
                continue;
            }
            let at = pieces.iter().position(|(known, _)| *known == index).unwrap_or_else(|| {
                pieces.push((
                    index,
                    if field.repeats == Repeats::No { Pieces::Bytes(vec![]) } else { Pieces::Items(vec![]) },
                ));
                pieces.len() - 1
            });
            match &mut pieces[at].1 {
                Pieces::Bytes(merged) => merged.extend_from_slice(counted(&mut bytes)?),
                Pieces::Items(items) if is_packed => {
                    let mut packed = counted(&mut bytes)?;
                    while !packed.is_empty() {
                        items.push(self.value(&field.of, &mut packed, depth)?);
                    }
                }
                Pieces::Items(items) => items.push(self.value(&field.of, &mut bytes, deeper(depth)?)?),
            }
        }
        for (index, pieces) in pieces {
            values[slot_of(index).expect("only wanted fields are gathered")] =
                self.join(&message.fields[index], pieces, depth)?;
        }
        if values.iter().any(Value::is_null) {
            for (index, field) in message.fields.iter().enumerate() {
                if let Some(slot) = slot_of(index).filter(|slot| values[*slot].is_null()) {
                    values[slot] = field.absent.clone();
                }
            }
        }
        Ok(values)
    }

    fn join(&mut self, field: &Field, pieces: Pieces, depth: usize) -> Result<Value, DataError> {
        match (pieces, &field.of) {
            (Pieces::Items(entries), _) if field.repeats == Repeats::Map => {
                let entry = |entry: &Value| match entry {
                    Value::Object(entry) => {
                        Ok((entry.get("key")?.to_string().into(), entry.get("value")?.into_owned()))
                    }
                    _ => unreachable!("an entry is a message"),
                };
                // Of a repeated key the last counts.
                let entries: std::collections::BTreeMap<Text, Value> =
                    entries.iter().map(entry).collect::<Result<_, DataError>>()?;
                Ok(Object::from_iter(entries).into())
            }
            (Pieces::Items(items), _) => Ok(items.into()),
            (Pieces::Bytes(bytes), Type::Message(index)) => self.message(&self.all[*index], &bytes, depth),
            (Pieces::Bytes(_), _) => unreachable!("only messages are merged"),
        }
    }

    fn message(&mut self, message: &Message, bytes: &[u8], depth: usize) -> Result<Value, DataError> {
        let values = self.all_fields(message, bytes, deeper(depth)?)?;
        match (message.stands_for, &values[..]) {
            (StandsFor::ItsValue, [value]) => Ok(value.clone()),
            (StandsFor::Timestamp, [Value::Int(seconds), Value::Int(nanos)]) => {
                read_time(i128::from(*seconds) * 1_000_000_000 + i128::from(*nanos))
            }
            (StandsFor::Decimal, [Value::Bytes(units), _, Value::Int(scale)])
            | (StandsFor::VariableScaleDecimal, [Value::Int(scale), Value::Bytes(units)]) => {
                read_decimal(units, *scale)
            }
            // One with a part left out is no date, and stays an object.
            (StandsFor::Date, [Value::Int(year), Value::Int(month), Value::Int(day)])
                if let Ok(millis) = time::parse_timestamp(&format!("{year:04}-{month:02}-{day:02}")) =>
            {
                Ok(Value::Date((millis / MILLIS_PER_DAY) as i32))
            }
            _ => Ok(Object::new(message.names.clone(), values).into()),
        }
    }

    #[inline]
    fn value(&mut self, of: &Type, bytes: &mut &[u8], depth: usize) -> Result<Value, DataError> {
        let unsigned =
            |number: u64| number.try_into().map_or_else(|_| Value::BigInt(number.to_string().into()), Value::Int);
        Ok(match of {
            Type::Message(index) => self.message(&self.all[*index], counted(bytes)?, depth)?,
            Type::Enum(choices) => symbol(choices, varint(bytes)? as i32),
            Type::Scalar(kind) => match kind {
                Kind::Int32 => (varint(bytes)? as i32).into(),
                Kind::Int64 => (varint(bytes)? as i64).into(),
                Kind::Uint32 => i64::from(varint(bytes)? as u32).into(),
                Kind::Uint64 => unsigned(varint(bytes)?),
                Kind::Sint32 => unzigzag(u64::from(varint(bytes)? as u32)).into(),
                Kind::Sint64 => unzigzag(varint(bytes)?).into(),
                Kind::Bool => (varint(bytes)? != 0).into(),
                Kind::Fixed32 => i64::from(u32::from_le_bytes(fixed(bytes)?)).into(),
                Kind::Fixed64 => unsigned(u64::from_le_bytes(fixed(bytes)?)),
                Kind::Sfixed32 => i32::from_le_bytes(fixed(bytes)?).into(),
                Kind::Sfixed64 => i64::from_le_bytes(fixed(bytes)?).into(),
                Kind::Float => f64::from(f32::from_le_bytes(fixed(bytes)?)).into(),
                Kind::Double => f64::from_le_bytes(fixed(bytes)?).into(),
                Kind::String => Text::from_utf8(counted(bytes)?).map_err(|_| invalid("a string is not UTF-8"))?.into(),
                Kind::Bytes | Kind::Message(_) | Kind::Enum(_) => Value::Bytes(counted(bytes)?.into()),
            },
        })
    }
}
