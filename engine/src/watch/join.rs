//! Watches a join until its first match. Sides that spell their keys differently never have one.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use rillway_record::Value;

use super::observations::Observation;

/// Notes whether a join has ever matched. Clones share it. A `side` is 0 for the left and 1 for the right.
#[derive(Clone)]
pub(crate) struct JoinWatch(Arc<Shared>);

struct Shared {
    /// The pipeline that has the join.
    place: String,
    has_matched: AtomicBool,
    keys: [OnceLock<String>; 2],
}

impl JoinWatch {
    pub(super) fn new(place: String) -> Self {
        Self(Arc::new(Shared { place, has_matched: false.into(), keys: Default::default() }))
    }

    /// Notes that a record of one side has looked for partners by this key.
    #[inline]
    pub fn observe(&self, side: usize, key: &Value, matched: bool) {
        if self.0.has_matched.load(Relaxed) {
            return;
        }
        if matched {
            self.0.has_matched.store(true, Relaxed);
        } else if !key.is_null() {
            self.0.keys[side].get_or_init(|| key.describe());
        }
    }

    /// Takes a key of a table from its store, since no record of it may have come since the task started.
    /// Call it only before a commit, as each try on an empty store reads the disk.
    pub fn sample(&self, side: usize, any_key: impl FnOnce() -> Option<Value>) {
        if !self.0.has_matched.load(Relaxed) && self.0.keys[side].get().is_none() {
            self.observe(side, &any_key().unwrap_or_default(), false);
        }
    }

    pub(super) fn observation(&self) -> Observation {
        if self.0.has_matched.load(Relaxed) {
            return Observation::Found;
        }
        Observation::Unmatched {
            place: self.0.place.clone(),
            keys: self.0.keys.each_ref().map(|key| key.get().cloned()),
        }
    }
}
