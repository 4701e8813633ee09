//! Admin requests about topics. Each is one attempt.

use std::collections::BTreeMap;
use std::time::Instant;

use rdkafka::bindings::*;

use super::borrowed::{array, text};
use super::client::{Client, only};
use super::fault::{Code, Fault};
use super::native::{ErrorBuffer, Owned, c_string};
use crate::{Cleanup, TopicSettings, TopicSpec};

const CLEANUP: &str = "cleanup.policy";
const RETENTION_MS: &str = "retention.ms";
const RETENTION_BYTES: &str = "retention.bytes";

pub struct Shape {
    pub id: u128,
    pub partitions: u32,
    pub replication: u16,
}

/// Brokers refuse records whose timestamps are far from their clock, since Kafka 4.0 by default, and a task
/// would stall on such a record's event time. These settings lift that limit: from Kafka 3.6 on, before it,
/// and where a broker lets nobody change it.
const TIMESTAMP_LIMITS: [&[&str]; 3] = [
    &["message.timestamp.after.max.ms", "message.timestamp.before.max.ms"],
    &["message.timestamp.difference.max.ms"],
    &[],
];

pub fn create(client: &Client, spec: &TopicSpec, deadline: Instant) -> Result<(), Fault> {
    let mut outcome = Ok(());
    for limits in TIMESTAMP_LIMITS {
        let mut settings: BTreeMap<_, _> = limits.iter().map(|name| (name.to_string(), i64::MAX.to_string())).collect();
        settings.extend(by_kafka_names(&spec.settings));
        outcome = create_with(client, spec, settings, deadline);
        if !outcome.as_ref().is_err_and(|fault| limits.iter().any(|name| fault.mentions(name))) {
            break;
        }
    }
    outcome
}

fn create_with(
    client: &Client,
    spec: &TopicSpec,
    settings: BTreeMap<String, String>,
    deadline: Instant,
) -> Result<(), Fault> {
    let name = c_string(&spec.name)?;
    let replication = spec.settings.replication.map_or(-1, i32::from);
    let mut why = ErrorBuffer::new();
    // SAFETY: librdkafka copies strings and the request; results are read while the answer lives.
    unsafe {
        let topic =
            rd_kafka_NewTopic_new(name.as_ptr(), spec.partitions as i32, replication, why.buffer(), ErrorBuffer::SIZE);
        let topic = Owned::new(topic, rd_kafka_NewTopic_destroy)
            .ok_or_else(|| Fault::new(Code::RD_KAFKA_RESP_ERR__INVALID_ARG, why.text()))?;
        for (name, value) in settings {
            let (name, value) = (c_string(&name)?, c_string(&value)?);
            Fault::check(rd_kafka_NewTopic_set_config(topic.get(), name.as_ptr(), value.as_ptr()))?;
        }
        let answer = client
            .ask(deadline, |options, queue| rd_kafka_CreateTopics(client.get(), &mut topic.get(), 1, options, queue))?;
        let result = only(array(rd_kafka_CreateTopics_result_topics, answer.get()))?;
        Fault::check_explained(rd_kafka_topic_result_error(result), rd_kafka_topic_result_error_string(result))
    }
}

pub fn delete(client: &Client, topic: &str, deadline: Instant) -> Result<(), Fault> {
    let name = c_string(topic)?;
    // SAFETY: as in `create`.
    unsafe {
        let topic = Owned::of(rd_kafka_DeleteTopic_new(name.as_ptr()), rd_kafka_DeleteTopic_destroy);
        let answer = client
            .ask(deadline, |options, queue| rd_kafka_DeleteTopics(client.get(), &mut topic.get(), 1, options, queue))?;
        let result = only(array(rd_kafka_DeleteTopics_result_topics, answer.get()))?;
        Fault::check_explained(rd_kafka_topic_result_error(result), rd_kafka_topic_result_error_string(result))
    }
}

/// Looks up a topic's id and size. It always asks a broker: the client's cache may predate a deletion.
pub fn shape(client: &Client, topic: &str, deadline: Instant) -> Result<Shape, Fault> {
    let name = c_string(topic)?;
    // SAFETY: as in `create`.
    unsafe {
        let names = rd_kafka_TopicCollection_of_topic_names(&mut name.as_ptr(), 1);
        let names = Owned::of(names, rd_kafka_TopicCollection_destroy);
        let answer = client
            .ask(deadline, |options, queue| rd_kafka_DescribeTopics(client.get(), names.get(), options, queue))?;
        let topic = only(array(rd_kafka_DescribeTopics_result_topics, answer.get()))?;
        Fault::check_borrowed(rd_kafka_TopicDescription_error(topic))?;
        let partitions = array(rd_kafka_TopicDescription_partitions, topic);
        let replicas = array(rd_kafka_TopicPartitionInfo_replicas, only(partitions)?);
        let id = rd_kafka_TopicDescription_topic_id(topic);
        let halves = [rd_kafka_Uuid_most_significant_bits(id), rd_kafka_Uuid_least_significant_bits(id)];
        let id = halves.into_iter().fold(0, |id: u128, half| id << 64 | u128::from(half as u64));
        Ok(Shape { id, partitions: partitions.len() as u32, replication: replicas.len() as u16 })
    }
}

pub fn settings(client: &Client, topic: &str, deadline: Instant) -> Result<TopicSettings, Fault> {
    let replication = shape(client, topic, deadline)?.replication;
    let name = c_string(topic)?;
    // SAFETY: as in `create`.
    let mut other: BTreeMap<String, String> = unsafe {
        let resource = rd_kafka_ConfigResource_new(rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC, name.as_ptr());
        let resource = Owned::new(resource, rd_kafka_ConfigResource_destroy)
            .ok_or_else(|| Fault::new(Code::RD_KAFKA_RESP_ERR__INVALID_ARG, "the name is empty"))?;
        let answer = client.ask(deadline, |options, queue| {
            rd_kafka_DescribeConfigs(client.get(), &mut resource.get(), 1, options, queue);
        })?;
        let found = only(array(rd_kafka_DescribeConfigs_result_resources, answer.get()))?;
        Fault::check_explained(rd_kafka_ConfigResource_error(found), rd_kafka_ConfigResource_error_string(found))
            .map_err(Fault::passing_if_missing)?;
        array(rd_kafka_ConfigResource_configs, found)
            .iter()
            .map(|&entry| {
                (text(rd_kafka_ConfigEntry_name(entry)).into(), text(rd_kafka_ConfigEntry_value(entry)).into())
            })
            .collect()
    };
    let cleanup = other.remove(CLEANUP).map(|policy| match (policy.contains("compact"), policy.contains("delete")) {
        (true, true) => Cleanup::CompactAndDelete,
        (true, false) => Cleanup::Compact,
        (false, _) => Cleanup::Delete,
    });
    let [retention_ms, retention_bytes] = [RETENTION_MS, RETENTION_BYTES].map(|name| other.remove(name)?.parse().ok());
    Ok(TopicSettings { cleanup, retention_ms, retention_bytes, replication: Some(replication), other })
}

fn by_kafka_names(settings: &TopicSettings) -> BTreeMap<String, String> {
    let cleanup = settings.cleanup.map(|cleanup| match cleanup {
        Cleanup::Delete => "delete",
        Cleanup::Compact => "compact",
        Cleanup::CompactAndDelete => "compact,delete",
    });
    let typed = [
        (CLEANUP, cleanup.map(String::from)),
        (RETENTION_MS, settings.retention_ms.map(|limit| limit.to_string())),
        (RETENTION_BYTES, settings.retention_bytes.map(|limit| limit.to_string())),
    ];
    let mut all = settings.other.clone();
    all.extend(typed.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
    all
}
