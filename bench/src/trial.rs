//! One engine on one workload, once.
//!
//! The engine starts and handles a little input first. The measured input is then written in a
//! transaction, whose commit starts the clock, so neither start-up nor the generator is measured.
//! The clock stops when the output is complete.

use std::time::{Instant, SystemTime};

use anyhow::{Result, ensure};

use crate::broker::{Broker, wait_for_progress};
use crate::engines::{Engine, Job, Running};
use crate::process::{cpu_seconds, peak_rss_bytes};
use crate::workloads::Workload;

const WARM_UP_RECORDS: u64 = 20_000;

pub struct Measurement {
    pub records: u64,
    pub seconds: f64,
    /// Of the process that handles the records, as is the memory.
    pub cpu_seconds: f64,
    pub peak_rss_bytes: u64,
    /// By role: the engine's other processes, and the broker.
    pub other_cpu_seconds: Vec<(&'static str, f64)>,
}

impl Measurement {
    pub fn records_per_second(&self) -> f64 {
        self.records as f64 / self.seconds
    }

    pub fn records_per_cpu_second(&self) -> f64 {
        self.records as f64 / self.cpu_seconds
    }
}

pub fn run(broker: &Broker, workload: &dyn Workload, engine: &dyn Engine, records: u64) -> Result<Measurement> {
    let folder = tempfile::tempdir()?;
    let name = unique_name()?;
    let job = Job {
        broker,
        workload,
        folder: folder.path(),
        input: format!("{name}-input"),
        output: format!("{name}-output"),
        name,
    };
    broker.create_topic(&job.input)?;
    broker.create_topic(&job.output)?;
    let measured = engine.start(&job).and_then(|mut running| {
        measure(&job, &mut running, records)
            .inspect_err(|_| running.processes.iter().for_each(|process| eprint!("{}", process.log_tail())))
    });
    let deleted = broker.delete_topics(&job.name);
    measured.and_then(|measured| deleted.map(|()| measured))
}

pub fn unique_name() -> Result<String> {
    Ok(format!("bench-{}-{}", std::process::id(), SystemTime::UNIX_EPOCH.elapsed()?.as_millis()))
}

fn measure(job: &Job<'_>, running: &mut Running<'_>, records: u64) -> Result<Measurement> {
    let (mut input, mut writer) = (job.workload.input(), job.broker.writer(&job.input)?);
    let mut stage = |running: &mut Running<'_>, records: u64| -> Result<_> {
        for _ in 0..records {
            let value = input.next_value();
            running.output.expect(value);
            writer.send(value)?;
        }
        writer.flush()?;
        let start = (sample_cpu(job, running)?, Instant::now());
        writer.release()?;
        Ok(start)
    };
    stage(running, WARM_UP_RECORDS)?;
    finish(running, WARM_UP_RECORDS)?;
    let (before, started) = stage(running, records)?;
    finish(running, WARM_UP_RECORDS + records)?;
    let seconds = started.elapsed().as_secs_f64();

    let mut used = sample_cpu(job, running)?;
    used.iter_mut().zip(before).for_each(|((_, after), (_, before))| *after -= before);
    let (_, cpu_seconds) = used.remove(0);
    ensure!(cpu_seconds > 0.0, "the run was too short to measure; raise --records");
    let peak_rss_bytes = peak_rss_bytes(running.processes[0].pid())?;
    running.output.verify()?;
    Ok(Measurement { records, seconds, cpu_seconds, peak_rss_bytes, other_cpu_seconds: used })
}

fn finish(running: &mut Running<'_>, records: u64) -> Result<()> {
    wait_for_progress("the output", records, || {
        running.processes.iter_mut().try_for_each(|process| process.check_alive())?;
        running.output.progress()
    })
}

fn sample_cpu(job: &Job<'_>, running: &Running<'_>) -> Result<Vec<(&'static str, f64)>> {
    let own = running.processes.iter().map(|process| (process.role, process.pid()));
    own.chain(job.broker.pid.map(|pid| ("broker", pid))).map(|(role, pid)| Ok((role, cpu_seconds(pid)?))).collect()
}
