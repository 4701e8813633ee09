use std::collections::BTreeMap;
use std::fmt::Debug;

use rillway_record::typed::{from_value, to_value};
use rillway_record::{Reader, Value, json, key, write_value};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Shape {
    Point,
    Circle(u32),
    Line(i8, i8),
    Square { side: u64 },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Id(u128);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
enum Event {
    Paid { cents: u64, rate: f32 },
    Lost,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Wide {
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    shapes: Vec<Shape>,
    by_number: BTreeMap<i64, (char, bool)>,
    id: Id,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Flat {
    #[serde(flatten)]
    rest: BTreeMap<String, Event>,
}

/// It is the JSON that serde_json writes, and comes back from every form that a value takes.
#[track_caller]
fn survives<T: Serialize + DeserializeOwned + PartialEq + Debug>(original: T) {
    let (value, text) = (to_value(&original).unwrap(), serde_json::to_string(&original).unwrap());
    assert_eq!(json::to_string(&value).unwrap(), text);
    let mut bytes = Vec::new();
    write_value(&value, &mut bytes).unwrap();
    let stored = Reader(&bytes).value(&Default::default()).unwrap();
    for form in [json::parse(&text).unwrap(), key::canonical(value.clone()).unwrap(), stored, value] {
        assert_eq!(from_value::<T>(&form).unwrap(), original);
    }
}

#[test]
fn every_serde_shape_survives() {
    survives((i64::MIN, u64::MAX, i128::MIN, u128::MAX, 2.0, 0.1f32, 'é', "a\"b".to_string(), (), None::<bool>));
    let shapes = vec![Shape::Point, Shape::Circle(1), Shape::Line(-1, 1), Shape::Square { side: u64::MAX }];
    survives(shapes.clone());
    for note in [None, Some("x".into()), None] {
        let by_number = [(-4, ('a', true)), (7, ('b', false))].into();
        survives(Wide { note, shapes: shapes.clone(), by_number, id: Id(u128::MAX) });
    }
    survives(BTreeMap::from([(Shape::Point, 1)]));
    survives(Flat { rest: [("a".into(), Event::Paid { cents: 5, rate: 0.3 }), ("b".into(), Event::Lost)].into() });
    survives(serde_json::json!({"a": [1, -2.5, null, {"b": u64::MAX}]}));
}

#[test]
fn a_value_of_another_type_is_an_error() {
    let error = |text| from_value::<(u8, Shape)>(&json::parse(text).unwrap()).unwrap_err().to_string();
    assert!(error(r#"[256, "Point"]"#).contains("256"));
    assert!(error(r#"[1.5, "Point"]"#).contains("floating point"));
    assert!(error(r#"[1, "Dot"]"#).contains("unknown variant `Dot`"));
    assert!(error(r#"[1, {"Square": {}}]"#).contains("missing field `side`"));
    assert!(error(r#"[1, "Point", 2]"#).contains("invalid length 3"));
    assert!(from_value::<String>(&Value::Null).is_err());
}

#[test]
fn what_no_value_can_hold_is_an_error() {
    let deep = |levels| (0..levels).fold(serde_json::json!(1), |inner, _| serde_json::Value::Array(vec![inner]));
    assert!(to_value(&deep(90)).is_ok());
    assert_eq!(to_value(&deep(91)).unwrap_err().to_string(), "nested more than 90 levels deep");
    assert!(to_value(&BTreeMap::from([((1, 2), 3)])).unwrap_err().to_string().contains("a map's key"));
}

#[test]
fn a_number_that_json_lacks_is_kept() {
    assert_eq!(from_value::<Vec<f64>>(&to_value(&[f64::INFINITY]).unwrap()).unwrap(), [f64::INFINITY]);
}

#[test]
fn json_numbers_reach_every_type_that_serde_json_gives_them_to() {
    use rillway_record::{Decimal, json, typed};

    #[derive(Debug, PartialEq, serde::Deserialize)]
    #[serde(untagged)]
    enum Either {
        Text(String),
        Number(f64),
    }
    let text = format!("[1.50, 2.5e0, -0.0, 0.{}]", "3".repeat(50));
    let list = json::parse(&text).unwrap();
    assert_eq!(typed::from_value::<Vec<f64>>(&list).unwrap(), [1.5, 2.5, 0.0, 1.0 / 3.0]);
    assert_eq!(typed::from_value::<Vec<f32>>(&list).unwrap(), [1.5, 2.5, 0.0, 1.0 / 3.0]);
    assert_eq!(typed::from_value::<serde_json::Value>(&list).unwrap(), text.parse::<serde_json::Value>().unwrap());
    assert_eq!(typed::from_value::<Either>(&json::parse("1.50").unwrap()).unwrap(), Either::Number(1.5));
    // A schema's decimal stays exact.
    let declared = Decimal::new(150, 2).unwrap().into();
    assert_eq!(typed::from_value::<Either>(&declared).unwrap(), Either::Text("1.50".into()));
}
