use rillway_record::FieldNames;
use rillway_schema::{Declaration, Language};

use crate::{plain, read, write};

#[test]
fn options_need_no_import_and_those_that_bear_on_records_are_kept() {
    let schema = r#"syntax = "proto3"; option (confluent.file_meta) = {doc: "a"};
        message Row { option (confluent.message_meta).tags = "PII";
          int32 small = 1 [(confluent.field_meta) = { params: [{ key: "connect.type", value: "int16" }] }];
          repeated int32 list = 2 [packed = false, (my.own).rule = 1];
          Size size = 3;
          enum Size { option allow_alias = true; option (confluent.enum_meta).doc = "b";
            S = 0 [(confluent.enum_value_meta).doc = "c"]; SMALL = 0; L = 1; } }"#;
    let format = plain(Language::Protobuf, schema);
    assert_eq!(write(&format, r#"{"small": 7, "list": [1, 2], "size": "L"}"#).unwrap(), [8, 7, 16, 1, 16, 2, 24, 1]);
}

#[test]
fn a_mistake_in_a_schema_is_shown_with_its_line() {
    let schema = "syntax = 'proto3';\nmessage Row {\n  Missing a = 1;\n}";
    let refusal = Declaration { schema: Some(schema.into()), ..Declaration::of(Language::Protobuf) }.build();
    assert!(refusal.as_ref().is_err_and(|error| error.to_string().contains("schema.proto:3:")), "{refusal:?}");
}

#[test]
fn googles_common_types_are_built_in() {
    let types = "calendar_period:CalendarPeriod color:Color date:Date datetime:DateTime dayofweek:DayOfWeek decimal:Decimal \
        expr:Expr fraction:Fraction interval:Interval latlng:LatLng localized_text:LocalizedText money:Money month:Month \
        phone_number:PhoneNumber postal_address:PostalAddress quaternion:Quaternion timeofday:TimeOfDay";
    let types = Vec::from_iter(types.split(' ').filter_map(|both| both.split_once(':')));
    let imports = String::from_iter(types.iter().map(|(file, _)| format!("import 'google/type/{file}.proto';")));
    let fields = types.iter().zip(1..).map(|((file, name), number)| format!("google.type.{name} {file} = {number};"));
    let schema = format!("syntax = 'proto3'; {imports} message Row {{ {} }}", String::from_iter(fields));
    let mut declared = Declaration { schema: Some(schema), plain: true, ..Declaration::of(Language::Protobuf) };
    declared.read_imports(|name| Err(format!("there is no {name}"))).unwrap();
    let row = read(&declared.build().unwrap(), b"\x62\x07\x0a\x03EUR\x10\x05\x68\x03\x8a\x01\x02\x08\x0f").unwrap();
    for part in
        [r#""money":{"currency_code":"EUR","units":5,"nanos":0},"month":"MARCH""#, r#""timeofday":{"hours":15,"#]
    {
        assert!(row.contains(part), "{row}");
    }
}

#[test]
fn a_record_that_lacks_a_required_field_is_not_written() {
    let schema = "syntax = 'proto2'; message Node { required int32 id = 1; optional Node next = 2; }";
    let format = plain(Language::Protobuf, schema);
    assert_eq!(write(&format, r#"{"id": 0}"#).unwrap(), [8, 0]);
    for (text, words) in [("{}", "the field `id` is required"), (r#"{"id": 1, "next": {}}"#, "`next`: the field `id`")]
    {
        assert!(write(&format, text).unwrap_err().to_string().contains(words), "{text}");
    }
    let pass_on = |bytes| {
        let value = format.decode(Some(bytes), &FieldNames::default()).unwrap();
        format.encode(&value, &mut Vec::new()).map(|bytes| bytes.unwrap().to_vec())
    };
    assert_eq!(pass_on(&[8, 1, 24, 5]).unwrap(), [8, 1, 24, 5], "an unknown field stays");
    assert!(pass_on(&[8, 1, 18, 0]).is_err());
}

#[test]
fn a_short_record_cannot_fill_the_memory_with_empty_messages() {
    let fields = String::from_iter((1..=1000).map(|number| format!("int32 f{number} = {number};")));
    let schema = format!("syntax = 'proto3'; message Row {{ repeated Wide name = 1; }} message Wide {{ {fields} }}");
    let format = plain(Language::Protobuf, &schema);
    let decode = |count: usize| {
        let bytes = [10u8, 0].repeat(count);
        format.decode(Some(&bytes), &FieldNames::from(["name".into()])).map(drop)
    };
    assert_eq!(decode(1000), Ok(()));
    assert!(decode(10_000).unwrap_err().to_string().contains("too many fields"));
}

#[test]
fn a_sint32_is_cut_to_32_bits_as_an_int32_is() {
    let format = plain(Language::Protobuf, "syntax = 'proto3'; message Row { sint32 n = 1; }");
    assert_eq!(read(&format, &[8, 0x83, 0x80, 0x80, 0x80, 0x10]).unwrap(), r#"{"n":-2}"#);
}
