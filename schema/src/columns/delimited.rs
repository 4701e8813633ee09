//! One line of delimited text for each key or value, as Apache Commons CSV reads and writes it.

use base64::prelude::{BASE64_STANDARD, Engine};
use rillway_record::{DataError, Value, java_double};

use super::conform::scalar;
use crate::types::{Column, Type};

pub(super) fn read(line: &str, delimiter: char, columns: &[Column]) -> Result<Vec<Value>, DataError> {
    let fields = split(line, delimiter)?;
    if fields.len() != columns.len() {
        return Err(DataError::new(format_args!("it has {} fields, and {} are declared", fields.len(), columns.len())));
    }
    let read = |(field, column): (String, &Column)| match column.of {
        _ if field.is_empty() => Ok(Value::Null),
        Type::Boolean => Ok(field.eq_ignore_ascii_case("true").into()),
        _ => {
            scalar(&column.of, field.into()).map_err(|error| error.within(format_args!("the field `{}`", column.name)))
        }
    };
    fields.into_iter().zip(columns).map(read).collect()
}

/// A line break outside of quotes may only come at the end.
fn split(line: &str, delimiter: char) -> Result<Vec<String>, DataError> {
    let (mut fields, mut chars) = (Vec::new(), line.chars().peekable());
    let ends_field = |c: &char| [delimiter, '\n', '\r'].contains(c);
    loop {
        let mut field = String::new();
        if chars.next_if_eq(&'"').is_some() {
            loop {
                match chars.next().ok_or_else(|| DataError::new("a quoted field has no closing quote"))? {
                    '"' if chars.next_if_eq(&'"').is_none() => break,
                    other => field.push(other),
                }
            }
            while chars.next_if(|c| c.is_whitespace() && !ends_field(c)).is_some() {}
            if chars.peek().is_some_and(|c| !ends_field(c)) {
                return Err(DataError::new("text follows the closing quote of a field"));
            }
        }
        field.extend(std::iter::from_fn(|| chars.next_if(|c| !ends_field(c))));
        fields.push(field);
        if chars.next() != Some(delimiter) {
            let is_alone = chars.all(char::is_whitespace);
            return if is_alone { Ok(fields) } else { Err(DataError::new("it has more than one line")) };
        }
    }
}

pub(super) fn write(values: &[Value], delimiter: char, out: &mut Vec<u8>) {
    for (index, value) in values.iter().enumerate() {
        if index > 0 {
            out.extend_from_slice(delimiter.encode_utf8(&mut [0; 4]).as_bytes());
        }
        let text = match value {
            Value::Null => continue,
            Value::Float(number) => java_double(*number),
            Value::Bytes(bytes) => BASE64_STANDARD.encode(bytes),
            other => other.to_string(),
        };
        let needs_quotes = match text.chars().next().zip(text.chars().next_back()) {
            None => index == 0,
            Some((first, last)) => {
                (index == 0 && !first.is_ascii_alphanumeric())
                    || first <= '#'
                    || last <= ' '
                    || text.contains([delimiter, '"', '\n', '\r'])
            }
        };
        let text = if needs_quotes { format!("\"{}\"", text.replace('"', "\"\"")) } else { text };
        out.extend_from_slice(text.as_bytes());
    }
}
