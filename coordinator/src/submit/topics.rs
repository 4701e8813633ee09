//! The topics and start offsets of a new version.

use std::collections::BTreeMap;
use std::panic::resume_unwind;
use std::thread;

use rillway_log::{Cleanup, Created, Log, LogError, TopicSettings, TopicSpec};
use rillway_plan::{Catalog, Layout, SourceKind, Start, TopicLayout, TopicRole};
use rillway_proto::admin::ApiError;
use rillway_proto::cluster::AppSpec;
use rillway_record::{Offset, TopicPartition};

use crate::node::log_failure;
use crate::offsets::{partitions_of, places_of};

const CREATIONS_AT_ONCE: usize = 8;
const UNLIMITED: Option<i64> = Some(-1);

/// The offsets at which a version starts. They are fixed now, so that `latest` means the moment of submission however
/// late a task first runs. `choose` is given each input with its source's `start`, and says where it begins, if not at
/// its start.
pub fn start_offsets(
    log: &dyn Log,
    layout: &Layout,
    choose: impl Fn(&TopicLayout, Start) -> Option<Start>,
) -> Result<BTreeMap<TopicPartition, Offset>, LogError> {
    let mut starts = BTreeMap::new();
    for topic in &layout.topics {
        let TopicRole::Input { start, kind: SourceKind::Stream | SourceKind::Table, .. } = topic.role else { continue };
        let places: Vec<_> = places_of(layout, topic).collect();
        let offsets: Vec<_> = match choose(topic, start) {
            None | Some(Start::Earliest) => continue,
            Some(Start::Latest) => log.bounds(&places)?.iter().map(|bounds| bounds.end).collect(),
            Some(Start::At(time)) => places.iter().map(|place| log.offset_at(place, time)).collect::<Result<_, _>>()?,
        };
        starts.extend(places.into_iter().zip(offsets));
    }
    Ok(starts)
}

/// The first offset that a version reads of each input, where that is not 0. For those that `go_on` it is `earlier`'s.
pub fn counted_from(
    log: &dyn Log,
    spec: &AppSpec,
    earlier: &BTreeMap<TopicPartition, Offset>,
    go_on: impl Fn(&str) -> bool,
) -> Result<BTreeMap<TopicPartition, Offset>, LogError> {
    let layout = spec.layout();
    let inputs = layout.topics.iter().filter(|it| matches!(it.role, TopicRole::Input { .. }) && !go_on(&it.name));
    let places: Vec<_> = inputs.flat_map(|topic| places_of(layout, topic)).collect();
    let starts = log.bounds(&places)?.into_iter().map(|bounds| bounds.start);
    let mut first: BTreeMap<_, _> = places.into_iter().zip(starts).chain(spec.start_offsets.clone()).collect();
    first.retain(|place, offset| !go_on(&place.topic) && offset.0 > 0);
    first.extend(earlier.clone().into_iter().filter(|(place, _)| go_on(&place.topic)));
    Ok(first)
}

pub fn input_ids(log: &dyn Log, layout: &Layout) -> Result<BTreeMap<String, u128>, LogError> {
    let inputs = layout.topics.iter().filter(|topic| matches!(topic.role, TopicRole::Input { .. }));
    inputs.map(|topic| Ok((topic.name.clone(), log.topic_shape(&topic.name)?.id))).collect()
}

/// Creates the layout's topics that `catalog` lacks, and gives their names. After a failure, it deletes them again.
pub fn create_missing(log: &dyn Log, layout: &Layout, catalog: &Catalog) -> Result<Vec<String>, ApiError> {
    let missing: Vec<_> = layout.topics.iter().filter(|topic| !catalog.contains_key(&topic.name)).collect();
    let create = |topic: &TopicLayout| {
        let (name, partitions) = (topic.name.clone(), partitions_of(layout, topic));
        log.create_topic(&TopicSpec { name, partitions, settings: settings(layout, topic) })
    };
    let (mut created, mut failure) = (Vec::new(), None);
    for batch in missing.chunks(CREATIONS_AT_ONCE) {
        thread::scope(|scope| {
            let attempts: Vec<_> = batch.iter().map(|topic| (&topic.name, scope.spawn(|| create(topic)))).collect();
            for (name, attempt) in attempts {
                match attempt.join().unwrap_or_else(|panic| resume_unwind(panic)) {
                    Ok(Created::New) => created.push(name.clone()),
                    Ok(Created::AlreadyThere) => {}
                    Err(error) => _ = failure.get_or_insert(error),
                }
            }
        });
        if let Some(error) = failure {
            let mut error = log_failure(error);
            if let Some(stuck) = created.iter().position(|topic| log.delete_topic(topic).is_err()) {
                error.message += &format!("; these empty topics remain: {}", created[stuck..].join(", "));
            }
            return Err(error);
        }
    }
    Ok(created)
}

fn settings(layout: &Layout, topic: &TopicLayout) -> TopicSettings {
    let internal = |cleanup, extra: &[(&str, &str)]| {
        // Only closed segments are compacted or deleted.
        let common = [("message.timestamp.type", "CreateTime"), ("segment.bytes", "67108864")];
        let mut other: BTreeMap<_, _> =
            common.iter().chain(extra).map(|(name, value)| (name.to_string(), value.to_string())).collect();
        other.extend(topic.options.config.clone());
        TopicSettings {
            cleanup: Some(cleanup),
            retention_ms: UNLIMITED,
            retention_bytes: UNLIMITED,
            replication: topic.options.replication.and_then(|count| count.try_into().ok()),
            other,
        }
    };
    match &topic.role {
        TopicRole::Repartition { .. } => internal(Cleanup::Delete, &[]),
        TopicRole::Progress => {
            TopicSettings { retention_ms: Some(3_600_000), ..internal(Cleanup::Delete, &[("segment.ms", "3600000")]) }
        }
        // Expired rows leave as tombstones. Workers rebuild a store that has been behind for longer than those last.
        TopicRole::Changelog { .. } => internal(Cleanup::Compact, &[("delete.retention.ms", "86400000")]),
        // Retention would delete the rows that seldom change.
        _ if topic.options.is_compacted() => {
            TopicSettings { cleanup: Some(Cleanup::Compact), ..TopicSettings::default() }
        }
        _ => {
            // Retention goes by record timestamps, so results about last year would vanish in minutes.
            let is_timed = layout.topics.iter().any(|topic| matches!(topic.role, TopicRole::Input { timed: true, .. }));
            TopicSettings { retention_ms: UNLIMITED.filter(|_| is_timed), ..TopicSettings::default() }
        }
    }
}
