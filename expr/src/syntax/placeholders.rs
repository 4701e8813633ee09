//! Finds the parameters that an expression names, and writes text as a literal.

use std::ops::Range;

use sqlparser::tokenizer::{Token, Tokenizer};

use super::dialect::ExpressionDialect;
use crate::limits::MAX_SOURCE_BYTES;

/// The bytes of each `$name` outside quotes and comments. Text that has no valid tokens has none.
pub fn placeholders(text: &str) -> Vec<Range<usize>> {
    if text.len() > MAX_SOURCE_BYTES || !text.contains('$') {
        return Vec::new();
    }
    let tokens = Tokenizer::new(&ExpressionDialect::default(), text).tokenize_with_location().unwrap_or_default();
    let found = tokens.iter().filter(|token| matches!(&token.token, Token::Placeholder(name) if name.starts_with('$')));
    found.map(|token| super::bytes(text, token.span)).collect()
}

/// The literal whose value is exactly this text.
pub fn text_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
