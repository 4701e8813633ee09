//! Stores that were cleared, and are being filled again from their inputs.

use std::collections::{BTreeMap, BTreeSet};

use rillway_proto::AppId;
use rillway_record::{Offset, TopicPartition};
use serde::{Deserialize, Serialize};

use super::{App, Cluster};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Refill {
    /// The version that began with these stores empty.
    pub version: u32,
    pub stores: BTreeSet<String>,
    /// How far the versions before it had read.
    pub offsets: BTreeMap<TopicPartition, Offset>,
}

impl Cluster {
    pub fn is_refilling(&self, app: &App, store: &str) -> bool {
        self.refills.get(&app.spec.life).is_some_and(|refill| refill.stores.contains(store))
    }

    /// Records a refill. Only the first for each version counts, as the offsets may have been rewound since.
    pub(super) fn begin_refill(&mut self, life: AppId, refill: Refill) {
        if self.refills.get(&life).is_none_or(|known| known.version < refill.version) {
            self.refills.insert(life, refill);
        }
    }

    pub(super) fn end_refill(&mut self, life: AppId, version: u32) {
        self.refills.retain(|of, refill| (*of, refill.version) != (life, version));
    }
}
