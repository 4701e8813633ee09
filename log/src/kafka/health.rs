//! Learns the state of a client's connections from librdkafka's callbacks.
//!
//! librdkafka retries by itself and reports few outages as errors. So its log lines give the reason for a failed
//! connection, and an interceptor sees which requests were answered.

use std::ffi::{c_char, c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use rdkafka::bindings::*;

use super::KafkaConfig;
use super::borrowed::text;
use super::fault::{Code, Fault};

/// Kafka's API keys.
const METADATA: i16 = 3;
const END_TRANSACTION: i16 = 26;
const HANDSHAKES: [i16; 3] = [17, 18, 36];

const SYSLOG_WARNING: c_int = 4;

pub struct Health {
    config: KafkaConfig,
    connection_error: Mutex<Option<String>>,
    commit_answer_lost: AtomicBool,
    lookups: AtomicU64,
    served_fault: Mutex<Option<Fault>>,
}

impl Health {
    pub fn new(config: &KafkaConfig) -> Arc<Self> {
        Arc::new(Self {
            config: config.clone(),
            connection_error: Mutex::default(),
            commit_answer_lost: false.into(),
            lookups: 0.into(),
            served_fault: Mutex::default(),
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
        self.connection_error.lock().clone()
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

    /// Whether a request to end a transaction went unanswered, so that it may yet reach the broker.
    pub fn commit_answer_lost(&self) -> bool {
        self.commit_answer_lost.load(Ordering::Acquire)
    }
}

/// librdkafka's log callback. Callers report failures once, in their own words, so the lines are only for debugging.
unsafe extern "C" fn on_log(client: *const rd_kafka_t, level: c_int, facility: *const c_char, line: *const c_char) {
    // SAFETY: `observe` set the opaque pointer, and librdkafka passes C strings.
    let (health, facility, line) = unsafe { (&*rd_kafka_opaque(client).cast::<Health>(), text(facility), text(line)) };
    let line = health.config.redact(&line);
    tracing::debug!(target: "librdkafka", %facility, "{line}");
    // A broker that closes an idle connection is reported too, at a milder level. So is a
    // proxy that closes each new one because its broker is down.
    if facility == "FAIL" && (level <= SYSLOG_WARNING || !line.contains("in state UP")) {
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
    _size: usize,
    _round_trip: i64,
    failure: Code,
    health: *mut c_void,
) -> Code {
    // SAFETY: `observe` passed this pointer.
    let health = unsafe { &*health.cast::<Health>() };
    let answered = failure == Code::RD_KAFKA_RESP_ERR_NO_ERROR;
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
