//! Starts a librdkafka instance, and makes the metadata and admin requests that every kind of client needs.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::bindings::*;

use super::KafkaConfig;
use super::abandonable::Abandonable;
use super::borrowed::{slice, text};
use super::fault::{Code, Fault, retry};
use super::health::{Health, on_error};
use super::native::{ErrorBuffer, Owned, c_string, millis_until};
use super::oauth::Subscription;
use crate::LogError;

/// Settings of every client. The user's own override them.
const DEFAULTS: &[(&str, &str)] = &[
    ("allow.auto.create.topics", "false"),
    ("log.thread.name", "false"),
    ("enable.metrics.push", "false"),
    ("socket.keepalive.enable", "true"),
    ("socket.connection.setup.timeout.ms", "10000"),
    // This also paces the wait for a previous transaction's markers, which takes milliseconds.
    ("retry.backoff.ms", "5"),
    ("reconnect.backoff.ms", "20"),
    ("reconnect.backoff.max.ms", "1000"),
    ("topic.metadata.propagation.max.ms", "3000"),
];

const LONGEST_REQUEST_MS: i32 = 3_600_000;

/// Which cluster to reach, and how.
pub struct Cluster {
    pub brokers: String,
    pub config: KafkaConfig,
}

impl Cluster {
    pub fn new(brokers: &str, config: &KafkaConfig) -> Self {
        Self { brokers: brokers.into(), config: config.clone() }
    }
}

#[derive(Clone, Copy)]
pub enum Role {
    Consumer,
    Producer(DeliveryCallback),
    Admin,
    /// A client for [requests about groups](super::groups). They never time out by themselves, so the client must be
    /// dropped when one is given up.
    Groups,
}

pub type DeliveryCallback = unsafe extern "C" fn(*mut rd_kafka_t, *const rd_kafka_message_t, *mut std::ffi::c_void);

/// A librdkafka instance, with its threads and connections.
pub struct Client {
    /// It stands first, so that it is dropped before the instance that it names.
    _tokens: Option<Subscription>,
    /// The handle, and the health that its threads write to. That is dropped only after they have ended.
    instance: Abandonable<(Owned<rd_kafka_t>, Arc<Health>)>,
    pub health: Arc<Health>,
    role: Role,
}

// SAFETY: librdkafka's calls on an instance are thread-safe.
unsafe impl Sync for Client {}

impl Client {
    pub fn new(cluster: &Cluster, role: Role, name: &str, settings: &[(&str, &str)]) -> Result<Self, LogError> {
        Self::start(cluster, role, name, settings).map_err(|fault| fault.error("start a Kafka client"))
    }

    pub fn start(cluster: &Cluster, role: Role, name: &str, settings: &[(&str, &str)]) -> Result<Self, Fault> {
        let invalid = |why: &str| Fault::new(Code::RD_KAFKA_RESP_ERR__INVALID_ARG, cluster.config.redact(why));
        let health = Health::new(&cluster.config);
        let mut why = ErrorBuffer::new();
        // SAFETY: a new configuration, with its destructor.
        let conf = unsafe { Owned::of(rd_kafka_conf_new(), rd_kafka_conf_destroy) };
        let identity = [("bootstrap.servers", cluster.brokers.as_str()), ("client.id", name)];
        // The largest record that may be written must not set the size of fetches.
        let users = cluster
            .config
            .settings()
            .filter(|(name, _)| !matches!((role, *name), (Role::Consumer, "message.max.bytes")));
        for (name, value) in DEFAULTS.iter().chain(&identity).chain(settings).copied().chain(users) {
            let (name, value) = (c_string(name)?, c_string(value)?);
            // SAFETY: librdkafka copies both strings.
            let outcome = unsafe {
                rd_kafka_conf_set(conf.get(), name.as_ptr(), value.as_ptr(), why.buffer(), ErrorBuffer::SIZE)
            };
            if outcome != rd_kafka_conf_res_t::RD_KAFKA_CONF_OK {
                return Err(invalid(&why.text()));
            }
        }
        let kind = match role {
            Role::Consumer | Role::Groups => rd_kafka_type_t::RD_KAFKA_CONSUMER,
            Role::Producer(_) | Role::Admin => rd_kafka_type_t::RD_KAFKA_PRODUCER,
        };
        // SAFETY: `health` never moves, and is kept with the instance, which owns `conf` only on success.
        let handle = unsafe {
            health.observe(conf.get());
            match role {
                Role::Producer(on_delivery) => rd_kafka_conf_set_dr_msg_cb(conf.get(), Some(on_delivery)),
                Role::Consumer => rd_kafka_conf_set_error_cb(conf.get(), Some(on_error)),
                Role::Admin | Role::Groups => {}
            }
            Owned::new(rd_kafka_new(kind, conf.get(), why.buffer(), ErrorBuffer::SIZE), rd_kafka_destroy)
        };
        let handle = handle.ok_or_else(|| invalid(&why.text()))?;
        conf.release();
        let (client, instance) = (handle.get(), Abandonable::new((handle, health.clone())));
        // SAFETY: the subscription is dropped before the instance.
        let tokens = cluster.config.login.as_ref().map(|login| unsafe { login.subscribe(client) });
        Ok(Self { _tokens: tokens.transpose().map_err(|why| invalid(&why))?, instance, health, role })
    }

    #[inline]
    pub fn get(&self) -> *mut rd_kafka_t {
        let (handle, _) = &*self.instance;
        handle.get()
    }

    /// Opens a handle on a topic. The caller must drop it before the client.
    pub fn topic(&self, name: &str) -> Result<Owned<rd_kafka_topic_t>, Fault> {
        let name = c_string(name)?;
        // SAFETY: librdkafka copies the name, and counts references to the topic.
        let topic = unsafe {
            Owned::new(rd_kafka_topic_new(self.get(), name.as_ptr(), ptr::null_mut()), rd_kafka_topic_destroy)
        };
        topic.ok_or_else(|| Fault::new(Code::RD_KAFKA_RESP_ERR__INVALID_ARG, "the topic's name is not valid"))
    }

    /// As [`retry`], and adds to the error why a connection failed, if one did.
    pub fn retry<T>(&self, deadline: Instant, attempt: impl FnMut() -> Result<T, Fault>) -> Result<T, Fault> {
        retry(deadline, attempt).map_err(|fault| fault.because(self.health.connection_error()))
    }

    /// Returns when a broker has answered.
    pub fn reach(&self, deadline: Instant) -> Result<(), Fault> {
        self.retry(deadline, || self.metadata(false, ptr::null_mut(), deadline)).map(drop)
    }

    pub fn all_topics(&self, deadline: Instant) -> Result<BTreeMap<String, u32>, Fault> {
        let topics = self.retry(deadline, || self.metadata(true, ptr::null_mut(), deadline))?;
        Ok(topics.into_iter().filter_map(|(name, partitions)| Some((name, partitions.ok()?))).collect())
    }

    /// Asks a broker for a topic's partition count, which also tells the client where the partitions' leaders are.
    pub fn partition_count(&self, topic: &Owned<rd_kafka_topic_t>, deadline: Instant) -> Result<u32, Fault> {
        self.retry(deadline, || match self.metadata(false, topic.get(), deadline)?.pop() {
            Some((_, Ok(0))) | None => Err(Fault::not_yet("the broker lists no partition of it")),
            Some((_, partitions)) => partitions,
        })
    }

    fn metadata(&self, all: bool, only: *mut rd_kafka_topic_t, deadline: Instant) -> Result<Vec<Listed>, Fault> {
        let mut answer = ptr::null();
        // SAFETY: on success the answer is ours, and is destroyed after everything is copied out.
        unsafe {
            Fault::check(rd_kafka_metadata(self.get(), all.into(), only, &mut answer, millis_until(deadline)))?;
            let topics = slice((*answer).topics, (*answer).topic_cnt as usize).unwrap_or_default().iter();
            let listed = topics
                .map(|topic| (text(topic.topic).into(), Fault::check(topic.err).map(|()| topic.partition_cnt as u32)))
                .collect();
            rd_kafka_metadata_destroy(answer);
            Ok(listed)
        }
    }

    /// Sends an admin request and waits for its answer. The caller drops that before the client.
    pub fn ask(
        &self,
        deadline: Instant,
        request: impl FnOnce(*mut rd_kafka_AdminOptions_t, *mut rd_kafka_queue_t),
    ) -> Result<Owned<rd_kafka_event_t>, Fault> {
        let (timeout, wait) = match (self.role, millis_until(deadline)) {
            (Role::Groups, left) => (LONGEST_REQUEST_MS, left),
            // A little longer, to hear librdkafka's reason.
            (_, left) => (left, left + 1000),
        };
        let mut why = ErrorBuffer::new();
        // SAFETY: each object is new and paired with its destructor. librdkafka copies the options,
        // and drops an answer whose queue has gone.
        unsafe {
            let queue = Owned::of(rd_kafka_queue_new(self.get()), rd_kafka_queue_destroy);
            let any = rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY;
            let options = Owned::of(rd_kafka_AdminOptions_new(self.get(), any), rd_kafka_AdminOptions_destroy);
            let set_timeouts = [rd_kafka_AdminOptions_set_request_timeout, rd_kafka_AdminOptions_set_operation_timeout];
            for set_timeout in set_timeouts {
                Fault::check(set_timeout(options.get(), timeout, why.buffer(), ErrorBuffer::SIZE))?;
            }
            request(options.get(), queue.get());
            let answer = Owned::new(rd_kafka_queue_poll(queue.get(), wait), rd_kafka_event_destroy)
                .ok_or_else(|| Fault::not_yet("no broker answered"))?;
            Fault::check_explained(rd_kafka_event_error(answer.get()), rd_kafka_event_error_string(answer.get()))?;
            Ok(answer)
        }
    }
}

type Listed = (String, Result<u32, Fault>);

/// The deadline for one attempt. A request to a dead broker waits until it times out, so early attempts get little
/// time. Later ones get more, in case the broker is only slow.
pub fn attempt_deadline(started: Instant, deadline: Instant) -> Instant {
    deadline.min(Instant::now() + (started.elapsed() / 2).max(Duration::from_secs(2)))
}

/// The result of a request about one thing.
pub fn only<T: Copy>(results: &[T]) -> Result<T, Fault> {
    results.first().copied().ok_or_else(|| Fault::not_yet("the broker's answer was empty"))
}
