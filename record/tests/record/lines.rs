use rillway_record::{Format, Formats, RawRecord, RecordLine, WindowKind, json};

fn printed(key: &[u8], value: Option<&[u8]>, formats: &Formats) -> String {
    RecordLine::from_raw("t", RawRecord::new(Some(key), value, 7), formats).to_json().unwrap()
}

#[test]
fn lines_read_back_as_they_print() {
    for line in [
        r#"{"topic":"late-flights","key":"JFK","window":{"start":0,"end":3600000},"value":3,"timestamp":1200}"#,
        r#"{"topic":"t","key":null,"value":null,"timestamp":0,"headers":{"a":"x","b":null,"c":{"base64":"/w=="}}}"#,
        r#"{"topic":"t","key":null,"value":1,"timestamp":0,"headers":{"hop":"1","b":null,"hop":"2"}}"#,
        r#"{"topic":"t","key":{"id":9007199254740993},"value":"two\nlines","timestamp":5}"#,
    ] {
        assert_eq!(RecordLine::parse(line, -1).unwrap().to_json().unwrap(), line);
    }
}

#[test]
fn a_header_whose_name_has_an_escape_repeats_no_other() {
    let line = RecordLine::parse(r#"{"topic":"t","headers":{"a":"1","\u00e9":"2","a":"1"}}"#, 0).unwrap();
    assert_eq!(Vec::from_iter(line.record.headers.iter().map(|header| header.name.as_str())), ["a", "é", "a"]);
}

#[test]
fn a_timestamp_is_optional_and_may_be_text() {
    let timestamp = |line| RecordLine::parse(line, 9).unwrap().record.timestamp;
    assert_eq!(timestamp(r#"{"topic": "t"}"#), 9);
    assert_eq!(timestamp(r#"{"topic": "t", "timestamp": "1970-01-01T00:00:02Z"}"#), 2000);
}

#[test]
fn raw_records_print_on_one_line_whatever_they_hold() {
    let plain = Formats::default();
    assert_eq!(
        printed(b"k", Some(b"{\n\"a\":1}"), &plain),
        r#"{"topic":"t","key":"k","value":{ "a":1},"timestamp":7}"#
    );
    assert_eq!(
        printed(b"\xff", Some(b"not json"), &plain),
        r#"{"topic":"t","key":{"base64":"/w=="},"value":"not json","timestamp":7}"#
    );
    let windowed = Formats { window: Some(WindowKind::Time { size: 10 }), ..plain };
    assert_eq!(
        printed(b"k\0\0\0\0\0\0\0\x14", None, &windowed),
        r#"{"topic":"t","key":"k","window":{"start":20,"end":30},"value":null,"timestamp":7}"#
    );
}

#[test]
fn base64_alone_gives_raw_bytes() {
    let bytes = |text| RecordLine::bytes(&json::parse(text).unwrap(), &Format::Json);
    assert_eq!(bytes(r#"{"base64":"/w=="}"#), Ok(Some(vec![0xff])));
    assert_eq!(bytes(r#"{"base64":"/w==","a":1}"#), Ok(Some(br#"{"base64":"/w==","a":1}"#.into())));
    assert!(bytes(r#"{"base64":"?"}"#).is_err());
}

#[test]
fn a_wrong_line_names_its_fault() {
    for (line, message) in [
        (r#"{"topic": "t", "valeu": 1}"#, "did you mean `value`?"),
        (r#"{"value": 1}"#, "no `topic`"),
        (r#"{"topic": 1}"#, "`topic` must be text"),
        (r#"{"topic": "t", "timestamp": "noon"}"#, "`timestamp`: "),
        (r#"{"topic": "t", "window": {"start": 0}}"#, "`window.end`: "),
        (r#"{"topic": "t", "headers": []}"#, "`headers` must be an object"),
        ("[]", "a record must be an object"),
        ("{", "not valid JSON"),
    ] {
        let error = RecordLine::parse(line, 0).unwrap_err().to_string();
        assert!(error.contains(message), "{line}: {error}");
    }
}
