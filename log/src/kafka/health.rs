//! Learns the state of a client's connections from librdkafka's callbacks.
//!
//! librdkafka retries by itself and reports few outages as errors. So its log lines give the reason for a failed
//! connection, and an interceptor sees which requests were answered.

use std::ffi::{c_char, c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::time::SystemTime;

use parking_lot::Mutex;
use rdkafka::bindings::*;

use super::KafkaConfig;
use super::borrowed::text;
use super::fault::{Code, Fault};

/// A count of the answers that held mostly records.
#[derive(Debug, Clone, Copy, Default)]
pub struct Answers {
    pub count: u64,
    pub bytes: u64,
}

/// Kafka's API keys.
const FETCH: i16 = 1;
const METADATA: i16 = 3;
const END_TRANSACTION: i16 = 26;
const HANDSHAKES: [i16; 3] = [17, 18, 36];

const SYSLOG_WARNING: c_int = 4;
pub const SYSLOG_INFO: c_int = 6;

/// A producer's id and epoch, as the broker gave them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Identity {
    pub id: i64,
    pub epoch: i32,
}

impl Identity {
    fn in_line(line: &str) -> Option<Self> {
        let (id, rest) = line.split_once("Acquired PID{Id:")?.1.split_once(",Epoch:")?;
        Some(Self { id: id.parse().ok()?, epoch: rest.split_once('}')?.0.parse().ok()? })
    }
}

pub struct Health {
    config: KafkaConfig,
    /// As they were just before the client read the files.
    certificate_times: Vec<Option<SystemTime>>,
    connection_error: Mutex<Option<String>>,
    commit_answer_lost: AtomicBool,
    lookups: AtomicU64,
    served_fault: Mutex<Option<Fault>>,
    identity: Mutex<Option<Identity>>,
    /// The answers to fetches that had at least `full_answer_bytes`.
    full_answers: Mutex<Answers>,
    full_answer_bytes: AtomicUsize,
}

impl Health {
    pub fn new(config: &KafkaConfig) -> Arc<Self> {
        Arc::new(Self {
            config: config.clone(),
            certificate_times: config.certificate_times(),
            connection_error: Mutex::default(),
            commit_answer_lost: false.into(),
            lookups: 0.into(),
            served_fault: Mutex::default(),
            identity: Mutex::default(),
            full_answers: Mutex::default(),
            full_answer_bytes: usize::MAX.into(),
        })
    }

    /// # Safety
    /// `conf` is live, and `self` outlives the client that is made from it.
    pub unsafe fn observe(&self, conf: *mut rd_kafka_conf_t) {
        let this = std::ptr::from_ref(self).cast_mut().cast();
        // SAFETY: the caller's promise.
        unsafe {
            rd_kafka_conf_set_opaque(conf, this);
            rd_kafka_conf_set_log_cb(conf, Some(on_log));
            rd_kafka_conf_interceptor_add_on_new(conf, c"rillway".as_ptr(), Some(on_new), this);
        }
    }

    /// Why a connection failed, unless a broker has answered since.
    pub fn connection_error(&self) -> Option<String> {
        let error = self.connection_error.lock().clone()?;
        // A broker says only that a token is not valid, and not why there is no newer one.
        Some(self.config.login.as_ref().and_then(|login| login.failure()).unwrap_or(error))
    }

    /// Whether the client cannot connect, and its certificates have changed since it started. librdkafka reads them only
    /// then, so it takes a new client.
    pub fn is_outdated(&self) -> bool {
        !self.certificate_times.is_empty()
            && self.connection_error.lock().is_some()
            && self.config.certificate_times() != self.certificate_times
    }

    pub fn set_connection_error(&self, connection_error: String) {
        *self.connection_error.lock() = Some(connection_error);
    }

    /// What [`on_error`] was last told.
    pub fn take_served_fault(&self) -> Option<Fault> {
        self.served_fault.lock().take()
    }

    /// How many metadata responses the client has had. Each is counted before the client acts on it.
    pub fn lookups(&self) -> u64 {
        self.lookups.load(Ordering::Acquire)
    }

    pub fn identity(&self) -> Option<Identity> {
        *self.identity.lock()
    }

    /// Has [`Health::full_answers`] count the answers to fetches from this size on.
    pub fn count_answers_from(&self, bytes: usize) {
        self.full_answer_bytes.store(bytes, Ordering::Relaxed);
    }

    pub fn full_answers(&self) -> Answers {
        *self.full_answers.lock()
    }

    /// Whether a request to end a transaction went unanswered, so that it may yet reach the broker.
    pub fn commit_answer_lost(&self) -> bool {
        self.commit_answer_lost.load(Ordering::Acquire)
    }
}

/// librdkafka's log callback. Callers report failures once, in their own words, so the lines are only for debugging.
unsafe extern "C" fn on_log(client: *const rd_kafka_t, level: c_int, facility: *const c_char, line: *const c_char) {
    // SAFETY: `observe` set the opaque pointer, and librdkafka passes C strings.
    let (health, facility, line) = unsafe { (&*rd_kafka_opaque(client).cast::<Health>(), text(facility), text(line)) };
    if facility == "GETPID"
        && let Some(identity) = Identity::in_line(&line)
    {
        *health.identity.lock() = Some(identity);
    }
    let line = health.config.redact(&line);
    tracing::debug!(target: "librdkafka", %facility, "{line}");
    // A broker that closes an idle connection is reported too, at a milder level. So is a
    // proxy that closes each new one because its broker is down.
    if facility == "FAIL" && (level <= SYSLOG_WARNING || (level <= SYSLOG_INFO && !line.contains("in state UP"))) {
        health.set_connection_error(line);
    }
}

/// librdkafka's error callback, which runs inside the call that takes from a queue. A missing topic is reported this
/// way, though it is queued among a partition's messages.
pub unsafe extern "C" fn on_error(_client: *mut rd_kafka_t, code: c_int, reason: *const c_char, health: *mut c_void) {
    let code = Code::try_from(code).unwrap_or(Code::RD_KAFKA_RESP_ERR_UNKNOWN);
    // SAFETY: `observe` set the opaque pointer, and librdkafka passes a C string.
    let (health, outcome) = unsafe { (&*health.cast::<Health>(), Fault::check_explained(code, reason)) };
    *health.served_fault.lock() = outcome.err();
}

unsafe extern "C" fn on_new(
    client: *mut rd_kafka_t,
    _conf: *const rd_kafka_conf_t,
    health: *mut c_void,
    _explanation: *mut c_char,
    _explanation_size: usize,
) -> Code {
    // SAFETY: this is the one moment at which librdkafka lets interceptors be added.
    unsafe { rd_kafka_interceptor_add_on_response_received(client, c"rillway".as_ptr(), Some(on_answer), health) }
}

/// Called for each response. `failure` tells of the connection, not of what the response says.
unsafe extern "C" fn on_answer(
    _client: *mut rd_kafka_t,
    _socket: c_int,
    _broker_name: *const c_char,
    _broker: i32,
    request: i16,
    _version: i16,
    _correlation: i32,
    size: usize,
    _round_trip: i64,
    failure: Code,
    health: *mut c_void,
) -> Code {
    // SAFETY: `observe` passed this pointer.
    let health = unsafe { &*health.cast::<Health>() };
    let answered = failure == Code::RD_KAFKA_RESP_ERR_NO_ERROR;
    if answered && request == FETCH && size >= health.full_answer_bytes.load(Ordering::Relaxed) {
        let answers = &mut *health.full_answers.lock();
        *answers = Answers { count: answers.count + 1, bytes: answers.bytes + size as u64 };
    }
    if answered && request == METADATA {
        health.lookups.fetch_add(1, Ordering::Release);
    }
    if answered && !HANDSHAKES.contains(&request) {
        *health.connection_error.lock() = None;
    } else if !answered && request == END_TRANSACTION {
        health.commit_answer_lost.store(true, Ordering::Release);
    }
    Code::RD_KAFKA_RESP_ERR_NO_ERROR
}
