//! One engine on one workload, once.
//!
//! The engine starts and warms up first. The measured input is then written in a transaction, whose
//! commit starts the clock, so neither start-up nor the generator is measured. The clock stops at
//! the last commit of output. Output is read only afterwards, as reading would take from the engine.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};

use crate::broker::{Broker, Progress, TIMEOUT, Writer};
use crate::engines::{Engine, Job};
use crate::process::cpu_seconds;
use crate::workloads::Workload;
use crate::workloads::script::Records;

const POLL_INTERVAL: Duration = Duration::from_millis(15);
/// A commit interval and this long without output, when all input is committed, is taken for the end.
/// The results then tell.
const QUIET: Duration = Duration::from_millis(400);

pub struct Measurement {
    pub records: u64,
    pub seconds: f64,
    /// Of all the engine's processes, as is the memory.
    pub cpu_seconds: f64,
    pub peak_rss_bytes: u64,
    pub broker_cpu_seconds: f64,
}

impl Measurement {
    pub fn records_per_second(&self) -> f64 {
        self.records as f64 / self.seconds
    }

    pub fn records_per_cpu_second(&self) -> f64 {
        self.records as f64 / self.cpu_seconds
    }
}

#[derive(Clone, Copy)]
struct Sample {
    at: Instant,
    engine_cpu: f64,
    broker_cpu: f64,
}

/// An engine that has started on its topics.
pub struct Trial<'a, E: ?Sized> {
    pub job: &'a Job<'a>,
    pub engine: &'a mut E,
    writer: Writer,
    progress: Progress,
}

pub fn unique_name() -> Result<String> {
    Ok(format!("bench-{}-{}", std::process::id(), SystemTime::UNIX_EPOCH.elapsed()?.as_millis()))
}

/// Fails unless the engine's final results are those that the workload expects.
pub fn measure(broker: &Broker, workload: &Workload, engine: &mut dyn Engine) -> Result<Measurement> {
    run(broker, workload, engine, |trial| trial.measure(&mut || Ok(())))
}

/// Sets a trial up, hands it to `work`, and cleans up.
pub fn run<E: Engine + ?Sized, T>(
    broker: &Broker,
    workload: &Workload,
    engine: &mut E,
    work: impl FnOnce(&mut Trial<'_, E>) -> Result<T>,
) -> Result<T> {
    let folder = tempfile::tempdir()?;
    let job = Job { broker, workload, folder: folder.path(), name: unique_name()? };
    for topic in &workload.script.topics {
        broker.create_topic_with(&job.topic(topic.name), workload.partitions, topic.compacted)?;
    }
    broker.create_topic_with(&job.output(), workload.partitions, false)?;
    let outcome = engine.start(&job).and_then(|()| {
        let writer = broker.writer(job.inputs(), workload.partitions)?;
        let progress = broker.progress(&job.name, workload.partitions)?;
        work(&mut Trial { job: &job, engine, writer, progress })
    });
    if outcome.is_err() {
        engine.processes().iter().for_each(|process| eprint!("{}", process.log_tail()));
    }
    let cleaned = engine.stop().and(broker.delete_topics(&job.name));
    outcome.and_then(|outcome| cleaned.map(|()| outcome))
}

impl<E: Engine + ?Sized> Trial<'_, E> {
    pub fn warm_up(&mut self, meanwhile: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        for records in &self.job.workload.script.warm_ups {
            let start = self.release(records)?;
            self.await_quiet(start, meanwhile)?;
        }
        Ok(())
    }

    /// `meanwhile` is called whenever the trial waits.
    pub fn measure(&mut self, meanwhile: &mut dyn FnMut() -> Result<()>) -> Result<Measurement> {
        self.warm_up(meanwhile)?;
        let Workload { script, expected, partitions, add_result, .. } = self.job.workload;
        let start = self.release(&script.measured)?;
        let (mut end, mut reader, mut results) = (start, None, expected.emptied());
        loop {
            end = self.await_quiet(end, meanwhile)?;
            let reader = match &mut reader {
                Some(reader) => reader,
                none => none.insert(self.job.broker.reader_of(&self.job.output(), *partitions)?),
            };
            reader.read_to_end(|key, value| add_result(&mut results, key, value))?;
            match results.check_against(expected) {
                Ok(()) => break,
                Err(wrong) if end.at.elapsed() > TIMEOUT / 4 => return Err(wrong).context("the results are wrong"),
                // Records may still be on their way through a repartition.
                Err(_) => {}
            }
        }
        let cpu_seconds = end.engine_cpu - start.engine_cpu;
        ensure!(cpu_seconds > 0.0, "the run was too short to measure; raise --scale");
        Ok(Measurement {
            records: script.measured.len() as u64,
            seconds: (end.at - start.at).as_secs_f64(),
            cpu_seconds,
            peak_rss_bytes: self.engine.peak_rss_bytes()?,
            broker_cpu_seconds: end.broker_cpu - start.broker_cpu,
        })
    }

    fn release(&mut self, records: &Records) -> Result<Sample> {
        records.iter().try_for_each(|record| self.writer.send(&record))?;
        self.writer.flush()?;
        let start = self.sample()?;
        self.writer.release()?;
        Ok(start)
    }

    /// Gives the moment at which the last output was seen, or `last` if there was none since.
    fn await_quiet(&mut self, mut last: Sample, meanwhile: &mut dyn FnMut() -> Result<()>) -> Result<Sample> {
        let (output, began) = (self.job.output(), Instant::now());
        let enough = self.job.workload.commit_interval + QUIET;
        loop {
            std::thread::sleep(POLL_INTERVAL);
            self.engine.processes().iter_mut().try_for_each(|process| process.check_alive())?;
            meanwhile()?;
            let quiet = last.at.max(began).elapsed();
            if self.progress.has_grown(&output)? {
                last = self.sample()?;
            } else if quiet > enough && self.progress.has_consumed(&self.job.committed_inputs())? {
                return Ok(last);
            } else {
                ensure!(quiet < TIMEOUT, "the engine has stopped short of the input's end");
            }
        }
    }

    fn sample(&mut self) -> Result<Sample> {
        let engine_cpu = self.engine.cpu_seconds()?;
        let broker_cpu = self.job.broker.pid.map(cpu_seconds).transpose()?.unwrap_or_default();
        Ok(Sample { at: Instant::now(), engine_cpu, broker_cpu })
    }
}
