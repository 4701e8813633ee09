//! The admin routes that list, create, describe and write to topics.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use actix_web::web::{Data, Json, Path};
use rillway_log::{Cleanup, Created, Log, ProducerOptions, TopicSettings, TopicSpec};
use rillway_plan::{Catalog, SinkTopic, TopicRole};
use rillway_proto::access::Caller;
use rillway_proto::admin::{
    ApiError, ErrorKind, MAX_BODY_BYTES, MAX_PARTITIONS, MAX_PRODUCE_RECORDS, NewTopic, PartitionBounds, Produce,
    Produced, TopicCreated, TopicDescription,
};
use rillway_record::{Formats, MAX_RECORD_BYTES, Outbox, Partition, Route, TopicPartition, check_topic, did_you_mean};
use rillway_schema::Columns;

use super::{Answer, refuse};
use crate::cluster::App;
use crate::node::{Node, log_failure};

/// A counter that spreads records without a key over the partitions, across requests.
static SPREAD: AtomicU32 = AtomicU32::new(0);

pub async fn list(node: Data<Node>, caller: Caller) -> Answer<Catalog> {
    Ok(Json(node.catalog().await?.into_iter().filter(|(name, _)| caller.has_topic(name)).collect()))
}

pub async fn create(node: Data<Node>, caller: Caller, Json(topic): Json<NewTopic>) -> Answer<TopicCreated> {
    let NewTopic { name, partitions, compact, retention_ms, replication } = topic;
    caller.require_topic(&name)?;
    check_topic(&name).map_err(|error| refuse(ErrorKind::Invalid, error))?;
    if !(1..=MAX_PARTITIONS).contains(&partitions) {
        let message = format!("a topic has from 1 to {MAX_PARTITIONS} partitions, not {partitions}");
        return Err(refuse(ErrorKind::Invalid, message));
    } else if retention_ms.is_some_and(|retention| retention < -1) || replication == Some(0) {
        return Err(refuse(ErrorKind::Invalid, "`retention_ms` must be -1 or more, and `replication` 1 or more"));
    }
    let cleanup = compact.then_some(if retention_ms.is_some() { Cleanup::CompactAndDelete } else { Cleanup::Compact });
    let settings = TopicSettings { cleanup, retention_ms, replication, ..TopicSettings::default() };
    let spec = TopicSpec { name, partitions, settings };
    let name = spec.name.clone();
    let is_missing = !node.catalog().await?.contains_key(&name);
    if is_missing && node.on_log(move |log| log.create_topic(&spec).map_err(log_failure)).await? == Created::New {
        return Ok(Json(TopicCreated { created: true }));
    }
    let actual = places(&node, &caller, &name).await?.len();
    if actual != partitions as usize {
        let message = format!("topic `{name}` exists with {actual} partitions, not {partitions}");
        return Err(refuse(ErrorKind::Conflict, message));
    }
    Ok(Json(TopicCreated { created: false }))
}

pub async fn describe(node: Data<Node>, caller: Caller, name: Path<String>) -> Answer<TopicDescription> {
    let name = name.into_inner();
    let formats = formats(&node, &name);
    let places = places(&node, &caller, &name).await?;
    let describe = move |log: &dyn Log| {
        let bounds = log.bounds(&places).map_err(log_failure)?;
        let partitions = (0..).zip(bounds);
        let partitions =
            partitions.map(|(n, at)| PartitionBounds { partition: Partition(n), start: at.start, end: at.end });
        Ok(TopicDescription { name, partitions: partitions.collect(), formats })
    };
    Ok(Json(node.on_log(describe).await?))
}

/// The formats in which an application writes the topic, or else reads it.
pub fn formats(node: &Node, topic: &str) -> Option<Formats> {
    declared_formats(node, topic).or_else(|| formats_of_computed(node, topic))
}

fn formats_of_computed(node: &Node, topic: &str) -> Option<Formats> {
    let found = node.lead(|leader, cluster, now| {
        cluster.applications().find_map(|app| {
            let mut sinks = app.spec.plan.current()?.nodes().filter_map(|node| node.step.sink());
            let sink = sinks.find(|sink| matches!(sink.topic, SinkTopic::Computed(_)))?;
            let computed = leader.app_live(cluster, app, now).computed_topics;
            computed.iter().any(|name| name == topic).then(|| sink.formats.clone())
        })
    });
    found.ok().flatten()
}

fn declared_formats(node: &Node, topic: &str) -> Option<Formats> {
    let cluster = node.raft.cluster();
    let uses = cluster.applications().filter_map(|app| {
        let used = app.spec.layout().topic(topic)?;
        let formats = used.formats.as_ref()?;
        // A script may declare only some of the columns, so any other reader knows more.
        let is_partial = Columns::of(&formats.value).is_some();
        Some(((matches!(used.role, TopicRole::Input { .. }), is_partial, app.name()), formats))
    });
    uses.min_by_key(|(rank, _)| *rank).map(|(_, formats)| formats.clone())
}

pub async fn produce(
    node: Data<Node>,
    caller: Caller,
    name: Path<String>,
    Json(batch): Json<Produce>,
) -> Answer<Produced> {
    let topic: Arc<str> = name.into_inner().into();
    if batch.records.len() > MAX_PRODUCE_RECORDS {
        return Err(refuse(
            ErrorKind::TooLarge,
            format_args!("a batch may hold at most {MAX_PRODUCE_RECORDS} records"),
        ));
    }
    let is_internal = |app: &&App| app.spec.layout().topic(&topic).is_some_and(|t| t.role.is_internal());
    if let Some(app) = node.raft.cluster().apps.values().find(is_internal) {
        let message =
            format!("topic `{topic}` is internal to application `{}`, and only it may write there", app.name());
        return Err(refuse(ErrorKind::Conflict, message));
    }
    places(&node, &caller, &topic).await?;
    let write = move |log: &dyn Log| {
        let outbox = outbox(log, &topic, &batch)?;
        let options =
            ProducerOptions { name: "rillway-produce".into(), transaction: None, buffer_bytes: MAX_BODY_BYTES };
        let mut producer = log.producer(options).map_err(log_failure)?;
        producer.send(&outbox).and_then(|()| producer.flush()).map_err(|error| {
            let error = log_failure(error);
            ApiError { message: format!("{error}; some of the records may have been written"), ..error }
        })?;
        Ok(Produced { records: outbox.len() as u64 })
    };
    Ok(Json(node.on_log(write).await?))
}

/// Turns a request into records to send. It checks every one first, so that a bad one writes nothing.
fn outbox(log: &dyn Log, topic: &Arc<str>, batch: &Produce) -> Result<Outbox, ApiError> {
    let needs_keys = batch.records.iter().any(|record| record.key.is_none())
        && log.topic_settings(topic).map_err(log_failure)?.cleanup.is_some_and(|cleanup| cleanup != Cleanup::Delete);
    let spread = SPREAD.fetch_add(batch.records.len() as u32, Ordering::Relaxed);
    let mut outbox = Outbox::default();
    for (index, record) in (0..).zip(&batch.records) {
        record.with_raw(|raw| {
            let (kind, problem) = if raw.size() > MAX_RECORD_BYTES {
                (ErrorKind::TooLarge, format!("takes {} bytes, and the limit is {MAX_RECORD_BYTES}", raw.size()))
            } else if raw.timestamp < 0 {
                (ErrorKind::Invalid, "has a timestamp before 1970".to_owned())
            } else if needs_keys && raw.key.is_none() {
                (ErrorKind::Invalid, format!("has no key, which the compacted topic `{topic}` needs"))
            } else {
                outbox.push(topic, Route::by_key(raw.key, spread.wrapping_add(index)), raw);
                return Ok(());
            };
            Err(ApiError::new(kind, format_args!("record {} of the batch {problem}", index + 1)))
        })?;
    }
    Ok(outbox)
}

/// The partitions of a topic, or else an error that names the nearest topic.
pub async fn places(node: &Node, caller: &Caller, topic: &str) -> Result<Vec<TopicPartition>, ApiError> {
    check_topic(topic).map_err(|error| ApiError::new(ErrorKind::Invalid, error))?;
    let catalog = node.catalog().await?;
    let Some(partitions) = catalog.get(topic) else {
        let hint = did_you_mean(topic, catalog.keys().map(String::as_str).filter(|it| caller.has_topic(it)));
        return Err(ApiError::new(ErrorKind::NotFound, format_args!("topic `{topic}` does not exist{hint}")));
    };
    Ok((0..*partitions).map(|partition| TopicPartition::new(topic, Partition(partition))).collect())
}
