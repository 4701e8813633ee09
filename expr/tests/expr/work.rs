//! No text and no list makes an expression take long: it is worked off in linear time, or it fails.

use rillway_expr::{Expr, Scope, Variable, as_one_file};
use rillway_record::{Object, Record, Value};

fn evaluate(text: &str, a: impl Into<Value>, b: impl Into<Value>) -> Result<Value, String> {
    let record = Record { value: Object::from_iter([("a", a.into()), ("b", b.into())]).into(), ..Record::default() };
    Expr::compile(text, Variable::RECORD).unwrap().eval(&Scope::new(&record)).map_err(|error| error.to_string())
}

#[test]
fn long_texts_and_lists_are_worked_off() {
    let (many, other) = ("a".repeat(400_000), "b".repeat(400_000) + "a");
    for text in ["trim(value.a, value.b)", "ltrim(value.a, value.b)", "translate(value.a, value.b, '')"] {
        assert_eq!(evaluate(text, &*many, &*other), Ok("".into()), "{text}");
    }
    let words = "word ".repeat(50_000);
    for text in [r"regexp_extract_all(value.a, '(\w+) ', 1)", r"regexp_split_to_array(trim(value.a), '\s+')"] {
        assert_eq!(evaluate(&format!("length({text})"), &*words, 0), Ok(50_000.into()), "{text}");
    }
    assert_eq!(evaluate(r"length(regexp_replace(value.a, 'o\w*', '', 'g'))", &*words, 0), Ok(100_000.into()));
    let list = Vec::from_iter((0..50_000).map(Value::Int));
    let indexing = "list_sum(list_transform(range(length(value.a)), lambda i: value.a[i + 1] - i))";
    assert_eq!(evaluate(indexing, list.clone(), 0), Ok(0.into()));
    let absent = "list_sum(list_transform(value.a, lambda x: coalesce(value.discount, 1)))";
    assert_eq!(evaluate(absent, list, 0), Ok(50_000.into()));
}

#[test]
fn work_that_grows_with_the_square_fails_its_record_and_try_does_not_hide_that() {
    let capitals = "A".repeat(200_000);
    let cases = [
        ("list_sum(list_transform(range(value.b), lambda x: length(range(value.b))))", 100_000),
        ("try(list_transform(range(value.b), lambda x: length(range(value.b))))", 100_000),
        ("list_filter(range(value.b), lambda x: contains(value.a, 'B'))", 100_000),
        ("list_filter(range(value.b), lambda x: regexp_matches('a', repeat('a', 50000 + x)))", 1000),
        ("regexp_extract_all(value.a, '.*[^A-Z]|[A-Z]')", 0),
        ("regexp_replace(value.a, '.*[^A-Z]|[A-Z]', '', 'g')", 0),
        ("regexp_split_to_array(value.a, '.*[^A-Z]|[A-Z]')", 0),
    ];
    std::thread::scope(|scope| {
        for (text, count) in cases {
            let capitals = &*capitals;
            scope.spawn(move || {
                let error = evaluate(text, capitals, count).unwrap_err();
                assert!(error.contains("more work than one record may"), "{text}: {error}");
                assert_eq!(evaluate("upper(value.a)", "a", 0), Ok("A".into()));
            });
        }
    });
}

#[test]
fn the_patterns_of_one_file_share_a_limit() {
    let compile = |number| Expr::compile(&format!(r"regexp_matches(value, '\pL{{60}}{number}')"), Variable::RECORD);
    let (taken, error) = as_one_file(|| (0..300).find_map(|number| Some((number, compile(number).err()?))).unwrap());
    assert!((5..50).contains(&taken) && error.message.contains("more than 32 MiB"), "{taken}: {}", error.message);
    assert!(compile(0).is_ok());
}

#[test]
fn each_record_has_a_budget_of_its_own_in_the_filter_of_an_aggregate() {
    let fields = [("n", "count(*) FILTER (WHERE lower(value) = 'a')")];
    let aggregation = rillway_expr::Aggregation::compile(&fields, Variable::RECORD).unwrap();
    let record = Record { value: "B".repeat(900_000).into(), ..Record::default() };
    for _ in 0..600 {
        assert_eq!(aggregation.add(&aggregation.init(), &Scope::new(&record)).unwrap(), aggregation.init());
    }
}
