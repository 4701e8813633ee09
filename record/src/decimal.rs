//! Exact decimal numbers of up to 38 digits.

use std::fmt;

use compact_str::ToCompactString;

use crate::{Text, Value};

/// `units` divided by 10 to the power of `scale`. Kept as bytes, so that a [`Value`] stays small.
#[derive(Debug, Clone, Copy)]
pub struct Decimal {
    units: [u8; 16],
    scale: u8,
    from_json: bool,
}

const POWERS_OF_TEN: [i128; Decimal::MAX_DIGITS as usize + 1] = {
    let (mut powers, mut index) = ([1; _], 1);
    while index < powers.len() {
        powers[index] = powers[index - 1] * 10;
        index += 1;
    }
    powers
};

fn power_of_ten(exponent: u32) -> Option<i128> {
    POWERS_OF_TEN.get(exponent as usize).copied()
}

impl Decimal {
    /// The most digits, not counting zeros in front.
    pub const MAX_DIGITS: u32 = 38;

    /// The most digits after the point.
    pub const MAX_SCALE: u32 = u8::MAX as u32;

    pub const ZERO: Self = Self { units: [0; 16], scale: 0, from_json: false };

    #[inline]
    pub fn new(units: i128, scale: u32) -> Option<Self> {
        (scale <= Self::MAX_SCALE && units.unsigned_abs() < const { 10u128.pow(Self::MAX_DIGITS) }).then(|| Self {
            units: units.to_le_bytes(),
            scale: scale as u8,
            from_json: false,
        })
    }

    /// With Java's scale, which is negative where zeros follow the digits.
    pub fn with_any_scale(units: i128, scale: i64) -> Option<Self> {
        match u32::try_from(scale) {
            Ok(scale) => Self::new(units, scale),
            Err(_) if units == 0 => Some(Self::ZERO),
            Err(_) => Self::new(units.checked_mul(power_of_ten(scale.unsigned_abs().try_into().ok()?)?)?, 0),
        }
    }

    /// Reads `12`, `-0.50` or `1.5e3`, unless that loses digits.
    pub fn parse(text: &str) -> Option<Self> {
        Self::read(text, Self::MAX_SCALE).and_then(|(decimal, is_exact)| is_exact.then_some(decimal))
    }

    /// As [`Decimal::parse`], but rounds to the digits that fit, of which at most `max_scale` follow the
    /// point. A half goes away from zero. It fails if the digits before the point are too many.
    pub fn parse_rounded(text: &str, max_scale: u32) -> Option<Self> {
        Self::read(text, max_scale).map(|(decimal, _)| decimal)
    }

    /// Also says whether all digits were kept.
    fn read(text: &str, max_scale: u32) -> Option<(Self, bool)> {
        let (number, exponent) = match text.bytes().position(|byte| matches!(byte, b'e' | b'E')) {
            Some(at) => (&text.as_bytes()[..at], text[at + 1..].parse::<i32>().ok()?),
            None => (text.as_bytes(), 0),
        };
        let unsigned = if let [b'-' | b'+', rest @ ..] = number { rest } else { number };
        let (whole, fraction) = match unsigned.iter().position(|byte| *byte == b'.') {
            Some(at) => (&unsigned[..at], &unsigned[at + 1..]),
            None => (unsigned, &[][..]),
        };
        let digits = || whole.iter().chain(fraction).map(|digit| digit.wrapping_sub(b'0'));
        let count = (whole.len() + fraction.len()) as i64;
        (count > 0 && digits().all(|digit| digit < 10)).then_some(())?;

        let significant = count - digits().take_while(|digit| *digit == 0).count() as i64;
        let scale = fraction.len() as i64 - i64::from(exponent);
        let dropped = (significant - i64::from(Self::MAX_DIGITS)).max(scale - i64::from(max_scale)).max(0);
        let (mut units, mut scale) = (0, scale - dropped);
        if let Ok(kept) = usize::try_from(count - dropped) {
            units = digits().take(kept).fold(0, |units, digit| units * 10 + i128::from(digit));
            units += i128::from(dropped > 0 && digits().nth(kept) >= Some(5));
        }
        if Some(units) == power_of_ten(Self::MAX_DIGITS) {
            (units, scale) = (units / 10, scale - 1);
        }
        Some((Self::with_any_scale(if number.starts_with(b"-") { -units } else { units }, scale)?, dropped == 0))
    }

    /// An integer or a decimal.
    #[inline]
    pub fn exactly(value: &Value) -> Option<Self> {
        match value.plain() {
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

    /// Whether it was a number in JSON. A Rust type that takes anything, such as `serde_json::Value`, gets
    /// such a one as a number, as from serde_json. A schema's decimal reaches it as text, which is exact.
    pub(crate) fn is_from_json(self) -> bool {
        self.from_json
    }

    pub(crate) fn marked_from_json(self) -> Self {
        Self { from_json: true, ..self }
    }

    #[inline]
    pub fn units(self) -> i128 {
        i128::from_le_bytes(self.units)
    }

    #[inline]
    pub fn scale(self) -> u32 {
        self.scale.into()
    }

    /// The same number at another scale, unless that loses digits.
    #[inline]
    pub fn rescaled(self, scale: u32) -> Option<Self> {
        if scale == self.scale() || self.units() == 0 {
            return Self::new(self.units(), scale);
        }
        let step = power_of_ten(scale.abs_diff(self.scale()))?;
        match scale > self.scale() {
            true => Self::new(self.units().checked_mul(step)?, scale),
            false => Self::new(self.units() / step, scale).filter(|_| self.units() % step == 0),
        }
    }

    /// Without zeros at the end of the fraction.
    pub fn trimmed(mut self) -> Self {
        while let Some(shorter) = self.scale().checked_sub(1).and_then(|scale| self.rescaled(scale)) {
            self = shorter;
        }
        self
    }

    /// The nearest float.
    #[inline]
    pub fn to_float(self) -> f64 {
        // Both are then exact as floats, and one division rounds correctly.
        if self.units().unsigned_abs() >> f64::MANTISSA_DIGITS == 0 && self.scale <= 18 {
            return self.units() as i64 as f64 / POWERS_OF_TEN[usize::from(self.scale)] as i64 as f64;
        }
        self.to_text().parse().expect("its digits are a number")
    }

    /// The integer, if it has no fraction.
    pub fn to_whole(self) -> Option<i128> {
        self.rescaled(0).map(Self::units)
    }

    /// Every digit, and no exponent.
    pub fn to_text(self) -> Text {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(self.units().unsigned_abs());
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(self.scale.into()));
        let mut text = Text::const_new(if self.units() < 0 { "-" } else { "" });
        text.push_str(if whole.is_empty() { "0" } else { whole });
        if self.scale > 0 {
            text.push('.');
            (fraction.len()..self.scale.into()).for_each(|_| text.push('0'));
            text.push_str(fraction);
        }
        text
    }

    #[inline]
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

    #[inline]
    fn at_one_scale(self, other: Self, apply: fn(i128, i128) -> Option<i128>) -> Option<Self> {
        let scale = self.scale().max(other.scale());
        Self::new(apply(self.rescaled(scale)?.units(), other.rescaled(scale)?.units())?, scale)
    }

    #[inline]
    pub fn compare(self, other: Self) -> std::cmp::Ordering {
        let scale = self.scale().max(other.scale());
        // One that is too long for the other's scale is the larger in size.
        match (self.rescaled(scale), other.rescaled(scale)) {
            (Some(own), Some(other)) => own.units().cmp(&other.units()),
            (None, _) => self.units().cmp(&0),
            (_, None) => 0.cmp(&other.units()),
        }
    }

    /// The integer or float that is written with the same digits, if there is one. They are one key.
    pub(crate) fn as_other_number(self) -> Option<Value> {
        if let Some(whole) = self.to_whole() {
            return Some(whole.try_into().map_or_else(|_| Value::BigInt(whole.to_string().into()), Value::Int));
        }
        let (float, is_short) = (self.to_float(), self.units().abs() < POWERS_OF_TEN[f64::DIGITS as usize]);
        (is_short || Self::of_float(float)?.compare(self).is_eq()).then_some(Value::Float(float))
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_text())
    }
}
