//! Reads a topology file, plans it, and runs a few records through what is accepted.

use anyhow::Result;
use fastrand::Rng;
use rillway_engine::Driver;
use rillway_plan::TopicRole;
use rillway_record::RawRecord;
use rillway_topology::Topology;

use super::expressions::Expressions;
use super::{Outcome, Reader, refusal};
use crate::samples::{self, pick};

#[rustfmt::skip]
const OPTIONS: [&str; 24] = [
    "on_error: skip", "on_error: {dead_letter: dlq}", "cache: 0", "optimize: none", "late_topic: late", "standbys: 1",
    "max_future: none", "idle_after: 1ms", "close_after_silence: 1ms", "ttl: 5ms", "max_entries: 1", "retention: 1d",
    "internal_topics: {prefix: a.b, partitions: 2, config: {segment.ms: 1}}", "in_memory: true", "changelog: false",
    "repartition: {name: r, partitions: 3}", "emit: final", "grace: 365000d", "window: {hopping: 1s, advance: 1ms}",
    "versioned: 1ms", "start: 2024-01-01", "key_format: json", "value_format: long", "<<: *a",
];

pub struct Topologies {
    files: Vec<String>,
    expressions: Expressions,
}

impl Topologies {
    pub fn new() -> Result<Self> {
        Ok(Self { files: samples::topologies()?, expressions: Expressions::new()? })
    }

    fn edit(&self, lines: &mut Vec<String>, random: &mut Rng) {
        let at = random.usize(..lines.len());
        let line = lines[at].clone();
        let (indent, text) = line.split_at(line.len() - line.trim_start().len());
        let (name, _) = line.split_once(": ").unwrap_or((&line, ""));
        let foreign = |random: &mut Rng| {
            let alike = |other: &&str| other.strip_prefix(indent).is_some_and(|rest| !rest.starts_with(' '));
            let candidates: Vec<&str> = pick(&self.files, random).lines().filter(alike).collect();
            random.choice(candidates).unwrap_or(&line).to_owned()
        };
        match random.u8(..15) {
            0 => lines[at].clear(),
            1 | 2 => lines[at] = foreign(random),
            3..6 => lines.insert(at, foreign(random)),
            6 if text.ends_with('}') => {
                lines[at] = format!("{}, {}}}", &line[..line.len() - 1], pick(&OPTIONS, random))
            }
            6 | 7 => lines.insert(at, format!("{indent}{}", pick(&OPTIONS, random))),
            8 => lines[at] = format!("{name}: {}", serde_json::Value::from(self.expressions.expression(random, 2))),
            9 => lines[at] = line.replacen(": ", pick(&[": &a ", ": *a #", ": &a [*a, *a] #"], random), 1),
            10 => lines.insert(at, format!("{line}\n").repeat(samples::repeats(random).min(1100))),
            11..14 => {
                let numbered = lines.iter_mut().filter(|line| line.contains(char::is_numeric));
                if let Some(line) = random.choice(numbered.collect::<Vec<_>>()) {
                    let (before, rest) = line.split_once(char::is_numeric).expect("it has a number");
                    let number = samples::integer(random).unsigned_abs();
                    *line = format!("{before}{number}{}", rest.trim_start_matches(char::is_numeric));
                }
            }
            _ => {
                let other = random.usize(..lines.len());
                lines.swap(at, other);
            }
        }
    }
}

impl Reader for Topologies {
    fn generate(&self, random: &mut Rng) -> Vec<u8> {
        let mut lines: Vec<String> = pick(&self.files, random).lines().map(Into::into).collect();
        (0..random.u8(..3)).for_each(|_| self.edit(&mut lines, random));
        lines.join("\n").into()
    }

    fn words(&self) -> Vec<Vec<u8>> {
        samples::words(self.files.iter().map(String::as_str).chain(OPTIONS))
    }

    fn read(&self, input: &[u8]) -> Outcome {
        let topology = Topology::from_yaml(&String::from_utf8_lossy(input), "file").map_err(refusal)?;
        try_out(&topology, input)
    }
}

/// `input` is what it was read from, and chooses the records.
pub(super) fn try_out(topology: &Topology, input: &[u8]) -> Outcome {
    let plan = topology.plan_offline(3, &[]).map_err(refusal)?;
    let again = topology.plan_offline(3, &[]).map_err(refusal)?;
    assert!(plan == again, "the same file would be planned differently");

    let is_input = |role: &TopicRole| matches!(role, TopicRole::Input { .. });
    let inputs: Vec<_> = plan.layout().topics.iter().filter(|topic| is_input(&topic.role)).collect();
    let mut driver =
        Driver::new(&topology.plan_lockstep(&[], input.len().is_multiple_of(2)).map_err(refusal)?).map_err(refusal)?;
    let mut random = Rng::with_seed(input.len() as u64);
    for timestamp in [0, 7, 3, 12, 40, 1_700_000_000_000] {
        let (Some(topic), (key, value)) = (random.choice(&inputs), samples::record(&mut random, timestamp)) else {
            break;
        };
        let record = RawRecord::new(key.as_deref().map(str::as_bytes), value.as_deref().map(str::as_bytes), timestamp);
        if driver.pipe(&topic.name, record).map_err(refusal).is_err() {
            return Ok(());
        }
        driver.take_output();
    }
    plan.layout().stores.iter().for_each(|store| _ = driver.store(&store.name));
    Ok(())
}
