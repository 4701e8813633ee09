//! Exact decimal numbers, as Avro and Protobuf carry them.

use std::cmp::Ordering;
use std::fmt;

use compact_str::ToCompactString;

use crate::Value;

/// `units` divided by 10 to the power of `scale`. Kept as bytes, so that a [`Value`] stays small.
#[derive(Debug, Clone, Copy)]
pub struct Decimal {
    units: [u8; 16],
    scale: u8,
}

impl Decimal {
    /// The most digits in all, and after the point.
    pub const MAX_DIGITS: u32 = 38;

    pub fn new(units: i128, scale: u32) -> Option<Self> {
        (scale <= Self::MAX_DIGITS && units.unsigned_abs() < const { 10u128.pow(Self::MAX_DIGITS) })
            .then(|| Self { units: units.to_le_bytes(), scale: scale as u8 })
    }

    /// With Java's scale, which is negative where zeros follow the digits.
    pub fn with_any_scale(units: i128, scale: i64) -> Option<Self> {
        match u32::try_from(scale) {
            Ok(scale) => Self::new(units, scale),
            Err(_) => Self::new(units.checked_mul(10i128.checked_pow(scale.unsigned_abs().try_into().ok()?)?)?, 0),
        }
    }

    /// Reads `12`, `-0.50` or `1.5e3`.
    pub fn parse(text: &str) -> Option<Self> {
        let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = number.strip_prefix(['-', '+']).unwrap_or(number);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        (whole.len() + fraction.len() > 0).then_some(())?;
        let mut digits = whole.chars().chain(fraction.chars());
        let units = digits.try_fold(0i128, |sum, c| sum.checked_mul(10)?.checked_add(c.to_digit(10)?.into()))?;
        let scale = fraction.len() as i64 - i64::from(exponent.parse::<i32>().ok()?);
        Self::with_any_scale(if number.starts_with('-') { -units } else { units }, scale)
    }

    /// An integer or a decimal.
    pub fn exactly(value: &Value) -> Option<Self> {
        match value {
            Value::Decimal(decimal) => Some(*decimal),
            Value::Int(integer) => Self::new((*integer).into(), 0),
            Value::BigInt(digits) => Self::parse(digits),
            _ => None,
        }
    }

    /// The shortest digits that read back as `number`.
    pub fn of_float(number: f64) -> Option<Self> {
        Self::parse(&number.to_compact_string()).map(Self::trimmed)
    }

    pub fn units(self) -> i128 {
        i128::from_le_bytes(self.units)
    }

    pub fn scale(self) -> u32 {
        self.scale.into()
    }

    /// The same number at another scale, unless that loses digits.
    pub fn rescaled(self, scale: u32) -> Option<Self> {
        let step = 10i128.checked_pow(scale.abs_diff(self.scale()))?;
        match scale >= self.scale() {
            true => Self::new(self.units().checked_mul(step)?, scale),
            false => Self::new(self.units() / step, scale).filter(|_| self.units() % step == 0),
        }
    }

    /// Without zeros at the end of the fraction.
    pub fn trimmed(self) -> Self {
        (0..self.scale()).find_map(|scale| self.rescaled(scale)).unwrap_or(self)
    }

    /// The nearest float.
    pub fn to_float(self) -> f64 {
        // Both are then exact as floats, and one division rounds correctly.
        if self.units().unsigned_abs() >> f64::MANTISSA_DIGITS == 0 && self.scale <= 22 {
            return self.units() as f64 / 10i128.pow(self.scale()) as f64;
        }
        self.to_compact_string().parse().expect("its digits are a number")
    }

    /// The integer, if it has no fraction.
    pub fn to_whole(self) -> Option<i128> {
        self.rescaled(0).map(Self::units)
    }

    pub fn checked_add(self, other: Self) -> Option<Self> {
        self.at_one_scale(other, i128::checked_add)
    }

    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.at_one_scale(other, i128::checked_sub)
    }

    pub fn checked_rem(self, other: Self) -> Option<Self> {
        self.at_one_scale(other, i128::checked_rem)
    }

    pub fn checked_mul(self, other: Self) -> Option<Self> {
        Self::new(self.units().checked_mul(other.units())?, self.scale() + other.scale())
    }

    fn at_one_scale(self, other: Self, apply: fn(i128, i128) -> Option<i128>) -> Option<Self> {
        let scale = self.scale().max(other.scale());
        Self::new(apply(self.rescaled(scale)?.units(), other.rescaled(scale)?.units())?, scale)
    }

    pub fn compare(self, other: Self) -> Ordering {
        let parts = |decimal: Self| {
            let one = 10i128.pow(decimal.scale());
            (decimal.units() / one, decimal.units() % one * 10i128.pow(Self::MAX_DIGITS - decimal.scale()))
        };
        parts(self).cmp(&parts(other))
    }

    /// The integer or float that is written with the same digits, if there is one. They are one key.
    pub(crate) fn as_other_number(self) -> Option<Value> {
        match self.to_whole() {
            Some(whole) => Some(whole.try_into().map_or_else(|_| Value::BigInt(whole.to_string().into()), Value::Int)),
            None => Self::of_float(self.to_float())?.compare(self).is_eq().then(|| self.to_float().into()),
        }
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, size) = (if self.units() < 0 { "-" } else { "" }, self.units().unsigned_abs());
        let (one, width) = (10u128.pow(self.scale()), usize::from(self.scale));
        if width == 0 { write!(f, "{sign}{size}") } else { write!(f, "{sign}{}.{:0width$}", size / one, size % one) }
    }
}
