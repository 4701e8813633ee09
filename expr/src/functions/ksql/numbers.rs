//! Numbers as Java has them.

use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive, Zero};
use rillway_record::{DataError, Decimal, Value, java_double};

use crate::arithmetic::{big, decimal, decimal_overflow};
use crate::error::expected;
use crate::functions::{Arguments, Function, Outcome, function};
use crate::recovery;

pub static ALL: &[Function] = &[
    function(&["ksql_real"], 2..=3, real).skimming(),
    // Any comparison with NaN is false, as one with NULL is.
    function(&["ksql_comparable"], 1..=1, |a| Ok(if a.float(0)?.is_nan() { Value::Null } else { a[0].clone() }))
        .skimming(),
    function(&["ksql_wrap"], 2..=2, wrap).skimming(),
    function(&["ksql_exact"], 2..=2, |a| {
        let (number, scale) = (decimal(&a[0])?, a.integer(1)?);
        if i64::from(number.scale()) == scale { Ok(number.into()) } else { Err(decimal_overflow("the result")) }
    }),
    function(&["ksql_divide"], 3..=3, divide),
    function(&["ksql_round"], 2..=2, |a| {
        to_digits(a, |number| if number.is_positive() { RoundingMode::HalfUp } else { RoundingMode::HalfDown })
    }),
    function(&["ksql_trunc"], 2..=2, |a| to_digits(a, |_| RoundingMode::Down)),
    function(&["ksql_double_text"], 1..=1, |a| Ok(java_double(a.float(0)?).into())),
    function(&["ksql_parse_integer"], 1..=1, |a| {
        a.text(0)?.trim().parse().map(Value::Int).map_err(|_| expected("the digits of an integer", &a[0]))
    }),
    function(&["ksql_parse_boolean"], 1..=1, |a| {
        let text = a.text(0)?.trim().to_ascii_lowercase();
        Ok((!text.is_empty() && ["true", "yes"].iter().any(|word| word.starts_with(&text))).into())
    }),
    function(&["ksql_geo_distance"], 5..=5, geo_distance),
];

/// IEEE 754's arithmetic, in which NaN and the infinities are results like any other.
fn real(a: &Arguments<'_>) -> Outcome {
    let (x, y) = (a.float(1)?, if a.len() > 2 { a.float(2)? } else { f64::NAN });
    Ok(Value::Float(match a.text(0)? {
        "+" => x + y,
        "-" => x - y,
        "*" => x * y,
        "/" => x / y,
        "%" => x % y,
        "abs" => x.abs(),
        "ceil" => x.ceil(),
        "floor" => x.floor(),
        "round" => x.floor() + f64::from(u8::from(x - x.floor() >= 0.5)),
        "exp" => x.exp(),
        "ln" => x.ln(),
        "log" if x <= 0.0 || x == 1.0 => f64::NAN,
        "log" => y.ln() / x.ln(),
        "power" => x.powf(y),
        "sqrt" => x.sqrt(),
        "cbrt" => x.cbrt(),
        "degrees" => x.to_degrees(),
        "radians" => x.to_radians(),
        "sin" => x.sin(),
        "cos" => x.cos(),
        "tan" => x.tan(),
        "cot" => 1.0 / x.tan(),
        "asin" => x.asin(),
        "acos" => x.acos(),
        "atan" => x.atan(),
        "atan2" => x.atan2(y),
        "sinh" => x.sinh(),
        "cosh" => x.cosh(),
        "tanh" => x.tanh(),
        _ => return Err(expected("the name of an operation", &a[0])),
    }))
}

/// Narrows a number to so many bits as Java does, and reports one that does not fit.
fn wrap(a: &Arguments<'_>) -> Outcome {
    let narrow = |whole: i128| if a[1] == Value::Int(32) { i64::from(whole as i32) } else { whole as i64 };
    let (narrowed, fits) = match a[0].plain() {
        Value::Float(number) => {
            let held = if a[1] == Value::Int(32) { i64::from(*number as i32) } else { *number as i64 };
            (held, held as f64 == number.trunc())
        }
        other => {
            let number = decimal(other)?;
            let whole = 10i128.checked_pow(number.scale()).map_or(0, |unit| number.units() / unit);
            (narrow(whole), i128::from(narrow(whole)) == whole)
        }
    };
    if !fits {
        recovery::note(DataError::new(format_args!("overflow: {} does not fit a {}-bit integer", a[0], a[1])));
    }
    Ok(narrowed.into())
}

fn from_big(number: &BigDecimal) -> Outcome {
    Decimal::parse(&number.to_plain_string()).map(Value::from).ok_or_else(|| decimal_overflow("the result"))
}

/// The quotient at the given scale, which must need no rounding.
fn divide(a: &Arguments<'_>) -> Outcome {
    let (dividend, divisor, scale) = (big(decimal(&a[0])?), big(decimal(&a[1])?), a.integer(2)?.clamp(0, 255));
    if divisor.is_zero() {
        return Err(DataError::new("division by zero"));
    }
    let quotient = (&dividend / &divisor).with_scale(scale);
    if &quotient * &divisor != dividend {
        return Err(DataError::new(format_args!(
            "{dividend} / {divisor} has more than {scale} decimal places; cast a side to DOUBLE for a rounded result"
        )));
    }
    from_big(&quotient)
}

/// A float is rounded by its shortest digits, so that 2.675 gives 2.68.
fn to_digits(a: &Arguments<'_>, mode: fn(&BigDecimal) -> RoundingMode) -> Outcome {
    let number = match a[0].plain() {
        Value::Float(number) => format!("{number:e}").parse().map_err(|_| expected("a finite number", &a[0]))?,
        other => big(decimal(other)?),
    };
    let digits = a.integer(1)?.clamp(-400, number.fractional_digit_count().max(0));
    let rounded = number.with_scale_round(digits, mode(&number));
    match a[0].plain() {
        Value::Float(_) => Ok(rounded.to_string().parse().ok().or(rounded.to_f64()).into()),
        _ => from_big(&rounded.with_scale(digits.max(0))),
    }
}

/// By the haversine formula.
fn geo_distance(a: &Arguments<'_>) -> Outcome {
    let within = |index, limit: f64, what| match a.float(index)? {
        degrees if degrees.abs() > limit => Err(expected(what, &a[index])),
        degrees => Ok(degrees.to_radians()),
    };
    let latitude = |index| within(index, 90.0, "a latitude from -90 to 90");
    let longitude = |index| within(index, 180.0, "a longitude from -180 to 180");
    let radius = match a.text(4)?.trim().to_ascii_lowercase().as_str() {
        "" | "km" | "kilometer" | "kilometers" | "kilometre" | "kilometres" => 6371.0,
        "mi" | "mile" | "miles" => 3959.0,
        _ => return Err(expected("'KM' or 'MILES'", &a[4])),
    };
    let (from, to, across) = (latitude(0)?, latitude(2)?, longitude(3)? - longitude(1)?);
    let haversine = |angle: f64| (angle / 2.0).sin().powi(2);
    Ok((2.0 * radius * (haversine(to - from) + haversine(across) * from.cos() * to.cos()).sqrt().asin()).into())
}
