//! Keeps a shadow's tasks behind the running version, by following the offsets that the latter commits.
//!
//! A shadow's output is held back, so a record that only the shadow had read would show in no version's output.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rillway_engine::runtime::quiet_time;
use rillway_log::Log;
use rillway_proto::cluster::AppSpec;
use rillway_record::{Offset, Partition, TopicPartition};

/// How often the offsets are read, and how often during a swap, which the running version's input waits for.
const INTERVAL: Duration = Duration::from_millis(50);
pub(crate) const SWAP_INTERVAL: Duration = Duration::from_millis(3);

/// An offset that has stood still for this long is no longer waited for, as the running version may be paused.
const STANDSTILL: Duration = Duration::from_secs(2);

/// How far a shadow may read an input.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub offset: Offset,
    /// The task is to take the limit for the input's end, and go on with its other inputs.
    pub is_final: bool,
    /// The time that has passed for the running version while the input was quiet at this offset.
    pub quiet_time: Option<i64>,
}

#[derive(Default)]
pub(crate) struct Trail {
    /// The running version's commits, each with the time when its offset was first seen.
    commits: Mutex<BTreeMap<TopicPartition, (Limit, Instant)>>,
    swaps: AtomicBool,
    thread: OnceLock<Thread>,
}

impl Trail {
    /// For a shadow with inputs to trail, starts the thread that reads the offsets. That ends when this is dropped.
    pub fn start(spec: &AppSpec, log: &Arc<dyn Log>) -> std::io::Result<Arc<Self>> {
        let (trail, layout) = (Arc::<Self>::default(), spec.layout());
        let topics = spec.shadow.iter().flat_map(|shadow| &shadow.trailed);
        let places = topics.flat_map(|topic| {
            (0..layout.catalog[topic]).map(move |number| TopicPartition::new(topic.as_str(), Partition(number)))
        });
        let (places, group): (Vec<_>, _) = (places.collect(), layout.settings.application.clone());
        if !places.is_empty() {
            let (own, log) = (Arc::downgrade(&trail), log.clone());
            let spawned =
                thread::Builder::new().name("trail".into()).spawn(move || follow(&own, &*log, &group, &places));
            _ = trail.thread.set(spawned?.thread().clone());
        }
        Ok(trail)
    }

    pub fn set_swaps(&self, swaps: bool) {
        if self.swaps.swap(swaps, Relaxed) != swaps {
            self.thread.get().inspect(|thread| thread.unpark());
        }
    }

    /// The limit on an input that a task has read up to `position`, if there is any.
    pub fn limit(&self, spec: &AppSpec, place: &TopicPartition, position: Offset) -> Option<Limit> {
        let (shadow, topic, swaps) = (spec.shadow.as_ref()?, &*place.topic, self.swaps.load(Relaxed));
        let here = |is_final| Limit { offset: position, is_final, quiet_time: None };
        if shadow.trailed.contains(topic) {
            let known = self.commits.lock().get(place).copied();
            let current =
                |(limit, since): (Limit, Instant)| Limit { is_final: swaps || since.elapsed() > STANDSTILL, ..limit };
            return Some(known.map_or(here(false), current));
        }
        // Of an input that is new, only stores need the history. The rest is left to the version that can show it.
        let is_new =
            !shadow.copied.contains(topic) && spec.layout().topic(topic).is_some_and(|it| !it.role.is_internal());
        (is_new && (swaps || !spec.layout().feeds_a_store(topic))).then(|| here(true))
    }
}

fn follow(trail: &Weak<Trail>, log: &dyn Log, group: &str, places: &[TopicPartition]) {
    loop {
        // The tasks' own consumers report an outage.
        let committed = log.committed(group, places).unwrap_or_default();
        let Some(trail) = trail.upgrade() else { return };
        let mut commits = trail.commits.lock();
        for (place, at) in places.iter().zip(committed) {
            let (offset, quiet_time) = at.map_or((Offset(0), None), |at| (at.offset, quiet_time(&at.metadata)));
            let since = commits.get(place).filter(|(known, _)| known.offset == offset).map(|(_, since)| *since);
            let limit = Limit { offset, is_final: false, quiet_time };
            commits.insert(place.clone(), (limit, since.unwrap_or_else(Instant::now)));
        }
        drop(commits);
        thread::park_timeout(if trail.swaps.load(Relaxed) { SWAP_INTERVAL } else { INTERVAL });
    }
}
