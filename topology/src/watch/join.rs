//! Watches a join until its first match. Sides that spell their keys differently never have one.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use rillway_record::Value;

use super::{Sighting, Watch};
use crate::graph::Builder;
use crate::runtime::Context;

/// Clones share it. A `side` is 0 for the left and 1 for the right.
#[derive(Clone)]
pub(crate) struct JoinWatch(Arc<Shared>);

struct Shared {
    /// The pipeline that has the join.
    place: String,
    has_matched: AtomicBool,
    keys: [OnceLock<String>; 2],
}

impl Builder {
    pub(crate) fn watch_join(&mut self) -> JoinWatch {
        let shared = Shared { place: self.label.clone(), has_matched: false.into(), keys: Default::default() };
        let watch = JoinWatch(Arc::new(shared));
        self.graph.watches.push(Watch::Join(watch.clone()));
        watch
    }
}

impl JoinWatch {
    /// A record of one side has looked for partners by this key.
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
    /// Only the end of a batch that precedes a commit does so, as each try on an empty store reads the disk.
    pub fn sample<'a>(&self, side: usize, cx: &mut Context<'a>, any_key: impl Fn(&mut Context<'a>) -> Option<Value>) {
        if cx.precedes_commit() && !self.0.has_matched.load(Relaxed) && self.0.keys[side].get().is_none() {
            self.observe(side, &any_key(cx).unwrap_or_default(), false);
        }
    }

    pub(super) fn sighting(&self) -> Sighting {
        if self.0.has_matched.load(Relaxed) {
            return Sighting::Found;
        }
        Sighting::Unmatched { place: self.0.place.clone(), keys: self.0.keys.each_ref().map(|key| key.get().cloned()) }
    }
}
