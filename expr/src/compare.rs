//! The order of values.

use std::cmp::Ordering;

use rillway_record::{DataError, MAX_NESTING, Object, Value, time};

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
        (Value::Text(left), Value::Text(right)) => Ok(left.cmp(right)),
        _ => compare_nested(left, right, 0),
    }
}

/// Replaces `best` if `candidate` lies further in `direction`. NULL never wins.
pub fn keep_extreme(best: &mut Value, candidate: &Value, direction: Ordering) -> Result<(), DataError> {
    if !candidate.is_null() && (best.is_null() || compare(candidate, best)? == direction) {
        *best = candidate.clone();
    }
    Ok(())
}

fn compare_nested(left: &Value, right: &Value, depth: usize) -> Result<Ordering, DataError> {
    use Value::*;
    if depth > MAX_NESTING {
        return Err(DataError::new(format_args!("nested more than {MAX_NESTING} levels deep")));
    }
    Ok(match (left, right) {
        (Null, _) | (_, Null) => left.is_null().cmp(&right.is_null()),
        (Bool(a), Bool(b)) => a.cmp(b),
        (Int(a), Int(b)) => a.cmp(b),
        (Float(a), Float(b)) => a.partial_cmp(b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan())),
        (Int(a), Float(b)) => integer_with_float(*a, *b),
        (BigInt(a), BigInt(b)) => digits_with_digits(a, b),
        (BigInt(a), Int(b)) => digits_with_digits(a, itoa::Buffer::new().format(*b)),
        // A float of that size has no fraction, and prints exactly.
        (BigInt(a), Float(b)) if b.is_finite() => digits_with_digits(a, &format!("{b:.0}")),
        (BigInt(_), Float(b)) => integer_with_float(0, *b),
        (Decimal(a), _) if let Some(b) = rillway_record::Decimal::exactly(right) => a.compare(b),
        // So that a decimal equals the literal with its digits.
        (Decimal(a), Float(_) | BigInt(_)) => compare_nested(&Float(a.to_float()), right, depth)?,
        (Float(_), Int(_) | BigInt(_)) | (Int(_), BigInt(_)) | (Int(_) | Float(_) | BigInt(_), Decimal(_)) => {
            compare_nested(right, left, depth)?.reverse()
        }
        (Text(a), Text(b)) => a.cmp(b),
        (Bytes(a), Bytes(b)) => a.cmp(b),
        (Text(a), Bytes(b)) => a.as_bytes().cmp(b),
        (Bytes(a), Text(b)) => a[..].cmp(b.as_bytes()),
        (FineTimestamp(..), FineTimestamp(..) | Timestamp(_) | Date(_) | Int(_) | Text(_))
        | (Timestamp(_) | Date(_) | Int(_) | Text(_), FineTimestamp(..)) => {
            time::exact_time(left)?.cmp(&time::exact_time(right)?)
        }
        (Timestamp(_) | Date(_), Timestamp(_) | Date(_) | Int(_) | Text(_))
        | (Int(_) | Text(_), Timestamp(_) | Date(_)) => time::event_time(left)?.cmp(&time::event_time(right)?),
        (List(a), List(b)) => first_difference(a.iter().zip(b.iter()).map(|(a, b)| compare_nested(a, b, depth + 1)))?
            .then(a.len().cmp(&b.len())),
        (Object(a), Object(b)) => objects(a, b, depth + 1)?,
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

/// Field by field in the order of their names, since JSON's own order means nothing.
fn objects(left: &Object, right: &Object, depth: usize) -> Result<Ordering, DataError> {
    let (mut left, mut right) = (left.entries()?, right.entries()?);
    left.sort_by(|a, b| a.0.cmp(&b.0));
    right.sort_by(|a, b| a.0.cmp(&b.0));
    let fields = left.iter().zip(&right).map(|(a, b)| match a.0.cmp(&b.0) {
        Ordering::Equal => compare_nested(&a.1, &b.1, depth),
        by_name => Ok(by_name),
    });
    Ok(first_difference(fields)?.then(left.len().cmp(&right.len())))
}

/// Exact, where converting the integer would round it. NaN is above everything.
fn integer_with_float(integer: i64, float: f64) -> Ordering {
    match (integer as f64).partial_cmp(&float) {
        Some(Ordering::Equal) => i128::from(integer).cmp(&(float as i128)),
        order => order.unwrap_or(Ordering::Less),
    }
}

fn digits_with_digits(left: &str, right: &str) -> Ordering {
    let by_size = (left.len(), left).cmp(&(right.len(), right));
    match (left.starts_with('-'), right.starts_with('-')) {
        (false, false) => by_size,
        (true, true) => by_size.reverse(),
        (left_is_negative, right_is_negative) => right_is_negative.cmp(&left_is_negative),
    }
}
