//! Why a task lost its owner, and why a worker was removed. Events are worded from these.

use std::fmt;

use rillway_proto::WorkerId;
use serde::{Deserialize, Serialize};

/// Why a task needs another owner. A worker's id is that of the last owner.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    #[default]
    Submitted,
    Ended(WorkerId, EndReason),
    ProducerDropped(WorkerId),
    GivenUp(WorkerId),
    Draining(WorkerId),
    Leaving(WorkerId),
    Unbalanced(WorkerId),
    Rollout,
    TopicRecreated,
}

/// How a worker's incarnation ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum EndReason {
    Left,
    Restarted,
    LeaseExpired,
    Disconnected,
    ReleaseTimedOut,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Submitted => write!(f, "its application was submitted"),
            Self::Rollout => write!(f, "its application was stopped for a new version"),
            Self::TopicRecreated => write!(f, "an internal topic was created again"),
            Self::Ended(worker, ending) => write!(f, "worker {worker} {ending}"),
            Self::ProducerDropped(worker) => write!(f, "worker {worker} discarded the producer that wrote for it"),
            Self::GivenUp(worker) => write!(f, "worker {worker} gave it up"),
            Self::Draining(worker) => write!(f, "worker {worker} is being drained"),
            Self::Leaving(worker) => write!(f, "worker {worker} is shutting down"),
            Self::Unbalanced(worker) => write!(f, "worker {worker} had more than its share of the load"),
        }
    }
}

impl fmt::Display for EndReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Left => "left",
            Self::Restarted => "registered again",
            Self::LeaseExpired => "was silent for a whole lease",
            Self::Disconnected => "lost its connection",
            Self::ReleaseTimedOut => "did not release a task in time",
        })
    }
}
