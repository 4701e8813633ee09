//! Kafka, through librdkafka's C API: the Rust wrapper allocates for each record, and takes 100 ms over every commit.
//!
//! [`KafkaLog`] makes admin requests on one shared `client`, and retries transient errors until a deadline. Each
//! `consumer` and `producer` has a client of its own, unless it is idle. `fault` classifies every error, and `native` owns what librdkafka
//! allocates.

mod abandonable;
mod borrowed;
mod client;
mod config;
mod consumer;
mod deadlock;
mod fault;
mod fetch_size;
mod fetcher;
mod groups;
mod health;
mod message;
mod native;
mod oauth;
mod offsets;
#[cfg(test)]
mod outage_tests;
mod partition_reader;
mod producer;
mod resting;
mod send_offsets;
mod topic_writer;
mod topics;
mod watcher;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rillway_record::{Offset, Partition, TopicPartition, check_topic};

use self::client::{Client, Cluster, Role, attempt_deadline};
pub use self::config::KafkaConfig;
use self::consumer::KafkaConsumer;
use self::fault::{Fault, Kind, allow};
use self::groups::Groups;
use self::producer::KafkaProducer;
use self::resting::RestingProducer;
use crate::single_use::SingleUse;
use crate::{
    Bounds, Committed, Consumer, ConsumerOptions, Created, Log, LogError, Producer, ProducerOptions, TopicSettings,
    TopicShape, TopicSpec, Transaction, rules,
};

const ADMIN_NAME: &str = "rillway-admin";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// How long a call keeps trying. It outlasts the election that follows a broker's death.
const TIMEOUT: Duration = Duration::from_secs(30);

const KAFKAS_OWN_TOPICS: [&str; 3] = ["__consumer_offsets", "__transaction_state", "__share_group_state"];

fn deadline() -> Instant {
    Instant::now() + TIMEOUT
}

/// A Kafka cluster. Clones share their admin clients.
#[derive(Clone)]
pub struct KafkaLog {
    cluster: Arc<Cluster>,
    admin: Arc<Mutex<Arc<Client>>>,
    groups: Arc<Groups>,
    watcher: watcher::SharedWatcher,
}

impl KafkaLog {
    /// Returns when one of `brokers`, a list of `host:port` with commas, has answered.
    pub fn connect(brokers: &str, config: &KafkaConfig) -> Result<Self, LogError> {
        if brokers.split(',').all(|broker| broker.trim().is_empty()) {
            return Err(LogError::Refused("no Kafka broker was given; expected host:port".into()));
        }
        let cluster = Arc::new(Cluster::new(brokers, config));
        let admin = Client::new(&cluster, Role::Admin, ADMIN_NAME, &[])?;
        admin.reach(Instant::now() + CONNECT_TIMEOUT).map_err(|_| {
            let cause = admin.health.connection_error();
            let cause = cause.as_deref().unwrap_or("no answer; check the address, and `security.protocol`");
            LogError::Unavailable(format!("cannot reach Kafka at {brokers}: {cause}"))
        })?;
        Ok(Self {
            groups: Arc::new(Groups::new(cluster.clone())),
            cluster,
            admin: Arc::new(Mutex::new(admin.into())),
            watcher: Default::default(),
        })
    }

    /// The shared client. One whose certificates are outdated is replaced, as soon as the new ones can be used.
    fn admin(&self) -> Arc<Client> {
        let mut admin = self.admin.lock();
        if admin.health.is_outdated()
            && let Ok(fresh) = Client::new(&self.cluster, Role::Admin, ADMIN_NAME, &[])
        {
            *admin = fresh.into();
        }
        admin.clone()
    }

    fn retry<T>(&self, mut attempt: impl FnMut(&Client, Instant) -> Result<T, Fault>) -> Result<T, Fault> {
        let (started, deadline) = (Instant::now(), deadline());
        self.admin().retry(deadline, || attempt(&self.admin(), attempt_deadline(started, deadline)))
    }

    /// Retries a request to the leaders of `places`. It refreshes their topics' metadata first, as librdkafka would ask
    /// a former leader again and again.
    fn retry_at_leaders<'a, T>(
        &self,
        places: impl Iterator<Item = &'a TopicPartition>,
        mut attempt: impl FnMut(&Client, Instant) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let names: BTreeSet<_> = places.map(|place| &place.topic).collect();
        let mut repeated = false;
        self.retry(|admin, deadline| {
            if std::mem::replace(&mut repeated, true) {
                names.iter().try_for_each(|topic| topics::shape(admin, topic, deadline).map(drop))?;
            }
            attempt(admin, deadline)
        })
    }

    /// Checks that the partitions exist. A request about a missing one would wait for its leader until it timed out.
    fn check_places<'a>(&self, places: impl IntoIterator<Item = &'a TopicPartition>) -> Result<(), LogError> {
        let mut highest = BTreeMap::new();
        for place in places {
            highest.entry(&place.topic).and_modify(|known| *known = place.max(*known)).or_insert(place);
        }
        highest.into_values().try_for_each(|place| {
            let shape = self.retry(|admin, deadline| topics::shape(admin, &place.topic, deadline));
            let shape = shape.map_err(|fault| fault.topic_error("look up", &place.topic))?;
            if place.partition.0 < shape.partitions { Ok(()) } else { Err(rules::no_such_partition(place)) }
        })
    }

    fn list_offsets(&self, places: &[TopicPartition], time: i64) -> Result<Vec<Offset>, LogError> {
        self.retry_at_leaders(places.iter(), |admin, deadline| offsets::list(admin, places, time, deadline))
            .map_err(|fault| fault.error("look up offsets"))
    }

    /// Refuses a group that has members. Kafka takes a transaction's offsets from outside a group even then, so two
    /// programs would overwrite each other's progress unnoticed.
    fn check_group_is_free(&self, group: &str) -> Result<(), LogError> {
        match self.groups.has_members(group, deadline()) {
            Ok(false) => Ok(()),
            Ok(true) => Err(LogError::Refused(format!(
                "another program is consuming as group `{group}`; stop it, or give the application another name"
            ))),
            Err(fault) => Err(fault.error(format_args!("look up group `{group}`"))),
        }
    }
}

impl Log for KafkaLog {
    fn topics(&self) -> Result<BTreeMap<String, u32>, LogError> {
        let mut topics = self.admin().all_topics(deadline()).map_err(|fault| fault.error("list topics"))?;
        topics.retain(|name, _| !KAFKAS_OWN_TOPICS.contains(&name.as_str()));
        Ok(topics)
    }

    fn reach(&self) -> Result<(), LogError> {
        let admin = self.admin();
        admin.reach(Instant::now() + CONNECT_TIMEOUT).map_err(|_| {
            let cause = admin.health.connection_error();
            LogError::Unavailable(cause.unwrap_or_else(|| format!("no answer for {CONNECT_TIMEOUT:?}")))
        })
    }

    fn create_topic(&self, spec: &TopicSpec) -> Result<Created, LogError> {
        rules::check_spec(spec)?;
        let failed = |fault: Fault| fault.error(format_args!("create topic `{}`", spec.name));
        // No short attempts here: a repeat would take its own topic for someone else's.
        let deadline = deadline();
        let created = match self.admin().retry(deadline, || topics::create(&self.admin(), spec, deadline)) {
            Ok(()) => Created::New,
            Err(fault) if fault.kind() == Kind::TopicExists => Created::AlreadyThere,
            Err(fault) => return Err(failed(fault)),
        };
        // Only a partition's leader tells its end, so this waits until each has one.
        self.retry(|admin, deadline| {
            let shape = topics::shape(admin, &spec.name, deadline).map_err(Fault::passing_if_missing)?;
            let place = |partition| TopicPartition::new(spec.name.as_str(), Partition(partition));
            offsets::list(admin, &(0..shape.partitions).map(place).collect::<Vec<_>>(), offsets::LATEST, deadline)
        })
        .map_err(failed)?;
        Ok(created)
    }

    fn topic_shape(&self, topic: &str) -> Result<TopicShape, LogError> {
        let shape = self.retry(|admin, deadline| topics::shape(admin, topic, deadline));
        let topics::Shape { partitions, id, .. } = shape.map_err(|fault| fault.topic_error("look up", topic))?;
        Ok(TopicShape { partitions, id })
    }

    fn topic_settings(&self, topic: &str) -> Result<TopicSettings, LogError> {
        self.retry(|admin, deadline| topics::settings(admin, topic, deadline))
            .map_err(|fault| fault.topic_error("read the settings of", topic))
    }

    fn delete_topic(&self, topic: &str) -> Result<(), LogError> {
        if check_topic(topic).is_err() {
            return Ok(());
        }
        let failed = |fault: Fault| fault.topic_error("delete", topic);
        allow(Kind::NoTopic, self.retry(|admin, deadline| topics::delete(admin, topic, deadline))).map_err(failed)?;
        let gone = self.retry(|admin, deadline| {
            topics::shape(admin, topic, deadline).and(Err(Fault::not_yet("the brokers still list it")))
        });
        allow(Kind::NoTopic, gone).map_err(failed)
    }

    fn bounds(&self, places: &[TopicPartition]) -> Result<Vec<Bounds>, LogError> {
        if places.is_empty() {
            return Ok(Vec::new());
        }
        self.check_places(places)?;
        let starts = self.list_offsets(places, offsets::EARLIEST)?;
        let ends = self.list_offsets(places, offsets::LATEST)?;
        Ok(starts.into_iter().zip(ends).map(|(start, end)| Bounds { start, end }).collect())
    }

    fn offset_at(&self, place: &TopicPartition, timestamp: i64) -> Result<Offset, LogError> {
        let places = std::slice::from_ref(place);
        self.check_places(places)?;
        // The end is read first, so that a record which arrives between the two is not passed over.
        let end = self.list_offsets(places, offsets::LATEST)?[0];
        let found = self.list_offsets(places, if timestamp < 0 { offsets::EARLIEST } else { timestamp })?[0];
        Ok(if found.0 < 0 { end } else { found })
    }

    fn delete_before(&self, offsets: &[(TopicPartition, Offset)]) -> Result<(), LogError> {
        let mut highest = BTreeMap::new();
        for (place, offset) in offsets {
            rules::check_offset(place, *offset)?;
            highest.entry(place).and_modify(|known| *known = *offset.max(known)).or_insert(*offset);
        }
        if highest.is_empty() {
            return Ok(());
        }
        self.check_places(highest.keys().copied())?;
        let refusal = self.retry_at_leaders(highest.keys().copied(), |admin, deadline| {
            for entry in offsets::delete_before(admin, &highest, deadline)? {
                match Fault::check(entry.code) {
                    Ok(()) => {}
                    Err(fault) if fault.kind() == Kind::Passing => return Err(fault),
                    Err(fault) => {
                        let asked = highest.get(&entry.place).copied().unwrap_or_default();
                        return Ok(Some(fault.offset_error("trim", &entry.place, asked)));
                    }
                }
            }
            Ok(None)
        });
        refusal.map_err(|fault| fault.error("delete records"))?.map_or(Ok(()), Err)
    }

    fn committed(&self, group: &str, places: &[TopicPartition]) -> Result<Vec<Option<Committed>>, LogError> {
        if places.is_empty() {
            return Ok(Vec::new());
        }
        self.groups
            .committed(group, places, deadline())
            .map_err(|fault| fault.error(format_args!("read the offsets of group `{group}`")))
    }

    fn delete_group(&self, group: &str) -> Result<(), LogError> {
        self.groups.delete(group, deadline()).map_err(|fault| fault.error(format_args!("delete group `{group}`")))
    }

    fn consumer(&self, options: ConsumerOptions) -> Result<Box<dyn Consumer>, LogError> {
        Ok(Box::new(KafkaConsumer::new(&self.cluster, self.watcher.clone(), options)?))
    }

    fn producer(&self, options: ProducerOptions) -> Result<Box<dyn Producer>, LogError> {
        if let Some(transaction) = &options.transaction {
            self.check_group_is_free(&transaction.group)?;
        }
        Ok(SingleUse::boxed(RestingProducer::new(&self.cluster, options)?))
    }

    /// Fences by taking the id over, which bumps its epoch and ends its transaction. Only success counts: the old
    /// producer can undo a fence that stopped halfway.
    fn fence(&self, transactional_id: &str) -> Result<(), LogError> {
        if crate::fault_points::is_set("no-fencing") {
            return Ok(());
        }
        let transaction = Transaction { id: transactional_id.into(), group: String::new(), timeout: TIMEOUT };
        let options = ProducerOptions { name: "rillway-fence".into(), transaction: Some(transaction), buffer_bytes: 0 };
        match KafkaProducer::new(&self.cluster, &options) {
            // Another fencer overtook this one, and may itself not finish.
            Err(LogError::Fenced(cause)) => Err(LogError::Unavailable(cause)),
            outcome => outcome.map(drop),
        }
    }
}

impl fmt::Debug for KafkaLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KafkaLog").field("brokers", &self.cluster.brokers).finish_non_exhaustive()
    }
}
