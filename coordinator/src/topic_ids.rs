//! Looks up the ids of the topics that an application writes for itself. An id tells a topic from a later one of its name.

use std::collections::BTreeMap;

use rillway_log::{Log, LogError, TopicShape};
use rillway_plan::edit::Switch;
use rillway_plan::{Layout, TopicLayout, TopicRole};
use rillway_proto::admin::ApiError;
use rillway_proto::cluster::AppSpec;

use crate::node::log_failure;

/// The id and size of topics, by name. A topic that does not exist is left out.
pub type Shapes = BTreeMap<String, TopicShape>;

pub fn own_topics(layout: &Layout) -> impl Iterator<Item = &TopicLayout> {
    layout.topics.iter().filter(|topic| topic.role.is_internal() || topic.role == TopicRole::Through)
}

pub fn shapes(log: &dyn Log, layout: &Layout) -> Result<Shapes, ApiError> {
    let mut shapes = Shapes::new();
    for topic in own_topics(layout) {
        match log.topic_shape(&topic.name) {
            Err(LogError::UnknownTopic(_)) => {}
            shape => _ = shapes.insert(topic.name.clone(), shape.map_err(log_failure)?),
        }
    }
    Ok(shapes)
}

/// The present ids of the internal and `through` topics.
pub fn ids(log: &dyn Log, layout: &Layout) -> Result<BTreeMap<String, u128>, ApiError> {
    Ok(shapes(log, layout)?.into_iter().map(|(name, shape)| (name, shape.id)).collect())
}

/// The ids for the version that follows `old`, once the switch has made its topics. Offsets that
/// go on belong to a topic as it was, even if it has been created again since.
pub fn ids_after(
    log: &dyn Log,
    old: &AppSpec,
    new: &Layout,
    switch: &Switch,
) -> Result<BTreeMap<String, u128>, ApiError> {
    let restarts = |name: &String| switch.delete_topics.contains(name) || switch.restart_inputs.contains(name);
    let kept = own_topics(new).filter(|topic| !restarts(&topic.name));
    let mut ids = ids(log, new)?;
    ids.extend(kept.filter_map(|topic| Some((topic.name.clone(), *old.topic_ids.get(&topic.name)?))));
    Ok(ids)
}
