//! The exact binary form of values in stores and internal topics. Its users add the version.

use std::cell::RefCell;
use std::collections::VecDeque;

use smallvec::SmallVec;

use crate::object::{Contents, FieldValues};
use crate::{DataError, Decimal, FieldNames, MAX_NESTING, Object, Text, Value, Window, WindowKind, json};

const NULL: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const INT: u8 = 3;
const FLOAT: u8 = 4;
const BIG_INT: u8 = 5;
const TEXT: u8 = 6;
const BYTES: u8 = 7;
const TIMESTAMP: u8 = 8;
const DATE: u8 = 9;
const LIST: u8 = 10;
const OBJECT: u8 = 11;
const JSON_OBJECT: u8 = 12;
const TIME_WINDOWED: u8 = 13;
const SESSION_WINDOWED: u8 = 14;
const DECIMAL: u8 = 15;
const FINE_TIMESTAMP: u8 = 16;
const JSON_DECIMAL: u8 = 17;
const VERBATIM: u8 = 18;

pub(crate) fn nested(depth: usize) -> Result<usize, DataError> {
    if depth < MAX_NESTING {
        Ok(depth + 1)
    } else {
        Err(DataError::new(format_args!("nested more than {MAX_NESTING} levels deep")))
    }
}

/// Appends a zigzag varint.
#[inline]
pub fn write_int(integer: i64, out: &mut Vec<u8>) {
    let mut rest = ((integer << 1) ^ (integer >> 63)) as u64;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

/// Appends a length and the bytes.
#[inline]
pub fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_int(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

pub fn write_value(value: &Value, out: &mut Vec<u8>) -> Result<(), DataError> {
    write_nested(value, out, 0)
}

fn write_nested(value: &Value, out: &mut Vec<u8>, depth: usize) -> Result<(), DataError> {
    let tagged_int = |tag, integer, out: &mut Vec<u8>| {
        out.push(tag);
        write_int(integer, out);
    };
    let tagged_bytes = |tag, bytes: &[u8], out: &mut Vec<u8>| {
        out.push(tag);
        write_bytes(bytes, out);
    };
    match value {
        Value::Null => out.push(NULL),
        Value::Bool(flag) => out.push(if *flag { TRUE } else { FALSE }),
        Value::Int(integer) => tagged_int(INT, *integer, out),
        Value::Float(number) => {
            out.push(FLOAT);
            out.extend_from_slice(&number.to_be_bytes());
        }
        Value::BigInt(digits) => tagged_bytes(BIG_INT, digits.as_bytes(), out),
        Value::Text(text) => tagged_bytes(TEXT, text.as_bytes(), out),
        Value::Bytes(bytes) => tagged_bytes(BYTES, bytes, out),
        Value::Timestamp(millis) => tagged_int(TIMESTAMP, *millis, out),
        Value::FineTimestamp(millis, nanos) => {
            tagged_int(FINE_TIMESTAMP, *millis, out);
            write_int((*nanos).into(), out);
        }
        Value::Decimal(decimal) => {
            // The high half is 0 for all that fits the low one.
            let low = decimal.units() as i64;
            tagged_int(if decimal.is_from_json() { JSON_DECIMAL } else { DECIMAL }, low, out);
            write_int(((decimal.units() - i128::from(low)) >> 64) as i64, out);
            out.push(decimal.scale() as u8);
        }
        Value::Verbatim(verbatim) => tagged_bytes(VERBATIM, verbatim.text().as_bytes(), out),
        Value::Date(days) => tagged_int(DATE, (*days).into(), out),
        Value::List(items) => {
            let depth = nested(depth)?;
            tagged_int(LIST, items.len() as i64, out);
            items.iter().try_for_each(|item| write_nested(item, out, depth))?;
        }
        Value::Object(object) => match object.contents()? {
            Contents::Json(text) => tagged_bytes(JSON_OBJECT, text.as_bytes(), out),
            Contents::Built(names, values) => {
                let depth = nested(depth)?;
                tagged_int(OBJECT, names.len() as i64, out);
                for (name, field) in names.iter().zip(values) {
                    write_bytes(name.as_bytes(), out);
                    write_nested(field, out, depth)?;
                }
            }
        },
        Value::Windowed(windowed) => {
            out.push(if windowed.kind == WindowKind::Session { SESSION_WINDOWED } else { TIME_WINDOWED });
            write_int(windowed.window.start, out);
            write_int(windowed.window.end, out);
            write_nested(&windowed.key, out, nested(depth)?)?;
        }
    }
    Ok(())
}

/// The names of an object that is being read. A store's rows have few shapes, and each row would otherwise keep its
/// own copy of the names, which is larger than most rows.
fn shared_names(names: &[&[u8]]) -> Result<FieldNames, DataError> {
    const SHAPES: usize = 8;
    const MOST_BYTES: usize = 4 << 10;
    thread_local!(static RECENT: RefCell<VecDeque<FieldNames>> = const { RefCell::new(VecDeque::new()) });
    RECENT.with_borrow_mut(|recent| {
        let is_it = |known: &&FieldNames| known.iter().map(Text::as_bytes).eq(names.iter().copied());
        if let Some(known) = recent.iter().find(is_it) {
            return Ok(known.clone());
        }
        let texts = names.iter().map(|name| Text::from_utf8(name).map_err(|_| Reader::damaged()));
        let new: FieldNames = texts.collect::<Result<_, _>>()?;
        if names.iter().map(|name| size_of::<Text>() + name.len()).sum::<usize>() <= MOST_BYTES {
            recent.truncate(SHAPES - 1);
            recent.push_front(new.clone());
        }
        Ok(new)
    })
}

/// Reads what the `write_` functions wrote, and fails cleanly on anything else.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[cold]
    pub fn damaged() -> DataError {
        DataError::new("the bytes are cut short or damaged")
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, DataError> {
        self.array().map(|[byte]| byte)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], DataError> {
        let (head, rest) = self.0.split_first_chunk().ok_or_else(Self::damaged)?;
        self.0 = rest;
        Ok(*head)
    }

    #[inline]
    pub fn int(&mut self) -> Result<i64, DataError> {
        let mut zigzag = 0u64;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        Err(Self::damaged())
    }

    /// A count of things that take at least a byte each, so damage cannot ask for a huge allocation.
    #[inline]
    pub fn count(&mut self) -> Result<usize, DataError> {
        usize::try_from(self.int()?).ok().filter(|count| *count <= self.0.len()).ok_or_else(Self::damaged)
    }

    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8], DataError> {
        let length = self.count()?;
        let (head, rest) = self.0.split_at(length);
        self.0 = rest;
        Ok(head)
    }

    #[inline]
    pub fn text(&mut self) -> Result<&'a str, DataError> {
        std::str::from_utf8(self.bytes()?).map_err(|_| Self::damaged())
    }

    fn nanos(&mut self) -> Result<u32, DataError> {
        Some(self.int()?)
            .filter(|nanos| (1..1_000_000).contains(nanos))
            .map(|nanos| nanos as u32)
            .ok_or_else(Self::damaged)
    }

    /// `wanted` is as in [`json::read`].
    pub fn value(&mut self, wanted: &FieldNames) -> Result<Value, DataError> {
        self.nested_value(wanted, 0)
    }

    fn nested_value(&mut self, wanted: &FieldNames, depth: usize) -> Result<Value, DataError> {
        Ok(match self.byte()? {
            NULL => Value::Null,
            FALSE => Value::Bool(false),
            TRUE => Value::Bool(true),
            INT => Value::Int(self.int()?),
            FLOAT => Value::Float(f64::from_be_bytes(self.array()?)),
            BIG_INT => Value::BigInt(self.text()?.into()),
            TEXT => self.text()?.into(),
            BYTES => Value::Bytes(self.bytes()?.into()),
            TIMESTAMP => Value::Timestamp(self.int()?),
            FINE_TIMESTAMP => Value::FineTimestamp(self.int()?, self.nanos()?),
            tag @ (DECIMAL | JSON_DECIMAL) => {
                let units = i128::from(self.int()?).wrapping_add(i128::from(self.int()?) << 64);
                let decimal = Decimal::new(units, self.byte()?.into()).ok_or_else(Self::damaged)?;
                if tag == JSON_DECIMAL { decimal.marked_from_json() } else { decimal }.into()
            }
            VERBATIM => json::read_key(self.bytes()?, wanted)?,
            DATE => Value::Date(self.int()?.try_into().map_err(|_| Self::damaged())?),
            LIST => {
                let (depth, count) = (nested(depth)?, self.count()?);
                let mut items = Vec::with_capacity(count.min(64));
                for _ in 0..count {
                    items.push(self.nested_value(wanted, depth)?);
                }
                items.into()
            }
            OBJECT => {
                let (depth, mut names, mut values) = (nested(depth)?, SmallVec::<[_; 16]>::new(), FieldValues::new());
                for _ in 0..self.count()? {
                    names.push(self.bytes()?);
                    values.push(self.nested_value(wanted, depth)?);
                }
                Object::of_values(shared_names(&names)?, values).into()
            }
            JSON_OBJECT => json::read(self.bytes()?, wanted)?,
            tag @ (TIME_WINDOWED | SESSION_WINDOWED) => {
                let window = Window { start: self.int()?, end: self.int()? };
                let key = self.nested_value(wanted, nested(depth)?)?;
                Value::windowed(key, window, window.kind(tag == SESSION_WINDOWED))
            }
            _ => return Err(Self::damaged()),
        })
    }
}
