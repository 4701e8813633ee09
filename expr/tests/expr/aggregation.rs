use rillway_expr::{Aggregation, FailingConstants, Input, Scope, Variable};
use rillway_record::{DataError, FieldNames, Reader, Value, write_value};

use crate::fixture::{record, shown};

/// Names the fields `a`, `b`, ...
pub fn compile(texts: &[&str]) -> Aggregation {
    compile_for(texts, Input::Stream)
}

pub fn compile_for(texts: &[&str], input: Input) -> Aggregation {
    let fields: Vec<_> = "a b c d e f g h i j".split(' ').zip(texts.iter().copied()).collect();
    Aggregation::compile_with(&fields, Variable::RECORD, input, FailingConstants::Refuse).unwrap()
}

/// The state passes through its stored form after each record.
pub fn state_of(aggregation: &Aggregation, values: &[impl AsRef<str>]) -> Result<Value, DataError> {
    values.iter().try_fold(aggregation.init(), |state, value| {
        let mut stored = Vec::new();
        write_value(&aggregation.add(&state, &Scope::new(&record(value.as_ref())))?, &mut stored)?;
        Reader(&stored).value(&FieldNames::default())
    })
}

pub fn results(aggregation: &Aggregation, state: &Value) -> String {
    let Value::Object(fields) = aggregation.finish(state).unwrap() else { panic!("the result is an object") };
    fields.entries().unwrap().iter().map(|(_, value)| shown(value)).collect::<Vec<_>>().join(" ")
}

const ALL: [&str; 10] = [
    "count(*)",
    "count(value)",
    "count(DISTINCT value)",
    "sum(value)",
    "avg(value) FILTER (WHERE value > 0)",
    "min(value)",
    "max(value)",
    "first(value)",
    "last(value)",
    "list(value)",
];

fn random_values(random: &mut fastrand::Rng) -> Vec<String> {
    let value = |random: &mut fastrand::Rng| match random.u8(..6) {
        0 => "null".into(),
        1 => format!("{}.5", random.i8(-3..3)),
        _ => random.i8(-3..3).to_string(),
    };
    (0..random.usize(..12)).map(|_| value(random)).collect()
}

#[test]
fn nulls_follow_sql() {
    let all = compile(&ALL);
    let of = |values: &[&str]| results(&all, &state_of(&all, values).unwrap());
    assert_eq!(of(&[]), "0 0 0 null null null null null null null");
    assert_eq!(of(&["null"]), "1 0 0 null null null null null null [null]");
    assert_eq!(of(&["null", "4", "-1", "4", "1"]), "5 4 3 8 3.0 -1 4 null 1 [null,4,-1,4,1]");
}

#[test]
fn merging_equals_adding_in_order() {
    let (all, mut random) = (compile(&ALL), fastrand::Rng::with_seed(3));
    for _ in 0..300 {
        let values = random_values(&mut random);
        let (earlier, later) = values.split_at(random.usize(..=values.len()));
        let merged = all.merge(&state_of(&all, earlier).unwrap(), &state_of(&all, later).unwrap()).unwrap();
        assert_eq!(results(&all, &merged), results(&all, &state_of(&all, &values).unwrap()), "{values:?}");
    }
}

#[test]
fn subtracting_equals_recomputing() {
    let (some, mut random) = (compile_for(&ALL, Input::Table), fastrand::Rng::with_seed(4));
    for _ in 0..200 {
        let mut values = random_values(&mut random);
        let mut state = state_of(&some, &values).unwrap();
        while !values.is_empty() {
            let removed = record(&values.remove(random.usize(..values.len())));
            state = some.subtract(&state, &Scope::new(&removed)).unwrap();
            assert_eq!(results(&some, &state), results(&some, &state_of(&some, &values).unwrap()), "{values:?}");
        }
    }
}

#[test]
fn a_group_is_empty_only_if_its_state_has_counted_its_rows() {
    let row = record("null");
    let emptied = |aggregation: &Aggregation, start| {
        let one = aggregation.add(&start, &Scope::new(&row)).unwrap();
        assert!(!aggregation.is_empty(&one).unwrap());
        aggregation.is_empty(&aggregation.subtract(&one, &Scope::new(&row)).unwrap()).unwrap()
    };
    let (counted, uncounted) = (compile(&["sum(value)", "count(*)"]), compile(&["sum(value)", "count(value)"]));
    assert!(emptied(&counted, counted.init_group()) && emptied(&uncounted, uncounted.init_group()));
    // 0.1.0 began every group with `init`.
    assert!(emptied(&counted, counted.init()) && !emptied(&uncounted, uncounted.init()));
}

#[test]
fn a_large_float_passing_through_leaves_small_ones_intact() {
    let sum = compile(&["sum(value)"]);
    let state = state_of(&sum, &["0.25", "1e20"]).unwrap();
    assert_eq!(results(&sum, &sum.subtract(&state, &Scope::new(&record("1e20"))).unwrap()), "0.25");
}

#[test]
fn sums_are_exact_and_only_floats_overflow() {
    let (sum, avg) = (compile(&["sum(value)"]), compile(&["avg(value)"]));
    assert_eq!(results(&sum, &state_of(&sum, &["9007199254740993", "2"]).unwrap()), "9007199254740995");
    let huge = ["9223372036854775807"; 3];
    assert_eq!(results(&sum, &state_of(&sum, &huge).unwrap()), "27670116110564327421");
    let longest = "9".repeat(38);
    assert_eq!(results(&sum, &state_of(&sum, &[&longest, "1.5"]).unwrap()), format!("1{}1", "0".repeat(37)));
    assert!(state_of(&sum, &["1e308"; 2]).unwrap_err().to_string().starts_with("in `a: sum(value)`: overflow"));
    assert_eq!(results(&avg, &state_of(&avg, &huge).unwrap()), shown(&(i64::MAX as f64).into()));
    assert!(state_of(&sum, &["\"1\""]).unwrap_err().to_string().contains("expected a number, found text"));
}

#[test]
fn distinct_values_are_those_that_differ_as_keys() {
    let count = compile(&["count(DISTINCT value)"]);
    let values = ["1", "1.0", "\"1\"", r#"{"a":1,"b":2}"#, r#"{"b":2, "a":1}"#];
    assert_eq!(results(&count, &state_of(&count, &values).unwrap()), "3");
}

#[test]
fn a_filter_guards_its_argument() {
    let sum = compile(&["sum(10 // value) FILTER (WHERE value <> 0)"]);
    assert_eq!(results(&sum, &state_of(&sum, &["0", "5"]).unwrap()), "2");
}

#[test]
fn what_cannot_subtract_is_named() {
    for call in ["approx_count_distinct(value)", "approx_quantile(value, 0.5)"] {
        let text = format!("coalesce({call}, 0)");
        let fields = [("a", "min(value)"), ("b", &text)];
        let (field, error) =
            Aggregation::compile_with(&fields, Variable::RECORD, Input::Table, FailingConstants::Refuse).unwrap_err();
        assert_eq!((field, &text[error.span]), (1, call));
    }
}

#[test]
fn sorted_values_are_in_the_order_of_comparisons() {
    let list = compile(&["list(value ORDER BY value) = list_sort(list(value))"]);
    for values in [
        "0 -0.0 1 1.5 -1.5 -1.55 10 9 100 0.05 0.5 1e-7 -1e300 1e300 12345678901234567890123 -12345678901234567890123 \
         0.10000000000000000001 0.1 9223372036854775807 -9223372036854775808 null",
        r#""" "a" "a\u0000" "a\u0001" "ab" "é" "B" null"#,
        r#"[] [1] [1,null] [1,2] [null] [0.5,9] [10]"#,
        r#"{} {"b":1,"a":9} {"b":2,"a":0} {"b":1} {"b":null} {"c":0}"#,
    ] {
        let values = Vec::from_iter(values.split_whitespace());
        assert_eq!(results(&list, &state_of(&list, &values).unwrap()), "true", "{values:?}");
    }
    let error = state_of(&compile(&["arg_max(1, value)"]), &["1", "\"a\""]).unwrap_err().to_string();
    assert!(error.contains("cannot compare text with the numbers so far"), "{error}");
}

#[test]
fn variance_keeps_its_digits_where_values_lie_close_together() {
    let variance = compile(&["variance(value)"]);
    assert!(state_of(&variance, &["1e200"]).unwrap_err().to_string().contains("overflow"));
    for values in [
        ["1000000000000000001", "1000000000000000002", "1000000000000000003"],
        ["1.5e15", "1500000000000001", "1500000000000002.0"],
    ] {
        assert_eq!(results(&variance, &state_of(&variance, &values).unwrap()), "1.0");
    }
}

#[test]
fn a_long_list_keeps_its_values_and_their_order() {
    let (list, values) = (compile(&["list(value)"]), Vec::from_iter((0..1500).map(|n| format!("{{\"n\":{n}.50}}"))));
    let merged =
        list.merge(&state_of(&list, &values[..900]).unwrap(), &state_of(&list, &values[900..]).unwrap()).unwrap();
    assert_eq!(results(&list, &merged), format!("[{}]", values.join(",")));
}

#[test]
fn sketches_are_close_and_a_distinct_count_ignores_how_values_were_split() {
    let sketches = compile(&["approx_count_distinct(value)", "approx_quantile(value, 0.9)"]);
    let mut random = fastrand::Rng::with_seed(5);
    for count in [50, 400, 700, 20_000] {
        let mut values = Vec::from_iter((0..count).map(|n| (1_000_000 + n).to_string()));
        random.shuffle(&mut values);
        let parts = values.chunks(count / 3).rev().map(|part| state_of(&sketches, part).unwrap());
        let merged = parts.reduce(|a, b| sketches.merge(&a, &b).unwrap()).unwrap();
        let [whole, merged] = [state_of(&sketches, &values).unwrap(), merged].map(|state| {
            let found = Vec::from_iter(results(&sketches, &state).split(' ').map(|it| it.parse::<f64>().unwrap()));
            let errors = [found[0] / count as f64 - 1.0, (found[1] - 1e6) / count as f64 - 0.9];
            assert!(errors[0].abs() < 0.05 && errors[1].abs() < 0.02, "{found:?} for {count} values");
            found[0]
        });
        assert_eq!(whole, merged);
    }
}

#[test]
fn wrong_fields_are_refused() {
    for (text, message) in [
        ("value.a", "must be inside an aggregate"),
        ("sum(max(value))", "not inside a lambda or another aggregate"),
        ("sum(DISTINCT value)", "does not take DISTINCT"),
        ("sum(*)", "takes only plain arguments"),
        ("sun(value)", "did you mean `s"),
        ("sum(value ORDER BY value)", "does not take ORDER BY"),
        ("list(DISTINCT value ORDER BY key)", "only by its own argument"),
    ] {
        let (field, error) = Aggregation::compile(&[("a", "count(*)"), ("b", text)], Variable::RECORD).unwrap_err();
        assert!(field == 1 && error.message.contains(message), "{text}: {error}");
    }
}

#[test]
fn foreign_states_and_unmatched_subtractions_are_errors() {
    let (count, sum) = (compile(&["count(*)"]), compile(&["sum(value)"]));
    let message = |result: Result<Value, DataError>| result.unwrap_err().to_string();
    assert!(message(count.finish(&sum.init())).contains("written for other fields"));
    assert!(message(count.finish(&record("[2, 0]").value)).contains("format version 2"));
    assert!(message(count.subtract(&count.init(), &Scope::empty())).contains("never added"));
}

#[test]
fn the_stored_state_keeps_its_layout() {
    let all = compile(&["count(*)", "sum(value)", "min(value)", "first(value)", "list(value)"]);
    assert_eq!(shown(&state_of(&all, &["3", "2"]).unwrap()), "[1,2,2,5,0,0,null,null,2,true,3,[3,2]]");
    let mixed = state_of(&compile(&["sum(value)"]), &["3", "0.5", "1e0"]).unwrap();
    assert_eq!(shown(&mixed), r#"[1,3,3.5,null,1,[1.0],"\u0001\u0002"]"#);
}
