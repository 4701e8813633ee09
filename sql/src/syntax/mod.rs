//! From text to statements.
//!
//! `sqlparser` cuts the text into tokens. Its tree has no place for ksqlDB's statements, lambdas and `->`, and its
//! spans leave out brackets and keywords, so the grammar over those tokens is written here.

pub mod ast;
mod expressions;
mod queries;
mod statements;
mod tokens;
mod types;

pub use statements::parse;
pub use tokens::{is_complete, starts_as_script, statement_spans};
pub use types::{NamedTypes, parse_type};
