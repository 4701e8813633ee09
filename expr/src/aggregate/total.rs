use rillway_record::{DataError, Decimal, Value};

use super::{adjust, count, damaged};
use crate::arithmetic::{decimal_overflow, finite, float, overflow};

/// A running sum that values can leave again.
///
/// Integers and decimals are summed exactly and apart from floats, so the sum is an integer again once the last
/// float has left.
#[derive(Clone, Copy, Default)]
pub struct Total {
    count: i64,
    integers: i128,
    /// Present once a decimal was added: `integers` are then the units of a decimal with this scale.
    scale: Option<u32>,
    float_count: i64,
    floats: f64,
    /// What rounding has taken from `floats`, so that a large value passing through does not erase small ones.
    lost: f64,
}

impl Total {
    /// One number, added if `sign` is 1 and taken away if it is -1.
    pub fn of(number: &Value, sign: i64) -> Result<Self, DataError> {
        let none = Self { count: sign, ..Self::default() };
        Ok(match number {
            Value::Int(integer) => Self { integers: i128::from(*integer) * i128::from(sign), ..none },
            Value::Decimal(decimal) => {
                Self { integers: decimal.units() * i128::from(sign), scale: Some(decimal.scale()), ..none }
            }
            other => Self { float_count: sign, floats: float(other)? * sign as f64, ..none },
        })
    }

    pub fn plus(self, other: Self) -> Result<Self, DataError> {
        let scale = self.scale.max(other.scale);
        let integers = match scale {
            None => self.integers.checked_add(other.integers).ok_or_else(damaged)?,
            Some(_) => {
                self.decimal()?.checked_add(other.decimal()?).ok_or_else(|| decimal_overflow("the sum"))?.units()
            }
        };
        let mut total = Self {
            count: adjust(self.count, other.count)?,
            integers,
            scale,
            float_count: adjust(self.float_count, other.float_count)?,
            ..Self::default()
        };
        if total.count == 0 {
            return Ok(Self::default());
        }
        if total.float_count > 0 {
            // Neumaier's compensated summation.
            let (a, b) = (self.floats, other.floats);
            total.floats = a + b;
            let rounding = if a.abs() >= b.abs() { (a - total.floats) + b } else { (b - total.floats) + a };
            total.lost = self.lost + other.lost + rounding;
            finite(total.floats)?;
        }
        Ok(total)
    }

    pub fn sum(self) -> Result<Value, DataError> {
        match (self.count, self.float_count) {
            (0, _) => Ok(Value::Null),
            (_, 0) if self.scale.is_some() => self.decimal().map(Value::Decimal),
            (_, 0) => i64::try_from(self.integers)
                .map(Value::Int)
                .map_err(|_| overflow(format_args!("the sum {}", self.integers))),
            _ => finite(self.as_float()),
        }
    }

    pub fn mean(self) -> Result<Value, DataError> {
        const EXACT_IN_A_FLOAT: u128 = 1 << f64::MANTISSA_DIGITS;
        let count = i128::from(self.count);
        match (self.count, self.float_count) {
            (0, _) => Ok(Value::Null),
            (_, 0) if self.scale.is_none() && self.integers.unsigned_abs() > EXACT_IN_A_FLOAT => {
                finite((self.integers / count) as f64 + (self.integers % count) as f64 / count as f64)
            }
            _ => finite(self.as_float() / count as f64),
        }
    }

    fn decimal(self) -> Result<Decimal, DataError> {
        Decimal::new(self.integers, self.scale.unwrap_or(0)).ok_or_else(|| decimal_overflow("the sum"))
    }

    fn as_float(self) -> f64 {
        let exact = self.scale.and_then(|scale| Decimal::new(self.integers, scale));
        exact.map_or(self.integers as f64, Decimal::to_float) + self.floats + self.lost
    }

    pub(super) fn slots(self) -> [Value; 6] {
        // `high` is 0 for any sum that fits 64 bits, and unused floats are NULL: both are short when stored.
        let low = self.integers as i64;
        let high = (self.integers.wrapping_sub(low.into()) >> 64) as i64;
        let [floats, lost] = [self.floats, self.lost].map(|part| (part != 0.0).then_some(part).into());
        let [low, high] = match self.scale.and_then(|scale| Decimal::new(self.integers, scale)) {
            Some(decimal) => [decimal.into(), Value::Null],
            None => [low.into(), high.into()],
        };
        [self.count.into(), low, high, self.float_count.into(), floats, lost]
    }

    pub(super) fn read(slots: &[Value]) -> Result<Self, DataError> {
        let [all, low, high, float_count, floats, lost] = slots else { return Err(damaged()) };
        let (integers, scale) = match (low, high) {
            (Value::Int(low), Value::Int(high)) => ((i128::from(*high) << 64).wrapping_add((*low).into()), None),
            (Value::Decimal(decimal), _) => (decimal.units(), Some(decimal.scale())),
            _ => return Err(damaged()),
        };
        let part = |slot: &Value| match slot {
            Value::Null => Ok(0.0),
            Value::Float(part) => Ok(*part),
            _ => Err(damaged()),
        };
        Ok(Self {
            count: count(all)?,
            integers,
            scale,
            float_count: count(float_count)?,
            floats: part(floats)?,
            lost: part(lost)?,
        })
    }
}
