//! Numbers and times as binary formats hold them. A conversion that would lose digits fails.

use rillway_record::time::{self, MILLIS_PER_DAY};
use rillway_record::{DataError, Decimal, Value};

use crate::codec::unfit;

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
    match value {
        Value::Float(number) => Ok(*number),
        other => Decimal::exactly(other).map(Decimal::to_float).ok_or_else(|| unfit(value, "a number")),
    }
}

/// It rounds, as a 32-bit float must, but never to infinity.
pub(crate) fn narrow_float(value: &Value) -> Result<f32, DataError> {
    let number = float(value)?;
    Some(number as f32)
        .filter(|narrow| narrow.is_finite() == number.is_finite())
        .ok_or_else(|| unfit(value, "a 32-bit float"))
}

pub(crate) fn decimal(value: &Value) -> Result<Decimal, DataError> {
    let decimal = match value {
        Value::Float(number) => Decimal::of_float(*number),
        Value::Text(text) => Decimal::parse(text),
        other => Decimal::exactly(other),
    };
    decimal.ok_or_else(|| unfit(value, "a decimal of up to 38 digits"))
}

/// From two's complement, with the highest byte first.
pub(crate) fn read_decimal(bytes: &[u8], scale: i64) -> Result<Value, DataError> {
    let sign = if bytes.first().is_some_and(|first| *first >= 0x80) { -1 } else { 0 };
    let units = bytes.iter().try_fold(sign, |units: i128, byte| units.checked_mul(256)?.checked_add((*byte).into()));
    let decimal = units.and_then(|units| Decimal::with_any_scale(units, scale));
    decimal.map(Value::from).ok_or_else(|| DataError::new("a decimal has more than 38 digits"))
}

/// As few bytes as hold it, or else `size` of them.
pub(crate) fn decimal_bytes(decimal: Decimal, size: Option<usize>) -> Result<Vec<u8>, DataError> {
    let (units, all) = (decimal.units(), decimal.units().to_be_bytes());
    let needed = (i128::BITS - if units < 0 { units.leading_ones() } else { units.leading_zeros() }) as usize / 8 + 1;
    let padding = size.unwrap_or(needed).checked_sub(needed).ok_or_else(|| unfit(&decimal.into(), "small enough"))?;
    Ok([&vec![if units < 0 { 0xff } else { 0 }; padding], &all[all.len() - needed..]].concat())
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
            assert_eq!(decimal_bytes(decimal, None).unwrap(), bytes);
            assert_eq!(
                read_decimal(&decimal_bytes(decimal, Some(20)).unwrap(), 2).unwrap().to_string(),
                decimal.to_string()
            );
        }
        assert!(decimal_bytes(Decimal::new(128, 0).unwrap(), Some(1)).is_err() && read_decimal(&[1; 17], 0).is_err());
    }
}
