//! A running sum that values can leave again.
//!
//! Nothing is rounded until the result is asked for, so the result does not depend on the order in
//! which values came and went, or on how partial sums were combined. For the same reason,
//! a sum of integers and decimals never overflows.

mod float_sum;

use bigdecimal::{BigDecimal, RoundingMode};
use rillway_record::{DataError, Decimal, Reader, Value, write_int};
use smallvec::SmallVec;

use self::float_sum::FloatSum;
use crate::arithmetic::{big, decimal, finite, rounded};
use crate::slots::{adjust, count, damaged};

#[derive(Clone, Default)]
pub struct Total {
    count: i64,
    /// Of the integers and decimals.
    exact: DecimalSum,
    /// How many decimals have each scale, in order of scale. The sum has the largest, and is an integer
    /// again once the last decimal has left.
    scales: SmallVec<[(u32, i64); 2]>,
    float_count: i64,
    floats: FloatSum,
}

/// An exact number of any length.
#[derive(Clone)]
pub enum DecimalSum {
    Short(Decimal),
    Long(Box<BigDecimal>),
}

impl Default for DecimalSum {
    fn default() -> Self {
        Self::Short(Decimal::ZERO)
    }
}

impl DecimalSum {
    #[inline]
    pub fn add(&mut self, other: &Self) {
        *self = match (&*self, other) {
            (Self::Short(a), Self::Short(b)) if let Some(sum) = a.checked_add(*b) => Self::Short(sum),
            _ => Self::of_big(self.to_big() + other.to_big()),
        }
    }

    pub fn times(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Short(a), Self::Short(b)) if let Some(product) = a.checked_mul(*b) => Self::Short(product),
            _ => Self::of_big(self.to_big() * other.to_big()),
        }
    }

    fn of_big(number: BigDecimal) -> Self {
        let number = number.normalized();
        Decimal::parse(&number.to_plain_string()).map_or_else(|| Self::Long(number.into()), Self::Short)
    }

    pub fn slot(&self) -> Value {
        match self {
            Self::Short(sum) => (*sum).into(),
            Self::Long(sum) => sum.to_plain_string().into(),
        }
    }

    pub fn read(slot: &Value) -> Result<Self, DataError> {
        match slot {
            Value::Decimal(sum) => Ok(Self::Short(*sum)),
            Value::Text(digits) if !digits.contains(['e', 'E']) => {
                Ok(Self::Long(Box::new(digits.parse().map_err(|_| damaged())?)))
            }
            _ => Err(damaged()),
        }
    }

    fn to_big(&self) -> BigDecimal {
        match self {
            Self::Short(sum) => big(*sum),
            Self::Long(sum) => (**sum).clone(),
        }
    }
}

impl Total {
    /// One number, added if `sign` is 1 and taken away if it is -1.
    #[inline]
    pub fn of(number: &Value, sign: i64) -> Result<Self, DataError> {
        let mut total = Self { count: sign, ..Self::default() };
        if let Value::Float(float) = number.plain() {
            total.float_count = sign;
            total.floats.add(float * sign as f64)?;
            return Ok(total);
        }
        let exact = decimal(number)?;
        total.exact =
            DecimalSum::Short(Decimal::new(exact.units() * i128::from(sign), exact.scale()).ok_or_else(damaged)?);
        if !matches!(number.plain(), Value::Int(_)) {
            total.scales.push((exact.scale(), sign));
        }
        Ok(total)
    }

    #[inline]
    pub fn plus(mut self, mut other: Self) -> Result<Self, DataError> {
        self.count = adjust(self.count, other.count)?;
        if self.count == 0 {
            return Ok(Self::default());
        }
        // A float that leaves and was never counted is one that 0.1.0 added.
        if self.float_count + other.float_count < 0 {
            let sum = other.floats.nearest();
            other.take_floats_as(Decimal::of_float(sum));
        }
        self.exact.add(&other.exact);
        other.scales.iter().for_each(|(scale, change)| self.count_scale(*scale, *change));
        self.float_count = self.float_count.saturating_add(other.float_count).max(0);
        other.floats.parts().iter().try_for_each(|part| self.floats.add(*part))?;
        Ok(self)
    }

    /// A count is below zero where decimals have left that 0.1.0 added, as it kept no scales.
    fn count_scale(&mut self, scale: u32, change: i64) {
        match self.scales.binary_search_by_key(&scale, |(scale, _)| *scale) {
            Ok(at) => self.scales[at].1 = self.scales[at].1.saturating_add(change),
            Err(at) => self.scales.insert(at, (scale, change)),
        }
        self.scales.retain(|(_, count)| *count != 0);
    }

    /// Counts the floats as decimals with this sum, if there is such a decimal.
    fn take_floats_as(&mut self, sum: Option<Decimal>) {
        let Some(sum) = sum else { return };
        self.exact.add(&DecimalSum::Short(sum));
        self.count_scale(1, self.float_count);
        (self.float_count, self.floats) = Default::default();
    }

    fn has_floats(&self) -> bool {
        self.float_count > 0 || !self.floats.parts().is_empty()
    }

    /// The sum of the integers and decimals, at the scale of the finest, as far as 38 digits allow.
    /// It is absent if more are before the point.
    #[inline]
    fn decimal(&self) -> Option<Decimal> {
        let scale = self.scales.iter().rfind(|(_, count)| *count > 0).map_or(0, |(scale, _)| *scale);
        if let DecimalSum::Short(sum) = self.exact
            && let Some(sum) = sum.rescaled(scale)
        {
            return Some(sum);
        }
        let sum = self.exact.to_big().normalized();
        rounded(&sum.with_scale(sum.fractional_digit_count().max(scale.into())))
    }

    #[inline]
    pub fn sum(&self) -> Result<Value, DataError> {
        if self.count == 0 {
            return Ok(Value::Null);
        }
        if self.has_floats() {
            return finite(self.to_float()?);
        }
        Ok(match self.decimal() {
            Some(sum) if sum.scale() > 0 || !self.scales.is_empty() => sum.into(),
            Some(sum) if let Ok(integer) = sum.units().try_into() => Value::Int(integer),
            _ => Value::BigInt(self.exact.to_big().with_scale_round(0, RoundingMode::HalfUp).to_plain_string().into()),
        })
    }

    pub fn mean(&self) -> Result<Value, DataError> {
        if self.count == 0 {
            return Ok(Value::Null);
        }
        if !self.has_floats()
            && let Some(sum) = self.decimal()
            && let Some(divisor) = 10i128.checked_pow(sum.scale()).and_then(|one| one.checked_mul(self.count.into()))
        {
            // One division rounds correctly where both sides are exact as floats.
            return finite(match sum.units() {
                units if units.unsigned_abs() >> f64::MANTISSA_DIGITS == 0 => units as f64 / divisor as f64,
                units => (units / divisor) as f64 + (units % divisor) as f64 / divisor as f64,
            });
        }
        finite(self.to_float()? / self.count as f64)
    }

    fn to_float(&self) -> Result<f64, DataError> {
        let mut all = self.floats.clone();
        all.add(match &self.exact {
            DecimalSum::Short(sum) => sum.to_float(),
            DecimalSum::Long(sum) => sum.to_plain_string().parse().map_err(|_| damaged())?,
        })?;
        Ok(all.nearest())
    }

    /// The count; the exact sum, in two slots; the count of floats; the parts of their sum; and the scales.
    #[inline]
    pub fn slots(&self) -> [Value; 6] {
        let [low, high] = match &self.exact {
            // `high` is 0 for any sum that fits 64 bits, which is short when stored.
            DecimalSum::Short(sum) if sum.scale() == 0 && self.scales.is_empty() => {
                let low = sum.units() as i64;
                [low.into(), (((sum.units() - i128::from(low)) >> 64) as i64).into()]
            }
            other => [other.slot(), Value::Null],
        };
        let floats =
            self.has_floats().then(|| Value::List(self.floats.parts().iter().map(|it| (*it).into()).collect()));
        let scales = match (&low, &self.scales[..]) {
            // All values having the sum's scale is the usual case, and takes no space.
            (Value::Decimal(sum), [only]) if *only == (sum.scale(), self.count) => Value::Null,
            (Value::Int(_), _) => Value::Null,
            (_, scales) => {
                let mut bytes = Vec::new();
                for (scale, count) in scales {
                    bytes.push(*scale as u8);
                    write_int(*count, &mut bytes);
                }
                Value::Bytes(bytes.into())
            }
        };
        [self.count.into(), low, high, self.float_count.into(), floats.into(), scales]
    }

    /// The count and the sum in these [slots](Total::slots), if they hold only integers, whose sum fits 64 bits.
    #[inline]
    pub fn integers(slots: &[Value]) -> Option<(i64, i64)> {
        use Value::{Int, Null};
        if let [Int(count @ 0..), Int(sum), Int(0), Int(0), Null, Null] = slots { Some((*count, *sum)) } else { None }
    }

    /// Adds a number where the slots lie, if that keeps them [`Total::integers`]. Says whether it did.
    #[inline]
    pub fn add_integer(slots: &mut [Value], number: &Value) -> bool {
        let (Some((count, sum)), Value::Int(number)) = (Self::integers(slots), number) else { return false };
        let (Some(count), Some(sum)) = (count.checked_add(1), sum.checked_add(*number)) else { return false };
        (slots[0], slots[1]) = (count.into(), sum.into());
        true
    }

    #[inline]
    pub fn read(slots: &[Value]) -> Result<Self, DataError> {
        let [all, low, high, float_count, floats, scales] = slots else { return Err(damaged()) };
        let mut total = Self { count: count(all)?, float_count: count(float_count)?, ..Self::default() };
        total.exact = match (low, high) {
            (Value::Int(low), Value::Int(high)) => {
                let units = (i128::from(*high) << 64).wrapping_add((*low).into());
                DecimalSum::Short(Decimal::new(units, 0).ok_or_else(damaged)?)
            }
            _ => DecimalSum::read(low)?,
        };
        match (scales, low) {
            (Value::Bytes(bytes), _) => {
                let mut bytes = Reader(bytes);
                while !bytes.0.is_empty() {
                    total.scales.push((bytes.byte()?.into(), bytes.int()?));
                }
            }
            (_, Value::Decimal(sum)) => total.scales.push((sum.scale(), total.count)),
            _ => {}
        }
        let part = |slot: &Value| match slot {
            Value::Null => Ok(0.0),
            Value::Float(part) => Ok(*part),
            _ => Err(damaged()),
        };
        match floats {
            Value::List(parts) => parts.iter().try_for_each(|slot| total.floats.add(part(slot)?))?,
            Value::Null if total.float_count == 0 => {}
            // 0.1.0 read every fraction as a float, and kept their sum here and its rounding error in the last slot.
            // Those rows now leave as decimals, so the sum must be one too.
            _ => {
                let sum = part(floats)? + part(scales)?;
                total.floats.add(sum)?;
                total.take_floats_as(decimal_meant_by(sum));
            }
        }
        Ok(total)
    }
}

/// Takes 0.30000000000000004 for 0.3: reading decimals as floats moves their sum by up to a last bit or two.
fn decimal_meant_by(sum: f64) -> Option<Decimal> {
    let short = Decimal::parse(&format!("{sum:.*e}", f64::DIGITS as usize - 1)).map(Decimal::trimmed);
    short.filter(|short| (short.to_float() - sum).abs() <= 2.0 * f64::EPSILON * sum.abs()).or(Decimal::of_float(sum))
}
