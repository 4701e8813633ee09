//! How servers of two releases work together during a rolling upgrade.
//!
//! A release has a [`FormatLevel`]. So has a cluster: it stays at the old release's until the leader
//! raises it, which needs every coordinator to be new. A worker runs only plans of its own level.
//!
//! To extend what is stored or sent, append a variant or add a field as [`rillway_record::envelope`]
//! describes. Then see to it that no server of an earlier level meets it:
//!
//! - Raft: the leader refuses to record it until the level is raised. A regular job skips applications
//!   whose spec `is_outdated`. Applying an older change must leave an added field at its default.
//! - To a worker: added fields are left out for an earlier one. Use a new variant only for an
//!   application that is not outdated.
//! - From a worker: use it only in the report of a task that it hosts, which no earlier leader gives it.

mod first;
mod stored_plan;

use std::fmt;

use rillway_plan::LogicalPlan;
use rillway_record::envelope::{self, Versioned};
use rillway_record::{Header, Offset, RawRecord, RecordBuffer, TopicPartition};
use serde::{Deserialize, Serialize};

pub use self::first::FirstLayout;
pub use self::stored_plan::StoredPlan;
use crate::ids::HeldTopology;

/// Takes a [`PlanRequest`] and gives a [`PlanReply`].
pub const PLAN_ROUTE: &str = "/internal/v1/plan";

/// Takes a [`RowsRequest`] and gives a [`RowsReply`].
pub const ROWS_ROUTE: &str = "/internal/v1/rows";

/// The name under which a worker lists its format level. No application can have it.
const LEVEL_ENTRY: &str = "(format)";

/// The newest version of envelopes, of the protocol and of plans that a release knows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FormatLevel(pub u8);

impl FormatLevel {
    /// The level of 0.1.0, which names none.
    pub const FIRST: Self = Self(1);
    pub const CURRENT: Self = Self(envelope::NEWEST);

    /// A worker lists its level among the topologies that it holds, since that is the one place in
    /// a registration where a coordinator of 0.1.0 accepts it and keeps it.
    pub fn as_held(self) -> HeldTopology {
        HeldTopology { application: LEVEL_ENTRY.into(), version: self.to_string() }
    }

    pub fn of_worker(holds: &[HeldTopology]) -> Self {
        let entry = holds.iter().find(|held| held.application == LEVEL_ENTRY);
        entry.and_then(|entry| entry.version.parse().ok()).map_or(Self::FIRST, Self)
    }
}

impl Default for FormatLevel {
    fn default() -> Self {
        Self::FIRST
    }
}

impl fmt::Display for FormatLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl HeldTopology {
    /// False for the entries that give the worker's level, and what it is [allowed](crate::allowed).
    pub fn is_topology(&self) -> bool {
        !self.application.starts_with('(')
    }
}

/// Asks a worker for the logical plan of a Rust topology that it holds, as 0.1.0 stored none.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PlanRequest(pub HeldTopology);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PlanReply(pub Result<LogicalPlan, String>);

/// Asks a worker for the changelog records that a Rust topology's table makes of records of its topic.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RowsRequest {
    pub topology: HeldTopology,
    pub place: TopicPartition,
    pub records: SentRecords,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RowsReply(pub Result<SentRecords, String>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SentRecords(Vec<SentRecord>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct SentRecord {
    offset: Offset,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    timestamp: i64,
    headers: Vec<(String, Option<Vec<u8>>)>,
}

impl From<&RecordBuffer> for SentRecords {
    fn from(records: &RecordBuffer) -> Self {
        let sent = records.iter().map(|(offset, record)| SentRecord {
            offset: *offset,
            key: record.key.map(Vec::from),
            value: record.value.map(Vec::from),
            timestamp: record.timestamp,
            headers: record.headers.iter().map(|header| (header.name.to_string(), header.value.clone())).collect(),
        });
        Self(sent.collect())
    }
}

impl From<SentRecords> for RecordBuffer {
    fn from(sent: SentRecords) -> Self {
        let mut records = Self::default();
        for SentRecord { offset, key, value, timestamp, headers } in sent.0 {
            let headers = &headers.into_iter().map(|(name, value)| Header { name: name.into(), value }).collect();
            records.push(offset, RawRecord { key: key.as_deref(), value: value.as_deref(), timestamp, headers });
        }
        records
    }
}

impl Versioned for RowsRequest {
    const NAME: &'static str = "a request for a table's rows";
}

impl Versioned for RowsReply {
    const NAME: &'static str = "a table's rows";
}

impl Versioned for PlanRequest {
    const NAME: &'static str = "a request for a topology's plan";
}

impl Versioned for PlanReply {
    const NAME: &'static str = "a worker's plan";
}
