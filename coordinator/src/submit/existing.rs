//! Whether topics that are there already keep what an application relies on.

use rillway_log::{Cleanup, TopicSettings};
use rillway_plan::{MIN_TOMBSTONE_RETENTION_MS, TopicLayout, TopicRole};

fn keeps_tombstones(settings: &TopicSettings) -> bool {
    let retention = settings.other.get("delete.retention.ms");
    retention.is_none_or(|millis| millis.parse::<i64>().is_ok_and(|millis| millis >= MIN_TOMBSTONE_RETENTION_MS))
}

/// Why an internal topic with these settings cannot be used, as the end of a sentence.
pub fn flaw(topic: &TopicLayout, settings: &TopicSettings) -> Option<String> {
    let is_changelog = matches!(topic.role, TopicRole::Changelog { .. });
    let is_unlimited =
        [settings.retention_ms, settings.retention_bytes].iter().all(|limit| limit.is_none_or(|n| n < 0));
    let keeps_all = match settings.cleanup {
        Some(Cleanup::Delete) | None if topic.role == TopicRole::Progress => true,
        Some(Cleanup::Compact) => is_changelog,
        Some(Cleanup::CompactAndDelete) => is_changelog && is_unlimited,
        Some(Cleanup::Delete) | None => is_unlimited,
    };
    let other_than = |name: &str, wanted: &str| settings.other.get(name).filter(|found| *found != wanted);
    let (what, remedy) = if !keeps_all {
        let policy = if is_changelog { "compact" } else { "delete" };
        let remedy = format!("cleanup.policy={policy}, retention.ms=-1 and retention.bytes=-1");
        ("settings that would lose records".into(), remedy)
    } else if is_changelog && !keeps_tombstones(settings) {
        ("settings that would lose deletions".into(), format!("delete.retention.ms={MIN_TOMBSTONE_RETENTION_MS}"))
    } else if !is_changelog && other_than("message.timestamp.type", "CreateTime").is_some() {
        ("settings that would lose event time".into(), "message.timestamp.type=CreateTime".into())
    } else if let Some((found, wanted)) = settings.replication.map(u32::from).zip(topic.options.replication)
        && found < wanted
    {
        (format!("a replication of {found}"), format!("the {wanted} that the topology asks for"))
    } else {
        let mut asked = topic.options.config.iter();
        let (name, wanted, found) = asked.find_map(|(name, wanted)| Some((name, wanted, other_than(name, wanted)?)))?;
        (format!("{name}={found}"), format!("{name}={wanted}, as the topology asks"))
    };
    Some(format!("exists with {what}; delete it, or set {remedy}"))
}
