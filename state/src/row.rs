use rillway_record::{DataError, FieldNames, Reader, Spelling, Value, write_int, write_value};

use crate::StateError;
use crate::error::stored_time;

/// The first byte of every stored row. It also covers the layout of the row's key.
const VERSION: u8 = 1;

/// A stored value and the event time of its last change.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Row {
    pub value: Value,
    pub timestamp: i64,
    /// How the row's key was first spelt, which is how it is emitted. Rows of 0.1.0 have the canonical spelling.
    pub spelling: Spelling,
}

impl Row {
    pub fn new(value: impl Into<Value>, timestamp: i64) -> Self {
        Self { value: value.into(), timestamp, spelling: Spelling::default() }
    }

    /// Gives the row the spelling of `key`, or that of the `old` row which it replaces. A topic then sees the same
    /// bytes as the key for all the row's life.
    #[inline]
    pub fn spelled(self, key: &Value, old: Option<&Row>) -> Self {
        Self { spelling: old.map_or_else(|| Spelling::of(key), |old| old.spelling.clone()), ..self }
    }

    /// Appends the bytes that RocksDB and the changelog hold.
    pub fn encode(&self, out: &mut Vec<u8>) -> Result<(), DataError> {
        out.push(VERSION);
        write_int(self.timestamp, out);
        write_value(&self.value, out)?;
        self.spelling.write(out)
    }

    pub fn decode(bytes: &[u8], wanted: &FieldNames) -> Result<Self, StateError> {
        let mut input = Reader(bytes);
        match input.byte().map_err(StateError::damaged)? {
            VERSION => {}
            other => return Err(StateError::UnknownVersion(other)),
        }
        let timestamp = stored_time(input.int().map_err(StateError::damaged)?)?;
        let value = input.value(wanted).map_err(StateError::damaged)?;
        Ok(Self { value, timestamp, spelling: Spelling::read(&mut input, wanted).map_err(StateError::damaged)? })
    }
}
