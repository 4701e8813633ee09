use std::fmt;

use rillway_record::Partition;
use serde::{Deserialize, Serialize};
use uuid::Uuid;
use uuid::fmt::Hyphenated;

/// A worker's name. It is kept in its data folder, so a restart keeps it, and it passes `check_name`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, utoipa::ToSchema)]
pub struct WorkerId(pub String);

/// One registration of a worker. The cluster never gives out a number twice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Incarnation(pub u64);

/// One version of an application.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, utoipa::ToSchema,
)]
pub struct AppId(pub Uuid);

/// Numbers one ownership of a task. Each grant has a higher epoch than the last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Epoch(pub u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, utoipa::ToSchema)]
pub struct TaskId {
    pub app: AppId,
    /// An index into the layout's sub-topologies.
    pub sub_topology: u32,
    pub partition: Partition,
}

/// A transactional producer. It serves one application on one thread, and is never revived.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, utoipa::ToSchema)]
pub struct ProducerId {
    pub incarnation: Incarnation,
    /// Counts all producers of the incarnation.
    pub generation: u64,
}

impl ProducerId {
    pub fn transactional_id(self, cluster: Uuid) -> String {
        format!("rillway-{cluster}-{}-{}", self.incarnation.0, self.generation)
    }

    /// The cluster whose producer has this transactional id.
    pub fn cluster_of(transactional_id: &str) -> Option<Uuid> {
        transactional_id.strip_prefix("rillway-")?.get(..Hyphenated::LENGTH)?.parse().ok()
    }
}

impl fmt::Display for WorkerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Names one version of a Rust topology that is compiled into a worker.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct HeldTopology {
    pub application: String,
    pub version: String,
}
