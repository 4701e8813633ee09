//! What a run leaves in its sinks, and what it could not process.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use rillway_engine::Observations;
use rillway_engine::Program;
use rillway_engine::runtime::Figures;
use rillway_log::{ConsumerOptions, Log};
use rillway_plan::{Layout, TopicRole};
use rillway_record::{Offset, Partition, RecordLine, TopicPartition, is_internal_topic};

use crate::cli::output::{self, counted};
use crate::cli::records::Printer;

const FETCH_RECORDS: usize = 4096;

pub fn places(topic: &str, partitions: u32) -> impl Iterator<Item = TopicPartition> {
    (0..partitions).map(move |partition| TopicPartition::new(topic, Partition(partition)))
}

pub fn is_dead_letter(layout: &Layout, topic: &str) -> bool {
    layout.topic(topic).is_some_and(|topic| topic.role == TopicRole::DeadLetter)
}

/// `loaded` has where the files' own records end, in topics that are both input and sink.
pub fn print_sinks(
    log: &dyn Log,
    plan: &Program,
    loaded: &BTreeMap<TopicPartition, Offset>,
    mut printer: Printer,
) -> Result<()> {
    let options =
        ConsumerOptions { name: "run".into(), prefetch_bytes: 1 << 20, partitions: 1, waker: Arc::new(|| {}) };
    let layout = plan.layout();
    let mut consumer = log.consumer(options)?;
    for (name, partitions) in log.topics()? {
        let known = layout.topic(&name);
        if is_internal_topic(&name) || known.is_some_and(|topic| matches!(topic.role, TopicRole::Input { .. })) {
            continue;
        }
        let formats = plan.formats_of(&name);
        let dead_letters = is_dead_letter(layout, &name);
        for place in places(&name, partitions) {
            consumer.assign(&place, loaded.get(&place).copied().unwrap_or_default())?;
            loop {
                let fetched = consumer.fetch(&place, FETCH_RECORDS)?;
                for (_, raw) in fetched.records.iter() {
                    let line = RecordLine::from_raw(&name, raw, &formats);
                    if dead_letters { printer.print(&line) } else { printer.update(line) }?;
                }
                if fetched.at_end {
                    break;
                }
            }
            consumer.unassign(&place)?;
        }
    }
    printer.finish()
}

pub fn report_bad_records<'a>(tasks: impl IntoIterator<Item = &'a Figures>) {
    let (mut skipped, mut dead_lettered, mut dropped, mut example) = (0, 0, BTreeMap::new(), None);
    for figures in tasks {
        skipped += figures.skipped;
        dead_lettered += figures.dead_lettered;
        figures.dropped.iter().for_each(|(reason, count)| *dropped.entry(reason).or_insert(0) += count);
        example = example.or(figures.last_error.as_ref());
    }
    for (fate, count) in [("skipped", skipped), ("dead-lettered", dead_lettered)] {
        if count > 0 {
            output::note(format_args!("{fate} {}", counted(count, "record")));
        }
    }
    example.into_iter().for_each(|error| output::note(format_args!("for example, {error}")));
    for (reason, count) in dropped.into_iter().filter(|(_, count)| *count > 0) {
        let advice =
            if *reason == "null_key" { " (at all steps together); --key gives an input's records keys" } else { "" };
        output::note(format_args!("dropped {}: {}{advice}", counted(count, "record"), reason.replace('_', " ")));
    }
}

pub fn warn_of(observations: &Observations) {
    for sentence in [observations.missing_fields(), observations.unmatched_joins()].concat() {
        output::note(format_args!("warning: {sentence}"));
    }
}
