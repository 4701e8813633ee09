//! `+ - * / // %`. Nothing wraps, and no result is infinite. Decimals are rounded only past 38 digits.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use rillway_record::{DataError, Decimal, Value};

use crate::calendar::{NANOS_PER_DAY, civil};
use crate::error::expected;

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    DivideWhole,
    Remainder,
}

impl Operator {
    #[inline]
    pub fn apply(self, left: &Value, right: &Value) -> Result<Value, DataError> {
        use Value::*;
        match (left, right) {
            (Null, _) | (_, Null) => Ok(Null),
            (Int(a), Int(b)) => self.on_integers(*a, *b),
            (Int(_) | BigInt(_) | Decimal(_), Int(_) | BigInt(_) | Decimal(_)) => self.on_decimals(left, right),
            (Verbatim(_), _) | (_, Verbatim(_)) => self.apply(left.plain(), right.plain()),
            _ if left.is_number() && right.is_number() => self.on_floats(float(left)?, float(right)?),
            _ => self.on_other_types(left, right),
        }
    }

    fn on_integers(self, a: i64, b: i64) -> Result<Value, DataError> {
        let result = match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::Divide => return self.on_floats(a as f64, b as f64),
            Self::DivideWhole | Self::Remainder if b == 0 => return Err(division_by_zero()),
            Self::DivideWhole => a.checked_div(b),
            Self::Remainder => Some(a.wrapping_rem(b)),
        };
        result.map(Value::Int).ok_or_else(|| overflow(format_args!("{a} {} {b}", self.symbol())))
    }

    fn on_decimals(self, left: &Value, right: &Value) -> Result<Value, DataError> {
        let are_integers = !matches!((left, right), (Value::Decimal(_), _) | (_, Value::Decimal(_)));
        let (a, b) = (decimal(left)?, decimal(right)?);
        let result = match self {
            Self::Add => a.checked_add(b).or_else(|| rounded(&(big(a) + big(b)))),
            Self::Subtract => a.checked_sub(b).or_else(|| rounded(&(big(a) - big(b)))),
            // Multiplying two `BigDecimal`s would drop the scale of a factor that is 1.
            Self::Multiply => a.checked_mul(b).or_else(|| {
                rounded(&BigDecimal::new(BigInt::from(a.units()) * b.units(), (a.scale() + b.scale()).into()))
            }),
            _ if b.units() == 0 => return Err(division_by_zero()),
            Self::DivideWhole if are_integers => Decimal::new(a.units() / b.units(), 0),
            Self::Divide | Self::DivideWhole => return self.on_floats(a.to_float(), b.to_float()),
            Self::Remainder => a.checked_rem(b).or_else(|| rounded(&(big(a) % big(b)))),
        };
        result.map(Value::Decimal).ok_or_else(|| decimal_overflow(format_args!("{a} {} {b}", self.symbol())))
    }

    fn on_floats(self, a: f64, b: f64) -> Result<Value, DataError> {
        finite(match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            _ if b == 0.0 => return Err(division_by_zero()),
            Self::Divide | Self::DivideWhole => a / b,
            Self::Remainder => a % b,
        })
    }

    fn on_other_types(self, left: &Value, right: &Value) -> Result<Value, DataError> {
        use Value::*;
        let date = |days: i128| civil(days * NANOS_PER_DAY).map(|_| Date(days as i32));
        let advice = match (self, left, right) {
            (Self::Add, Date(date_days), Int(days)) | (Self::Add, Int(days), Date(date_days)) => {
                return date(i128::from(*date_days) + i128::from(*days));
            }
            (Self::Subtract, Date(date_days), Int(days)) => return date(i128::from(*date_days) - i128::from(*days)),
            (Self::Subtract, Date(a), Date(b)) => return Ok(Int(i64::from(*a) - i64::from(*b))),
            (_, Timestamp(_) | FineTimestamp(..) | Date(_), _) | (_, _, Timestamp(_) | FineTimestamp(..) | Date(_)) => {
                "; use an INTERVAL or date_diff"
            }
            (Self::Add, Text(_), Text(_)) => "; `||` joins text",
            (_, Text(_), _) | (_, _, Text(_)) => "; convert the text with CAST",
            _ => "",
        };
        let (symbol, left, right) = (self.symbol(), left.describe(), right.describe());
        Err(DataError::new(format_args!("cannot apply `{symbol}` to {left} and {right}{advice}")))
    }

    fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::DivideWhole => "//",
            Self::Remainder => "%",
        }
    }
}

/// Any number that arithmetic takes.
#[inline]
pub fn float(value: &Value) -> Result<f64, DataError> {
    value.to_float().ok_or_else(|| match value {
        Value::BigInt(digits) => DataError::new(format_args!("overflow: {digits:.40} does not fit a DOUBLE")),
        other => expected("a number", other),
    })
}

/// An integer or a decimal.
#[inline]
pub fn decimal(value: &Value) -> Result<Decimal, DataError> {
    Decimal::exactly(value).ok_or_else(|| match value {
        Value::BigInt(digits) => decimal_overflow(format_args!("{digits:.40}")),
        other => expected("a number", other),
    })
}

/// For results that have more digits than a [`Decimal`].
pub fn big(decimal: Decimal) -> BigDecimal {
    BigDecimal::new(decimal.units().into(), decimal.scale().into())
}

/// The nearest decimal, unless the digits before the point are too many.
pub fn rounded(number: &BigDecimal) -> Option<Decimal> {
    Decimal::parse_rounded(&number.to_plain_string(), Decimal::MAX_SCALE)
}

/// An integer, which JSON may well have spelled `2.0`.
pub fn integer(value: &Value) -> Result<i64, DataError> {
    match value.plain() {
        Value::Int(integer) => Ok(*integer),
        Value::Float(number) if number.fract() == 0.0 => whole(*number),
        Value::Decimal(decimal) if let Some(whole) = decimal.to_whole() => {
            whole.try_into().map_err(|_| overflow(whole))
        }
        Value::BigInt(digits) => Err(overflow(format_args!("{digits:.40}"))),
        other => Err(expected("an integer", other)),
    }
}

/// `number` has no fraction.
pub fn whole(number: f64) -> Result<i64, DataError> {
    let fits = (i64::MIN as f64..i64::MAX as f64).contains(&number);
    if fits { Ok(number as i64) } else { Err(overflow(format_args!("{number:?}"))) }
}

#[inline]
pub fn finite(number: f64) -> Result<Value, DataError> {
    match number {
        _ if number.is_finite() => Ok(Value::Float(number)),
        _ if number.is_nan() => Err(DataError::new("the result is not a number")),
        _ => Err(DataError::new("overflow: the result is not a finite number")),
    }
}

#[cold]
pub fn overflow(what: impl std::fmt::Display) -> DataError {
    DataError::new(format_args!("overflow: {what} does not fit a 64-bit integer"))
}

#[cold]
pub fn decimal_overflow(what: impl std::fmt::Display) -> DataError {
    DataError::new(format_args!("overflow: {what} does not fit a decimal's {} digits", Decimal::MAX_DIGITS))
}

#[cold]
fn division_by_zero() -> DataError {
    DataError::new("division by zero")
}
