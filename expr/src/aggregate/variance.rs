//! Variance and standard deviation, from the count, the sum and the sum of squares.
//!
//! In floats that formula loses all its digits where values lie close together. Here the sums are exact, and only the
//! result is rounded. So it does not depend on the order of the values, and they can leave again.

use bigdecimal::{BigDecimal, ToPrimitive};
use rillway_record::{DataError, Decimal, Value};

use crate::arithmetic::{finite, float};
use crate::compare::digits;
use crate::slots::{adjust, count, damaged};
use crate::total::DecimalSum;

#[derive(Clone, Copy, PartialEq)]
pub struct Variance {
    /// It divides by one less than the count.
    pub of_sample: bool,
    /// It gives the square root, which is the standard deviation.
    pub is_root: bool,
}

/// The spread is at most the greatest square times the square of the count.
const HEADROOM: f64 = 1e40;

pub fn initial_slots() -> Vec<Value> {
    vec![0.into(), Decimal::ZERO.into(), Decimal::ZERO.into()]
}

pub fn apply(slots: &mut [Value], number: &Value, by: i64) -> Result<(), DataError> {
    // An overflow must fail the record that causes it, not every later read of the state.
    finite(float(number)?.powi(2) * HEADROOM)?;
    let number = match Decimal::exactly(number) {
        Some(short) => DecimalSum::Short(short),
        None => {
            let long: BigDecimal = digits(number).parse().map_err(|_| damaged())?;
            DecimalSum::Long(long.with_prec(Decimal::MAX_DIGITS.into()).normalized().into())
        }
    };
    let signed = number.times(&whole(by));
    add(slots, by, [signed.clone(), signed.times(&number)])
}

pub fn merge(slots: &mut [Value], other: &[Value]) -> Result<(), DataError> {
    add(slots, count(&other[0])?, [DecimalSum::read(&other[1])?, DecimalSum::read(&other[2])?])
}

fn add(slots: &mut [Value], more: i64, sums: [DecimalSum; 2]) -> Result<(), DataError> {
    slots[0] = adjust(count(&slots[0])?, more)?.into();
    for (slot, mut sum) in slots[1..].iter_mut().zip(sums) {
        sum.add(&DecimalSum::read(slot)?);
        *slot = sum.slot();
    }
    Ok(())
}

fn whole(number: i64) -> DecimalSum {
    DecimalSum::Short(Decimal::new(number.into(), 0).expect("64 bits are fewer than 38 digits"))
}

impl Variance {
    pub fn finish(self, slots: &[Value]) -> Result<Value, DataError> {
        let (count, sum) = (count(&slots[0])?, DecimalSum::read(&slots[1])?);
        let divisor = count - i64::from(self.of_sample);
        if divisor <= 0 {
            return Ok(Value::Null);
        }
        let mut spread = DecimalSum::read(&slots[2])?.times(&whole(count));
        spread.add(&sum.times(&sum).times(&whole(-1)));
        let spread = match spread {
            DecimalSum::Short(spread) => spread.trimmed().to_float(),
            DecimalSum::Long(spread) => spread.to_f64().unwrap_or(f64::INFINITY),
        };
        let variance = spread / (count as f64 * divisor as f64);
        finite(if self.is_root { variance.sqrt() } else { variance })
    }
}
