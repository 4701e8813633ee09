//! The slots of `count(DISTINCT x)`: the count, and bytes that hold each value's canonical key with
//! its multiplicity, in key order. As bytes, a change is one copy and no value is cloned.

use std::cmp::Ordering;

use rillway_record::{DataError, MAX_RECORD_BYTES, Reader, Value, key, write_bytes, write_int};

use super::accumulator::Change;
use super::{adjust, count, damaged};

type Entry<'a> = (&'a [u8], i64);

pub fn apply(change: Change, value: &Value, slots: &mut [Value]) -> Result<(), DataError> {
    let key = key::encode(value)?;
    combine(slots, [Ok((&key[..], change as i64))].into_iter())
}

pub fn merge(slots: &mut [Value], later: &[Value]) -> Result<(), DataError> {
    count(&later[0])?;
    let mut later = Reader(bytes(&later[1])?);
    combine(slots, std::iter::from_fn(|| next(&mut later).transpose()))
}

/// `changes` are in key order.
fn combine<'a>(
    slots: &mut [Value],
    changes: impl Iterator<Item = Result<Entry<'a>, DataError>>,
) -> Result<(), DataError> {
    let mut distinct = count(&slots[0])?;
    let mut rest = bytes(&slots[1])?;
    let mut out = Vec::with_capacity(rest.len() + size_of::<key::KeyBytes>());
    for change in changes {
        let (key, by) = change?;
        let (smaller, before, larger) = split(rest, key)?;
        let after = adjust(before, by)?;
        out.extend_from_slice(smaller);
        if after > 0 {
            write_bytes(key, &mut out);
            write_int(after, &mut out);
        }
        distinct = adjust(distinct, after.signum() - before.signum())?;
        rest = larger;
    }
    out.extend_from_slice(rest);
    if out.len() > MAX_RECORD_BYTES {
        return Err(DataError::new(format_args!("the distinct values would exceed {MAX_RECORD_BYTES} bytes")));
    }
    slots.swap_with_slice(&mut [distinct.into(), Value::Bytes(out.into())]);
    Ok(())
}

/// The entries before `key`, its multiplicity, and the entries after it.
fn split<'a>(entries: &'a [u8], key: &[u8]) -> Result<(&'a [u8], i64, &'a [u8]), DataError> {
    let mut reader = Reader(entries);
    loop {
        let (smaller, rest) = entries.split_at(entries.len() - reader.0.len());
        match next(&mut reader)?.map(|(known, multiplicity)| (known.cmp(key), multiplicity)) {
            Some((Ordering::Less, _)) => {}
            Some((Ordering::Equal, multiplicity)) => return Ok((smaller, multiplicity, reader.0)),
            Some((Ordering::Greater, _)) | None => return Ok((smaller, 0, rest)),
        }
    }
}

fn next<'a>(reader: &mut Reader<'a>) -> Result<Option<Entry<'a>>, DataError> {
    if reader.0.is_empty() {
        return Ok(None);
    }
    match (reader.bytes(), reader.int()) {
        (Ok(key), Ok(multiplicity @ 1..)) => Ok(Some((key, multiplicity))),
        _ => Err(damaged()),
    }
}

fn bytes(slot: &Value) -> Result<&[u8], DataError> {
    if let Value::Bytes(bytes) = slot { Ok(bytes) } else { Err(damaged()) }
}
