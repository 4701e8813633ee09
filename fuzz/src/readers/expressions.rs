//! Compiles a text as an expression and as an aggregate, and evaluates what compiles.

use anyhow::Result;
use fastrand::Rng;
use rillway_expr::{Aggregation, CompileError, Expr, FailingConstants, Input, Scope, Variable, function_names};
use rillway_record::{DataError, Record, Value, Window, WindowKind};

use super::{Outcome, Reader, refusal};
use crate::samples::{self, pick};

const VARIABLES: [Variable; 7] = {
    use Variable::*;
    [Key, Value, Timestamp, Headers, Offset, Window, Acc]
};

/// Each `$` becomes an expression.
#[rustfmt::skip]
const SHAPES: [&str; 55] = [
    "$ + $", "$ - $", "$ * $", "$ / $", "$ // $", "$ % $", "$ ^ $", "- $", "$ || $", "$ = $", "$ < $", "$ AND $", "$ OR $",
    "NOT $", "$ IS NULL", "$ IS DISTINCT FROM $", "$ BETWEEN $ AND $", "$ IN ($, $)", "$ IN $", "$ LIKE $",
    "$ ILIKE $ ESCAPE $", "$ SIMILAR TO $", "($)", "[$, $]", "{'a': $}", "($)[$]", "($)[$:$]", "($).n",
    "CASE WHEN $ THEN $ ELSE $ END", "CASE $ WHEN $ THEN $ END", "CAST($ AS BIGINT)", "TRY_CAST($ AS TIMESTAMP)",
    "($)::VARCHAR", "($)::DATE", "($)::DOUBLE", "($)::BLOB", "$ + INTERVAL ($) DAY", "$ - INTERVAL ($) YEAR",
    "EXTRACT(week FROM $)", "list_transform($, x -> [x, $])", "sum($) FILTER (WHERE $)", "count(DISTINCT $)", "avg($)",
    "list($)", "list($ ORDER BY $ DESC)", "string_agg(DISTINCT $, ',')", "arg_max($, $)", "min($, 3)", "median($)",
    "quantile_cont($, [0.1, 0.9])", "mode($)", "histogram($)", "stddev($)", "approx_count_distinct($)",
    "approx_quantile($, 0.5)",
];

pub struct Expressions {
    cases: Vec<String>,
    functions: Vec<&'static str>,
    records: Vec<Record>,
}

impl Expressions {
    pub fn new() -> Result<Self> {
        let files = samples::files("expr/tests/expr/cases", "txt")?;
        let lines = files.iter().flat_map(|file| file.lines());
        let cases: Vec<String> = lines.filter_map(|line| Some(line.split_once(" => ")?.0.into())).collect();
        let mut random = Rng::with_seed(0);
        let records = (0..12).map(|_| {
            let window = Window { start: samples::integer(&mut random), end: samples::integer(&mut random) };
            let key = Value::windowed(samples::value(&mut random, 0), window, WindowKind::Session);
            let timestamp = samples::integer(&mut random).clamp(0, rillway_plan::MAX_TIMESTAMP);
            Record { key, value: samples::object(&mut random, 1), timestamp, ..Record::default() }
        });
        Ok(Self { cases, functions: function_names().collect(), records: records.collect() })
    }

    pub fn expression(&self, random: &mut Rng, depth: usize) -> String {
        match random.u8(if depth == 0 { 0..7 } else { 4..20 }) {
            0 => pick(&["NULL", "true", "key", "value", "timestamp", "headers", "window.end", "[]"], random).into(),
            1 => format!("{:?}", samples::float(random)),
            2 | 4 => samples::integer(random).to_string(),
            3 | 5 => format!("'{}'", samples::text(random).replace('\'', "''")),
            6 => format!("value.{}", pick(&samples::FIELDS, random)),
            7 => format!("({})", pick(&self.cases, random)),
            8..13 => self.fill(pick(&SHAPES, random), random, depth),
            _ => {
                let arguments = pick(&["$", "$", "$, $", "$, $", "$, $, $", "$, $, $, $"], random);
                self.fill(&format!("{}({arguments})", pick(&self.functions, random)), random, depth)
            }
        }
    }

    fn fill(&self, shape: &str, random: &mut Rng, depth: usize) -> String {
        shape.chars().map(|c| if c == '$' { self.expression(random, depth - 1) } else { c.into() }).collect()
    }

    /// A known case with other literals reaches further into a function than random arguments do.
    fn vary(&self, random: &mut Rng) -> String {
        let parts = pick(&self.cases, random).split('\'').enumerate().map(|(index, part)| match index % 2 {
            1 if random.u8(..3) == 0 => samples::text(random).replace('\'', "''"),
            _ => part.into(),
        });
        parts.collect::<Vec<_>>().join("'")
    }

    fn aggregate(&self, aggregation: &Aggregation) -> Result<Value, DataError> {
        let mut state = aggregation.init();
        for scope in self.records.iter().map(Scope::new) {
            state = aggregation.add(&state, &scope).unwrap_or(state);
            _ = aggregation.merge(&state, &state).and_then(|merged| aggregation.finish(&merged));
            _ = aggregation.subtract(&state, &scope).and_then(|less| aggregation.finish(&less));
        }
        aggregation.finish(&state)
    }
}

impl Reader for Expressions {
    fn generate(&self, random: &mut Rng) -> Vec<u8> {
        let text = match random.u8(..40) {
            0 => {
                let call = format!("{}($)", pick(&self.functions, random));
                let shape = if random.bool() { pick(&SHAPES, random) } else { &call };
                let (before, after) = shape.split_once('$').expect("a shape has a hole");
                let (after, levels) = (self.fill(after, random, 1), samples::repeats(random).min(5000));
                format!("{}value.n{}", before.repeat(levels), after.repeat(levels))
            }
            1..12 => self.vary(random),
            depth => self.expression(random, 1 + usize::from(depth % 3)),
        };
        text.into()
    }

    fn words(&self) -> Vec<Vec<u8>> {
        samples::words(self.cases.iter().map(String::as_str).chain(self.functions.iter().copied()))
    }

    fn read(&self, input: &[u8]) -> Outcome {
        let text = String::from_utf8_lossy(input);
        let refused = |CompileError { message, span }: CompileError| {
            assert!(text.get(span.clone()).is_some(), "{span:?} is no part of the text");
            message
        };
        let result = match Expr::compile(&text, &VARIABLES).map_err(refused) {
            Ok(expr) => {
                let results = self.records.iter().map(|record| expr.eval(&Scope::new(record)));
                // One that is costly would be so for each record.
                let is_small = |result: &Result<Value, DataError>| match result {
                    Ok(value) => value.footprint() < 10_000,
                    Err(error) => !error.to_string().contains("exceed"),
                };
                results.take_while(is_small).last().unwrap_or(Ok(Value::Null))
            }
            Err(message) => {
                let of = [Input::Stream, Input::Table][input.len() % 2];
                match Aggregation::compile_with(&[("field", &text)], &VARIABLES, of, FailingConstants::Refuse) {
                    Ok(aggregation) => self.aggregate(&aggregation),
                    Err((_, error)) => return Err(refused(error)).or(Err(message)),
                }
            }
        };
        _ = result.map_or_else(refusal, |value| value.describe());
        Ok(())
    }
}
