use fastrand::Rng;
use rillway_record::{FieldNames, Headers, MAX_NESTING, Object, Reader, Value, write_int, write_value};

use crate::seeded;

fn written(value: &Value) -> Vec<u8> {
    let mut out = Vec::new();
    write_value(value, &mut out).unwrap();
    out
}

#[test]
fn values_read_back_exactly() {
    let mut random = Rng::with_seed(1);
    for _ in 0..3000 {
        let value = seeded::value(&mut random, 3);
        let bytes = written(&value);
        let mut reader = Reader(&bytes);
        let read = reader.value(&["a".into()].into()).unwrap();
        assert!(reader.0.is_empty());
        // Equality alone would take 1.0 for 1, and ignore the order of fields.
        assert_eq!((&read, format!("{read:?}")), (&value, format!("{value:?}")));
    }
}

#[test]
fn cut_bytes_are_an_error_and_damaged_ones_never_panic() {
    let (mut random, none) = (Rng::with_seed(2), FieldNames::default());
    for _ in 0..3000 {
        let mut bytes = written(&seeded::value(&mut random, 2));
        assert!(Reader(&bytes[..random.usize(..bytes.len())]).value(&none).is_err());
        seeded::damage(&mut bytes, &mut random);
        _ = Reader(&bytes).value(&none);
    }
    let mut huge_list = vec![written(&Vec::new().into())[0]];
    write_int(i64::MAX, &mut huge_list);
    assert!(Reader(&huge_list).value(&none).is_err());
}

#[test]
fn whatever_is_written_is_not_too_deep_to_read() {
    let nested = |levels| (0..levels).fold(Value::Null, |inner, _| vec![inner].into());
    assert!(Reader(&written(&nested(MAX_NESTING))).value(&FieldNames::default()).is_ok());
    assert!(write_value(&nested(MAX_NESTING + 1), &mut Vec::new()).is_err());
}

/// Stores and internal topics hold these bytes.
#[test]
fn the_encoding_keeps_its_layout() {
    let value = Object::from_iter([("k", vec![(-65).into(), "é".into(), Value::Null].into())]).into();
    assert_eq!(written(&value), b"\x0b\x02\x02k\x0a\x06\x03\x81\x01\x06\x04\xc3\xa9\0");
}

#[test]
fn headers_keep_order_repeats_and_nulls() {
    let mut headers = Headers::default();
    headers.push("a", Some(vec![1]));
    headers.push("b", None);
    headers.push("a", Some(Vec::new()));
    let mut bytes = Vec::new();
    headers.write(&mut bytes);
    assert_eq!(Headers::read(&mut Reader(&bytes)).unwrap(), headers);
    assert_eq!((headers.get("a"), headers.get("b")), (Some(&[][..]), None));
}
