use std::cell::Cell;

use rillway_record::{DataError, MAX_RECORD_BYTES, Object, Value};
use uuid::Uuid;

use super::{Avro, Record, Type};
use crate::numbers::{days, float, narrow_float, time_in, unscaled_bytes, whole};
use crate::values::{bytes_of, check_known, deeper, to_write, unfit};

/// A branch that fails undoes the choices of the unions within it, and the next branch makes them again. In a schema that
/// contains itself, that can double the work at each level.
const MAX_UNDONE_BYTES: usize = 64 << 20;

struct Writer<'a> {
    types: &'a [Type],
    /// The size in memory of the values for which a union's branch has been sought, and of those where that was in vain.
    chosen: Cell<usize>,
    undone: Cell<usize>,
}

fn long(number: i64, out: &mut Vec<u8>) {
    prost::encoding::encode_varint((number << 1 ^ number >> 63) as u64, out);
}

fn counted(bytes: &[u8], out: &mut Vec<u8>) {
    long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

impl Avro {
    pub fn encode(&self, value: &Value, out: &mut Vec<u8>) -> Result<(), DataError> {
        match (value, self.fingerprint) {
            (Value::Object(object), Some(own)) if let Some(bytes) = object.binary(own) => out.extend_from_slice(bytes),
            _ => Writer { types: &self.types, chosen: 0.into(), undone: 0.into() }.write(self.root, value, 0, out)?,
        }
        Ok(())
    }
}

impl Writer<'_> {
    fn write(&self, of: usize, value: &Value, depth: usize, out: &mut Vec<u8>) -> Result<(), DataError> {
        let value = to_write(value);
        match (&self.types[of], value) {
            (Type::Union(branches), _) => self.write_union(branches, value, depth, out)?,
            (Type::Null | Type::Given(_), Value::Null) => {}
            (_, Value::Null) => return Err(DataError::new("it is NULL, which its type does not allow")),
            (Type::Connect(_, plain), _) if matches!(self.types[*plain], Type::String) => {
                self.write(*plain, value, depth, out)?
            }
            (Type::Connect(logical, plain), _) => self.write(*plain, &logical.write(value)?, depth, out)?,
            (Type::Boolean, Value::Bool(flag)) => out.push((*flag).into()),
            (Type::Int, _) => long(whole::<i32>(value, "an int")?.into(), out),
            (Type::Long, _) => long(whole(value, "a long")?, out),
            (Type::Float, _) => out.extend_from_slice(&narrow_float(value)?.to_le_bytes()),
            (Type::Double, _) => out.extend_from_slice(&float(value)?.to_le_bytes()),
            (Type::String, Value::Text(text)) => counted(text.as_bytes(), out),
            (Type::String, Value::Timestamp(_) | Value::FineTimestamp(..) | Value::Date(_)) => {
                counted(value.to_string().as_bytes(), out)
            }
            (Type::Bytes, _) => counted(&bytes_of(value)?, out),
            (Type::Fixed(size), _) => match bytes_of(value)? {
                bytes if bytes.len() == *size => out.extend(bytes),
                _ => return Err(unfit(value, &format!("{size} bytes"))),
            },
            (Type::Enum(symbols), Value::Text(text)) if let Some(index) = symbols.iter().position(|it| it == text) => {
                long(index as i64, out)
            }
            (Type::Array(item), Value::List(items)) => {
                block(items.iter(), out, |value, out| self.write(*item, value, deeper(depth)?, out))?
            }
            (Type::Map(item), Value::Object(object)) => block(object.entries()?.iter(), out, |(name, value), out| {
                counted(name.as_bytes(), out);
                self.write(*item, value, deeper(depth)?, out)
            })?,
            (Type::Record(record), Value::Object(object)) => self.write_record(record, object, deeper(depth)?, out)?,
            (Type::Decimal { precision, scale, size }, _) => {
                let (units, _) = unscaled_bytes(value, Some(*scale), *precision)?;
                let Some(size) = size else {
                    counted(&units, out);
                    return Ok(());
                };
                let padding = size.checked_sub(units.len()).filter(|_| *size <= MAX_RECORD_BYTES);
                let padding = padding.ok_or_else(|| unfit(value, &format!("a decimal of {size} bytes")))?;
                out.extend(std::iter::repeat_n(if units[0] < 0x80 { 0 } else { 0xff }, padding).chain(units));
            }
            (Type::BigDecimal, _) => {
                let ((units, scale), mut inner) = (unscaled_bytes(value, None, u32::MAX)?, Vec::new());
                counted(&units, &mut inner);
                long(scale, &mut inner);
                counted(&inner, out);
            }
            (Type::BinaryUuid, Value::Text(text)) if let Ok(id) = Uuid::parse_str(text) => out.extend(id.as_bytes()),
            (Type::Date, _) => long(days(value)?.into(), out),
            (Type::Timestamp(unit), _) => long(time_in(value, *unit)?, out),
            (other, _) => return Err(unfit(value, &other.describe())),
        }
        Ok(())
    }

    fn write_record(&self, record: &Record, object: &Object, depth: usize, out: &mut Vec<u8>) -> Result<(), DataError> {
        object.with_fields(|names, values| {
            check_known(names, values, &record.names, &record.name)?;
            for (name, field) in record.names.iter().zip(&record.fields) {
                let given = names.iter().position(|known| known == name).map(|index| &values[index]);
                let value = given.or(field.default.as_ref()).unwrap_or(&Value::Null);
                self.write(field.of, value, depth, out)
                    .map_err(|error| error.within(format_args!("the field `{name}`")))?;
            }
            Ok(())
        })
    }

    /// A union's branches are tried from rank 0 to rank 2.
    fn rank(&self, of: usize, value: &Value) -> u8 {
        match (&self.types[of], value.plain()) {
            (Type::Connect(_, plain), _) => self.rank(*plain, value),
            (own, value) if own.is_natural_for(value) => 0,
            // JSON's numbers are decimals, and would lose more as a `float`.
            (Type::Double, Value::Decimal(_)) => 1,
            _ => 2,
        }
    }

    /// A branch of the value's own type comes before those that it could be converted to.
    fn write_union(&self, branches: &[usize], value: &Value, depth: usize, out: &mut Vec<u8>) -> Result<(), DataError> {
        let (start, chosen, mut failure) = (out.len(), self.chosen.get() + value.footprint(), None);
        self.chosen.set(chosen);
        for rank in 0..=2 {
            let turn = |(_, branch): &(usize, &usize)| self.rank(**branch, value) == rank;
            for (index, branch) in branches.iter().enumerate().filter(turn) {
                long(index as i64, out);
                match self.write(*branch, value, depth, out) {
                    Ok(()) => return Ok(()),
                    Err(error) if !matches!(self.types[*branch], Type::Null) => _ = failure.get_or_insert(error),
                    Err(_) => {}
                }
                out.truncate(start);
                self.undone.set(self.undone.get() + self.chosen.replace(chosen) - chosen);
                if self.undone.get() > MAX_UNDONE_BYTES {
                    return Err(DataError::new("it takes too many tries to find the branches of its nested unions"));
                }
            }
        }
        Err(failure.unwrap_or_else(|| unfit(value, "null")))
    }
}

fn block<T>(
    mut items: impl ExactSizeIterator<Item = T>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>) -> Result<(), DataError>,
) -> Result<(), DataError> {
    if items.len() > 0 {
        long(items.len() as i64, out);
    }
    items.try_for_each(|item| write(item, out)).map(|()| out.push(0))
}

impl Type {
    fn is_natural_for(&self, value: &Value) -> bool {
        matches!(
            (self, value),
            (Self::Null, Value::Null)
                | (Self::Int | Self::Long, Value::Int(_))
                | (Self::Double, Value::Float(_))
                | (Self::String | Self::Enum(_), Value::Text(_))
                | (Self::Bytes | Self::Fixed(_), Value::Bytes(_))
                | (Self::Record(_) | Self::Map(_), Value::Object(_))
                | (Self::Decimal { .. } | Self::BigDecimal, Value::Decimal(_))
                | (Self::Date, Value::Date(_))
                | (Self::Timestamp(_), Value::Timestamp(_) | Value::FineTimestamp(..))
        )
    }

    pub(super) fn describe(&self) -> String {
        match self {
            Self::Boolean => "a boolean".into(),
            Self::String => "a string".into(),
            Self::Enum(symbols) => format!("one of {}", symbols.join(", ")),
            Self::Array(_) => "an array".into(),
            Self::Map(_) => "a map".into(),
            Self::Record(record) => format!("a record `{}`", record.name),
            Self::BinaryUuid => "a UUID".into(),
            _ => "null".into(),
        }
    }
}
