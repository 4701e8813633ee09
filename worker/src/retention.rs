//! Looks up the retention of output topics. Kafka counts it from records' timestamps, so old output may vanish at once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::rt::task::spawn_blocking;
use parking_lot::Mutex;
use rillway_log::{Cleanup, Log, TopicSettings};

/// How long an answer, or a failure, stands before the log is asked again.
const REFRESH: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(2);

/// The retention of an application's output topics, as far as it has been looked up.
#[derive(Default)]
pub(crate) struct Retentions(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    topics: BTreeMap<Arc<str>, Answer>,
    is_asking: bool,
}

#[derive(Clone, Copy)]
struct Answer {
    /// The retention in milliseconds, or `None` until the log has answered once.
    retention: Option<i64>,
    ask_again_at: Instant,
}

impl Retentions {
    /// A topic's retention, if it is known. This never waits: the log is asked on another thread, about one topic at a
    /// time.
    pub fn of(&self, topic: &Arc<str>, log: &Arc<dyn Log>) -> Option<i64> {
        let mut known = self.0.lock();
        let answer = known.topics.get(topic).copied();
        let retention = answer.and_then(|answer| answer.retention);
        if !known.is_asking && answer.is_none_or(|answer| Instant::now() >= answer.ask_again_at) {
            known.is_asking = true;
            let (known, topic, log) = (self.0.clone(), topic.clone(), log.clone());
            spawn_blocking(move || {
                let found = log.topic_settings(&topic).ok().map(|settings| retention_by_timestamp(&settings));
                let ask_again_at = Instant::now() + if found.is_some() { REFRESH } else { RETRY };
                let mut known = known.lock();
                known.topics.insert(topic, Answer { retention: found.or(retention), ask_again_at });
                known.is_asking = false;
            });
        }
        retention
    }
}

fn retention_by_timestamp(settings: &TopicSettings) -> i64 {
    let broker_stamps = settings.other.get("message.timestamp.type").is_some_and(|kind| kind == "LogAppendTime");
    let deletes = settings.cleanup != Some(Cleanup::Compact) && !broker_stamps;
    settings.retention_ms.filter(|millis| deletes && *millis >= 0).unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_topic_that_deletes_by_records_own_timestamps_has_a_limit() {
        let hour = TopicSettings { retention_ms: Some(3_600_000), ..TopicSettings::default() };
        let stamped = [("message.timestamp.type".into(), "LogAppendTime".into())].into();
        for (settings, expected) in [
            (TopicSettings { cleanup: Some(Cleanup::Delete), ..hour.clone() }, 3_600_000),
            (TopicSettings { cleanup: Some(Cleanup::CompactAndDelete), ..hour.clone() }, 3_600_000),
            (TopicSettings { cleanup: Some(Cleanup::Compact), ..hour.clone() }, i64::MAX),
            (TopicSettings { other: stamped, ..hour.clone() }, i64::MAX),
            (TopicSettings { retention_ms: Some(-1), ..hour }, i64::MAX),
        ] {
            assert_eq!(retention_by_timestamp(&settings), expected, "{settings:?}");
        }
    }
}
