//! The order of values.

use std::cmp::Ordering;

use compact_str::{ToCompactString, format_compact};
use rillway_record::{DataError, Decimal, MAX_NESTING, Object, Text, Value, time};

use crate::work;

#[derive(Clone, Copy)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Comparison {
    /// `None` if either side is NULL.
    #[inline]
    pub fn test(self, left: &Value, right: &Value) -> Result<Option<bool>, DataError> {
        if left.is_null() || right.is_null() {
            return Ok(None);
        }
        let order = compare(left, right)?;
        Ok(Some(match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::AtLeast => order.is_ge(),
        }))
    }
}

/// NULL equals NULL and sorts last, as it does inside lists. Unrelated types are an error.
#[inline]
pub fn compare(left: &Value, right: &Value) -> Result<Ordering, DataError> {
    match (left, right) {
        (Value::Int(left), Value::Int(right)) => Ok(left.cmp(right)),
        (Value::Text(left), Value::Text(right)) => Ok(bytes(left.as_bytes(), right.as_bytes())),
        _ => compare_nested(left, right, FieldOrder::Ignored, 0),
    }
}

/// As [`compare`], but objects that differ only in the order of their fields do not tie. Such objects
/// sort differently against a third, so with a tie the result would depend on which of them came first.
#[inline]
pub fn sort_order(left: &Value, right: &Value) -> Result<Ordering, DataError> {
    match (left, right) {
        (Value::Int(left), Value::Int(right)) => Ok(left.cmp(right)),
        _ => compare_nested(left, right, FieldOrder::Counts, 0),
    }
}

/// Whether the order of their fields keeps two objects from being equal.
#[derive(Clone, Copy, PartialEq)]
enum FieldOrder {
    Ignored,
    Counts,
}

/// Replaces `best` if `candidate` lies further in `direction`. NULL never wins.
pub fn keep_extreme(best: &mut Value, candidate: &Value, direction: Ordering) -> Result<(), DataError> {
    if !candidate.is_null() && (best.is_null() || sort_order(candidate, best)? == direction) {
        *best = candidate.clone();
    }
    Ok(())
}

#[inline]
fn bytes(left: &[u8], right: &[u8]) -> Ordering {
    work::add(left.len().min(right.len()) / 16);
    left.cmp(right)
}

fn compare_nested(left: &Value, right: &Value, order: FieldOrder, depth: usize) -> Result<Ordering, DataError> {
    use Value::*;
    if depth > MAX_NESTING {
        return Err(DataError::new(format_args!("nested more than {MAX_NESTING} levels deep")));
    }
    work::add(8);
    Ok(match (left, right) {
        (Null, _) | (_, Null) => left.is_null().cmp(&right.is_null()),
        (Bool(a), Bool(b)) => a.cmp(b),
        (Int(a), Int(b)) => a.cmp(b),
        (Float(a), Float(b)) if let Some(order) = a.partial_cmp(b) => order,
        _ if left.is_number() && right.is_number() => numbers(left, right),
        (Text(a), Text(b)) => bytes(a.as_bytes(), b.as_bytes()),
        (Bytes(a), Bytes(b)) => bytes(a, b),
        (Text(a), Bytes(b)) => bytes(a.as_bytes(), b),
        (Bytes(a), Text(b)) => bytes(a, b.as_bytes()),
        (Timestamp(a), Timestamp(b)) => a.cmp(b),
        (Timestamp(_) | FineTimestamp(..) | Date(_), Timestamp(_) | FineTimestamp(..) | Date(_) | Int(_) | Text(_))
        | (Int(_) | Text(_), Timestamp(_) | FineTimestamp(..) | Date(_)) => {
            time::exact_time(left)?.cmp(&time::exact_time(right)?)
        }
        (List(a), List(b)) => {
            first_difference(a.iter().zip(b.iter()).map(|(a, b)| compare_nested(a, b, order, depth + 1)))?
                .then(a.len().cmp(&b.len()))
        }
        (Object(a), Object(b)) => {
            work::add(8 * (left.footprint() + right.footprint()));
            objects(a, b, order, depth + 1)?
        }
        (Verbatim(_), _) | (_, Verbatim(_)) => compare_nested(left.plain(), right.plain(), order, depth)?,
        _ => {
            let convertible = matches!(left, Text(_)) || matches!(right, Text(_));
            return Err(DataError::new(format_args!(
                "cannot compare {} with {}{}",
                left.describe(),
                right.describe(),
                if convertible { "; convert one of them with CAST" } else { "" }
            )));
        }
    })
}

fn first_difference(mut orders: impl Iterator<Item = Result<Ordering, DataError>>) -> Result<Ordering, DataError> {
    orders.find(|order| *order != Ok(Ordering::Equal)).unwrap_or(Ok(Ordering::Equal))
}

/// Field by field in written order. Where two fields differ in name, the names decide.
fn objects(left: &Object, right: &Object, order: FieldOrder, depth: usize) -> Result<Ordering, DataError> {
    let in_turn = |left: &[(Text, Value)], right: &[(Text, Value)]| {
        let fields = left.iter().zip(right).map(|(a, b)| match a.0.cmp(&b.0) {
            Ordering::Equal => compare_nested(&a.1, &b.1, order, depth),
            by_name => Ok(by_name),
        });
        Ok(first_difference(fields)?.then(left.len().cmp(&right.len())))
    };
    let (mut left, mut right) = (left.entries()?, right.entries()?);
    let first_misfit = left.iter().zip(&right).find(|(a, b)| a.0 != b.0).map(|(a, b)| a.0.cmp(&b.0));
    let Some(by_name) = first_misfit.filter(|_| order == FieldOrder::Ignored) else { return in_turn(&left, &right) };
    // The fields before the misfit are compared once only, or nested objects would take exponential time.
    let alike = left.iter().zip(&right).take_while(|(a, b)| a.0 == b.0).count();
    match in_turn(&left[..alike], &right[..alike])? {
        Ordering::Equal => {}
        decided => return Ok(decided),
    }
    let (left, right) = (&mut left[alike..], &mut right[alike..]);
    left.sort_by(|a, b| a.0.cmp(&b.0));
    right.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(if in_turn(left, right)?.is_eq() { Ordering::Equal } else { by_name })
}

/// Numbers of any type are equal just when they are one key, but for whole floats beyond 64 bits, which are keys of their
/// own. NaN is above everything.
#[inline]
fn numbers(left: &Value, right: &Value) -> Ordering {
    let short = |number: &Value| if let Value::Verbatim(_) = number { None } else { Decimal::exactly(number) };
    if let (Some(left), Some(right)) = (short(left), short(right)) {
        return left.compare(right);
    }
    // Rounding never swaps two numbers, so digits matter only where it has merged them.
    let nearest = |number: &Value| match number.to_float() {
        Some(float) => float,
        None if digits(number).starts_with('-') => f64::MIN,
        None => f64::MAX,
    };
    let (a, b) = (nearest(left), nearest(right));
    match a.partial_cmp(&b) {
        Some(Ordering::Equal) if a.is_finite() => digits_with_digits(&digits(left), &digits(right)),
        order => order.unwrap_or_else(|| a.is_nan().cmp(&b.is_nan())),
    }
}

/// A finite number without an exponent. A float with a fraction stands for the shortest digits that give it.
pub fn digits(number: &Value) -> Text {
    match number {
        Value::Verbatim(verbatim) => verbatim.decimal_digits().map_or_else(|| digits(verbatim.value()), Text::from),
        Value::Float(float) if float.fract() == 0.0 => format_compact!("{float:.0}"),
        Value::Float(float) => format_compact!("{float}"),
        other => other.to_compact_string(),
    }
}

fn digits_with_digits(left: &str, right: &str) -> Ordering {
    /// Whether it is below zero, and parts that sort as its size does.
    fn parts(digits: &str) -> (bool, (usize, &str, &str)) {
        let unsigned = digits.trim_start_matches('-');
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let fraction = fraction.trim_end_matches('0');
        (digits.starts_with('-') && (whole, fraction) != ("0", ""), (whole.len(), whole, fraction))
    }
    match (parts(left), parts(right)) {
        ((false, left), (false, right)) => left.cmp(&right),
        ((true, left), (true, right)) => right.cmp(&left),
        ((left_is_negative, _), (right_is_negative, _)) => right_is_negative.cmp(&left_is_negative),
    }
}
