//! How a key was written, which its canonical form forgets.

use std::sync::Arc;

use crate::{DataError, FieldNames, Reader, Value, key, write_value};

/// A key as it came, without its window, if [`key::read`] would give it another spelling.
///
/// `1.50` and `1.5` are one key, as are two objects with their fields in another order. In a topic they are
/// different bytes, which land in different partitions and do not compact each other. So whatever keeps a
/// canonical key keeps this beside it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Spelling(Option<Arc<Value>>);

impl Spelling {
    #[inline]
    pub fn of(key: &Value) -> Self {
        Self((!key::is_canonical(key)).then(|| Arc::new(key.unwindowed().clone())))
    }

    pub fn is_canonical(&self) -> bool {
        self.0.is_none()
    }

    /// Gives an equal key this spelling. It keeps its window.
    #[inline]
    pub fn apply(&self, key: Value) -> Result<Value, DataError> {
        match (&self.0, &key) {
            (None, _) => key::canonical(key),
            (Some(spelt), Value::Windowed(it)) => Ok(Value::windowed((**spelt).clone(), it.window, it.kind)),
            (Some(spelt), _) => Ok((**spelt).clone()),
        }
    }

    pub fn footprint(&self) -> usize {
        self.0.as_ref().map_or(0, |key| key.footprint())
    }

    /// Appends nothing for the canonical spelling, so it must come last.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) -> Result<(), DataError> {
        self.0.as_ref().map_or(Ok(()), |key| write_value(key, out))
    }

    /// `wanted` is as in [`json::read`](crate::json::read).
    #[inline]
    pub fn read(rest: &mut Reader<'_>, wanted: &FieldNames) -> Result<Self, DataError> {
        Ok(Self(if rest.0.is_empty() { None } else { Some(Arc::new(rest.value(wanted)?)) }))
    }
}
