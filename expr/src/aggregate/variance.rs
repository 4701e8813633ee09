//! Variance, standard deviation and correlation, from the count, the sums, and the sums of squares and products.
//!
//! In floats that formula loses all its digits where values lie close together. Here the sums are exact, and only the
//! result is rounded. So it does not depend on the order of the values, and they can leave again.

use bigdecimal::{BigDecimal, ToPrimitive};
use rillway_record::{DataError, Decimal, Value};
use smallvec::SmallVec;

use super::list;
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

/// The count, and so many sums.
pub fn initial_slots(sums: usize) -> Vec<Value> {
    [vec![0.into()], vec![Decimal::ZERO.into(); sums]].concat()
}

fn exact(number: &Value) -> Result<DecimalSum, DataError> {
    // An overflow must fail the record that causes it, not every later read of the state.
    finite(float(number)?.powi(2) * HEADROOM)?;
    Ok(match Decimal::exactly(number) {
        Some(short) => DecimalSum::Short(short),
        None => {
            let long: BigDecimal = digits(number).parse().map_err(|_| damaged())?;
            DecimalSum::Long(long.with_prec(Decimal::MAX_DIGITS.into()).normalized().into())
        }
    })
}

/// The sums are those of x and x².
pub fn apply(slots: &mut [Value], number: &Value, by: i64) -> Result<(), DataError> {
    let number = exact(number)?;
    let signed = number.times(&whole(by));
    add(slots, by, [signed.clone(), signed.times(&number)])
}

/// For a list of two numbers. The sums are those of x, x², y, y² and xy.
pub fn apply_pair(slots: &mut [Value], pair: &Value, by: i64) -> Result<(), DataError> {
    let [x, y] = &list::items(pair)?[..] else { return Err(damaged()) };
    let (x, y) = (exact(x)?, exact(y)?);
    let [signed_x, signed_y] = [&x, &y].map(|it| it.times(&whole(by)));
    add(slots, by, [signed_x.clone(), signed_x.times(&x), signed_y.clone(), signed_y.times(&y), signed_x.times(&y)])
}

pub fn merge(slots: &mut [Value], other: &[Value]) -> Result<(), DataError> {
    let sums = other[1..].iter().map(DecimalSum::read).collect::<Result<SmallVec<[_; 2]>, _>>()?;
    add(slots, count(&other[0])?, sums)
}

fn add(slots: &mut [Value], more: i64, sums: impl IntoIterator<Item = DecimalSum>) -> Result<(), DataError> {
    slots[0] = adjust(count(&slots[0])?, more)?.into();
    for (slot, mut sum) in slots[1..].iter_mut().zip(sums) {
        sum.add(&DecimalSum::read(slot)?);
        *slot = sum.slot();
    }
    Ok(())
}

/// The count times the sum of products, less the product of the two sums. Each is given by its slot.
fn spread(slots: &[Value], products: usize, [one, other]: [usize; 2]) -> Result<f64, DataError> {
    let mut spread = DecimalSum::read(&slots[products])?.times(&whole(count(&slots[0])?));
    spread.add(&DecimalSum::read(&slots[one])?.times(&DecimalSum::read(&slots[other])?).times(&whole(-1)));
    Ok(match spread {
        DecimalSum::Short(spread) => spread.trimmed().to_float(),
        DecimalSum::Long(spread) => spread.to_f64().unwrap_or(f64::INFINITY),
    })
}

/// It is NaN where either side is constant.
pub fn correlation(slots: &[Value]) -> Result<Value, DataError> {
    let (of_x, of_y) = (spread(slots, 2, [1, 1])?, spread(slots, 4, [3, 3])?);
    let scale = if (of_x * of_y).is_normal() { (of_x * of_y).sqrt() } else { of_x.sqrt() * of_y.sqrt() };
    Ok(Value::Float((spread(slots, 5, [1, 3])? / scale).clamp(-1.0, 1.0)))
}

fn whole(number: i64) -> DecimalSum {
    DecimalSum::Short(Decimal::new(number.into(), 0).expect("64 bits are fewer than 38 digits"))
}

impl Variance {
    pub fn finish(self, slots: &[Value]) -> Result<Value, DataError> {
        let count = count(&slots[0])?;
        let divisor = count - i64::from(self.of_sample);
        if divisor <= 0 {
            return Ok(Value::Null);
        }
        let variance = spread(slots, 2, [1, 1])? / (count as f64 * divisor as f64);
        finite(if self.is_root { variance.sqrt() } else { variance })
    }
}
