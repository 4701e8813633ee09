use rillway_record::{FieldNames, Format, Value, Window, WindowKind, json};

fn encode(format: &Format, value: &Value) -> Result<Option<Vec<u8>>, String> {
    let mut out = b"left over".to_vec();
    format.encode(value, &mut out).map(|bytes| bytes.map(Vec::from)).map_err(|error| error.to_string())
}

#[test]
fn bytes_are_those_of_javas_serdes() {
    let cases: [(_, Value, &[u8]); 7] = [
        (Format::String, "hé".into(), b"h\xc3\xa9"),
        (Format::String, "".into(), b""),
        (Format::Bytes, Value::Bytes([0xff, 0].into()), b"\xff\0"),
        (Format::Int, (-2).into(), b"\xff\xff\xff\xfe"),
        (Format::Long, 258.into(), b"\0\0\0\0\0\0\x01\x02"),
        (Format::Double, 1.5.into(), b"\x3f\xf8\0\0\0\0\0\0"),
        (Format::Json, vec!["a".into(), Value::Null].into(), br#"["a",null]"#),
    ];
    for (format, value, bytes) in cases {
        assert_eq!(encode(&format, &value).unwrap().unwrap(), bytes);
        assert_eq!(format.decode(Some(bytes), &FieldNames::default()).unwrap(), value);
        assert_eq!(encode(&format, &Value::Null), Ok(None));
        assert!(format.decode(None, &FieldNames::default()).unwrap().is_null());
    }
}

#[test]
fn a_value_that_does_not_fit_is_refused() {
    for (format, value) in [
        (Format::Int, Value::Int(1 << 31)),
        (Format::Long, 1.5.into()),
        (Format::Long, (i64::MAX as f64).into()),
        (Format::Long, "1".into()),
        (Format::Double, true.into()),
        (Format::Bytes, 1.into()),
        (Format::String, Value::Bytes([0xff].into())),
        (Format::Json, f64::INFINITY.into()),
    ] {
        assert!(encode(&format, &value).unwrap_err().contains("cannot hold"), "{format} {value:?}");
    }
}

#[test]
fn bytes_that_do_not_fit_are_refused() {
    for (format, bytes, message) in [
        (Format::Long, &b"1234"[..], "the format `long` takes 8 bytes, not 4"),
        (Format::Int, b"", "takes 4 bytes, not 0"),
        (Format::String, b"\xff", "not UTF-8"),
        (Format::Json, b"", "not valid JSON"),
        (Format::Json, b"{} {}", "not valid JSON"),
    ] {
        assert!(format.decode(Some(bytes), &FieldNames::default()).unwrap_err().to_string().contains(message));
    }
}

#[test]
fn windowed_keys_are_those_of_javas_serdes() {
    for (kind, bytes) in [
        (WindowKind::Time { size: 4 }, &b"k\0\0\0\0\0\0\0\x05"[..]),
        (WindowKind::Session, b"k\0\0\0\0\0\0\0\x09\0\0\0\0\0\0\0\x05"),
    ] {
        let key = Value::windowed("k".into(), Window { start: 5, end: 9 }, kind);
        assert_eq!(encode(&Format::String, &key).unwrap().unwrap(), bytes);
        assert_eq!(Format::String.decode_windowed(Some(bytes), kind).unwrap(), key);
        assert!(Format::String.decode_windowed(Some(&bytes[2..]), kind).is_err());
    }
}

#[test]
fn a_foreign_key_takes_the_form_of_the_tables_keys() {
    let coerce = |format: Format, text| format.coerce(json::parse(text).unwrap());
    assert_eq!(coerce(Format::String, "42"), Ok("42".into()));
    assert_eq!(coerce(Format::String, "42.0"), Ok("42".into()));
    assert_eq!(coerce(Format::String, r#"{"b": 1, "a": 2}"#), Ok(r#"{"a":2,"b":1}"#.into()));
    assert_eq!(coerce(Format::Bytes, r#""k""#), Ok(Value::Bytes(b"k"[..].into())));
    assert!(coerce(Format::Int, "0.5").is_err());
}

#[test]
fn a_misspelt_format_suggests_the_right_one() {
    assert_eq!("long".parse(), Ok(Format::Long));
    assert!("jsno".parse::<Format>().unwrap_err().to_string().ends_with("did you mean `json`?"));
}
