use rillway_expr::{Expr, Scope, Variable};
use rillway_record::{Record, Value, Window, WindowKind};

use crate::fixture::{record, shown};

fn eval(text: &str, allowed: &[Variable], scope: &Scope<'_>) -> String {
    shown(&Expr::compile(text, allowed).unwrap().eval(scope).unwrap())
}

#[test]
fn a_windowed_key_gives_the_key_and_the_window() {
    let key = Value::windowed("JFK".into(), Window { start: 10, end: 20 }, WindowKind::Session);
    let record = Record { key, ..Record::default() };
    assert_eq!(
        eval("[key, window.start, window.end, window]", &[Variable::Key, Variable::Window], &Scope::new(&record)),
        r#"["JFK",10,20,{"start":10,"end":20}]"#
    );
}

#[test]
fn variables_of_steps_may_be_sql_keywords() {
    let [left, right, acc, item] = [r#"{"end": "abc"}"#, r#"{"from": 2}"#, "3", "4"].map(|json| record(json).value);
    let scope = Scope { left: &left, right: &right, acc: &acc, item: &item, ..Scope::empty() };
    let allowed = [Variable::Left, Variable::Right, Variable::Acc, Variable::Item];
    assert_eq!(eval("[left(left.end, right.from), acc + item, right IS NULL]", &allowed, &scope), r#"["ab",7,false]"#);
}

#[test]
fn the_last_header_of_a_name_counts() {
    let mut record = Record::default();
    record.headers.push("a", Some(b"old".to_vec()));
    record.headers.push("a", Some(b"new".to_vec()));
    record.headers.push("raw", Some(vec![0xff]));
    assert_eq!(
        eval("[headers['a'], headers[lower('A')], hex(headers.raw), topic]", Variable::RECORD, &Scope::new(&record)),
        r#"["new","new","FF",null]"#
    );
}

#[test]
fn a_condition_drops_null_and_refuses_other_types() {
    let expr = Expr::compile("value", Variable::RECORD).unwrap();
    let test = |json| expr.test(&Scope::new(&record(json))).map_err(|error| error.to_string());
    assert_eq!([test("true"), test("false"), test("null")], [Ok(true), Ok(false), Ok(false)]);
    assert_eq!(test("1").unwrap_err(), "in `value`: expected a boolean, found an integer (1)");
}

#[test]
fn an_expression_reports_what_it_reads() {
    let expr = Expr::compile("value.a.b + value['c'] + value.a.d[1] + len(headers.x)", Variable::RECORD).unwrap();
    assert_eq!(expr.field_names(), ["a", "b", "c", "d"]);
    assert!(expr.uses(Variable::Value) && expr.uses(Variable::Headers) && !expr.uses(Variable::Key));
}
