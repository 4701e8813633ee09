use std::sync::Arc;

use indexmap::IndexMap;
use rillway_record::{DataError, Encoding, FieldNames, FieldValues, Object, Text, Value};
use uuid::Uuid;

use super::{Avro, Record, Type};
use crate::numbers::{read_decimal, read_time};
use crate::values::{VALUES_PER_BYTE, deeper};

/// Some values take no bytes, so a few bytes could claim any number of them.
const SPARE_VALUES: usize = 10_000;

struct Input<'a> {
    types: &'a [Type],
    applies_connect: bool,
    bytes: &'a [u8],
    values_left: usize,
}

fn invalid(what: &str) -> DataError {
    DataError::new(format_args!("not valid Avro for its schema: {what}"))
}

/// From the contents of a `big-decimal`'s bytes.
pub(super) fn big_decimal(bytes: &[u8]) -> Result<Value, DataError> {
    let mut input = Input { types: &[], applies_connect: false, bytes, values_left: 0 };
    read_decimal(input.counted()?, input.long()?)
}

impl Avro {
    #[inline]
    pub fn decode(self: &Arc<Self>, bytes: &[u8], wanted: &FieldNames) -> Result<Value, DataError> {
        let mut input = self.input(bytes);
        let value = match self.record(self.root) {
            Some(record) => {
                let mut values = FieldValues::from_elem(Value::Null, wanted.len());
                for (name, field) in record.names.iter().zip(&record.fields) {
                    match wanted.iter().position(|wanted| wanted == name) {
                        Some(index) => values[index] = input.value(field.of, 1)?,
                        None => input.skip(field.of, 1)?,
                    }
                }
                Object::from_binary(self.clone(), bytes, wanted.clone(), values).into()
            }
            None => input.value(self.root, 0)?,
        };
        if input.bytes.is_empty() { Ok(value) } else { Err(invalid("bytes follow its end")) }
    }

    fn input<'a>(&'a self, bytes: &'a [u8]) -> Input<'a> {
        let values_left = bytes.len() * VALUES_PER_BYTE + SPARE_VALUES;
        Input { types: &self.types, applies_connect: self.applies_connect, bytes, values_left }
    }
}

impl Encoding for Avro {
    fn read_all(&self, bytes: &[u8]) -> Result<(FieldNames, FieldValues), DataError> {
        let record = self.record(self.root).expect("only records are read in part");
        Ok((record.names.clone(), self.input(bytes).fields(record, 1)?))
    }

    fn fingerprint(&self) -> Option<[u8; 32]> {
        self.fingerprint
    }
}

impl<'a> Input<'a> {
    #[inline]
    fn long(&mut self) -> Result<i64, DataError> {
        let zigzag = prost::encoding::decode_varint(&mut self.bytes).map_err(|_| invalid("it ends within a number"))?;
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    fn int(&mut self) -> Result<i32, DataError> {
        self.long()?.try_into().map_err(|_| invalid("an int is out of range"))
    }

    #[inline]
    fn take(&mut self, count: usize) -> Result<&'a [u8], DataError> {
        self.bytes.split_off(..count).ok_or_else(|| invalid("it ends too early"))
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], DataError> {
        Ok(self.take(N)?.try_into().expect("so many were taken"))
    }

    #[inline]
    fn counted(&mut self) -> Result<&'a [u8], DataError> {
        let count = self.long()?;
        self.take(count.try_into().map_err(|_| invalid("a length is negative"))?)
    }

    fn text(&mut self) -> Result<Text, DataError> {
        Text::from_utf8(self.counted()?).map_err(|_| invalid("a string is not UTF-8"))
    }

    fn choose<T>(&mut self, choices: &'a [T]) -> Result<&'a T, DataError> {
        usize::try_from(self.long()?)
            .ok()
            .and_then(|index| choices.get(index))
            .ok_or_else(|| invalid("it picks a choice that there is not"))
    }

    fn spend(&mut self, values: usize) -> Result<(), DataError> {
        self.values_left =
            self.values_left.checked_sub(values).ok_or_else(|| invalid("it claims more items than it holds"))?;
        Ok(())
    }

    fn blocks(&mut self, mut item: impl FnMut(&mut Self) -> Result<(), DataError>) -> Result<(), DataError> {
        loop {
            let count = match self.long()? {
                0 => return Ok(()),
                // Its size in bytes follows.
                count @ ..0 => self.long().map(|_| count.unsigned_abs())?,
                count => count as u64,
            };
            self.spend(count as usize)?;
            (0..count).try_for_each(|_| item(self))?;
        }
    }

    fn fields(&mut self, record: &Record, depth: usize) -> Result<FieldValues, DataError> {
        self.spend(record.fields.len())?;
        record.fields.iter().map(|field| self.value(field.of, depth)).collect()
    }

    #[inline]
    fn skip(&mut self, of: usize, depth: usize) -> Result<(), DataError> {
        match &self.types[of] {
            Type::Int | Type::Long | Type::Date | Type::Timestamp(_) => self.long().map(drop),
            Type::Bytes | Type::String | Type::Decimal { size: None, .. } | Type::BigDecimal => {
                self.counted().map(drop)
            }
            _ => self.skip_nested(of, depth),
        }
    }

    fn skip_nested(&mut self, of: usize, depth: usize) -> Result<(), DataError> {
        match &self.types[of] {
            Type::Decimal { size: Some(size), .. } => self.take(*size).map(drop),
            Type::Connect(_, plain) => self.skip(*plain, depth),
            Type::Union(branches) => self.choose(branches).and_then(|branch| self.skip(*branch, depth)),
            Type::Array(item) => self.blocks(|input| input.skip(*item, deeper(depth)?)),
            Type::Map(item) => self.blocks(|input| input.counted().and_then(|_| input.skip(*item, deeper(depth)?))),
            Type::Record(record) => {
                self.spend(record.fields.len())?;
                record.fields.iter().try_for_each(|field| self.skip(field.of, deeper(depth)?))
            }
            _ => self.value(of, depth).map(drop),
        }
    }

    fn value(&mut self, of: usize, depth: usize) -> Result<Value, DataError> {
        Ok(match &self.types[of] {
            Type::Null => Value::Null,
            Type::Given(value) => value.clone(),
            Type::Boolean => match self.array()? {
                [flag @ (0 | 1)] => Value::Bool(flag == 1),
                _ => return Err(invalid("a boolean is neither 0 nor 1")),
            },
            Type::Int => self.int()?.into(),
            Type::Long => self.long()?.into(),
            Type::Float => f64::from(f32::from_le_bytes(self.array()?)).into(),
            Type::Double => f64::from_le_bytes(self.array()?).into(),
            Type::Bytes => Value::Bytes(self.counted()?.into()),
            Type::Fixed(size) => Value::Bytes(self.take(*size)?.into()),
            Type::String => self.text()?.into(),
            Type::Enum(symbols) => self.choose(symbols)?.clone().into(),
            Type::Union(branches) => self.choose(branches).and_then(|branch| self.value(*branch, depth))?,
            Type::Record(record) => Object::new(record.names.clone(), self.fields(record, deeper(depth)?)?).into(),
            Type::Array(item) => {
                let mut items = Vec::new();
                self.blocks(|input| input.value(*item, deeper(depth)?).map(|value| items.push(value)))?;
                items.into()
            }
            Type::Map(item) => {
                // Of a repeated key the last counts, as in Java.
                let mut entries = IndexMap::new();
                self.blocks(|input| {
                    entries.insert(input.text()?, input.value(*item, deeper(depth)?)?);
                    Ok(())
                })?;
                Object::from_iter(entries).into()
            }
            Type::Decimal { scale, size: Some(size), .. } => read_decimal(self.take(*size)?, *scale)?,
            Type::Decimal { scale, size: None, .. } => read_decimal(self.counted()?, *scale)?,
            Type::BigDecimal => big_decimal(self.counted()?)?,
            Type::Connect(logical, plain) if self.applies_connect => logical.read(self.value(*plain, depth)?)?,
            Type::Connect(_, plain) => self.value(*plain, depth)?,
            Type::BinaryUuid => Uuid::from_bytes(self.array()?).to_string().into(),
            Type::Date => Value::Date(self.int()?),
            Type::Timestamp(unit) => read_time(i128::from(self.long()?) * unit)?,
        })
    }
}
