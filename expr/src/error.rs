use std::ops::Range;

use rillway_record::{DataError, Value};

/// Why an expression was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct CompileError {
    pub message: String,
    /// The bytes of the expression's text that are at fault.
    pub span: Range<usize>,
}

impl CompileError {
    pub(crate) fn new(message: impl ToString, span: Range<usize>) -> Self {
        Self { message: message.to_string(), span }
    }
}

#[cold]
pub(crate) fn expected(wanted: &str, found: &Value) -> DataError {
    DataError::new(format_args!("expected {wanted}, found {}", found.describe()))
}

/// Text from an expression or a record, made short and safe for a message.
pub(crate) fn excerpt(text: &str) -> String {
    const SHOWN_CHARS: usize = 80;
    let mut chars = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut shown: String = chars.by_ref().take(SHOWN_CHARS).collect();
    shown.extend(chars.next().map(|_| "..."));
    shown
}
