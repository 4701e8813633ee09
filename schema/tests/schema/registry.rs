//! A process has one registry, so these tests share two servers, and each has ids of its own.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Instant;

use rillway_record::{DataError, FieldNames, Formats, Headers, RawRecord};
use rillway_schema::{Declaration, Language, RegistryConfig, use_registry};

const LONG: &str = r#"{"schema": "\"long\""}"#;
const NOT_FOUND: &str = r#"{"error_code": 40403, "message": "none"}"#;

static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
static QUESTIONS: AtomicUsize = AtomicUsize::new(0);

/// For the credentials `user:pass/word`. What it does not know, it answers as a proxy in trouble might.
fn answer(server: &str, path: &str) -> (u16, &'static str) {
    let schema = path.strip_prefix("schemas/ids/").and_then(|rest| rest.split('?').next());
    match (schema, path) {
        (Some("1"), _) => (200, LONG),
        (Some("4"), _) if IS_REGISTERED.load(SeqCst) => (200, LONG),
        (Some("5"), _) if QUESTIONS.fetch_add(1, SeqCst) >= 10 => (200, LONG),
        (Some("6"), _) if server == "second" => (200, LONG),
        (_, "schemas/ids/7?subject=north-value") => (200, LONG),
        (_, "schemas/ids/7?subject=south-value") => (
            200,
            r#"{"subject": ":.south:south-value", "schema": "\"Star\"", "references": [{"name": "Star", "subject": "star", "version": 1}]}"#,
        ),
        (_, "subjects/:.south:star/versions/1?deleted=true") => {
            (200, r#"{"schema": "{\"type\": \"fixed\", \"name\": \"Star\", \"size\": 1}"}"#)
        }
        (_, "schemas/ids/7") => (200, r#"{"schema": "[\"null\"]"}"#),
        (Some("2" | "4" | "5" | "6" | "7"), _) => (404, NOT_FOUND),
        (Some("10"), _) => (401, r#"{"error_code": 40101, "message": "bad: Basic dXNlcjpwYXNzL3dvcmQ\u003d"}"#),
        (Some("11"), _) => (500, r#"{"message": "user:pass\/word is locked"}"#),
        (Some("12"), _) => (403, r#"{"message": "not for dXNlcjpwYX..."}"#),
        (Some("13"), _) => (200, r#""hello, pass/word""#),
        (Some("14"), _) => (403, r#"{"message": "no right to read"}"#),
        (_, "schemas/guids/07070707-0707-0707-0707-070707070707") => (200, LONG),
        (_, "schemas/guids/08080808-0808-0808-0808-080808080808") => (
            200,
            r#"{"schemaType": "PROTOBUF", "schema": "syntax = 'proto3'; message A {} message B { int32 b = 1; }"}"#,
        ),
        _ => (404, "<html>"),
    }
}

fn serve(server: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/base/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let request: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let (status, body) = match request.iter().any(|line| line.ends_with("Basic dXNlcjpwYXNzL3dvcmQ=")) {
                true => answer(server, request[0].split(' ').nth(1).unwrap().strip_prefix("/base/").unwrap()),
                false => (401, ""),
            };
            write!(stream, "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
                .unwrap();
        }
    });
    url
}

fn formats(language: Language) -> Formats {
    static START: Once = Once::new();
    START.call_once(|| {
        let (urls, credentials) = (vec![serve("first"), serve("second")], Some("user:pass/word".into()));
        use_registry(Some(RegistryConfig { urls, credentials, ..RegistryConfig::default() })).unwrap();
    });
    let format = Declaration::of(language).build().unwrap();
    Formats { key: format.clone(), value: format, window: None }.for_topic("north")
}

/// As a task reads a record that it has just fetched.
fn fetch(formats: &Formats, raw: RawRecord<'_>) -> Result<String, DataError> {
    let (wanted, fetched) = (&FieldNames::default(), Some(Instant::now()));
    DataError::blocking(|| formats.value_of(raw, wanted, fetched)).map(|value| value.to_string())
}

fn with_id(formats: &Formats, id: u8) -> Result<String, DataError> {
    fetch(formats, RawRecord::new(None, Some(&[0, 0, 0, 0, id, 84]), 0))
}

#[test]
fn only_the_registrys_own_word_makes_an_unknown_id_the_records_fault() {
    let formats = formats(Language::Avro);
    assert_eq!(with_id(&formats, 1).unwrap(), "42");
    assert!(!with_id(&formats, 2).unwrap_err().is_unavailable());
    assert!(with_id(&formats, 3).unwrap_err().is_unavailable());
}

#[test]
fn that_a_schema_was_missing_counts_against_no_later_record() {
    let formats = formats(Language::Avro);
    assert!(with_id(&formats, 4).unwrap_err().to_string().contains("has no schema 4"));
    IS_REGISTERED.store(true, SeqCst);
    assert_eq!(with_id(&formats, 4).unwrap(), "42");
}

#[test]
fn a_record_may_arrive_before_its_schema_has_reached_every_server() {
    for id in [5, 6] {
        assert_eq!(with_id(&formats(Language::Avro), id).unwrap(), "42");
    }
}

#[test]
fn an_id_and_its_references_are_found_in_the_context_of_the_topics_subject() {
    let north = formats(Language::Avro);
    assert_eq!(with_id(&north, 7).unwrap(), "42");
    assert_eq!(with_id(&north.for_topic("south"), 7).unwrap(), "\"T\"");
    assert_eq!(fetch(&north.for_topic("copy"), RawRecord::new(None, Some(&[0, 0, 0, 0, 7, 0]), 0)).unwrap(), "null");
}

#[test]
fn a_header_may_name_the_schema() {
    let read = |language, id: &[u8], bytes| {
        let mut headers = Headers::default();
        headers.push("__key_schema_id", Some(vec![0, 0, 0, 0, 1]));
        headers.push("__value_schema_id", Some(id.into()));
        let raw = RawRecord { headers: &headers, ..RawRecord::new(Some(&[2]), Some(bytes), 0) };
        let keys = formats(Language::Avro);
        assert_eq!(DataError::blocking(|| keys.key_of(raw, &FieldNames::default(), None)).unwrap(), 1.into());
        fetch(&formats(language), raw)
    };
    assert_eq!(read(Language::Avro, &[&[1][..], &[7; 16]].concat(), &[84]).unwrap(), "42");
    assert_eq!(read(Language::Protobuf, &[&[1][..], &[8; 16], &[2, 2]].concat(), &[8, 5]).unwrap(), r#"{"b":5}"#);
    assert_eq!(read(Language::JsonSchema, &[&[1][..], &[9; 16]].concat(), b"[1]").unwrap(), "[1]");
    assert!(read(Language::Avro, &[0, 0], &[0, 0, 1, 84]).unwrap_err().to_string().contains("header"));
}

#[test]
fn an_answer_that_repeats_the_credentials_is_not_shown() {
    let formats = formats(Language::Avro);
    for id in 10..=13 {
        let outage = with_id(&formats, id).unwrap_err().to_string();
        assert!(
            outage.contains("repeats the credentials") && !outage.contains("dXNl") && !outage.contains("word"),
            "{outage}"
        );
    }
    assert!(with_id(&formats, 14).unwrap_err().to_string().ends_with("403 Forbidden: no right to read"));
}
