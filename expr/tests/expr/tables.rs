//! The files in `cases/`: one `EXPRESSION => RESULT` a line.

use rillway_expr::{Expr, Variable, function_names};
use rillway_record::json;

use crate::fixture::{check, evaluate, read};

const DUCKDB: &str = "tests/expr/cases/duckdb.txt";
const OWN: &str = "tests/expr/cases/own.txt";

fn cases(table: &str) -> impl Iterator<Item = (&str, &str)> {
    let lines = table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| line.split_once(" => ").unwrap_or_else(|| panic!("no result in `{line}`")))
}

#[test]
fn results_are_those_of_duckdb() {
    check(cases(&read(DUCKDB)));
}

#[test]
fn rules_of_our_own_hold() {
    check(cases(&read(OWN)));
}

#[test]
fn the_normalised_text_means_the_same_and_is_stable() {
    for (text, _) in cases(&(read(DUCKDB) + &read(OWN))) {
        let Ok(expr) = Expr::compile(text, Variable::RECORD) else { continue };
        let normalised = expr.to_string();
        assert_eq!(evaluate(&normalised), evaluate(text), "{text}");
        assert_eq!(Expr::compile(&normalised, Variable::RECORD).unwrap().to_string(), normalised);
    }
}

/// A panic would stop a worker for one record's sake.
#[test]
fn extreme_arguments_give_a_result_or_an_error() {
    let arguments: Vec<_> = "NULL; 0; -1; 2; 9223372036854775807; -9223372036854775808; 99999999999999999999; 1e308; \
        -0.5; 'nan'::DOUBLE; ''; 'é%\\'; 'day'; []; [1, 'a', NULL]; value; from_base64('/w=='); DATE '9999-12-01'; \
        epoch_ms(-9223372036854775808); INTERVAL 1 MONTH; INTERVAL 9223372036854775807 MILLISECOND"
        .split("; ")
        .collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut results = 0;
    for name in function_names() {
        for _ in 0..60 {
            let chosen: Vec<_> = (0..random.usize(1..=3)).map(|_| *random.choice(&arguments).unwrap()).collect();
            results += usize::from(evaluate(&format!("{name}({})", chosen.join(", "))).is_ok());
        }
    }
    assert!(results > 500, "only {results} calls had a result");
}

/// JSON's `15E-1` keeps its text, and no function may take it for anything but the float that it is.
#[test]
fn a_number_that_keeps_its_text_is_calculated_with_as_any_other() {
    let casts = ["BOOLEAN", "BIGINT", "DOUBLE", "DECIMAL", "VARCHAR"].map(|to| format!("CAST(X AS {to})"));
    let operators = ["X + 1", "1.5 * X", "-X", "X // 2", "X < 2.5", "[1, 2][X]", "timestamp + INTERVAL (X) DAY"];
    let arguments = ["X", "X, 1", "1, X", "'ab', X", "'{}', X", "[X, 1]", "[1, 2], X", "2024, 1, 1, 0, 0, X"];
    let calls = function_names().flat_map(|name| arguments.map(|arguments| format!("{name}({arguments})")));
    for text in calls.chain(casts).chain(operators.map(String::from)).filter(|text| !text.starts_with("to_json")) {
        for number in ["15E-1", "2E0"] {
            let result = |x: &str| evaluate(&text.replace('X', x)).ok().map(|result| json::parse(&result).unwrap());
            assert_eq!(result(&format!("json('{number}')")), result(number), "{text} of {number}");
        }
    }
}

#[test]
fn mangled_expressions_are_refused_with_a_span_inside_the_text() {
    let table = read(DUCKDB);
    let texts: Vec<Vec<char>> = cases(&table).map(|(text, _)| text.chars().collect()).collect();
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..5000 {
        let [head, tail] = [(); 2].map(|()| random.choice(&texts).unwrap());
        let (head, tail) = (&head[..random.usize(..=head.len())], &tail[random.usize(..=tail.len())..]);
        let text: String = head.iter().chain(tail).collect();
        if let Err(error) = Expr::compile(&text, Variable::RECORD) {
            assert!(text.get(error.span.clone()).is_some(), "{text}: {error:?}");
        }
    }
}
