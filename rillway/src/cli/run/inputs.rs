//! The files of `run --input`, and their way into the log.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rillway_engine::Program;
use rillway_log::{Log, ProducerOptions};
use rillway_plan::{SourceKind, TopicRole};
use rillway_record::{Formats, Outbox, RawRecord, Route, check_topic, time};

use super::replay::source_topic;
use crate::cli::file_flags::FileFlags;
use crate::cli::output;
use crate::cli::topologies::Found;
use crate::files::{self, Options, Source};

const BATCH_BYTES: usize = 1 << 20;

pub struct Inputs {
    pub plan: Program,
    /// Tables without a timestamp, which are whole before any other record is processed.
    pub first: Vec<Input>,
    pub rest: Vec<Input>,
}

pub struct Input {
    topic: Arc<str>,
    source: Source,
    options: Options,
    formats: Formats,
    timestamp: i64,
}

impl Inputs {
    pub fn new(found: &Found, given: &[String], flags: &FileFlags, partitions: u32) -> Result<Self> {
        let given = given.iter().map(|input| split(input)).collect::<Result<Vec<_>>>()?;
        ensure!(given.iter().filter(|(_, source)| source.is_stdin()).count() < 2, "only one --input can be `-`");
        let topics = Vec::from_iter(BTreeSet::from_iter(given.iter().map(|(topic, _)| *topic)));
        let plan =
            found.topology.plan_offline(partitions, &Vec::from_iter(topics.iter().map(|name| name.to_string())))?;
        let plan = Program::link(&plan)?;
        let layout = plan.layout();
        topics.iter().try_for_each(|topic| source_topic(layout, topic).map(drop))?;

        let now = time::now();
        let any_timed = layout.topics.iter().any(|topic| matches!(topic.role, TopicRole::Input { timed: true, .. }));
        let (mut first, mut rest) = (Vec::new(), Vec::new());
        for (name, source) in given {
            source.check()?;
            let (topic, options) = (source_topic(layout, name)?, flags.options(name, &topics)?);
            let is_first = match topic.role {
                TopicRole::Input { kind: kind @ (SourceKind::Table | SourceKind::GlobalTable), timed, .. } => {
                    ensure!(
                        options.key.is_some(),
                        "`{name}` is a table, so its rows need keys: add --key {name}=FIELD"
                    );
                    !timed || kind == SourceKind::GlobalTable
                }
                _ => false,
            };
            // A task takes its inputs in timestamp order, and tables first among equals.
            let timestamp = if is_first && any_timed { 0 } else { now };
            let formats = plan.formats_of(name);
            let input = Input { topic: name.into(), source, options, formats, timestamp };
            if is_first { &mut first } else { &mut rest }.push(input);
        }
        for topic in &layout.topics {
            if matches!(topic.role, TopicRole::Input { .. }) && !topics.contains(&topic.name.as_str()) {
                output::note(format_args!("no --input is for `{}`, so it is empty", topic.name));
            }
        }
        Ok(Self { plan, first, rest })
    }
}

fn split(input: &str) -> Result<(&str, Source)> {
    let (topic, path) = input
        .split_once('=')
        .filter(|(_, path)| !path.is_empty())
        .with_context(|| format!("--input {input} does not name a topic and a file; write --input TOPIC=PATH"))?;
    check_topic(topic).context("--input")?;
    Ok((topic, Source(path.into())))
}

pub fn load(log: &dyn Log, inputs: &[Input]) -> Result<()> {
    let mut producer =
        log.producer(ProducerOptions { name: "run".into(), transaction: None, buffer_bytes: BATCH_BYTES })?;
    for input in inputs {
        let (mut outbox, mut dealt) = (Outbox::default(), 0u32);
        let summary = files::read(&input.source, &input.options, &input.formats, &mut |key, value| {
            outbox.push(&input.topic, Route::by_key(key, dealt), RawRecord::new(key, value, input.timestamp));
            dealt = dealt.wrapping_add(key.is_none().into());
            if outbox.footprint() >= BATCH_BYTES {
                producer.send(&std::mem::take(&mut outbox))?;
            }
            Ok(())
        })?;
        producer.send(&outbox)?;
        summary.notes.iter().for_each(|note| output::note(format_args!("{}: {note}", input.source)));
    }
    Ok(producer.flush()?)
}
