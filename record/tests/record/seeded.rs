//! Random values, drawn from few enough choices that equal and nearly equal ones are common.

use fastrand::Rng;
use rillway_record::{Object, Value, Window, WindowKind, json};

pub fn text(random: &mut Rng) -> String {
    let characters = ['a', 'b', '\0', '\u{1}', '"', '\\', '\n', 'é', '😀'];
    (0..random.usize(..4)).map(|_| random.choice(characters).unwrap()).collect()
}

pub fn integer(random: &mut Rng) -> i64 {
    let choices = [random.i64(-3..3), random.i64(..), i64::MIN, i64::MAX];
    random.choice(choices).unwrap()
}

pub fn float(random: &mut Rng) -> f64 {
    let any = Some(f64::from_bits(random.u64(..))).filter(|number| number.is_finite());
    let choices = [f64::from(random.i8(-12..12)) / 4.0, any.unwrap_or(-0.0), integer(random) as f64];
    random.choice(choices).unwrap()
}

/// A JSON number of any length, perhaps with an exponent.
pub fn number(random: &mut Rng) -> String {
    let mut digits = |lengths: [usize; 4]| -> String {
        (0..random.choice(lengths).unwrap()).map(|_| random.choice(['0', '0', '1', '5', '9', '9']).unwrap()).collect()
    };
    let (whole, fraction) = (digits([0, 1, 19, 40]), digits([0, 2, 17, 45]));
    let whole = Some(whole.trim_start_matches('0')).filter(|digits| !digits.is_empty()).unwrap_or("0");
    let point = if fraction.is_empty() { "" } else { "." };
    let (sign, exponent) = (random.choice(["", "-"]).unwrap(), random.choice(["", "", "", "E+2", "e-07"]).unwrap());
    format!("{sign}{whole}{point}{fraction}{exponent}")
}

/// A value of any type.
pub fn value(random: &mut Rng, depth: usize) -> Value {
    match random.u8(..if depth == 0 { 10 } else { 13 }) {
        0 => Value::Null,
        1 => random.bool().into(),
        2 => integer(random).into(),
        3 if random.bool() => float(random).into(),
        3 => json::parse(&number(random)).unwrap(),
        4 => Value::BigInt(format!("{}{}", u64::MAX, random.u8(..3)).into()),
        5 => text(random).into(),
        6 => Value::Bytes((0..random.usize(..4)).map(|_| random.choice([0, 1, 0xff]).unwrap()).collect()),
        7 => Value::Timestamp(integer(random)),
        8 => Value::Date(random.i32(..)),
        9 => json::parse(r#"{"b": [1, {"c": null}], "a": "x"}"#).unwrap(),
        10 => Value::List((0..random.usize(..4)).map(|_| value(random, depth - 1)).collect()),
        11 => Object::from_iter(["y", "x"].map(|name| (name, value(random, depth - 1)))).into(),
        _ => {
            let (start, size) = (random.i64(-9..9), random.i64(0..9));
            let kind = if random.bool() { WindowKind::Session } else { WindowKind::Time { size } };
            Value::windowed(value(random, 0), Window { start, end: start + size }, kind)
        }
    }
}

/// Changes, removes or adds one byte.
pub fn damage(bytes: &mut Vec<u8>, random: &mut Rng) {
    let at = random.usize(..bytes.len());
    let choices = [random.u8(..), random.u8(..16), *random.choice(b"{}[]\",:\\0-.e ").unwrap()];
    let byte = random.choice(choices).unwrap();
    match random.u8(..3) {
        0 => bytes[at] = byte,
        1 => _ = bytes.remove(at),
        _ => bytes.insert(at, byte),
    }
}
