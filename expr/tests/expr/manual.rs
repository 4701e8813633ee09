//! Runs the examples of `docs/expressions.md`: the tables whose last columns are "Example" and "Result".

use rillway_expr::{Input, function_names};

use crate::aggregation::{compile_for, results, state_of};
use crate::fixture::{ORDER, check, read};

const PAGE: &str = "../docs/expressions.md";

struct Example {
    /// The row's first cell.
    subject: String,
    text: String,
    result: String,
}

fn examples(markdown: &str) -> Vec<Example> {
    const ESCAPED_BAR: &str = "\0";
    let markdown = markdown.replace(r"\|", ESCAPED_BAR);
    let code = |cell: &str| Some(cell.strip_prefix('`')?.strip_suffix('`')?.replace(ESCAPED_BAR, "|"));
    let (mut examples, mut in_examples) = (Vec::new(), false);
    for line in markdown.lines().filter(|line| !line.starts_with("|-")) {
        let cells: Vec<_> = line.trim_matches('|').split('|').map(str::trim).collect();
        match cells[..] {
            [.., "Example", "Result"] => in_examples = true,
            [.., text, result] if in_examples => {
                let (text, result) = code(text).zip(code(result)).unwrap_or_else(|| panic!("no example in {line}"));
                examples.push(Example { subject: cells[0].into(), text, result });
            }
            _ => in_examples = false,
        }
    }
    examples
}

#[test]
fn scalar_examples_give_their_results() {
    let page = read(PAGE);
    assert!(page.contains(ORDER));
    let examples = examples(page.split_once("\n## Aggregates").unwrap().0);
    check(examples.iter().map(|example| (&*example.text, &*example.result)));
}

#[test]
fn aggregate_examples_give_their_results() {
    let page = read(PAGE);
    let section = page.split_once("\n## Aggregates").unwrap().1;
    assert!(section.contains("`4`, `null`, `1` and `4`"));
    let examples = examples(section);
    assert!(!examples.is_empty());
    for Example { text, result, .. } in examples {
        let aggregation = compile_for(&[&text], if text.contains("lag(") { Input::AllSoFar } else { Input::Stream });
        let state = state_of(&aggregation, &["4", "null", "1", "4"]).unwrap();
        assert_eq!(results(&aggregation, &state), result, "{text}");
    }
}

#[test]
fn every_function_has_a_row_whose_example_calls_it() {
    let examples = examples(&read(PAGE));
    let documents = |example: &Example, name: &str| {
        // A row gives a signature, and then the aliases.
        let mut spellings = example.subject.split('`').map(|code| code.split('(').next().unwrap());
        let main = spellings.nth(1).unwrap_or_default();
        example.text.contains(&format!("{main}(")) && (main == name || spellings.any(|alias| alias == name))
    };
    let missing: Vec<_> = function_names().filter(|name| !examples.iter().any(|row| documents(row, name))).collect();
    assert!(missing.is_empty(), "{PAGE} lacks {missing:?}");
}
