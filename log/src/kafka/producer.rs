//! The Kafka producer, with or without transactions.
//!
//! The first send begins a transaction. A commit waits for every delivery, adds the offsets, and ends the transaction.
//! An error before that last request means that nothing was committed; one during it may leave the outcome unknown.

use std::collections::HashMap;
use std::ffi::CString;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::bindings::*;
use rillway_record::{Offset, Outbox, RecordBuffer, TopicPartition};

use super::client::{Client, Cluster, Role};
use super::fault::{Fault, Kind, before_commit};
use super::health::{Identity, SYSLOG_INFO};
use super::native::{ErrorBuffer, c_string, millis, millis_until, place_list};
use super::send_offsets::send_offsets;
use super::topic_writer::{FirstFailure, TopicWriter, on_delivery};
use super::{TIMEOUT, deadline};
use crate::{Committed, LogError, Producer, ProducerOptions, fault_points, rules};

/// About what librdkafka allocates for each queued record, beside its value.
const BYTES_PER_MESSAGE: usize = 256;
/// How long it sends before it tries a full queue again.
const ROOM_WAIT: Duration = Duration::from_millis(2);

/// An idempotent producer. It never aborts a transaction: aborting can fetch a new epoch, and so revive a fenced
/// producer. A failed transaction ends when its id is fenced, or when it times out.
pub struct KafkaProducer {
    /// A writer for each topic. They must be dropped before the client, so this field comes first.
    writers: Vec<TopicWriter>,
    writer_of: HashMap<Arc<str>, usize>,
    client: Arc<Client>,
    failure: FirstFailure,
    /// The group whose offsets it commits. Only a transactional producer has one.
    group: Option<CString>,
    in_transaction: bool,
    /// How long a record or a commit may take.
    timeout: Duration,
}

impl KafkaProducer {
    pub fn new(cluster: &Cluster, options: &ProducerOptions) -> Result<Self, LogError> {
        let transaction = options.transaction.as_ref();
        // The largest record must fit.
        let buffer = options.buffer_bytes.clamp(2 << 20, 1 << 30);
        let timeout = transaction.map_or(TIMEOUT, |transaction| transaction.timeout.max(Duration::from_secs(1)));
        let [records, kibibytes, timeout_ms] =
            [buffer / BYTES_PER_MESSAGE, buffer >> 10, millis(timeout) as usize].map(|number| number.to_string());
        let mut settings = vec![
            ("enable.idempotence", "true"),
            ("compression.type", "lz4"),
            ("batch.size", "524288"),
            ("queue.buffering.max.messages", &records),
            ("queue.buffering.max.kbytes", &kibibytes),
            ("message.timeout.ms", &timeout_ms),
            // Nobody sees a transaction's records before its commit, which ends the lingering.
            ("linger.ms", if transaction.is_some() { "20" } else { "2" }),
        ];
        if let Some(transaction) = transaction {
            // With the broker's longest timeout, a test sees every transaction that is left open.
            let timeout_ms = if fault_points::is_set("lasting-transactions") { "900000" } else { &timeout_ms };
            settings.extend([("transactional.id", transaction.id.as_str()), ("transaction.timeout.ms", timeout_ms)]);
            // Starting over makes librdkafka wait for a coordinator that it has discarded. A producer
            // that finds no broker fails instead, and its successor starts from the given addresses.
            settings.push(("metadata.recovery.strategy", "none"));
            // librdkafka tells a producer's epoch only in this log.
            settings.push(("debug", "eos"));
        }
        let mut producer = Self {
            writers: Vec::new(),
            writer_of: HashMap::new(),
            client: Client::new(cluster, Role::Producer(on_delivery), &options.name, &settings)?.into(),
            failure: FirstFailure::default(),
            group: None,
            in_transaction: false,
            timeout,
        };
        if let Some(transaction) = transaction {
            let failed = |fault: Fault| fault.error(format_args!("take over transactional id `{}`", transaction.id));
            producer.initialise(&transaction.group).map_err(failed)?;
            if cluster.config.settings().all(|(name, _)| name != "debug") {
                // SAFETY: the client is live.
                unsafe { rd_kafka_set_log_level(producer.client.get(), SYSLOG_INFO) };
            }
        }
        Ok(producer)
    }

    /// What the broker gave it when it took its transactional id over.
    pub fn identity(&self) -> Option<Identity> {
        self.client.health.identity()
    }

    /// Whether no transaction is open, and no request to end one may still be on its way.
    pub fn is_between_transactions(&self) -> bool {
        !self.in_transaction && !self.client.health.commit_answer_lost()
    }

    fn initialise(&mut self, group: &str) -> Result<(), Fault> {
        let (client, group, deadline) = (&self.client, c_string(group)?, deadline());
        // Without a connection, librdkafka looks for the coordinator only half a second later.
        client.reach(deadline)?;
        // SAFETY: the client is live.
        client.retry(deadline, || unsafe {
            Fault::check_owned(rd_kafka_init_transactions(client.get(), millis_until(deadline)))
        })?;
        self.group = Some(group);
        Ok(())
    }

    fn begin(&mut self) -> Result<(), LogError> {
        if self.group.is_none() || self.in_transaction {
            return Ok(());
        }
        if self.client.health.commit_answer_lost() {
            return Err(LogError::Aborted(
                "the last commit had to be repeated, and a late copy of it could end this transaction early".into(),
            ));
        }
        // SAFETY: the client is live.
        unsafe { Fault::check_owned(rd_kafka_begin_transaction(self.client.get())) }
            .map_err(|fault| fault.error("begin a transaction"))?;
        self.in_transaction = true;
        Ok(())
    }

    fn writer(&mut self, topic: &Arc<str>) -> Result<usize, LogError> {
        if let Some(&index) = self.writer_of.get(topic) {
            self.writers[index].recount_if_due(&self.client);
            return Ok(index);
        }
        self.writers.push(TopicWriter::open(&self.client, topic, self.failure.clone())?);
        self.writer_of.insert(topic.clone(), self.writers.len() - 1);
        Ok(self.writers.len() - 1)
    }

    fn queue(&mut self, records: &Outbox) -> Result<(), LogError> {
        let writers = records.topics().iter().map(|topic| self.writer(topic)).collect::<Result<Vec<_>, _>>()?;
        self.begin()?;
        self.serve_reports()?;
        for (topic, route, record) in records.iter() {
            let mut deadline = None;
            while !self.writers[writers[topic]].offer(&self.client, route, &record)? {
                let deadline = *deadline.get_or_insert_with(|| self.delivery_deadline());
                self.push_out(ROOM_WAIT, deadline)?;
            }
        }
        Ok(())
    }

    fn queue_rows(&mut self, place: &TopicPartition, rows: &RecordBuffer) -> Result<(), LogError> {
        let (writer, mut queued, mut deadline) = (self.writer(&place.topic)?, 0, None);
        self.begin()?;
        while queued < rows.len() {
            self.serve_reports()?;
            let next = (queued..rows.len()).map(|index| rows.get(index).1);
            match self.writers[writer].offer_rows(&self.client, place.partition, next)? {
                0 => self.push_out(ROOM_WAIT, *deadline.get_or_insert_with(|| self.delivery_deadline())).map(drop)?,
                taken => (queued, deadline) = (queued + taken, None),
            }
        }
        Ok(())
    }

    fn serve_reports(&self) -> Result<(), LogError> {
        // SAFETY: the client is live, and so are the outlets that the reports point to.
        unsafe { rd_kafka_poll(self.client.get(), 0) };
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// A deadline just past the time at which librdkafka gives up on a record, so that its reason is the one shown.
    fn delivery_deadline(&self) -> Instant {
        Instant::now() + self.timeout + Duration::from_secs(2)
    }

    /// Sends without lingering for up to `duration`, and says whether everything is delivered.
    fn push_out(&self, duration: Duration, deadline: Instant) -> Result<bool, LogError> {
        // SAFETY: as in `serve_reports`.
        let outcome = Fault::check(unsafe { rd_kafka_flush(self.client.get(), millis(duration)) });
        self.serve_reports()?;
        match outcome {
            Ok(()) => Ok(true),
            Err(fault) if Instant::now() > deadline || self.fatal().is_err() => Err(fault.error("write to Kafka")),
            Err(_) => Ok(false),
        }
    }

    fn drain(&self) -> Result<(), LogError> {
        let deadline = self.delivery_deadline();
        while !self.push_out(Duration::from_millis(100), deadline)? {}
        Ok(())
    }

    fn prepare(&mut self, offsets: &[(TopicPartition, Committed)]) -> Result<(), LogError> {
        rules::check_commit(offsets)?;
        self.begin()?;
        self.drain()?;
        let group = self.group.clone().ok_or_else(rules::not_transactional)?;
        let entries = offsets.iter().map(|(place, committed)| (place, committed.offset.0, committed.metadata.as_str()));
        let sent = place_list(entries).and_then(|list| send_offsets(&self.client, group, list, self.timeout));
        sent.map_err(|fault| fault.error("commit offsets"))
    }

    fn fatal(&self) -> Result<(), Fault> {
        let mut why = ErrorBuffer::new();
        // SAFETY: the buffer has the size that is given.
        let code = unsafe { rd_kafka_fatal_error(self.client.get(), why.buffer(), ErrorBuffer::SIZE) };
        Fault::check(code).map_err(|_| Fault::new(code, why.text()))
    }

    /// Finds the error behind `symptom`. Calls that follow a failure only say that the producer's state is wrong.
    fn root_cause(&self, symptom: LogError) -> LogError {
        let delivery = self.serve_reports().err();
        let cause = match (self.fatal(), delivery.unwrap_or(symptom)) {
            (Err(fatal), cause) if fatal.kind() == Kind::Fenced || matches!(cause, LogError::Unavailable(_)) => {
                fatal.error("write to Kafka")
            }
            (_, LogError::Unavailable(cause)) => LogError::Unavailable(match self.client.health.connection_error() {
                Some(connection_error) if !cause.contains(&connection_error) => format!("{cause} ({connection_error})"),
                _ => cause,
            }),
            (_, cause) => cause,
        };
        if self.group.is_some() { before_commit(cause) } else { cause }
    }
}

impl Producer for KafkaProducer {
    fn send(&mut self, records: &Outbox) -> Result<(), LogError> {
        if records.is_empty() { Ok(()) } else { self.queue(records).map_err(|error| self.root_cause(error)) }
    }

    fn send_rows(&mut self, place: &TopicPartition, rows: &RecordBuffer) -> Result<(), LogError> {
        if rows.is_empty() { Ok(()) } else { self.queue_rows(place, rows).map_err(|error| self.root_cause(error)) }
    }

    fn flush(&mut self) -> Result<(), LogError> {
        self.drain().map_err(|error| self.root_cause(error))
    }

    fn commit(&mut self, offsets: &[(TopicPartition, Committed)]) -> Result<(), LogError> {
        self.prepare(offsets).map_err(|error| self.root_cause(error))?;
        fault_points::reach("commit-offsets-sent");
        let client = &self.client;
        // SAFETY: the client is live. librdkafka repeats the request itself until the time is up.
        unsafe { Fault::check_owned(rd_kafka_commit_transaction(client.get(), millis(self.timeout))) }.map_err(
            |fault| fault.because(client.health.connection_error()).commit_error(client.health.commit_answer_lost()),
        )?;
        self.in_transaction = false;
        Ok(())
    }

    fn written(&self, place: &TopicPartition) -> Option<Offset> {
        self.writers[*self.writer_of.get(&place.topic)?].written(place.partition)
    }
}

impl Drop for KafkaProducer {
    fn drop(&mut self) {
        // Nothing may be left in flight: a client that was destroyed while an answer arrived has been
        // seen to corrupt the heap. The purge waits for the client's threads, not for a broker.
        let everything = RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT;
        // SAFETY: the client is live. Reports are served only by polling, so none is served after
        // the outlets have gone.
        unsafe {
            rd_kafka_purge(self.client.get(), everything);
            rd_kafka_flush(self.client.get(), 1000);
        }
    }
}
