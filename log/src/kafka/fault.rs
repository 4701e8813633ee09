//! The one place where librdkafka's errors are classified.

use std::ffi::c_char;
use std::fmt::Display;
use std::time::{Duration, Instant};

pub use rdkafka::bindings::rd_kafka_resp_err_t as Code;
use rdkafka::bindings::rd_kafka_resp_err_t::*;
use rdkafka::bindings::*;
use rillway_record::{Offset, TopicPartition};

use super::borrowed::text;
use crate::{LogError, rules};

#[derive(Debug, Clone)]
pub struct Fault {
    code: Code,
    text: String,
    /// librdkafka knows that the transaction can only abort.
    abortable: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A transient error, which a retry may get past.
    Passing,
    Fenced,
    /// The transaction is lost, though nothing was wrong with what it held.
    TransactionLost,
    NoTopic,
    NoPartition,
    NoGroup,
    TopicExists,
    OutOfRange,
    QueueFull,
    EndOfPartition,
    /// A permanent error. Anything unforeseen counts as this, so that it is shown and never skipped.
    Lasting,
}

impl Fault {
    pub fn new(code: Code, text: impl Into<String>) -> Self {
        Self { code, text: text.into(), abortable: false }
    }

    /// A transient fault: something that is expected to happen soon has not happened yet.
    pub fn not_yet(text: impl Into<String>) -> Self {
        Self::new(RD_KAFKA_RESP_ERR__TIMED_OUT, text)
    }

    /// The fault of a failed delivery. The broker's own explanation is of no use: `rd_kafka_message_produce_errstr`
    /// points into memory that librdkafka has freed by the time of the report.
    pub fn of_delivery(code: Code) -> Self {
        let explanation = match code {
            RD_KAFKA_RESP_ERR_INVALID_RECORD | RD_KAFKA_RESP_ERR__INVALID_DIFFERENT_RECORD => {
                "the broker rejected a record; the usual causes are a missing key on a compacted topic, \
                 and a timestamp further ahead than the topic's `message.timestamp.after.max.ms`"
            }
            RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP => {
                "a record's timestamp is beyond the topic's `message.timestamp.after.max.ms` or \
                 `message.timestamp.before.max.ms`"
            }
            RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE => {
                "a batch is over the topic's `max.message.bytes`; raise that, or lower `batch.size`"
            }
            _ => return Self::check(code).err().unwrap_or_else(|| Self::new(code, "it was not delivered")),
        };
        Self::new(code, explanation)
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.text.contains(name)
    }

    pub fn check(code: Code) -> Result<(), Self> {
        // SAFETY: null is allowed.
        unsafe { Self::check_explained(code, std::ptr::null()) }
    }

    /// # Safety
    /// `explanation` is null or a C string.
    pub unsafe fn check_explained(code: Code, explanation: *const c_char) -> Result<(), Self> {
        if code == RD_KAFKA_RESP_ERR_NO_ERROR {
            return Ok(());
        }
        // SAFETY: the caller's promise; every code has a description.
        let (explanation, description) = unsafe { (text(explanation), text(rd_kafka_err2str(code))) };
        Err(Self::new(code, if explanation.is_empty() { description } else { explanation }))
    }

    /// # Safety
    /// `error` is null or live.
    pub unsafe fn check_borrowed(error: *const rd_kafka_error_t) -> Result<(), Self> {
        if error.is_null() {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe {
            Self::check_explained(rd_kafka_error_code(error), rd_kafka_error_string(error))
                .map_err(|fault| Self { abortable: rd_kafka_error_txn_requires_abort(error) != 0, ..fault })
        }
    }

    /// # Safety
    /// `error` is null, or the caller's to destroy.
    #[inline]
    pub unsafe fn check_owned(error: *mut rd_kafka_error_t) -> Result<(), Self> {
        if error.is_null() {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe {
            let outcome = Self::check_borrowed(error);
            rd_kafka_error_destroy(error);
            outcome
        }
    }

    pub fn kind(&self) -> Kind {
        match self.code {
            RD_KAFKA_RESP_ERR__TIMED_OUT
            | RD_KAFKA_RESP_ERR__TIMED_OUT_QUEUE
            | RD_KAFKA_RESP_ERR__MSG_TIMED_OUT
            | RD_KAFKA_RESP_ERR__TRANSPORT
            | RD_KAFKA_RESP_ERR__RESOLVE
            | RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN
            | RD_KAFKA_RESP_ERR__WAIT_COORD
            | RD_KAFKA_RESP_ERR__WAIT_CACHE
            | RD_KAFKA_RESP_ERR__UNKNOWN_BROKER
            | RD_KAFKA_RESP_ERR__DESTROY_BROKER
            | RD_KAFKA_RESP_ERR__RETRY
            // No partition in the request has a leader.
            | RD_KAFKA_RESP_ERR__NOENT
            | RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT
            | RD_KAFKA_RESP_ERR_NETWORK_EXCEPTION
            | RD_KAFKA_RESP_ERR_BROKER_NOT_AVAILABLE
            | RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE
            | RD_KAFKA_RESP_ERR_REPLICA_NOT_AVAILABLE
            | RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION
            | RD_KAFKA_RESP_ERR_FENCED_LEADER_EPOCH
            | RD_KAFKA_RESP_ERR_UNKNOWN_LEADER_EPOCH
            | RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE
            | RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS
            | RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS_AFTER_APPEND
            | RD_KAFKA_RESP_ERR_KAFKA_STORAGE_ERROR
            | RD_KAFKA_RESP_ERR_NOT_CONTROLLER
            | RD_KAFKA_RESP_ERR_NOT_COORDINATOR
            | RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE
            | RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS
            | RD_KAFKA_RESP_ERR_CONCURRENT_TRANSACTIONS
            | RD_KAFKA_RESP_ERR_UNSTABLE_OFFSET_COMMIT
            | RD_KAFKA_RESP_ERR_THROTTLING_QUOTA_EXCEEDED => Kind::Passing,
            RD_KAFKA_RESP_ERR__FENCED
            | RD_KAFKA_RESP_ERR_PRODUCER_FENCED
            | RD_KAFKA_RESP_ERR_INVALID_PRODUCER_EPOCH
            | RD_KAFKA_RESP_ERR_TRANSACTION_COORDINATOR_FENCED => Kind::Fenced,
            RD_KAFKA_RESP_ERR__STATE
            | RD_KAFKA_RESP_ERR__FATAL
            | RD_KAFKA_RESP_ERR__INCONSISTENT
            | RD_KAFKA_RESP_ERR__PURGE_QUEUE
            | RD_KAFKA_RESP_ERR__PURGE_INFLIGHT
            | RD_KAFKA_RESP_ERR_INVALID_TXN_STATE
            | RD_KAFKA_RESP_ERR_UNKNOWN_PRODUCER_ID
            | RD_KAFKA_RESP_ERR_INVALID_PRODUCER_ID_MAPPING
            | RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER => Kind::TransactionLost,
            RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC
            | RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART
            | RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_ID => Kind::NoTopic,
            RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION => Kind::NoPartition,
            RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND => Kind::NoGroup,
            RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS => Kind::TopicExists,
            RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE
            | RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET
            | RD_KAFKA_RESP_ERR__LOG_TRUNCATION => Kind::OutOfRange,
            RD_KAFKA_RESP_ERR__QUEUE_FULL => Kind::QueueFull,
            RD_KAFKA_RESP_ERR__PARTITION_EOF => Kind::EndOfPartition,
            _ => Kind::Lasting,
        }
    }

    pub fn is_pending_offset(&self) -> bool {
        self.code == RD_KAFKA_RESP_ERR_UNSTABLE_OFFSET_COMMIT
    }

    pub fn because(mut self, cause: Option<String>) -> Self {
        self.text = cause.map_or(self.text.clone(), |cause| format!("{} ({cause})", self.text));
        self
    }

    /// Makes a missing topic or partition a transient fault, for one that the cluster lists before its leader has heard
    /// of it.
    pub fn passing_if_missing(self) -> Self {
        if matches!(self.kind(), Kind::NoTopic | Kind::NoPartition) { Self::not_yet(self.text) } else { self }
    }

    /// Converts to a [`LogError`]. `doing` completes the message "cannot ...".
    pub fn error(self, doing: impl Display) -> LogError {
        let message = format!("cannot {doing}: {}", self.text);
        match self.kind() {
            Kind::Passing | Kind::QueueFull | Kind::TransactionLost => LogError::Unavailable(message),
            Kind::Fenced => LogError::Fenced(message),
            _ => LogError::Refused(message),
        }
    }

    pub fn topic_error(self, verb: &str, topic: &str) -> LogError {
        match self.kind() {
            Kind::NoTopic => LogError::UnknownTopic(topic.into()),
            _ => self.error(format_args!("{verb} topic `{topic}`")),
        }
    }

    pub fn offset_error(self, verb: &str, place: &TopicPartition, offset: Offset) -> LogError {
        match self.kind() {
            Kind::NoTopic => LogError::UnknownTopic(place.topic.to_string()),
            Kind::NoPartition => rules::no_such_partition(place),
            Kind::OutOfRange => LogError::OutOfRange { place: place.clone(), offset },
            _ => self.error(format_args!("{verb} {place} at offset {offset}")),
        }
    }

    /// Converts the fault of a commit. Once an answer to that request has been lost, no later refusal shows that the
    /// first attempt failed too.
    pub fn commit_error(self, answer_lost: bool) -> LogError {
        match self.kind() {
            _ if answer_lost => LogError::OutcomeUnknown(self.text),
            Kind::Fenced => LogError::Fenced(self.text),
            _ if self.abortable => LogError::Aborted(self.text),
            _ => LogError::OutcomeUnknown(self.text),
        }
    }
}

/// Turns an outage into an abort, for a transaction whose commit was never asked for, and now never will be.
pub fn before_commit(error: LogError) -> LogError {
    match error {
        LogError::Unavailable(cause) => LogError::Aborted(cause),
        other => other,
    }
}

/// Takes a fault of this kind for success.
pub fn allow(kind: Kind, outcome: Result<(), Fault>) -> Result<(), Fault> {
    outcome.or_else(|fault| if fault.kind() == kind { Ok(()) } else { Err(fault) })
}

/// Repeats `attempt`, with a growing pause, while its fault is transient and time remains.
pub fn retry<T>(deadline: Instant, mut attempt: impl FnMut() -> Result<T, Fault>) -> Result<T, Fault> {
    let mut pause = Duration::from_millis(2);
    loop {
        match attempt() {
            Err(fault) if fault.kind() == Kind::Passing && Instant::now() + 2 * pause < deadline => {}
            outcome => return outcome,
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(100));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_counts_as_aborted_only_when_that_is_certain() {
        let abortable = Fault { abortable: true, ..Fault::new(RD_KAFKA_RESP_ERR_UNKNOWN_PRODUCER_ID, "") };
        let fenced = Fault::new(RD_KAFKA_RESP_ERR__FENCED, "");
        assert!(matches!(abortable.clone().commit_error(false), LogError::Aborted(_)));
        assert!(matches!(fenced.clone().commit_error(false), LogError::Fenced(_)));
        assert!(matches!(abortable.commit_error(true), LogError::OutcomeUnknown(_)));
        assert!(matches!(fenced.commit_error(true), LogError::OutcomeUnknown(_)));
        assert!(matches!(Fault::not_yet("").commit_error(false), LogError::OutcomeUnknown(_)));
    }
}
