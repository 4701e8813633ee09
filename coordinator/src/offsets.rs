//! An application's partitions, and the offsets that the log has for them.

use std::collections::BTreeMap;
use std::sync::Arc;

use rillway_log::{Committed, Log, LogError};
use rillway_plan::{Layout, TopicLayout};
use rillway_record::{Offset, Partition, TopicPartition};

pub type Commits = BTreeMap<TopicPartition, Committed>;
pub type Offsets = BTreeMap<TopicPartition, Offset>;

/// The partition count that the plan was made for.
pub fn partitions_of(layout: &Layout, topic: &TopicLayout) -> u32 {
    layout.catalog.get(&topic.name).copied().filter(|_| !topic.role.is_internal()).unwrap_or(topic.partitions)
}

pub fn places_of(layout: &Layout, topic: &TopicLayout) -> impl Iterator<Item = TopicPartition> + use<> {
    let name: Arc<str> = topic.name.as_str().into();
    (0..partitions_of(layout, topic)).map(move |partition| TopicPartition::new(name.clone(), Partition(partition)))
}

/// The partitions for which the application commits offsets.
pub fn input_places(layout: &Layout) -> Vec<TopicPartition> {
    layout.topics.iter().filter(|topic| layout.reads(&topic.name)).flat_map(|topic| places_of(layout, topic)).collect()
}

/// The partitions that the application writes for itself to read.
pub fn places_between(layout: &Layout) -> Vec<TopicPartition> {
    layout.topics_between().flat_map(|topic| places_of(layout, topic)).collect()
}

/// Leaves out the partitions for which the group has committed nothing.
pub fn committed(log: &dyn Log, group: &str, places: Vec<TopicPartition>) -> Result<Commits, LogError> {
    let committed = log.committed(group, &places)?;
    Ok(places.into_iter().zip(committed).filter_map(|(place, at)| Some((place, at?))).collect())
}

pub fn ends(log: &dyn Log, places: Vec<TopicPartition>) -> Result<Offsets, LogError> {
    let ends = log.bounds(&places)?.into_iter().map(|bounds| bounds.end);
    Ok(places.into_iter().zip(ends).collect())
}
