//! Schemas as others register them, records that no well-behaved producer writes, and a registry that is asked properly.

mod avro;
mod connect;
mod protobuf;
mod registry;

use rillway_record::{DataError, FieldNames, Format, json};
use rillway_schema::{Declaration, Language};

const AVRO: &str = r#"{"type": "record", "name": "Node", "fields": [
    {"name": "id", "type": "int"}, {"name": "name", "type": "string", "default": "none"},
    {"name": "gaps", "type": {"type": "array", "items": "null"}, "default": []},
    {"name": "next", "type": ["null", "Node"], "default": null}]}"#;
const PROTOBUF: &str =
    "syntax = 'proto3'; message Node { int32 id = 1; string name = 2; repeated sint64 gaps = 3; Node next = 4; }";

fn plain(language: Language, schema: &str) -> Format {
    Declaration { schema: Some(schema.into()), plain: true, ..Declaration::of(language) }.build().unwrap()
}

fn write(format: &Format, text: &str) -> Result<Vec<u8>, DataError> {
    Ok(format.encode(&json::parse(text)?, &mut Vec::new())?.unwrap().to_vec())
}

fn read(format: &Format, bytes: &[u8]) -> Result<String, DataError> {
    json::to_string(&format.decode(Some(bytes), &FieldNames::from(["name".into()]))?)
}

#[test]
fn what_does_not_fit_the_schema_is_refused_rather_than_changed() {
    for format in [plain(Language::Avro, AVRO), plain(Language::Protobuf, PROTOBUF)] {
        for (text, words) in [
            (r#"{"id": 2147483648}"#, "the field `id`"),
            (r#"{"id": 1.5}"#, "the field `id`"),
            (r#"{"id": "1"}"#, "the field `id`"),
            (r#"{"id": 1, "next": {"id": 2, "nmae": "a"}}"#, "no field `nmae`; did you mean `name`?"),
        ] {
            let refusal = write(&format, text).unwrap_err().to_string();
            assert!(refusal.contains(words), "{format} said of {text}: {refusal}");
        }
    }
}

#[test]
fn damaged_records_are_errors_or_values_and_never_panic() {
    for format in [plain(Language::Avro, AVRO), plain(Language::Protobuf, PROTOBUF)] {
        let good = write(&format, r#"{"id": -1, "name": "é", "next": {"id": 300, "name": "b"}}"#).unwrap();
        assert!(read(&format, &good).unwrap().starts_with(r#"{"id":-1,"name":"é","gaps":[],"next":{"id":300,"#));
        assert!(read(&format, &good[..good.len() - 1]).is_err());
        for (index, byte) in (0..good.len()).flat_map(|index| (0..=255).map(move |byte| (index, byte))) {
            let mut damaged = good.clone();
            damaged[index] = byte;
            assert!(!read(&format, &damaged).is_err_and(|error| error.is_unavailable()));
        }
    }
}

#[test]
fn avro_that_claims_endless_items_or_depth_is_refused() {
    let format = plain(Language::Avro, AVRO);
    let refusal = |bytes: &[u8]| read(&format, bytes).unwrap_err().to_string();
    assert!(refusal(&[0, 0, 0xfe, 0xff, 0xff, 0xff, 0x7f, 0, 0]).contains("more items"));
    assert!(refusal(&[0, 0, 0, 2].repeat(100_000)).contains("nested"));
}

#[test]
fn a_protobuf_message_that_occurs_twice_is_merged() {
    let format = plain(Language::Protobuf, PROTOBUF);
    let parts = [r#"{"gaps": [1], "next": {"id": 1}}"#, r#"{"gaps": [-2], "next": {"name": "b"}}"#]
        .map(|text| write(&format, text).unwrap());
    let merged = r#"{"id":0,"name":"","gaps":[1,-2],"next":{"id":1,"name":"b","gaps":[],"next":null}}"#;
    assert_eq!(read(&format, &parts.concat()).unwrap(), merged);
}
