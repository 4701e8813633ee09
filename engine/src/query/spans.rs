//! Turns a query's selection into ranges of stored keys.

use std::ops::Range;

use rillway_expr::compare;
use rillway_record::key::{self, KeyBytes};
use rillway_record::{Decimal, Format, Value, Window, WindowKind};
use rillway_state::{Space, after_prefix};

use super::spelling::{DAY, as_bytes, as_json, as_time, printed_alike, spellings};
use super::{Keys, QueryError, invalid};

pub(super) type Span = Range<KeyBytes>;

/// The ranges to read. `format` is the one that all of the store's keys came through, if there is one.
pub(super) fn of_selection(keys: &Keys, format: Option<&Format>) -> Result<Vec<Span>, QueryError> {
    let only_numbers = matches!(format, Some(Format::Int | Format::Long | Format::Double));
    match keys {
        Keys::All => Ok(everything()),
        Keys::One(text) => of_keys(&spellings(text)?),
        Keys::Prefix(_) if only_numbers => Err(invalid("the store's keys are numbers, so ask for a range of them")),
        Keys::Prefix(text) => Ok(in_backend(with_prefix(text)?)),
        Keys::Range { from, to } => {
            let mut spans = NumberRange::of(keys).map_or(Ok(Vec::new()), |range| range.spans())?;
            if !only_numbers {
                spans.extend(between(from.as_deref(), to.as_deref())?);
            }
            if spans.is_empty() {
                let reason = if only_numbers { "numbers, as the store's keys are" } else { "of one type" };
                return Err(invalid(format_args!("`from` and `to` must be {reason}")));
            }
            spans.retain(|span| !span.is_empty());
            if spans.is_empty() { Err(invalid("`from` comes after `to`")) } else { Ok(in_backend(spans)) }
        }
    }
}

pub(super) fn everything() -> Vec<Span> {
    vec![starting_with(&Space::Rows.key(&[]))]
}

pub(super) fn of_keys(keys: &[Value]) -> Result<Vec<Span>, QueryError> {
    Ok(in_backend(keys.iter().map(|key| Ok(starting_with(&encode(key)?))).collect::<Result<_, QueryError>>()?))
}

fn encode(key: &Value) -> Result<KeyBytes, QueryError> {
    key::encode(key).map_err(invalid)
}

fn starting_with(prefix: &[u8]) -> Span {
    prefix.into()..after_prefix(prefix)
}

/// Turns ranges of keys into sorted ranges of the backend. Each is tried with and without the tag of a windowed key.
fn in_backend(of_keys: Vec<Span>) -> Vec<Span> {
    let tags = [WindowKind::Time { size: 0 }, WindowKind::Session].map(|kind| {
        key::encode(&Value::windowed(Value::Null, Window { start: 0, end: 0 }, kind)).expect("it is not nested")[0]
    });
    let mut spans = Vec::new();
    for tag in [&[], &tags[..1], &tags[1..]] {
        spans.extend(
            of_keys.iter().map(|span| Space::Rows.key(&[tag, &span.start])..Space::Rows.key(&[tag, &span.end])),
        );
    }
    spans.sort_by(|a, b| a.start.cmp(&b.start));
    spans.dedup();
    spans
}

/// The ranges of text and bytes that begin with `text`, or of lists that begin with its items.
fn with_prefix(text: &str) -> Result<Vec<Span>, QueryError> {
    let mut beginnings = Vec::new();
    for key in bound(text)? {
        // An encoding without its end is a prefix of all that go on from there.
        let end = match key {
            Value::Text(_) | Value::Bytes(_) => 2,
            Value::List(_) => 1,
            Value::Object(_) => return Err(invalid("a prefix is text or a list, and cannot be an object")),
            _ => continue,
        };
        let encoded = encode(&key)?;
        beginnings.push(starting_with(&encoded[..encoded.len() - end]));
    }
    Ok(beginnings)
}

/// What an end of a range may stand for, apart from times: at most one key of each type.
fn bound(text: &str) -> Result<Vec<Value>, QueryError> {
    let text_and_bytes = |text: &str| vec![text.into(), Value::Bytes(text.as_bytes().into())];
    Ok(match as_json(text) {
        None => text_and_bytes(text),
        Some(Value::Text(quoted)) => text_and_bytes(&quoted),
        Some(key) if let Some(bytes) = as_bytes(&key) => vec![bytes],
        // A time does not sort as its text does, and nothing says which of them the store has.
        Some(key) if printed_alike(key.clone())?.len() > 1 => {
            return Err(invalid("a list or an object with a time or bytes in it can only be looked up as a whole key"));
        }
        Some(key) => [text_and_bytes(text), vec![key]].concat(),
    })
}

/// A range whose ends can be read as numbers.
///
/// Integers beyond 64 bits and decimals with more digits than a float's are stored apart, and sort as text.
/// So all of those are read, and each is compared with the ends.
pub(super) struct NumberRange {
    from: Option<Value>,
    to: Option<Value>,
}

impl NumberRange {
    pub fn of(keys: &Keys) -> Option<Self> {
        let Keys::Range { from, to } = keys else { return None };
        let end = |text: &Option<String>| match text {
            Some(text) => as_json(text).filter(Value::is_number).map(Some),
            None => Some(None),
        };
        Some(Self { from: end(from)?, to: end(to)? }).filter(|_| from.is_some() || to.is_some())
    }

    /// Whether the key is a number outside the range.
    pub fn excludes(&self, key: &Value) -> bool {
        let is_above = |one: &Value, other: &Value| compare(one, other).is_ok_and(|order| order.is_gt());
        key.is_number()
            && (self.from.iter().any(|from| is_above(from, key)) || self.to.iter().any(|to| is_above(key, to)))
    }

    fn spans(&self) -> Result<Vec<Span>, QueryError> {
        if self.from.as_ref().is_some_and(|from| self.excludes(from)) {
            return Ok(vec![Span::default()]);
        }
        // One float further out, as the nearest may lie inside the range.
        let beyond = |end: &Option<Value>, step: fn(f64) -> f64| end.as_ref()?.to_float().map(step).map(Value::Float);
        let mut short = of_its_type(&Value::Int(0))?;
        if let Some(from) = beyond(&self.from, f64::next_down) {
            short.start = encode(&from)?;
        }
        if let Some(to) = beyond(&self.to, f64::next_up) {
            short.end = after_prefix(&encode(&to)?);
        }
        let long_decimal = Decimal::parse("0.10000000000000000001").expect("it has fewer than 38 digits");
        Ok(vec![short, of_its_type(&Value::BigInt("".into()))?, of_its_type(&long_decimal.into())?])
    }
}

/// The keys of each type that both ends can be read as, apart from numbers.
fn between(from: Option<&str>, to: Option<&str>) -> Result<Vec<Span>, QueryError> {
    let (from, to) = (from.map(|text| end(text, DAY - 1)).transpose()?, to.map(|text| end(text, 0)).transpose()?);
    let mut spans = Vec::new();
    for key in from.as_ref().or(to.as_ref()).into_iter().flatten().filter(|key| !key.is_number()) {
        let all = of_its_type(key)?;
        let of_this_type = |keys: &Vec<Value>| keys.iter().flat_map(key::encode).find(|key| all.contains(key));
        let start = from.as_ref().map_or(Some(all.start.clone()), of_this_type);
        let end = to.as_ref().map_or(Some(all.end.clone()), |keys| of_this_type(keys).map(|key| after_prefix(&key)));
        spans.extend(start.zip(end).map(|(start, end)| start..end));
    }
    Ok(spans)
}

/// The keys that one end of a range may stand for. A time also stands for its date, after `rounding` is added.
fn end(text: &str, rounding: i128) -> Result<Vec<Value>, QueryError> {
    let mut keys = bound(text)?;
    if let Some(Value::Text(text)) = keys.first()
        && let Some(nanos) = as_time(text)
    {
        keys.extend(Value::of_nanos(nanos));
        keys.push(Value::Date((nanos + rounding).div_euclid(DAY) as i32));
    }
    Ok(keys)
}

fn of_its_type(key: &Value) -> Result<Span, QueryError> {
    let (first, last) = match key {
        Value::Bool(_) => (&Value::Bool(false), &Value::Bool(true)),
        other => (other, other),
    };
    Ok(encode(first)?[..1].into()..after_prefix(&encode(last)?[..1]))
}
