//! `integration-tests` runs the converters for JSON and Avro. Confluent's for Protobuf and JSON Schema
//! cannot be had there, so the schemas here are of the form that they give.

use rillway_record::{DataError, FieldNames, Format, Formats, RawRecord, Value};
use rillway_schema::{Envelope, EnvelopeReader, Language};

use crate::{plain, read, write};

fn open(envelope: Envelope, value: Format, bytes: impl AsRef<[u8]>) -> Result<Value, DataError> {
    let reader = EnvelopeReader::new(envelope, &Formats { value, ..Formats::default() })?;
    reader.value_of(RawRecord::new(None, Some(bytes.as_ref()), 0), &FieldNames::from(["note".into()]), None)
}

#[test]
fn a_change_event_gives_its_row_a_tombstone_or_a_reason() {
    for (event, expected) in [
        (r#"{"op": "r", "before": null, "after": {"id":1}}"#, r#"{"id":1}"#),
        (r#"{"schema": null, "payload": {"op": "u", "after": {"id":1}}}"#, r#"{"id":1}"#),
        (r#"{"op": "c", "after": "{\"_id\":1}"}"#, r#"{"_id":1}"#),
        (r#"{"op": "d", "before": {"id": 1}, "after": null}"#, "null"),
        (r#"{"schema": null, "payload": null}"#, "null"),
        (
            r#"{"op": "u", "after": {"blob":"__debezium_unavailable_value"}}"#,
            r#"{"blob":"__debezium_unavailable_value"}"#,
        ),
    ] {
        assert_eq!(open(Envelope::Debezium, Format::Json, event).unwrap().to_string(), expected);
    }
    for (envelope, event, words) in [
        (Envelope::Debezium, r#"{"id": 1}"#, "no change event"),
        (Envelope::Debezium, r#"{"op": "t"}"#, "truncated"),
        (Envelope::Debezium, r#"{"op": "u", "after": null}"#, "no row in `after`"),
        (
            Envelope::Debezium,
            r#"{"op": "u", "after": {"note": "__debezium_unavailable_value"}}"#,
            "REPLICA IDENTITY FULL",
        ),
        (Envelope::Debezium, "{", "not valid JSON"),
        (Envelope::Connect, r#"{"id": 1}"#, "schemas.enable=false"),
        (Envelope::Connect, "[null, 1]", "no envelope"),
        (
            Envelope::Connect,
            r#"{"schema": {"type": "struct", "fields": [{"field": "a", "type": "bytes"}]}, "payload": {"a": "?"}}"#,
            "the field `a`: not valid base64",
        ),
    ] {
        let refusal = open(envelope, Format::Json, event).unwrap_err().to_string();
        assert!(refusal.contains(words), "{event}: {refusal}");
    }
}

#[test]
fn a_map_keeps_its_written_order() {
    let schema = r#"{"type": "map", "values": {"type": "int32", "name": "io.debezium.time.Date"}}"#;
    let map =
        open(Envelope::Connect, Format::Json, format!(r#"{{"schema": {schema}, "payload": {{"b": 0, "a": 1}}}}"#));
    assert_eq!(map.unwrap().to_string(), r#"{"b":"1970-01-01","a":"1970-01-02"}"#);
}

#[test]
fn each_record_is_typed_by_its_own_schema() {
    let reader = EnvelopeReader::new(Envelope::Connect, &Formats::default()).unwrap();
    for scale in (0..20).chain(0..20) {
        let schema = format!(
            r#"{{"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {{"scale": "{scale}"}}}}"#
        );
        let record = format!(r#"{{"payload": "AQ==", "schema": {schema}}}"#);
        let value = reader.value_of(RawRecord::new(None, Some(record.as_bytes()), 0), &FieldNames::default(), None);
        assert!(matches!(value, Ok(Value::Decimal(one)) if (one.units(), one.scale()) == (1, scale)));
    }
}

#[test]
fn avro_has_debeziums_types_only_in_an_envelope_and_writes_them_back_in_their_units() {
    let format = plain(
        Language::Avro,
        r#"{"type": "record", "name": "Value", "fields": [
            {"name": "at", "type": ["null", {"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}]},
            {"name": "day", "type": {"type": "int", "connect.name": "io.debezium.time.Date"}},
            {"name": "n", "type": {"type": "record", "name": "VariableScaleDecimal", "connect.name": "io.debezium.data.VariableScaleDecimal",
                "fields": [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]}}]}"#,
    );
    let bare = r#"{"at":1500,"day":1,"n":{"scale":1,"value":"A"}}"#;
    let bytes = write(&format, bare).unwrap();
    assert_eq!(read(&format, &bytes).unwrap(), bare);
    let Value::Object(row) = open(Envelope::Connect, format.clone(), &bytes).unwrap() else { panic!("no record") };
    let rebuilt = Value::Object(row.entries().unwrap().into_iter().collect());
    assert_eq!(rebuilt.to_string(), r#"{"at":"1970-01-01T00:00:00.0015Z","day":"1970-01-02","n":6.5}"#);
    assert_eq!(format.encode(&rebuilt, &mut Vec::new()).unwrap().unwrap(), bytes);
}

#[test]
fn confluents_protobuf_converter_is_read() {
    let format = plain(
        Language::Protobuf,
        r#"syntax = "proto3"; package shop.public.items;
        import "confluent/type/decimal.proto"; import "google/type/date.proto"; import "google/type/timeofday.proto";
        message Envelope { Value before = 1; Value after = 2; string op = 3;
          message Value {
            confluent.type.Decimal money = 1 [(confluent.field_meta) = { params: [{ value: "2", key: "scale" }] }];
            VariableScaleDecimal variable = 2; google.type.Date day = 3; google.type.TimeOfDay time = 4;
            repeated ConnectDefault2Entry map = 5;
            message VariableScaleDecimal { int32 scale = 1; bytes value = 2; }
            message ConnectDefault2Entry { string key = 1; int32 value = 2; } } }"#,
    );
    let event = r#"{"op": "c", "after": {"money": "1.50", "variable": {"scale": 1, "value": "A"}, "day": "2024-03-09",
        "time": {"hours": 1}, "map": [{"key": "a", "value": 1}]}}"#;
    let row = open(Envelope::Debezium, format.clone(), write(&format, event).unwrap()).unwrap();
    let expected = r#"{"money":1.50,"variable":6.5,"day":"2024-03-09","time":{"hours":1,"minutes":0,"seconds":0,"nanos":0},"map":{"a":1}}"#;
    assert_eq!(row.to_string(), expected);
    assert!(open(Envelope::Debezium, format.clone(), write(&format, r#"{"op": "d"}"#).unwrap()).unwrap().is_null());
}

#[test]
fn confluents_json_schema_converter_is_read() {
    let format = plain(
        Language::JsonSchema,
        r#"{"type": "object", "properties": {"op": {"type": "string"}, "after": {"oneOf": [{"type": "null"},
            {"type": "object", "title": "shop.public.items.Value", "properties": {
              "at": {"connect.index": 1, "oneOf": [{"type": "null"}, {"type": "integer", "title": "io.debezium.time.MicroTimestamp"}]},
              "money": {"connect.index": 0, "type": "string", "title": "org.apache.kafka.connect.data.Decimal",
                        "connect.type": "bytes", "connect.parameters": {"scale": "2"}}}}]}}}"#,
    );
    let row = open(Envelope::Debezium, format, r#"{"op": "c", "after": {"money": "AJY=", "at": 1500}}"#).unwrap();
    assert_eq!(row.to_string(), r#"{"money":1.50,"at":"1970-01-01T00:00:00.0015Z"}"#);
}
