//! JSON text that must be written again just as it was read.

use std::sync::Arc;

use crate::Value;

/// A value with the JSON text that it came as, where writing the value would give other text.
///
/// That is a number such as `1E3` or `-0.0`, or one with more digits than a decimal has. A record's key
/// can also be text with escapes or a list with spaces, since a key's bytes decide its partition.
pub struct Verbatim {
    text: Box<str>,
    value: Value,
}

impl Verbatim {
    pub(crate) fn wrap(text: &str, value: Value) -> Value {
        Value::Verbatim(Arc::new(Self { text: text.into(), value }))
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// What calculations take. A decimal that is too long has been rounded.
    pub fn value(&self) -> &Value {
        &self.value
    }

    /// All the digits of a number that has a point and no exponent.
    pub fn decimal_digits(&self) -> Option<&str> {
        Some(self.text()).filter(|text| self.value.is_number() && text.contains('.') && !text.contains(['e', 'E']))
    }
}
