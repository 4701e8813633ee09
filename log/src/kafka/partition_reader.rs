//! Reads one partition from its own librdkafka queue.
//!
//! librdkafka fetches ahead on its own threads, and calls the waker when the queue stops being empty. A fetch here only
//! copies what is queued, so it never waits for the network. The reader keeps its own position, and fails rather than
//! skip or repeat a record.

use std::collections::VecDeque;
use std::ffi::{CString, c_void};
use std::ptr;

use rdkafka::bindings::*;
use rillway_record::{Offset, RecordBuffer, TopicPartition};

use super::client::Client;
use super::fault::{Code, Fault, Kind};
use super::message::Message;
use super::native::{Owned, PlaceList, c_string, place_list};
use crate::rules::FETCH_BYTES;
use crate::{Fetched, LogError, Waker};

/// How many messages are taken from the queue at once: few enough to stay in the processor's cache.
const MESSAGES_AT_ONCE: usize = 128;

/// The reader of one assigned partition. It must be dropped before its client.
pub struct PartitionReader {
    place: TopicPartition,
    name: CString,
    /// Messages that were taken from the queue, and are not yet handed out.
    taken: VecDeque<Message>,
    /// A list of just this partition, for asking librdkafka's position.
    list: PlaceList,
    queue: Owned<rd_kafka_queue_t>,
    topic: Owned<rd_kafka_topic_t>,
    /// Boxed because the queue points to it.
    waker: Box<Waker>,
    position: Offset,
    end: Option<Offset>,
    /// The last stable offset, as far as it is known: where the broker last had nothing more to give.
    stable_end: Option<Offset>,
    bytes_per_record: usize,
    /// The first error, which ends the reading. librdkafka reads on after some, such as a damaged batch, and that would
    /// lose records.
    failure: Option<LogError>,
}

impl PartitionReader {
    pub fn start(client: &Client, place: &TopicPartition, from: Offset, waker: Waker) -> Result<Self, Fault> {
        let no_partition = || Fault::new(Code::RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION, "");
        let partition = i32::try_from(place.partition.0).map_err(|_| no_partition())?;
        let (name, topic) = (c_string(&place.topic)?, client.topic(&place.topic)?);
        let list = place_list([(place, from.0, "")])?;
        // SAFETY: client and topic are live, and the queue is paired with its destructor.
        let queue = unsafe {
            if rd_kafka_consume_start(topic.get(), partition, from.0) != 0 {
                Fault::check(rd_kafka_last_error())?;
            }
            // Starting has made the partition known, so it has a queue.
            Owned::of(rd_kafka_queue_get_partition(client.get(), name.as_ptr(), partition), rd_kafka_queue_destroy)
        };
        let reader = Self {
            place: place.clone(),
            name,
            taken: VecDeque::new(),
            list,
            queue,
            topic,
            waker: Box::new(waker),
            position: from,
            end: None,
            stable_end: None,
            bytes_per_record: 0,
            failure: None,
        };
        let waker = ptr::from_ref::<Waker>(&reader.waker).cast_mut().cast();
        // SAFETY: `drop` removes the callback before the box goes.
        unsafe { rd_kafka_queue_cb_event_enable(reader.queue.get(), Some(wake), waker) };
        // The queue calls back only when it stops being empty, which may have happened already.
        (reader.waker)();
        Ok(reader)
    }

    pub fn queued(&self) -> usize {
        // SAFETY: the queue is live.
        self.taken.len() + unsafe { rd_kafka_queue_length(self.queue.get()) }
    }

    pub fn fetch(&mut self, client: &Client, max_records: usize) -> Result<Fetched, LogError> {
        let waiting = self.queued();
        let mut records = RecordBuffer::default();
        if waiting > 0 && self.failure.is_none() {
            let expected = waiting.min(max_records).min(FETCH_BYTES / self.bytes_per_record.max(1) + 1);
            records = RecordBuffer::with_capacity(expected, expected * self.bytes_per_record);
            let before = self.position;
            self.drain(client, max_records, &mut records);
            // Until something arrives, the client's figure may be an earlier assignment's.
            if self.position > before || self.stable_end.is_some() {
                self.end = self.high_watermark(client).max(Some(self.position));
            }
            if let Some(bytes) = records.footprint().checked_div(records.len()) {
                self.bytes_per_record = bytes;
            }
        }
        match &self.failure {
            Some(failure) if records.is_empty() => Err(failure.clone()),
            failure => {
                let reached = [self.end, self.stable_end].contains(&Some(self.position));
                let at_end = reached && failure.is_none() && self.taken.is_empty();
                Ok(Fetched { records, position: self.position, end: self.end, at_end, closed: false })
            }
        }
    }

    fn drain(&mut self, client: &Client, max_records: usize, records: &mut RecordBuffer) {
        // A fault that is there already came from another partition's queue.
        client.health.take_served_fault();
        while self.failure.is_none() && records.len() < max_records && records.footprint() < FETCH_BYTES {
            let Some(message) = self.taken.pop_front() else {
                let found = self.take(MESSAGES_AT_ONCE.min(max_records - records.len()));
                if let Some(fault) = client.health.take_served_fault() {
                    self.note(client, fault);
                }
                if found {
                    continue;
                }
                // Everything that librdkafka has passed is handed out, so its position is ours,
                // and that has passed any transaction markers too.
                self.position = self.position.max(self.client_position(client));
                return;
            };
            // Releases of librdkafka have gone back by themselves, and a record must not count twice.
            if message.is_record_before(self.position) {
                let why = format!("the client went back to offset {} of {}", message.offset(), self.place);
                self.failure = Some(LogError::Unavailable(why));
                return;
            }
            match message.copy_to(records) {
                Ok(()) => self.position = message.offset().next(),
                Err(fault) if fault.kind() == Kind::EndOfPartition => {
                    // This passes a tail that compaction has emptied.
                    self.position = self.position.max(message.offset());
                    self.stable_end = Some(message.offset());
                }
                Err(fault) => self.note(client, fault),
            }
        }
    }

    fn note(&mut self, client: &Client, fault: Fault) {
        // A partition that was there can only have gone with its topic.
        if fault.kind() == Kind::NoPartition && self.end.is_some() {
            self.failure = Some(LogError::UnknownTopic(self.place.topic.to_string()));
            return;
        }
        match fault.offset_error("read", &self.place, self.position) {
            LogError::Unavailable(cause) => client.health.set_connection_error(cause),
            failure => self.failure = Some(failure),
        }
    }

    /// Moves up to `count` messages from the queue to `taken`, and says whether that holds any.
    fn take(&mut self, count: usize) -> bool {
        let mut messages = [ptr::null_mut(); MESSAGES_AT_ONCE];
        // SAFETY: librdkafka writes at most `count` messages, which are then ours.
        unsafe {
            let found =
                rd_kafka_consume_batch_queue(self.queue.get(), 0, messages.as_mut_ptr(), count.min(MESSAGES_AT_ONCE));
            self.taken.extend(messages[..found.max(0) as usize].iter().map(|&message| Message::new(message)));
        }
        !self.taken.is_empty()
    }

    /// librdkafka's own position, which is negative until something has been consumed.
    fn client_position(&mut self, client: &Client) -> Offset {
        // SAFETY: the list has one entry.
        unsafe {
            rd_kafka_position(client.get(), self.list.get());
            Offset((*(*self.list.get()).elems).offset)
        }
    }

    fn high_watermark(&self, client: &Client) -> Option<Offset> {
        let (mut low, mut high) = (-1, -1);
        let partition = self.place.partition.0 as i32;
        // SAFETY: this only reads what the last fetch said.
        unsafe { rd_kafka_get_watermark_offsets(client.get(), self.name.as_ptr(), partition, &mut low, &mut high) };
        (high >= 0).then_some(Offset(high))
    }
}

impl Drop for PartitionReader {
    fn drop(&mut self) {
        // SAFETY: the callback runs under the queue's lock, so none is running once it is removed.
        // Stopping waits for the client's main thread, not for a broker. It outdates what is
        // queued, which taking then frees.
        unsafe {
            rd_kafka_queue_cb_event_enable(self.queue.get(), None, ptr::null_mut());
            rd_kafka_consume_stop(self.topic.get(), self.place.partition.0 as i32);
        }
        while self.take(MESSAGES_AT_ONCE) {
            self.taken.clear();
        }
    }
}

unsafe extern "C" fn wake(_client: *mut rd_kafka_t, waker: *mut c_void) {
    // SAFETY: `PartitionReader::start` passed this pointer.
    unsafe { (*waker.cast::<Waker>())() }
}
