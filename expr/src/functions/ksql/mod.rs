//! The functions that the SQL front end needs where ksqlDB has another meaning than DuckDB, or no like function.
//!
//! Only plans made from SQL call them, with arguments whose types have been checked. Times are integers: epoch
//! milliseconds, epoch days or milliseconds of the day. Stored plans name them, so a meaning must never change.

mod bytes;
mod collections;
mod json;
mod numbers;
mod text;
mod time;
mod time_pattern;
mod url;

use super::Function;

/// All their names begin with it.
pub const PREFIX: &str = "ksql_";

pub fn all() -> impl Iterator<Item = &'static Function> {
    [numbers::ALL, text::ALL, bytes::ALL, collections::ALL, json::ALL, time::ALL, url::ALL].into_iter().flatten()
}
