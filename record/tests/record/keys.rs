use std::cmp::Ordering;

use fastrand::Rng;
use rillway_record::{Format, Formats, Object, Reader, Value, Window, WindowKind, json, key, write_value};

use crate::seeded;

fn encode(value: impl Into<Value>) -> Vec<u8> {
    key::encode(&value.into()).unwrap().to_vec()
}

fn parsed(text: &str) -> Vec<u8> {
    encode(json::parse(text).unwrap())
}

fn assert_ascending(values: impl IntoIterator<Item = Value>) {
    for pair in Vec::from_iter(values).windows(2) {
        assert!(encode(pair[0].clone()) < encode(pair[1].clone()), "{pair:?}");
    }
}

#[test]
fn equal_keys_are_equal_bytes() {
    assert_eq!(parsed(r#"{"a": 1, "b": ["\u0078", -0.0]}"#), parsed(r#"{"b":["x",0],"a":2,"a":1e0}"#));
    assert_eq!(parsed(r#"{"b": 2, "a": 1}"#), encode(Object::from_iter([("a", 1.into()), ("b", 2.0.into())])));
    assert_eq!(encode(f64::NAN), encode(-f64::NAN));
    let canonical = key::canonical(json::parse(r#"{ "b": 2.0, "a": [1.5] }"#).unwrap()).unwrap();
    assert_eq!(json::to_string(&canonical).unwrap(), r#"{"a":[1.5],"b":2}"#);
}

#[test]
fn different_keys_are_different_bytes_and_none_is_a_prefix() {
    let texts = r#"null false 1 "1" [1] [[1]] [] {} {"a":null} "" "a" "a\u0000" "ab" ["a","b"] ["ab"] 1.5
        9007199254740992 9007199254740993 18446744073709551616 18446744073709551617"#;
    let keys: Vec<_> = texts.split_whitespace().map(parsed).collect();
    for key in &keys {
        assert_eq!(keys.iter().filter(|other| other.starts_with(key)).count(), 1, "{key:?}");
    }
}

/// 0.1.0 read these as floats, and its stores and partitions go by that.
#[test]
fn a_decimal_is_the_key_of_the_float_that_is_printed_with_its_digits() {
    let mut random = Rng::with_seed(4);
    for _ in 0..3000 {
        let float = (random.f64() - 0.5) * 10f64.powi(random.i32(-30..15));
        for text in [format!("{float}"), format!("{float:.3}"), format!("{:.2}000", float % 1e9)] {
            if text.trim_matches(['-', '0']).len() <= 16 || text == float.to_string() {
                assert_eq!(parsed(&text), encode(text.parse::<f64>().unwrap()), "{text}");
            }
        }
    }
}

#[test]
fn long_decimals_are_one_key_only_if_all_digits_agree() {
    let long = |last: &str| format!("1.{}{last}", "3".repeat(60));
    assert_eq!(parsed(&long("1")), parsed(&long("100")));
    assert_ne!(parsed(&long("1")), parsed(&long("2")));
    assert_ne!(parsed("12345678901234567890.12"), parsed("12345678901234567890.13"));
    assert_eq!(parsed(&format!("1.5{}", "0".repeat(60))), parsed("15e-1"));
}

#[test]
fn a_json_key_is_written_again_as_its_bytes() {
    let formats = Formats { key: Format::Json, ..Formats::default() };
    for text in [r#""\u00e9""#, r#""é""#, r#"["a", 1.0]"#, r#"{"b": 1, "a": 2}"#, "1.50", "1E3", "-0"] {
        let key = formats.decode_key(Some(text.as_bytes()), &Default::default()).unwrap();
        assert_eq!(key, json::parse(text).unwrap());
        let mut stored = Vec::new();
        write_value(&key, &mut stored).unwrap();
        let key = Reader(&stored).value(&Default::default()).unwrap();
        assert_eq!(Format::Json.encode(&key, &mut Vec::new()).unwrap(), Some(text.as_bytes()));
    }
    let escaped = formats.decode_key(Some(br#""\u00e9""#), &Default::default()).unwrap();
    assert_eq!(Format::String.encode(&escaped, &mut Vec::new()).unwrap(), Some("é".as_bytes()));
}

#[test]
fn a_key_reads_back_and_leaves_what_follows() {
    let mut random = Rng::with_seed(1);
    for _ in 0..3000 {
        let value = seeded::value(&mut random, 2);
        let bytes = [encode(value.clone()), vec![1, 0]].concat();
        let mut reader = Reader(&bytes);
        let read = key::read(&mut reader).unwrap();
        assert_eq!((&read, read.window(), reader.0), (&value, value.window(), &[1, 0][..]));
    }
}

#[test]
fn keys_sort_as_their_values() {
    fn check<T: Into<Value> + Clone + PartialOrd + std::fmt::Debug>(a: T, b: T) {
        let order: Ordering = encode(a.clone()).cmp(&encode(b.clone()));
        assert_eq!(Some(order), a.partial_cmp(&b), "{a:?} and {b:?}");
    }
    let random = &mut Rng::with_seed(2);
    for _ in 0..3000 {
        check(seeded::integer(random), seeded::integer(random));
        check(seeded::float(random), seeded::float(random));
        check(seeded::text(random), seeded::text(random));
    }
}

#[test]
fn integers_and_floats_sort_together() {
    let finite = "-1e300 -1e19 -9223372036854775808 -2 -1.5 -1 -1e-300 0 0.5 1 1.25 1.5 2 9223372036854775807 1e19";
    let finite = finite.split(' ').map(|text| json::parse(text).unwrap());
    assert_ascending(
        [f64::NEG_INFINITY.into()].into_iter().chain(finite).chain([f64::INFINITY.into(), f64::NAN.into()]),
    );
}

#[test]
fn time_windows_sort_by_start_and_sessions_by_end() {
    let keys = |kind, keys: [(&str, i64, i64); 3]| {
        keys.map(|(key, start, end)| Value::windowed(key.into(), Window { start, end }, kind))
    };
    assert_ascending(keys(WindowKind::Time { size: 5 }, [("a", -5, 0), ("a", 0, 5), ("ab", -10, -5)]));
    assert_ascending(keys(WindowKind::Session, [("a", 3, 4), ("a", 1, 9), ("b", 0, 0)]));
}

/// Stores and internal topics hold these bytes.
#[test]
fn the_encoding_keeps_its_layout() {
    assert_eq!(
        parsed(r#"{"k": ["a\u0000", 2, null]}"#),
        b"\x0b\x06k\0\0\x0a\x06a\0\x01\0\0\x04\x80\0\0\0\0\0\0\x02\x01\x01\0\0"
    );
    assert_eq!(encode(1.5), b"\x04\x80\0\0\0\0\0\0\x01\x02\xbf\xf8\0\0\0\0\0\0");
}

#[test]
fn a_key_cut_short_is_an_error() {
    let mut random = Rng::with_seed(3);
    for _ in 0..1000 {
        let bytes = encode(seeded::value(&mut random, 2));
        assert!((0..bytes.len()).all(|length| key::read(&mut Reader(&bytes[..length])).is_err()), "{bytes:?}");
    }
}
