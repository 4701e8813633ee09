//! What a job costs with no engine at all: one thread, written by hand on librdkafka for that job alone.
//!
//! It has Rillway's transactions, compression and checksums. It checks no JSON, ignores headers, and needs no
//! repartition, since it reads every partition. The output of a count serves as its changelog.

use std::ffi::CString;
use std::process::Command;
use std::time::Instant;
use std::{ptr, slice};

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use memchr::memmem::Finder;
use rdkafka::bindings::rd_kafka_vtype_t::*;
use rdkafka::bindings::*;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::{Offset, TopicPartitionList};

use super::{COMMIT_INTERVAL, Engine, Job};
use crate::broker::{COMPRESSION, PARTITIONS, TIMEOUT, client_config, places};
use crate::process::Process;

const NO_ERROR: rd_kafka_resp_err_t = rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR;
/// Lets the topic's partitioner choose.
const BY_KEY: i32 = -1;

#[derive(Default)]
pub struct Floor(Vec<Process>);

#[derive(clap::Args)]
pub struct Arguments {
    workload: Workload,
    brokers: String,
    group: String,
    input: String,
    output: String,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Workload {
    FilterProject,
    RekeyCount,
}

impl Engine for Floor {
    fn name(&self) -> &'static str {
        "floor"
    }

    fn start(&mut self, job: &Job<'_>) -> Result<()> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["floor", job.workload.name, &job.broker.address, &job.name, &job.inputs()[0], &job.output()]);
        self.0 = vec![Process::start("floor", &mut command, job.folder)?];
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

struct Bid<'a> {
    json: &'a [u8],
    partition: i32,
    timestamp: i64,
}

/// Finds the digits of a field that holds a whole number.
struct Field(Finder<'static>);

impl Field {
    fn named(name: &str) -> Self {
        Self(Finder::new(&format!("\"{name}\":")).into_owned())
    }

    fn digits<'a>(&self, json: &'a [u8]) -> Result<&'a [u8]> {
        let rest = &json[self.0.find(json).context("a bid lacks a field")? + self.0.needle().len()..];
        Ok(&rest[..rest.iter().take_while(|byte| byte.is_ascii_digit()).count()])
    }

    fn number(&self, json: &[u8]) -> Result<u64> {
        Ok(self.digits(json)?.iter().fold(0, |number, digit| number * 10 + u64::from(digit - b'0')))
    }
}

/// The clients. They live as long as the process, so their native handles are never destroyed.
struct Clients {
    consumer: BaseConsumer,
    producer: BaseProducer,
    input: String,
    output: *mut rd_kafka_topic_t,
}

impl Clients {
    fn connect(arguments: &Arguments) -> Result<Self> {
        let consumer: BaseConsumer = client_config(&arguments.brokers)
            .set("group.id", &arguments.group)
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .set("isolation.level", "read_committed")
            .set("check.crcs", "true")
            .set("fetch.wait.max.ms", "10")
            .set("fetch.queue.backoff.ms", "2")
            .set("queued.min.messages", "10000")
            .set("max.partition.fetch.bytes", "131072")
            .create()?;
        let producer: BaseProducer = client_config(&arguments.brokers)
            .set("transactional.id", &arguments.group)
            .set("compression.type", COMPRESSION)
            .set("partitioner", "murmur2_random")
            .set("batch.size", "524288")
            .set("linger.ms", "20")
            .set("retry.backoff.ms", "5")
            .set("queue.buffering.max.messages", "0")
            .set("delivery.report.only.error", "true")
            .create()?;
        producer.init_transactions(TIMEOUT)?;
        consumer.assign(&places(&[&arguments.input], PARTITIONS, Offset::Offset(0))?)?;
        let name = CString::new(&*arguments.output)?;
        // SAFETY: the client is live, and the name is copied.
        let output = unsafe { rd_kafka_topic_new(producer.client().native_ptr(), name.as_ptr(), ptr::null_mut()) };
        ensure!(!output.is_null(), "cannot open the output");
        Ok(Self { consumer, producer, input: arguments.input.clone(), output })
    }

    fn send(&self, partition: i32, key: Option<&[u8]>, value: &[u8], timestamp: i64) -> Result<()> {
        // SAFETY: each tag is followed by arguments of the types that rdkafka.h gives it, and the bytes are copied.
        let code = unsafe {
            rd_kafka_producev(
                self.producer.client().native_ptr(),
                RD_KAFKA_VTYPE_RKT,
                self.output,
                RD_KAFKA_VTYPE_PARTITION,
                partition,
                RD_KAFKA_VTYPE_MSGFLAGS,
                RD_KAFKA_MSG_F_COPY,
                RD_KAFKA_VTYPE_KEY,
                key.map_or(ptr::null(), <[u8]>::as_ptr),
                key.map_or(0, <[u8]>::len),
                RD_KAFKA_VTYPE_VALUE,
                value.as_ptr(),
                value.len(),
                RD_KAFKA_VTYPE_TIMESTAMP,
                timestamp,
                RD_KAFKA_VTYPE_END,
            )
        };
        ensure!(code == NO_ERROR, "cannot write: {code:?}");
        Ok(())
    }

    /// Begins a transaction at the first bid, and hands over those of one commit interval. Gives the offsets behind them.
    fn read(&self, mut take: impl FnMut(Bid<'_>) -> Result<()>) -> Result<TopicPartitionList> {
        let (began, mut ends, mut messages) = (Instant::now(), [0; PARTITIONS as usize], [ptr::null_mut(); 256]);
        // SAFETY: the client is live. Each message is read only until it is destroyed, and its value is never null.
        unsafe {
            let queue = rd_kafka_queue_get_consumer(self.consumer.client().native_ptr());
            while began.elapsed() < COMMIT_INTERVAL {
                let count = rd_kafka_consume_batch_queue(queue, 10, messages.as_mut_ptr(), messages.len());
                if count > 0 && ends == [0; PARTITIONS as usize] {
                    self.producer.begin_transaction()?;
                }
                for &message in &messages[..count.max(0) as usize] {
                    let rd_kafka_message_t { err, payload, len, partition, offset, .. } = *message;
                    ensure!(err == NO_ERROR && !payload.is_null(), "cannot read: {err:?}");
                    let timestamp = rd_kafka_message_timestamp(message, ptr::null_mut());
                    take(Bid { json: slice::from_raw_parts(payload.cast(), len), partition, timestamp })?;
                    ends[partition as usize] = offset + 1;
                    rd_kafka_message_destroy(message);
                }
            }
            rd_kafka_queue_destroy(queue);
        }
        let mut offsets = TopicPartitionList::new();
        for (end, partition) in ends.into_iter().zip(0..).filter(|(end, _)| *end > 0) {
            offsets.add_partition_offset(&self.input, partition, Offset::Offset(end))?;
        }
        Ok(offsets)
    }

    fn commit(&self, offsets: &TopicPartitionList) -> Result<()> {
        if offsets.count() > 0 {
            let group = self.consumer.group_metadata().context("the consumer has no group")?;
            self.producer.send_offsets_to_transaction(offsets, &group, TIMEOUT)?;
            self.producer.commit_transaction(TIMEOUT)?;
        }
        Ok(())
    }
}

/// Runs until its standard input closes, so it never outlives the benchmark.
pub fn run(arguments: &Arguments) -> Result<()> {
    let parent = std::thread::spawn(|| std::io::copy(&mut std::io::stdin(), &mut std::io::sink()));
    let (clients, [auction, bidder, price]) =
        (Clients::connect(arguments)?, ["auction", "bidder", "price"].map(Field::named));
    // `changed` has each bidder's bids since the last commit, and their latest timestamp.
    let (mut counts, mut changed, mut out) = (HashMap::<u64, i64>::default(), HashMap::default(), Vec::new());
    while !parent.is_finished() {
        let offsets = match arguments.workload {
            Workload::FilterProject => clients.read(|Bid { json, partition, timestamp }| {
                let price = price.number(json)?;
                if price <= 10_000 {
                    return Ok(());
                }
                let mut cents = itoa::Buffer::new();
                let fields = [auction.digits(json)?, bidder.digits(json)?, cents.format(price * 91).as_bytes()];
                out.clear();
                for (name, digits) in [r#"{"auction":"#, r#","bidder":"#, r#","cents":"#].into_iter().zip(fields) {
                    out.extend_from_slice(name.as_bytes());
                    out.extend_from_slice(digits);
                }
                out.push(b'}');
                clients.send(partition, None, &out, timestamp)
            })?,
            Workload::RekeyCount => clients.read(|Bid { json, timestamp, .. }| {
                let (added, latest) = changed.entry(bidder.number(json)?).or_insert((0, timestamp));
                (*added, *latest) = (*added + 1, timestamp.max(*latest));
                Ok(())
            })?,
        };
        for (bidder, (added, timestamp)) in changed.drain() {
            let count = counts.entry(bidder).or_default();
            *count += added;
            clients.send(
                BY_KEY,
                Some(itoa::Buffer::new().format(bidder).as_bytes()),
                &count.to_be_bytes(),
                timestamp,
            )?;
        }
        clients.commit(&offsets)?;
    }
    Ok(())
}
