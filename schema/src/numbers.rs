//! Numbers and times as binary formats hold them. A conversion that would lose digits fails.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use rillway_record::time::{self, MILLIS_PER_DAY};
use rillway_record::{DataError, Decimal, Value, json};

use crate::values::unfit;

/// The most digits of a decimal, before or after its point. It is PostgreSQL's greatest precision.
const MAX_DIGITS: u64 = 1000;

pub(crate) fn whole<T: TryFrom<i128>>(value: &Value, wanted: &str) -> Result<T, DataError> {
    let exact = match value {
        Value::Int(integer) | Value::Timestamp(integer) => Some((*integer).into()),
        other => decimal(other).ok().and_then(Decimal::to_whole),
    };
    exact
        .filter(|_| !matches!(value, Value::Text(_)))
        .and_then(|it| it.try_into().ok())
        .ok_or_else(|| unfit(value, wanted))
}

pub(crate) fn float(value: &Value) -> Result<f64, DataError> {
    value.to_float().ok_or_else(|| unfit(value, "a number"))
}

/// It rounds, as a 32-bit float must, but never to infinity.
pub(crate) fn narrow_float(value: &Value) -> Result<f32, DataError> {
    let number = float(value)?;
    Some(number as f32)
        .filter(|narrow| narrow.is_finite() == number.is_finite())
        .ok_or_else(|| unfit(value, "a 32-bit float"))
}

fn decimal(value: &Value) -> Result<Decimal, DataError> {
    let decimal = match value {
        Value::Float(number) => Decimal::of_float(*number),
        Value::Text(text) => Decimal::parse(text),
        // Its plain value may have been rounded.
        Value::Verbatim(number) => Decimal::parse(number.text()),
        other => Decimal::exactly(other),
    };
    decimal.ok_or_else(|| unfit(value, "a decimal of up to 38 digits"))
}

fn too_long() -> DataError {
    DataError::new(format_args!("a decimal has more than {MAX_DIGITS} digits"))
}

fn bounded(number: BigDecimal) -> Result<BigDecimal, DataError> {
    let fits = number.fractional_digit_count().unsigned_abs() <= MAX_DIGITS && number.digits() <= MAX_DIGITS;
    if fits { Ok(number) } else { Err(too_long()) }
}

/// It loses the zeros at the end of its fraction. If it is still too long, it is read as its digits in JSON would be.
fn long_decimal(number: BigDecimal) -> Result<Value, DataError> {
    let digits = bounded(number)?.normalized().to_plain_string();
    Decimal::parse(&digits).map_or_else(|| json::parse(&digits), |decimal| Ok(decimal.into()))
}

/// From two's complement, with the highest byte first.
pub(crate) fn read_decimal(bytes: &[u8], scale: i64) -> Result<Value, DataError> {
    let sign = if bytes.first().is_some_and(|first| *first >= 0x80) { -1 } else { 0 };
    let units = bytes.iter().try_fold(sign, |units: i128, byte| units.checked_mul(256)?.checked_add((*byte).into()));
    match units.and_then(|units| Decimal::with_any_scale(units, scale)) {
        Some(decimal) => Ok(decimal.into()),
        None if bytes.len() as u64 > MAX_DIGITS => Err(too_long()),
        None => long_decimal(BigDecimal::new(BigInt::from_signed_bytes_be(bytes), scale)),
    }
}

fn parse_long(text: &str) -> Option<BigDecimal> {
    // Parsing takes quadratic time. The longest that fits has a sign, a point and all its zeros.
    Some(text).filter(|text| text.len() as u64 <= 2 * MAX_DIGITS + 2)?.parse().ok()
}

/// From a JSON number, with or without an exponent.
pub(crate) fn parse_decimal(text: &str) -> Result<Value, DataError> {
    Decimal::parse(text).map_or_else(|| long_decimal(parse_long(text).ok_or_else(too_long)?), |it| Ok(it.into()))
}

/// A number's digits in as few bytes of two's complement as hold them, and its scale, which is its own unless one is given.
pub(crate) fn unscaled_bytes(value: &Value, scale: Option<i64>, precision: u32) -> Result<(Vec<u8>, i64), DataError> {
    let exact = match decimal(value) {
        Ok(decimal) => BigDecimal::new(decimal.units().into(), decimal.scale().into()),
        Err(_) => bounded(parse_long(&value.to_string()).ok_or_else(|| unfit(value, "a decimal"))?)?,
    };
    let scale = scale.unwrap_or(exact.fractional_digit_count());
    let scaled = (scale.unsigned_abs() <= MAX_DIGITS).then(|| exact.with_scale(scale));
    match scaled.filter(|scaled| *scaled == exact && scaled.digits() <= precision.into()) {
        Some(scaled) => Ok((scaled.into_bigint_and_scale().0.to_signed_bytes_be(), scale)),
        None if precision == u32::MAX => Err(unfit(value, &format!("a decimal of scale {scale}"))),
        None => Err(unfit(value, &format!("a decimal({precision}, {scale})"))),
    }
}

pub(crate) fn read_time(nanos: i128) -> Result<Value, DataError> {
    Value::of_nanos(nanos).ok_or_else(|| DataError::new("a timestamp is out of range"))
}

/// In units of so many nanoseconds. A number counts as milliseconds, as it does everywhere.
pub(crate) fn time_in(value: &Value, unit: i128) -> Result<i64, DataError> {
    time::exact_time(value)?.div_euclid(unit).try_into().map_err(|_| unfit(value, "a time that the schema can hold"))
}

pub(crate) fn days(value: &Value) -> Result<i32, DataError> {
    let millis = match value {
        Value::Date(days) => return Ok(*days),
        Value::Text(_) | Value::Timestamp(_) => {
            time::event_time(value).ok().filter(|millis| millis % MILLIS_PER_DAY == 0)
        }
        _ => None,
    };
    millis.and_then(|millis| (millis / MILLIS_PER_DAY).try_into().ok()).ok_or_else(|| unfit(value, "a date"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_are_twos_complement_as_in_java() {
        for (units, bytes) in [(0, &[0][..]), (127, &[127]), (128, &[0, 128]), (-128, &[128]), (-129, &[255, 127])] {
            let decimal = Decimal::new(units, 2).unwrap();
            assert_eq!(unscaled_bytes(&decimal.into(), None, 3).unwrap(), (bytes.to_vec(), 2));
            assert_eq!(read_decimal(bytes, 2).unwrap().to_string(), decimal.to_string());
        }
        assert!(unscaled_bytes(&128.into(), Some(0), 2).is_err() && unscaled_bytes(&1.5.into(), Some(0), 2).is_err());
        assert!(read_decimal(&[1; 500], 0).is_err() && read_decimal(&[1], i64::MIN).is_err());
    }
}
