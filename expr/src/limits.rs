//! What bounds the stack and the memory that an expression can use.

use rillway_record::{DataError, MAX_NESTING, Value};

use crate::work;

pub const MAX_SOURCE_BYTES: usize = 64 << 10;
pub const MAX_OPERATORS: usize = 1000;
pub const MAX_DEPTH: usize = 100;
pub const MAX_TEXT_BYTES: usize = 4 << 20;
pub const MAX_LIST_ITEMS: usize = 1_000_000;
pub const MAX_REGEX_BYTES: usize = 4 << 20;
const MAX_COLLECTED_BYTES: usize = 64 << 20;

pub fn check_text(bytes: usize) -> Result<(), DataError> {
    check(bytes, MAX_TEXT_BYTES, "bytes of text")
}

pub fn check_list(items: usize) -> Result<(), DataError> {
    check(items, MAX_LIST_ITEMS, "items")
}

pub fn check_nesting(value: &Value) -> Result<(), DataError> {
    fn fits(value: &Value, levels: usize) -> bool {
        let all_fit = |parts: &[Value]| levels > 0 && parts.iter().all(|part| fits(part, levels - 1));
        work::add(8);
        match value {
            Value::List(items) => all_fit(items),
            Value::Object(object) if object.json().is_none() => {
                object.with_fields(|_, fields| Ok(all_fit(fields))).unwrap_or(true)
            }
            _ => true,
        }
    }
    check(MAX_NESTING + usize::from(!fits(value, MAX_NESTING)), MAX_NESTING, "levels of nesting")
}

fn check(size: usize, limit: usize, unit: &str) -> Result<(), DataError> {
    if size <= limit { Ok(()) } else { Err(DataError::new(format_args!("the result would exceed {limit} {unit}"))) }
}

/// Counts the memory of values that are computed one by one and then held together.
#[derive(Default)]
pub struct Collected(usize);

impl Collected {
    pub fn count(&mut self, value: &Value) -> Result<(), DataError> {
        let bytes = value.footprint();
        self.0 += bytes;
        work::add(bytes / 4);
        check(self.0, MAX_COLLECTED_BYTES, "bytes of memory")
    }
}
