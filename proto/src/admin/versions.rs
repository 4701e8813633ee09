//! Changing an application that runs.

use std::fmt;
use std::time::Duration;

use reqwest::Method;
use rillway_plan::Start;
use rillway_plan::edit::Comparison;
use rillway_record::check_name;
use rillway_record::time::format_duration;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::client::{AdminClient, AdminError, Repeat, valid};
use super::{AppSummary, Submission, Submitted};
use crate::AppId;

/// What only the user can allow of an edit.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Consent {
    /// The stores whose contents may be lost.
    pub discard: Vec<String>,
    /// The stores whose rows are right although their expressions, topics or formats change.
    pub keep: Vec<String>,
    /// Leave the records in repartition topics to the new version.
    pub no_drain: bool,
    /// The output topics that hold a table, and that another application may write to as well.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub share_output: Vec<String>,
    /// Compute every store from the input beside the running version, and then swap.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rebuild: bool,
    /// Rebuild although the inputs no longer have all that the stores have counted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub partial_history: bool,
}

/// What submitting a topology would do.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Planned {
    pub application: String,
    /// The version that runs, if the application exists.
    pub running_version: Option<u32>,
    /// The number that the new version would have.
    #[serde(default)]
    pub next_version: u32,
    pub unchanged: bool,
    /// Why it would be refused.
    pub refusal: Option<String>,
    #[serde(flatten)]
    #[schema(value_type = Object)]
    pub comparison: Comparison,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct VersionSummary {
    pub version: u32,
    /// When it took over, in epoch milliseconds.
    pub at: i64,
    /// How it came about.
    pub origin: String,
    /// What a Rust topology declares.
    pub declared_version: Option<String>,
    /// Its definition is the one that runs now.
    pub current: bool,
    /// The values that its parameters were given. The others have their defaults.
    #[serde(default)]
    pub parameters: std::collections::BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct VersionDefinition {
    pub version: u32,
    pub definition: crate::cluster::Definition,
    /// The version before it, if that is still kept.
    pub previous: Option<u32>,
    /// What changed since then in the topology, its files and its parameters, as a unified diff.
    pub difference: Option<String>,
}

/// A version that has yet to take over.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RolloutStatus {
    pub id: AppId,
    pub version: u32,
    pub stage: Stage,
    /// What it waits for.
    pub waits_for: Option<String>,
    /// How far its stores are filled, while that is done beside the running version.
    #[serde(default)]
    pub progress: Option<Filled>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Filled {
    /// The offsets that have been read, and all that there are to read by now.
    pub done: u64,
    pub total: u64,
    /// It is absent until the rest is seen to shrink.
    pub seconds_left: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Too few workers hold the new version.
    AwaitingWorkers,
    /// The running version works off its repartition topics.
    Draining,
    /// Its tasks commit for the last time.
    Stopping,
    /// Topics and offsets are made ready. There is no way back from here.
    Switching,
    /// Before the drain, a shadow computes the new version's stores from the input. The running version goes on.
    Rebuilding,
    /// The same, where the shadow moves rows to other partitions.
    Resharding,
}

impl Stage {
    /// Whether a shadow is catching up with the running version.
    pub fn fills_stores(self) -> bool {
        matches!(self, Self::Rebuilding | Self::Resharding)
    }

    /// Whether the running version goes on as if there were no rollout.
    pub fn is_in_background(self) -> bool {
        self == Self::AwaitingWorkers || self.fills_stores()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rollback {
    /// The version whose definition is to run again.
    pub to: u32,
    #[serde(default)]
    pub consent: Consent,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Reset {
    /// Where its streams begin: `"earliest"`, `"latest"` or `{"at": MILLISECONDS}`.
    #[schema(value_type = Object)]
    pub to: Start,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Skip {
    /// Needed if several tasks have stopped.
    pub task: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Skipped {
    pub task: String,
    /// What was passed over.
    pub skipped: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RedriveOutcome {
    /// The records that were fed to their steps.
    pub fed: u64,
    /// The new letters that came of it.
    pub failed: u64,
    /// The letters that cannot be fed, as that would repeat or undo part of their work.
    pub left: u64,
}

impl AdminClient {
    /// Returns when all tasks have committed their part. Never repeated, since that would feed the new letters too.
    pub async fn redrive(&self, name: &str) -> Result<RedriveOutcome, AdminError> {
        self.act(name, "redrive", Repeat::Never, &()).await
    }

    pub async fn plan(&self, submission: &Submission) -> Result<Planned, AdminError> {
        self.call(Method::POST, &["plans"], Repeat::Freely, |request| request.json(submission)).await
    }

    pub async fn rollback(&self, name: &str, rollback: &Rollback) -> Result<Submitted, AdminError> {
        self.act(name, "rollback", Repeat::Freely, rollback).await
    }

    /// Never repeated, since that could process the input twice more.
    pub async fn reset(&self, name: &str, reset: &Reset) -> Result<Submitted, AdminError> {
        self.act(name, "reset", Repeat::Never, reset).await
    }

    /// Never repeated, since that could pass over the next bad record too.
    pub async fn skip(&self, name: &str, skip: &Skip) -> Result<Skipped, AdminError> {
        self.act(name, "skip", Repeat::Never, skip).await
    }

    /// Returns when all that was processed is committed.
    pub async fn pause(&self, name: &str) -> Result<AppSummary, AdminError> {
        self.act(name, "pause", Repeat::Freely, &()).await
    }

    pub async fn resume(&self, name: &str) -> Result<AppSummary, AdminError> {
        self.act(name, "resume", Repeat::Freely, &()).await
    }

    async fn act<A: serde::de::DeserializeOwned>(
        &self,
        name: &str,
        action: &str,
        repeat: Repeat,
        body: &impl Serialize,
    ) -> Result<A, AdminError> {
        let path = ["applications", valid(name, check_name)?, action];
        self.call(Method::POST, &path, repeat, |request| request.json(body)).await
    }
}

impl fmt::Display for RedriveOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} fed, {} failed again, {} cannot be fed", self.fed, self.failed, self.left)
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::AwaitingWorkers => "waiting for workers",
            Self::Draining => "draining",
            Self::Stopping => "stopping",
            Self::Switching => "switching",
            Self::Rebuilding => "rebuilding",
            Self::Resharding => "resharding",
        })
    }
}

/// As `rebuilding, 41% done, about 2m left`, and then what it waits for.
impl fmt::Display for RolloutStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.stage.fmt(f)?;
        if let Some(Filled { done, total, seconds_left }) = self.progress {
            write!(f, ", {}% done", (100 * u128::from(done)).checked_div(total.into()).unwrap_or(100))?;
            if let Some(seconds) = seconds_left {
                let rounded = if seconds < 100 { seconds.max(1) } else { seconds.div_ceil(60) * 60 };
                write!(f, ", about {} left", format_duration(Duration::from_secs(rounded)))?;
            }
        }
        self.waits_for.iter().try_for_each(|what| write!(f, ": {what}"))
    }
}
