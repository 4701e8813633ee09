use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use super::observations::{MAX_TOPICS, Observation};

/// Notes the first few topics that a sink computes, so that its output can be found.
#[derive(Clone, Default)]
pub(crate) struct TopicWatch {
    shared: Arc<Mutex<BTreeSet<String>>>,
    /// What this clone has noted, so that a known topic takes no lock.
    own: BTreeSet<String>,
}

impl TopicWatch {
    pub fn note(&mut self, topic: &str) {
        if self.own.len() < MAX_TOPICS && !self.own.contains(topic) {
            self.own.insert(topic.into());
            if let Some(mut shared) = self.shared.lock().ok().filter(|shared| shared.len() < MAX_TOPICS) {
                shared.insert(topic.into());
            }
        }
    }

    pub(super) fn observation(&self) -> Observation {
        Observation::Topics(self.shared.lock().map(|shared| shared.clone()).unwrap_or_default())
    }
}
