//! Numbers.

use std::f64::consts::PI;

use rillway_record::{DataError, Decimal, Value};

use super::{Arguments, Function, Outcome, function};
use crate::arithmetic::{Operator, decimal, decimal_overflow, finite, overflow};
use crate::error::expected;

pub static ALL: &[Function] = &[
    function(&["abs"], 1..=1, |a| match *a[0].plain() {
        Value::Int(integer) => integer.checked_abs().map(Value::Int).ok_or_else(|| overflow(integer.unsigned_abs())),
        Value::Decimal(_) | Value::BigInt(_) => {
            Operator::Multiply.apply(&a[0], &Value::Int(if decimal(&a[0])?.units() < 0 { -1 } else { 1 }))
        }
        _ => of_float(a, f64::abs),
    }),
    function(&["sign"], 1..=1, |a| a.float(0).map(|x| (i64::from(x > 0.0) - i64::from(x < 0.0)).into())),
    function(&["round"], 1..=2, |a| to_digits(a, f64::round, |step| step / 2)),
    function(&["trunc"], 1..=2, |a| to_digits(a, f64::trunc, |_| 0)),
    function(&["floor"], 1..=1, |a| to_digits(a, f64::floor, |_| 0)),
    function(&["ceil", "ceiling"], 1..=1, |a| to_digits(a, f64::ceil, |_| 0)),
    function(&["mod"], 2..=2, |a| Operator::Remainder.apply(&a[0], &a[1])),
    function(&["power", "pow"], 2..=2, |a| finite(a.float(0)?.powf(a.float(1)?))),
    function(&["sqrt"], 1..=1, |a| of_float(a, f64::sqrt)),
    function(&["cbrt"], 1..=1, |a| of_float(a, f64::cbrt)),
    function(&["exp"], 1..=1, |a| of_float(a, f64::exp)),
    function(&["ln"], 1..=1, |a| finite(positive(a, 0)?.ln())),
    function(&["log2"], 1..=1, |a| finite(positive(a, 0)?.log2())),
    function(&["log10"], 1..=1, |a| finite(positive(a, 0)?.log10())),
    function(&["log"], 1..=2, |a| {
        let first = positive(a, 0)?.log10();
        finite(if a.len() == 1 { first } else { positive(a, 1)?.log10() / first })
    }),
    function(&["pi"], 0..=0, |_| Ok(PI.into())),
    function(&["degrees"], 1..=1, |a| of_float(a, |x| x * (180.0 / PI))),
    function(&["radians"], 1..=1, |a| of_float(a, f64::to_radians)),
    function(&["sin"], 1..=1, |a| of_float(a, f64::sin)),
    function(&["cos"], 1..=1, |a| of_float(a, f64::cos)),
    function(&["tan"], 1..=1, |a| of_float(a, f64::tan)),
    function(&["asin"], 1..=1, |a| of_float(a, f64::asin)),
    function(&["acos"], 1..=1, |a| of_float(a, f64::acos)),
    function(&["atan"], 1..=1, |a| of_float(a, f64::atan)),
    function(&["atan2"], 2..=2, |a| finite(a.float(0)?.atan2(a.float(1)?))),
    function(&["isnan"], 1..=1, |a| Ok(a.float(0)?.is_nan().into())),
    function(&["isinf"], 1..=1, |a| Ok(a.float(0)?.is_infinite().into())),
    function(&["isfinite"], 1..=1, |a| Ok(a.float(0)?.is_finite().into())),
];

fn of_float(a: &Arguments<'_>, apply: fn(f64) -> f64) -> Outcome {
    finite(apply(a.float(0)?))
}

fn positive(a: &Arguments<'_>, index: usize) -> Result<f64, DataError> {
    Some(a.float(index)?).filter(|number| *number > 0.0).ok_or_else(|| expected("a positive number", &a[index]))
}

/// Rounds to the second argument's number of digits. An integer stays exact: it moves away from zero by
/// `bias` of the step, and is then cut.
fn to_digits(a: &Arguments<'_>, round: fn(f64) -> f64, bias: fn(i128) -> i128) -> Outcome {
    let digits = a.integer_or(1, 0)?;
    if let Value::Int(integer) = *a[0].plain() {
        let (integer, step) = (i128::from(integer), 10i128.pow(digits.clamp(-20, 0).unsigned_abs() as u32));
        let rounded = (integer + integer.signum() * bias(step)) / step * step;
        return rounded.try_into().map(Value::Int).map_err(|_| overflow(rounded));
    }
    if let Value::Decimal(_) | Value::BigInt(_) = a[0].plain() {
        return decimal_to_digits(decimal(&a[0])?, digits, round);
    }
    let (number, scale) = (a.float(0)?, 10f64.powf(digits.unsigned_abs() as f64));
    let rounded = if digits < 0 { round(number / scale) * scale } else { round(number * scale) / scale };
    finite(match rounded {
        _ if rounded.is_finite() => rounded,
        _ if digits < 0 && scale.is_infinite() => 0.0,
        _ if digits < 0 => rounded,
        _ => number,
    })
}

fn decimal_to_digits(decimal: Decimal, digits: i64, round: fn(f64) -> f64) -> Outcome {
    let scale = i64::from(decimal.scale());
    let digits = digits.clamp(-i64::from(Decimal::MAX_DIGITS) - 1, scale);
    let (kept, rest, reaches_half) = match 10i128.checked_pow((scale - digits) as u32) {
        Some(step) => (decimal.units() / step, decimal.units() % step, (decimal.units() % step).abs() >= step / 2),
        None => (0, decimal.units(), false),
    };
    // Any fraction on the same side of a half rounds the same way.
    let fraction = rest.signum() as f64 * if reaches_half { 0.75 } else { 0.25 };
    let rounded = Decimal::with_any_scale(kept + round(fraction) as i128, digits);
    rounded.map(Value::Decimal).ok_or_else(|| decimal_overflow(decimal))
}
