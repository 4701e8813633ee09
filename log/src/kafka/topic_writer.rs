//! Queues a producer's records for one topic, and collects their delivery reports.
//!
//! Rillway picks each record's partition itself, so this keeps the topic's partition count. The reports give the offset
//! that each partition has reached, which a commit stores for its changelogs.

use std::ffi::c_void;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rdkafka::bindings::*;
use rillway_record::{Offset, Partition, RawRecord, Route, TopicPartition};

use super::client::Client;
use super::fault::{Code, Fault, Kind, retry};
use super::native::Owned;
use super::{deadline, message};
use crate::{LogError, rules};

/// How long a broker may lag behind the one that confirmed a topic's creation.
const PROPAGATION: Duration = Duration::from_secs(1);

/// As Java's producer, notice new partitions within five minutes.
const RECOUNT_AFTER: Duration = Duration::from_secs(300);

/// The first delivery of a producer that failed.
pub type FirstFailure = Arc<OnceLock<LogError>>;

/// Where a partition's delivery reports go. Each message points to its own, so that a report costs
/// no lookup.
struct DeliveryReports {
    place: TopicPartition,
    /// The offset past the last record written. It is 0 until there is one, and while that record's offset is unknown.
    written: AtomicI64,
    failure: FirstFailure,
}

/// A topic that a producer writes to. It must outlive its messages, and go before its client.
pub struct TopicWriter {
    name: Arc<str>,
    topic: Owned<rd_kafka_topic_t>,
    partitions: Vec<Arc<DeliveryReports>>,
    counted_at: Instant,
    failure: FirstFailure,
}

impl TopicWriter {
    pub fn open(client: &Client, name: &Arc<str>, failure: FirstFailure) -> Result<Self, LogError> {
        let failed = |fault: Fault| fault.topic_error("write to", name);
        let topic = client.topic(name).map_err(failed)?;
        let now = Instant::now();
        let mut writer = Self { name: name.clone(), topic, partitions: Vec::new(), counted_at: now, failure };
        let mut outcome = Ok(());
        let settled = retry(now + PROPAGATION, || {
            outcome = writer.count(client, deadline());
            outcome.clone().map_err(Fault::passing_if_missing)
        });
        outcome.and(settled).map_err(failed)?;
        Ok(writer)
    }

    fn count(&mut self, client: &Client, deadline: Instant) -> Result<(), Fault> {
        self.counted_at = Instant::now();
        for partition in self.partitions.len() as u32..client.partition_count(&self.topic, deadline)? {
            let place = TopicPartition::new(self.name.clone(), Partition(partition));
            self.partitions.push(Arc::new(DeliveryReports { place, written: 0.into(), failure: self.failure.clone() }));
        }
        Ok(())
    }

    pub fn recount_if_due(&mut self, client: &Client) {
        if self.counted_at.elapsed() > RECOUNT_AFTER
            && let Err(fault) = self.count(client, Instant::now() + PROPAGATION)
        {
            tracing::debug!("{}", fault.topic_error("count the partitions of", &self.name));
        }
    }

    /// Queues a record, or gives `false` if the producer's queue is full.
    #[inline]
    pub fn offer(&mut self, client: &Client, route: Route, record: &RawRecord<'_>) -> Result<bool, LogError> {
        let partition = route.partition(self.partitions.len() as u32);
        let opaque = self.reports_of(client, partition)?;
        // SAFETY: the topic is the client's, and receipts are never removed.
        match unsafe { message::produce(client.get(), self.topic.get(), partition, record, opaque) } {
            Ok(()) => Ok(true),
            Err(fault) => self.unless_full(fault, record).map(|()| false),
        }
    }

    /// Queues the keys and values of the first few rows, and gives their number. That is 0 if the queue is full.
    pub fn offer_rows<'a>(
        &mut self,
        client: &Client,
        partition: Partition,
        mut rows: impl Iterator<Item = RawRecord<'a>> + Clone,
    ) -> Result<usize, LogError> {
        let opaque = self.reports_of(client, partition)?;
        // SAFETY: as in `offer`.
        let (taken, outcome) = unsafe { message::produce_rows(self.topic.get(), partition, rows.clone(), opaque) };
        outcome.or_else(|fault| self.unless_full(fault, &rows.nth(taken).expect("one was refused"))).map(|()| taken)
    }

    /// What a partition's messages point to.
    #[inline]
    fn reports_of(&mut self, client: &Client, partition: Partition) -> Result<*mut c_void, LogError> {
        if partition.0 as usize >= self.partitions.len() {
            self.count(client, deadline()).map_err(|fault| fault.topic_error("write to", &self.name))?;
        }
        let reports = self.partitions.get(partition.0 as usize).map(|reports| Arc::as_ptr(reports).cast_mut().cast());
        reports.ok_or_else(|| rules::no_such_partition(&TopicPartition::new(self.name.clone(), partition)))
    }

    fn unless_full(&self, fault: Fault, record: &RawRecord<'_>) -> Result<(), LogError> {
        match fault.kind() {
            Kind::QueueFull => Ok(()),
            _ => Err(fault.topic_error(&format!("write a record of {} bytes to", record.size()), &self.name)),
        }
    }

    pub fn written(&self, partition: Partition) -> Option<Offset> {
        let written = self.partitions.get(partition.0 as usize)?.written.load(Ordering::Relaxed);
        (written > 0).then_some(Offset(written))
    }
}

/// librdkafka's delivery callback, which runs inside the producer's own calls, a batch at a time. With a callback,
/// unlike with events, librdkafka's flush serves the reports itself, and so needs no second thread.
pub unsafe extern "C" fn on_delivery(_client: *mut rd_kafka_t, message: *const rd_kafka_message_t, _: *mut c_void) {
    // SAFETY: `offer` attached the reports, and the topic's writer is still there.
    let (message, reports) = unsafe { (&*message, &*(*message)._private.cast::<DeliveryReports>()) };
    if message.err == Code::RD_KAFKA_RESP_ERR_NO_ERROR {
        // After a retry the offset may be unknown, and negative.
        if message.offset < 0 || message.offset >= reports.written.load(Ordering::Relaxed) {
            reports.written.store((message.offset + 1).max(0), Ordering::Relaxed);
        }
    } else {
        reports.failure.get_or_init(|| Fault::of_delivery(message.err).topic_error("write to", &reports.place.topic));
    }
}
