//! Checks and conversions that the readers and writers of all schema languages share.

use rillway_record::{DataError, Format, MAX_NESTING, RecordLine, Text, Value, did_you_mean};

/// How many values a record may hold for each of its bytes. Some values take no bytes, but all take memory.
pub(crate) const VALUES_PER_BYTE: usize = 8;

/// The depth of what lies within.
#[inline]
pub(crate) fn deeper(depth: usize) -> Result<usize, DataError> {
    if depth < MAX_NESTING {
        Ok(depth + 1)
    } else {
        Err(DataError::new(format_args!("it is nested over {MAX_NESTING} deep")))
    }
}

/// Without the JSON text that it came as, unless it is a number, whose text may have more digits.
#[inline]
pub(crate) fn to_write(value: &Value) -> &Value {
    if value.is_number() { value } else { value.plain() }
}

pub(crate) fn unfit(value: &Value, wanted: &str) -> DataError {
    DataError::new(format_args!("{} is not {wanted}", value.describe()))
}

/// To leave out a field that the schema lacks would lose it unnoticed.
pub(crate) fn check_known(names: &[Text], values: &[Value], known: &[Text], record: &str) -> Result<(), DataError> {
    match names.iter().zip(values).find(|(name, value)| !value.is_null() && !known.contains(name)) {
        Some((name, _)) => {
            let hint = did_you_mean(name, known.iter().map(Text::as_str));
            Err(DataError::new(format_args!("the schema of `{record}` has no field `{name}`{hint}")))
        }
        None => Ok(()),
    }
}

/// Takes `{"base64": "..."}` too, which is how record lines spell bytes.
pub(crate) fn bytes_of(value: &Value) -> Result<Vec<u8>, DataError> {
    RecordLine::bytes(value, &Format::Bytes).ok().flatten().ok_or_else(|| unfit(value, "bytes"))
}
