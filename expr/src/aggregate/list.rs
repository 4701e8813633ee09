//! The values of a stream's `list` or `string_agg`, in their order of arrival.
//!
//! A short list is the slot itself. Each update makes a new state, so a long one is kept encoded, as an object of its
//! full pages and its last page. An update then copies only that.

use std::fmt::Write;

use rillway_record::{DataError, FieldNames, Object, Reader, Value, write_value};

use crate::limits::check_text;
use crate::slots::damaged;

const MOST_PLAIN_ITEMS: usize = 64;
const PAGE_BYTES: usize = 4 << 10;

pub fn append(slot: &mut Value, more: &[Value]) -> Result<(), DataError> {
    let (mut full, mut last, earlier) = match &*slot {
        Value::List(items) if items.len() + more.len() <= MOST_PLAIN_ITEMS => {
            *slot = Value::List(items.iter().chain(more).cloned().collect());
            return Ok(());
        }
        Value::List(items) => ([].into(), Vec::new(), &items[..]),
        paged => pages(paged).map(|(full, last)| (full.clone(), last.to_vec(), &[][..]))?,
    };
    for item in earlier.iter().chain(more) {
        write_value(item, &mut last)?;
        if last.len() >= PAGE_BYTES {
            full = full.iter().cloned().chain([Value::Bytes(std::mem::take(&mut last).into())]).collect();
        }
    }
    *slot = Object::from_iter([("full", Value::List(full)), ("last", Value::Bytes(last.into()))]).into();
    Ok(())
}

fn pages(slot: &Value) -> Result<(&std::sync::Arc<[Value]>, &[u8]), DataError> {
    let Value::Object(parts) = slot else { return Err(damaged()) };
    match (parts.decoded("full"), parts.decoded("last")) {
        (Some(Value::List(full)), Some(Value::Bytes(last))) => Ok((full, last)),
        _ => Err(damaged()),
    }
}

pub fn items(slot: &Value) -> Result<std::sync::Arc<[Value]>, DataError> {
    if let Value::List(items) = slot {
        return Ok(items.clone());
    }
    let ((full, last), mut items, wanted) = (pages(slot)?, Vec::new(), FieldNames::default());
    let full = full.iter().map(|page| if let Value::Bytes(page) = page { Ok(&page[..]) } else { Err(damaged()) });
    for page in full.chain([Ok(last)]) {
        let mut page = Reader(page?);
        while !page.0.is_empty() {
            items.push(page.value(&wanted)?);
        }
    }
    Ok(items.into())
}

pub fn joined(values: &[Value], separator: &str) -> Result<Value, DataError> {
    let mut text = String::new();
    for (index, value) in values.iter().enumerate() {
        text.push_str(if index > 0 { separator } else { "" });
        write!(text, "{}", crate::cast::Type::Text.cast(value)?).map_err(DataError::new)?;
        check_text(text.len())?;
    }
    Ok(text.into())
}
