//! Sentences about a plan's topics, which the text and the diagram of `explain` share.

use rillway_plan::{Layout, TopicLayout, TopicRole};

use super::output::{self};

/// What only `submit` can find out.
pub fn assumptions(layout: &Layout) -> Vec<String> {
    let matters = |topic: &&TopicLayout| {
        !topic.role.is_internal() && topic.partitions > 1 && layout.stores_beside(&topic.name).next().is_some()
    };
    let assumption = |TopicLayout { name, .. }: &TopicLayout| {
        format!(
            "This assumes that the keys of `{name}` lie where Java's producer puts them. If not, it is repartitioned."
        )
    };
    layout.topics.iter().filter(matters).map(assumption).collect()
}

pub fn purpose(role: &TopicRole) -> String {
    match role {
        TopicRole::Input { kind, .. } => format!("input, as a {}", output::spelling(kind).replace('_', " ")),
        TopicRole::Output => "output".into(),
        TopicRole::Through => "written and read again".into(),
        TopicRole::DeadLetter => "dead letters or late records".into(),
        TopicRole::Repartition { reason } => format!("repartition: {reason}"),
        TopicRole::Changelog { store } => format!("changelog of {store}"),
        TopicRole::Progress => "how far the tasks have read".into(),
    }
}
