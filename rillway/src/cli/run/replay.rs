//! `run --records`: one record at a time, through the test driver.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};

use anyhow::{Context, Result, ensure};
use rillway_engine::Driver;
use rillway_functions::Settings;
use rillway_plan::{Layout, TopicLayout, TopicRole};
use rillway_record::{RecordLine, did_you_mean};
use rillway_topology::Topology;

use super::results::{is_dead_letter, report_bad_records, warn_of};
use crate::cli::records::{self, Line, Printer};
use crate::files::Source;

const MAX_TOPICS: usize = 10_000;

pub fn replay(topology: &Topology, functions: &Settings, source: &Source, mut printer: Printer) -> Result<()> {
    let (copy, topics) = check_and_copy(source)?;
    let mut driver = Driver::with_functions(&topology.plan_lockstep(&topics, false)?, functions)?;
    let mut timestamp = 0;
    for (line, number) in copy.split(b'\n').zip(1u64..) {
        let line = line?;
        if line.trim_ascii().is_empty() {
            continue;
        }
        let piped = pipe_line(&mut driver, &line, &mut timestamp).with_context(|| format!("{source}: line {number}"));
        for output in driver.take_output() {
            if is_dead_letter(driver.layout(), &output.topic) {
                printer.print(&output)
            } else {
                printer.update(output)
            }?;
        }
        piped?;
    }
    printer.finish()?;
    report_bad_records([&driver.figures()]);
    warn_of(&driver.program().observations());
    Ok(())
}

/// A source with a pattern needs all topics before the first record, and a pipe can be read only once.
fn check_and_copy(source: &Source) -> Result<(impl BufRead, Vec<String>)> {
    const UNWRITABLE: &str = "cannot write a temporary file";
    let mut copy = BufWriter::new(tempfile::tempfile().context(UNWRITABLE)?);
    let (mut lines, mut topics) = (source.lines()?, BTreeSet::new());
    while let Some((number, line)) = lines.read().with_context(|| source.to_string())? {
        let place = || format!("{source}: line {number}");
        if !line.trim_ascii().is_empty() {
            topics.insert(Line::parse(line, 0, RecordLine::parse).with_context(place)?.topic().to_owned());
            ensure!(topics.len() <= MAX_TOPICS, "{source} names more than {MAX_TOPICS} topics");
        }
        copy.write_all(line).and_then(|()| writeln!(copy)).context(UNWRITABLE)?;
    }
    let mut copy = copy.into_inner().context(UNWRITABLE)?;
    copy.rewind()?;
    Ok((BufReader::new(copy), topics.into_iter().collect()))
}

/// `timestamp` is that of the line before, and becomes that of this one.
fn pipe_line(driver: &mut Driver, line: &[u8], timestamp: &mut i64) -> Result<()> {
    let line = Line::parse(line, *timestamp, RecordLine::parse)?;
    let topic = source_topic(driver.layout(), line.topic())?;
    let (name, record) = (topic.name.clone(), line.encode(&driver.program().formats_of(&topic.name))?);
    *timestamp = record.timestamp;
    Ok(record.with_raw(|raw| driver.pipe(&name, raw))?)
}

pub fn pipe(driver: &mut Driver, line: &RecordLine) -> Result<()> {
    let formats = driver.program().formats_of(&source_topic(driver.layout(), &line.topic)?.name);
    Ok(records::encode(line, &formats)?.with_raw(|raw| driver.pipe(&line.topic, raw))?)
}

/// A topic that the user may put records in.
pub(super) fn source_topic<'a>(layout: &'a Layout, name: &str) -> Result<&'a TopicLayout> {
    let sources =
        || layout.topics.iter().filter(|topic| matches!(topic.role, TopicRole::Input { .. } | TopicRole::Through));
    sources().find(|topic| topic.name == name).with_context(|| {
        let names: Vec<&str> = sources().map(|topic| topic.name.as_str()).collect();
        let hint = did_you_mean(name, names.iter().copied());
        format!("the topology does not read the topic `{name}` (it reads {}){hint}", names.join(", "))
    })
}
