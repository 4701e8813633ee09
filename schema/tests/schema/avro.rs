//! Java's parser takes every schema that is read here.

use rillway_record::{FieldNames, Format, Value, json};
use rillway_schema::{Declaration, Language};

use crate::{plain, read, write};

fn record(fields: &str) -> Format {
    plain(Language::Avro, &format!(r#"{{"type": "record", "name": "Row", "fields": [{fields}]}}"#))
}

fn round_trip(format: &Format, text: &str) -> String {
    read(format, &write(format, text).unwrap()).unwrap()
}

#[test]
fn names_may_hold_any_character_and_attributes_may_be_null() {
    let schema = r#"{"type": "record", "name": "Größe", "namespace": "my-server.2024.public", "doc": null, "fields": [
        {"name": "größe in €", "doc": null, "type": {"type": "enum", "name": "T-Shirt", "doc": null, "symbols": ["x-l", "1"]}},
        {"name": "again", "type": "T-Shirt"}, {"name": "full", "type": {"type": "my-server.2024.public.T-Shirt"}},
        {"name": "bare", "type": {"type": "error", "name": "Fault", "namespace": "", "fields": []}},
        {"name": "outer", "type": "Fault"},
        {"name": "early", "type": ["null", "Later"]},
        {"name": "late", "type": {"type": "fixed", "name": "Later", "namespace": null, "size": 1}}]}"#;
    let row = r#"{"größe in €":"x-l","again":"1","full":"1","bare":{},"outer":{},"early":"a","late":"b"}"#;
    assert_eq!(round_trip(&plain(Language::Avro, schema), row), row);
}

#[test]
fn json_numbers_of_every_spelling_are_written_without_loss() {
    let format = record(
        r#"{"name": "a", "type": ["long", "float", "double"]}, {"name": "b", "type": "double", "default": 0.50},
           {"name": "c", "type": {"type": "bytes", "logicalType": "decimal", "precision": 60, "scale": 2}}"#,
    );
    assert_eq!(round_trip(&format, r#"{"a":0.1,"b":15E-1,"c":1e2}"#), r#"{"a":0.1,"b":1.5,"c":100.00}"#);
    let long = format!("{}.25", "1".repeat(37));
    assert_eq!(
        round_trip(&format, &format!(r#"{{"a":2.0,"c":{long}}}"#)),
        format!(r#"{{"a":2.0,"b":0.5,"c":{long}}}"#)
    );
}

#[test]
fn a_default_or_logical_type_that_makes_no_sense_is_ignored() {
    let format = record(
        r#"{"name": "a", "type": "string", "default": null}, {"name": "b", "type": ["null", "int"], "default": ""},
           {"name": "c", "type": ["null", "int"], "default": 3}, {"name": "d", "type": {"type": "string", "logicalType": "date"}},
           {"name": "e", "type": {"type": "long", "logicalType": "decimal"}, "default": "x"}"#,
    );
    assert_eq!(round_trip(&format, r#"{"a":"x","d":"y","e":1}"#), r#"{"a":"x","b":null,"c":3,"d":"y","e":1}"#);
    assert!(write(&format, r#"{"d":"y","e":1}"#).unwrap_err().to_string().contains("the field `a`: it is NULL"));
}

#[test]
fn nested_defaults_get_their_types() {
    let format = record(
        r#"{"name": "price", "default": {"amount": "\u0001ÿ"}, "type": {"type": "record", "name": "Price", "fields": [
              {"name": "amount", "type": {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2}},
              {"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}, "default": 1500}]}},
           {"name": "days", "type": {"type": "array", "items": {"type": "int", "logicalType": "date"}}, "default": [1]},
           {"name": "blobs", "type": {"type": "map", "values": ["null", "bytes"]}, "default": {"a": "ÿ"}}"#,
    );
    let expected = r#"{"price":{"amount":5.11,"at":"1970-01-01T00:00:00.0015Z"},"days":["1970-01-02"],"blobs":{"a":{"base64":"/w=="}}}"#;
    assert_eq!(round_trip(&format, "{}"), expected);
}

#[test]
fn a_decimal_of_65_digits_is_kept_whole_and_computed_with_if_it_can_be() {
    let format =
        record(r#"{"name": "n", "type": {"type": "bytes", "logicalType": "decimal", "precision": 65, "scale": 30}}"#);
    let long = r#"{"n":-12345678901234567890123456789012345.123456789012345678901234567891}"#;
    assert_eq!(round_trip(&format, long), long);
    let bytes = write(&format, r#"{"n":12345678901.5}"#).unwrap();
    let Value::Object(row) = format.decode(Some(&bytes), &FieldNames::default()).unwrap() else { panic!("no record") };
    assert!(matches!(&*row.get("n").unwrap(), Value::Decimal(exact) if exact.to_string() == "12345678901.5"));
}

#[test]
fn a_field_that_is_not_read_fails_no_record() {
    let format = record(
        r#"{"name": "name", "type": "string"},
           {"name": "n", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9000, "scale": 5000}}"#,
    );
    let row = format.decode(Some(&[2, b'a', 2, 1]), &FieldNames::from(["name".into()])).unwrap();
    assert!(matches!(&row, Value::Object(row) if *row.get("name").unwrap() == "a".into()));
    assert!(json::to_string(&row).unwrap_err().to_string().contains("more than 1000 digits"));
}

#[test]
fn a_broken_schema_is_refused_with_its_flaw() {
    let twins = |n| {
        let field = |name, of: &str| format!(r#"{{"name": "{name}", "type": {of}, "default": {{}}}}"#);
        (0..n).fold(r#"{"type": "record", "name": "R0", "fields": []}"#.to_owned(), |inner, level| {
            let fields = [field("a", &inner), field("b", &format!("\"R{level}\""))].join(",");
            format!(r#"{{"type": "record", "name": "R{}", "fields": [{fields}]}}"#, level + 1)
        })
    };
    for (schema, words) in [
        (r#"["null", "strng"]"#, "no type `strng`; did you mean `string`?"),
        (r#"{"type": "array"}"#, "needs its `items`"),
        (r#"{"type": "enum", "name": "E", "symbols": ["a", "a"]}"#, "`a` is there twice"),
        (r#"[{"type": "fixed", "name": "F", "size": 1}, {"type": "fixed", "name": "F", "size": 2}]"#, "defined twice"),
        (r#"["null", ["int"]]"#, "a union holds a union"),
        (&twins(30), "over 1000000 values"),
    ] {
        let declared = Declaration { schema: Some(schema.into()), ..Declaration::of(Language::Avro) };
        let refusal = declared.build().unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[test]
fn numbers_from_json_are_written_however_they_are_spelt_and_keep_their_digits() {
    let format = record(r#"{"name": "x", "type": ["int", "float", "double"]}, {"name": "n", "type": "long"}"#);
    for (given, expected) in [("0.1", "0.1"), ("1E3", "1000.0"), ("2.0", "2.0"), ("2", "2")] {
        let row = round_trip(&format, &format!(r#"{{"x":{given},"n":1E2}}"#));
        assert_eq!(row, format!(r#"{{"x":{expected},"n":100}}"#));
    }
    assert!(write(&format, &format!(r#"{{"x":1,"n":1.{}1}}"#, "0".repeat(40))).is_err());
}

#[test]
fn of_a_repeated_key_in_a_map_the_last_counts() {
    let format = record(r#"{"name": "m", "type": {"type": "map", "values": "int"}}"#);
    assert_eq!(read(&format, b"\x06\x02b\x02\x02a\x04\x02b\x06\x00").unwrap(), r#"{"m":{"b":3,"a":2}}"#);
}

#[test]
fn the_search_for_the_branches_of_nested_unions_is_bounded() {
    let node = |name: &str| {
        let sign = format!(r#"{{"type": "enum", "name": "{name}Sign", "symbols": ["{name}"]}}"#);
        let fields =
            format!(r#"{{"name": "of", "type": ["int", "Sum", "Product"]}}, {{"name": "sign", "type": {sign}}}"#);
        format!(r#"{{"type": "record", "name": "{name}", "fields": [{fields}]}}"#)
    };
    let format = record(&format!(r#"{{"name": "tree", "type": [{}, {}]}}"#, node("Sum"), node("Product")));
    let tree = |levels: usize| {
        format!(r#"{{"tree":{}1{}}}"#, r#"{"of":"#.repeat(levels), r#","sign":"Product"}"#.repeat(levels))
    };
    assert_eq!(round_trip(&format, &tree(10)), tree(10));
    let refusal = write(&format, &tree(60)).unwrap_err().to_string();
    assert!(refusal.contains("too many tries"), "{refusal}");
}
