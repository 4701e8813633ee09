//! Reads a SQL script, and goes on as with a topology.

use anyhow::Result;
use fastrand::Rng;

use super::topologies::try_out;
use super::{Outcome, Reader, refusal};
use crate::samples::{self, pick};

/// `?` stands for a further expression.
#[rustfmt::skip]
const EXPRESSIONS: [&str; 30] = [
    "? + ?", "? / ?", "-?", "? < ?", "? IN (?, ?)", "? IS NULL", "? LIKE ?", "CASE WHEN ? = ? THEN ? END", "ARRAY[?, ?]", "?[?]",
    "MAP('k' := ?)", "STRUCT(f := ?)->f", "CAST(? AS STRING)", "CAST(? AS DECIMAL(38, 9))", "CAST(? AS TIMESTAMP)", "ROUND(?, ?)",
    "COALESCE(?, ?)", "SUBSTRING(CAST(? AS STRING), ?)", "TRANSFORM(ARRAY[?], x => ?)", "EXPLODE(ARRAY[?])", "SUM(?)", "TOPK(?, ?)",
    "LATEST_BY_OFFSET(?)", "FORMAT_TIMESTAMP(FROM_UNIXTIME(?), ?)", "NULL", "ROWTIME", "WINDOWEND", "0.50", "1e308", "'it''s é'",
];

pub struct Scripts(Vec<String>);

impl Scripts {
    pub fn new() -> Result<Self> {
        Ok(Self(samples::files("bench/topologies", "sql")?.iter().map(|script| script.replace('$', "")).collect()))
    }
}

fn expression(random: &mut Rng, depth: usize) -> String {
    match random.u8(..if depth == 0 { 2 } else { 5 }) {
        0 => pick(&["price", "ROWTIME", "1"], random).into(),
        1 => samples::integer(random).to_string(),
        _ => {
            let template = pick(&EXPRESSIONS, random);
            let part = |c: char| if c == '?' { format!("({})", expression(random, depth - 1)) } else { c.to_string() };
            template.chars().map(part).collect()
        }
    }
}

impl Reader for Scripts {
    fn generate(&self, random: &mut Rng) -> Vec<u8> {
        let script = pick(&self.0, random).replace("SELECT ", &format!("SELECT {} AS extra, ", expression(random, 3)));
        let mut words = Vec::from_iter(script.split(' '));
        if random.u8(..3) == 0 {
            let (at, foreign) = (random.usize(..words.len()), Vec::from_iter(pick(&self.0, random).split(' ')));
            words[at] = foreign[random.usize(..foreign.len())];
        }
        (pick(&["", "SET 'on_error' = 'skip';"], random).to_owned() + &words.join(" "))
            .replace("'KAFKA'", "'JSON'")
            .into()
    }

    fn words(&self) -> Vec<Vec<u8>> {
        samples::words(self.0.iter().map(String::as_str).chain(EXPRESSIONS))
    }

    fn read(&self, input: &[u8]) -> Outcome {
        let script = String::from_utf8_lossy(input);
        try_out(&rillway_sql::read_files(&script, "file.sql", &Default::default()).map_err(refusal)?, input)
    }
}
