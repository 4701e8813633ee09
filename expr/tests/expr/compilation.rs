use rillway_expr::{Expr, Variable};

use crate::fixture::{check, evaluate};

#[test]
fn errors_underline_the_fault_and_suggest_a_name() {
    for (text, underlined, message) in [
        ("valeu.a > 1", "valeu", "did you mean `value`?"),
        ("dep_delay > 1", "dep_delay", "a field is written `value.dep_delay`"),
        ("'é' ||\n  uper(key)", "uper", "did you mean `upper`?"),
        ("1 + upper(key, (1))", "upper(key, (1))", "`upper` takes 1 argument, not 2"),
        ("CAST(key AS BIGNIT)", "BIGNIT", "did you mean `BIGINT`?"),
        ("date_trunc('huor', timestamp)", "'huor'", "did you mean `hour`?"),
        ("regexp_matches(key, '(')", "'('", "not a valid pattern"),
        ("strftime(timestamp, '%Q')", "'%Q'", "`%Q` is not a known format specifier"),
        ("key = \"JFK\"", "\"JFK\"", "use single quotes: 'JFK'"),
        ("key = 'JFK", "'JFK", "no closing quote"),
        ("value.a > 1 1", "1", "expected an operator or the end"),
        ("value.a >", ">", "found the end of the expression"),
        ("value.a + (1 / 0)", "1 / 0", "division by zero"),
        ("acc + 1", "acc", "not available in this step"),
        ("window.start", "window", "not available in this step"),
        ("timestamp.year", "year", "`timestamp` has no fields"),
        ("1 + sum(value.a)", "sum(value.a)", "is an aggregate"),
        ("now()", "now", "a replay must give the same result"),
        ("upper(key) OVER ()", "OVER", "expected an operator or the end"),
        ("{a: 1, a: 2}", "a", "given twice"),
        (" ", " ", "empty"),
    ] {
        let error = Expr::compile(text, Variable::RECORD).unwrap_err();
        assert!(error.message.contains(message), "{text}: {error}");
        assert_eq!(&text[error.span], underlined, "{text}");
    }
}

/// Stores keep this text, so a change of spelling would make every upgrade look incompatible.
#[test]
fn spelling_is_normalised() {
    for (text, normalised) in [
        ("UPPER( Value.Name )||'x'  -- why", "upper(value.Name) || 'x'"),
        ("value.a!=-1 and not key in('a','it''s')", "value.a <> -1 AND NOT key IN ('a', 'it''s')"),
        ("cast(value.\"a b\"[ 1 ] as int) is null", "CAST(value.\"a b\"[1] AS INT) IS NULL"),
    ] {
        assert_eq!(Expr::compile(text, Variable::RECORD).unwrap().to_string(), normalised);
    }
}

fn nest(before: &str, inner: &str, after: &str, levels: usize) -> String {
    format!("{}{inner}{}", before.repeat(levels), after.repeat(levels))
}

#[test]
fn every_kind_of_nesting_has_a_limit_that_fits_the_stack() {
    for (before, inner, after) in [
        ("(", "value.id", ")"),
        ("abs(", "value.id", ")"),
        ("[", "value.id", "]"),
        ("{a:", "value.id", "}"),
        ("- ", "value.id", ""),
        ("NOT ", "key IS NULL", ""),
        ("CASE WHEN true THEN ", "key", " END"),
        ("CAST(", "value.id", " AS INT)"),
        ("position('a' IN ''||", "key", ")"),
        ("", "value.id", "+1"),
        ("", "value.id", "::INT"),
        ("", "key", " IS NULL"),
        ("", "true", " IN [true]"),
        ("list_transform([1], lambda x: ", "x", ")"),
        ("", "value.note", ".a"),
        ("", "value.note", "[1]"),
    ] {
        evaluate(&nest(before, inner, after, 20)).unwrap();
        for levels in [95, 101, 900, 2000] {
            match evaluate(&nest(before, inner, after, levels)) {
                Ok(_) => assert!(levels < 100, "{before}{inner}{after} has no limit"),
                Err(message) => assert!(message.contains("more than"), "{before}{inner}{after}: {message}"),
            }
        }
    }
}

#[test]
fn long_flat_expressions_are_not_nesting() {
    let alternatives = nest("", "false", " OR key = 'x'", 400);
    let choices = format!("value.id IN ({})", nest("1, ", "7", "", 5000));
    let too_long = format!("'{}'", "x".repeat(64 << 10));
    check([(&*alternatives, "false"), (&choices, "true"), (&too_long, "error: limit of 65536 bytes")]);
}

#[test]
fn an_error_about_a_long_chain_fits_the_stack() {
    check([(&*nest("", "key", " & 1", 990), "error: the operator `&` is not supported")]);
}
