use fastrand::Rng;
use rillway_record::{DataError, FieldNames, MAX_NESTING, Page, Value, json};
use serde_json::Value as Json;

use crate::seeded;

const NAMES: [&str; 4] = ["a", "b", "é", "q\"\n"];

/// JSON text with stray white space, escaped names and repeated names.
fn document(random: &mut Rng, depth: usize) -> String {
    let text = match random.u8(..if depth == 0 { 4 } else { 9 }) {
        0 => random.choice(["null", "true", "false", r#""\ud83d\ude00\/""#, "1E+2"]).unwrap().into(),
        1 => seeded::integer(random).to_string(),
        2 => Json::from(seeded::float(random)).to_string(),
        3 => Json::from(seeded::text(random)).to_string(),
        4 => {
            format!("[{}]", (0..random.usize(..4)).map(|_| document(random, depth - 1)).collect::<Vec<_>>().join(","))
        }
        _ => {
            let field = |random: &mut Rng| {
                let name = Json::from(random.choice(NAMES).unwrap()).to_string();
                let name = if random.bool() { name.replace('a', r"\u0061") } else { name };
                format!("{name}:{}", document(random, depth - 1))
            };
            format!("{{{}}}", (0..random.usize(..5)).map(|_| field(random)).collect::<Vec<_>>().join(" ,"))
        }
    };
    let [before, after] = [(); 2].map(|()| random.choice(["", "", " ", "\r\n\t"]).unwrap());
    format!("{before}{text}{after}")
}

fn wanted(random: &mut Rng) -> FieldNames {
    NAMES.into_iter().filter(|_| random.bool()).map(Into::into).collect()
}

fn assert_same(ours: &Value, theirs: &Json) {
    match (ours, theirs) {
        (Value::Null, Json::Null) => {}
        (Value::Bool(ours), _) => assert_eq!(theirs, ours),
        (Value::Int(ours), _) => assert_eq!(theirs.as_i64(), Some(*ours)),
        (Value::Decimal(_) | Value::Verbatim(_), _) => {
            assert!(theirs.is_f64() && theirs.as_f64() == ours.to_float(), "{ours} is not {theirs}")
        }
        (Value::Text(ours), _) => assert_eq!(theirs, ours.as_str()),
        (Value::List(ours), Json::Array(theirs)) => {
            assert_eq!(ours.len(), theirs.len());
            ours.iter().zip(theirs).for_each(|(ours, theirs)| assert_same(ours, theirs));
        }
        (Value::Object(ours), Json::Object(fields)) => {
            NAMES.iter().for_each(|name| assert_same(&ours.get(name).unwrap(), &theirs[name]));
            let entries = ours.entries().unwrap();
            assert!(entries.iter().map(|(name, _)| name.as_str()).eq(fields.keys()));
            entries.iter().for_each(|(name, ours)| assert_same(ours, &theirs[name.as_str()]));
        }
        _ => panic!("{ours:?} is not {theirs}"),
    }
}

fn read_all(value: &Value) -> Result<(), DataError> {
    rillway_record::key::encode(value).map(drop)
}

#[test]
fn any_choice_of_fields_to_read_ahead_agrees_with_serde_json() {
    let mut random = Rng::with_seed(1);
    for _ in 0..2000 {
        let text = document(&mut random, 3);
        let (ours, theirs) = (json::read(text.as_bytes(), &wanted(&mut random)).unwrap(), text.parse().unwrap());
        assert_same(&ours, &theirs);
        assert_eq!(json::to_string(&ours).unwrap().parse::<Json>().unwrap(), theirs);
    }
}

#[test]
fn a_document_in_a_page_reads_as_a_copy_does_and_only_a_whole_object_keeps_the_page() {
    let mut random = Rng::with_seed(1);
    for _ in 0..2000 {
        let (text, wanted) = (document(&mut random, 3), wanted(&mut random));
        let page = Page::new(format!("{{}}é {text}\n[").into_bytes());
        let bytes = &page[4..page.len() - 1];
        let (shared, copy) = (json::read_in(&page, bytes, &wanted).unwrap(), json::read(bytes, &wanted).unwrap());
        assert_same(&shared, &text.parse().unwrap());
        assert_eq!(json::to_string(&shared).unwrap(), json::to_string(&copy).unwrap());
        assert_eq!(Page::strong_count(&page), 1 + usize::from(matches!(shared, Value::Object(_))), "{text}");
        assert_eq!(json::read_in(&page, &page[4..], &wanted).err(), json::read(&page[4..], &wanted).err());
    }
}

#[test]
fn damaged_text_is_refused_when_serde_json_refuses_it() {
    let (mut random, mut refused) = (Rng::with_seed(2), 0);
    for _ in 0..10_000 {
        let mut bytes = document(&mut random, 2).into_bytes();
        seeded::damage(&mut bytes, &mut random);
        let (ours, shown) = (json::read(&bytes, &wanted(&mut random)), String::from_utf8_lossy(&bytes));
        let is_well_formed =
            str::from_utf8(&bytes).is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok());
        if !is_well_formed {
            assert!(ours.is_err(), "accepted {shown}");
            refused += 1;
        } else if serde_json::from_slice::<Json>(&bytes).is_ok() {
            assert_eq!(ours.and_then(|value| read_all(&value)), Ok(()), "{shown}");
        }
    }
    assert!((1000..9000).contains(&refused));
}

#[test]
fn an_untouched_object_is_written_as_it_came() {
    let text = r#"{ "z": 1.10, "a": 123456789012345678901234567890, "e": "\u00e9" }"#;
    assert_eq!(json::to_string(&json::read(text.as_bytes(), &["z".into()].into()).unwrap()).unwrap(), text);
}

#[test]
fn integers_are_never_rounded() {
    let text = "[9007199254740993,-9223372036854775808,9223372036854775808,-123456789012345678901234567890]";
    assert_eq!(json::to_string(&json::parse(text).unwrap()).unwrap(), text);
}

#[test]
fn a_number_is_written_as_it_came() {
    let mut random = Rng::with_seed(3);
    for _ in 0..3000 {
        let text = seeded::number(&mut random);
        let object = json::read(format!(r#"{{"n":{text}}}"#).as_bytes(), &["n".into()].into()).unwrap();
        let Value::Object(object) = object else { panic!("not an object") };
        for number in [json::parse(&text).unwrap(), object.get("n").unwrap().into_owned()] {
            assert_eq!(json::to_string(&number).unwrap(), text);
            assert_eq!(number.to_float(), text.parse().ok(), "{text}");
        }
    }
}

#[test]
fn a_point_makes_a_decimal_and_an_exponent_a_float() {
    let computed_as = |text: &str| match json::parse(text).unwrap().plain() {
        Value::Decimal(decimal) => decimal.to_string(),
        other => other.type_name().into(),
    };
    assert_eq!(computed_as("12345678901234567890.120"), "12345678901234567890.120");
    assert_eq!(computed_as("1.5e0"), "a fractional number");
    assert_eq!(computed_as(&format!("-0.{}", "6".repeat(50))), format!("-0.{}7", "6".repeat(37)));
    assert_eq!(computed_as(&format!("9.{}", "9".repeat(50))), format!("10.{}", "0".repeat(36)));
    // Zeros in front do not count.
    let tiny = format!("0.{}{}", "0".repeat(50), "1".repeat(38));
    assert_eq!(computed_as(&tiny), tiny);
}

#[test]
fn what_no_value_can_hold_fails_when_it_is_read() {
    for wanted in [&[][..], &["fine"], &["huge", "fine"], &["half"]] {
        let (text, wanted) =
            (br#"{"huge": 1e999, "half": "\ud83d", "fine": 1}"#, wanted.iter().copied().map(Into::into));
        let Value::Object(object) = json::read(text, &wanted.collect()).unwrap() else { panic!("not an object") };
        assert_eq!(*object.get("fine").unwrap(), 1.into());
        assert!(object.get("huge").unwrap_err().to_string().contains("out of range"));
        assert!(object.get("half").is_err());
    }
    assert!(json::to_string(&f64::NAN.into()).is_err());
}

#[test]
fn nesting_is_limited() {
    for (open, close) in [("[", "]"), ("{\"a\":", "}")] {
        let read = |levels| read_all(&json::parse(&format!("{}1{}", open.repeat(levels), close.repeat(levels)))?);
        assert_eq!(read(MAX_NESTING), Ok(()));
        for levels in [MAX_NESTING + 1, 5000] {
            assert!(read(levels).unwrap_err().to_string().contains("nested more than 100"));
        }
    }
}
