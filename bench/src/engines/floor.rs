//! What moving the records costs with no engine at all: one thread that copies each to the same
//! partition of the output, at least once, with Rillway's compression and checksums.

use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};

use super::{COMMIT_INTERVAL, Engine, Job};
use crate::broker::{COMPRESSION, PARTITIONS, client_config, places};
use crate::process::Process;

#[derive(Default)]
pub struct Bare(Vec<Process>);

#[derive(clap::Args)]
pub struct Arguments {
    brokers: String,
    group: String,
    input: String,
    output: String,
}

impl Engine for Bare {
    fn name(&self) -> &'static str {
        "bare_loop"
    }

    fn start(&mut self, job: &Job<'_>) -> Result<()> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["bare-loop", &job.broker.address, &job.name, &job.inputs()[0], &job.output()]);
        self.0 = vec![Process::start("bare-loop", &mut command, job.folder)?];
        Ok(())
    }

    fn processes(&mut self) -> &mut [Process] {
        &mut self.0
    }

    fn stop(&mut self) -> Result<()> {
        self.0.clear();
        Ok(())
    }
}

#[derive(Default)]
struct Deliveries {
    /// For each partition, the input offset below which every record's copy is acknowledged.
    done: [AtomicI64; PARTITIONS as usize],
    failure: OnceLock<KafkaError>,
}

impl ClientContext for Deliveries {}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, input_offset: usize) {
        match result {
            Ok(_) if self.failure.get().is_some() => {}
            Ok(copy) => self.done[copy.partition() as usize].store(input_offset as i64 + 1, Ordering::Relaxed),
            Err((error, _)) => _ = self.failure.set(error.clone()),
        }
    }
}

/// Runs until its standard input closes, so it never outlives the benchmark.
pub fn run(arguments: &Arguments) -> Result<()> {
    let parent = std::thread::spawn(|| std::io::copy(&mut std::io::stdin(), &mut std::io::sink()));
    let consumer: BaseConsumer = client_config(&arguments.brokers)
        .set("group.id", &arguments.group)
        .set("enable.auto.commit", "false")
        .set("enable.auto.offset.store", "false")
        .set("isolation.level", "read_committed")
        .set("check.crcs", "true")
        .set("fetch.wait.max.ms", "10")
        .set("fetch.queue.backoff.ms", "2")
        .set("queued.min.messages", "20000")
        .set("max.partition.fetch.bytes", "262144")
        .create()?;
    let producer: ThreadedProducer<_> = client_config(&arguments.brokers)
        .set("enable.idempotence", "true")
        .set("compression.type", COMPRESSION)
        .set("batch.size", "524288")
        .set("linger.ms", "5")
        .create_with_context(Deliveries::default())?;
    consumer.assign(&places(&[&arguments.input], PARTITIONS, Offset::Offset(0))?)?;
    let mut committed_at = Instant::now();
    while !parent.is_finished() {
        for message in std::iter::from_fn(|| consumer.poll(COMMIT_INTERVAL)).take(1000) {
            let message = message?;
            let mut record = BaseRecord::with_opaque_to(&arguments.output, message.offset() as usize);
            (record.key, record.payload) = (message.key(), message.payload());
            (record.partition, record.timestamp) = (Some(message.partition()), message.timestamp().to_millis());
            while let Err((error, returned)) = producer.send(record) {
                ensure!(error.rdkafka_error_code() == Some(RDKafkaErrorCode::QueueFull), "cannot write: {error}");
                std::thread::sleep(Duration::from_millis(1));
                record = returned;
            }
        }
        if committed_at.elapsed() >= COMMIT_INTERVAL {
            commit(&consumer, &arguments.input, producer.context())?;
            committed_at = Instant::now();
        }
    }
    Ok(())
}

/// Commits what is acknowledged, without waiting for the rest.
fn commit(consumer: &BaseConsumer, input: &str, deliveries: &Deliveries) -> Result<()> {
    if let Some(failure) = deliveries.failure.get() {
        bail!("a record was not delivered: {failure}");
    }
    let mut offsets = TopicPartitionList::new();
    for (done, partition) in deliveries.done.iter().zip(0..) {
        offsets.add_partition_offset(input, partition, Offset::Offset(done.load(Ordering::Relaxed)))?;
    }
    Ok(consumer.commit(&offsets, CommitMode::Async)?)
}
