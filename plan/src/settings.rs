//! What users choose for an application as a whole.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rillway_record::{Partitioner, envelope};
use serde::{Deserialize, Serialize};

use crate::globs::Globs;
use crate::internal_topics::InternalTopics;

/// A transaction must end well within the broker's limit on its length.
pub const MAX_COMMIT_INTERVAL: Duration = Duration::from_secs(300);
pub const MAX_STANDBYS: u32 = 16;

/// Partition counts by topic.
pub type Catalog = BTreeMap<String, u32>;
/// The inputs whose keys do not lie where Java's producer would put them.
pub type Partitioners = BTreeMap<String, Partitioner>;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Guarantee {
    AtLeastOnce,
    #[default]
    ExactlyOnce,
}

/// What becomes of a record that cannot be processed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnError {
    #[default]
    Fail,
    Skip,
    DeadLetter(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub application: String,
    pub guarantee: Guarantee,
    /// The optimizer's rules that are on, by name.
    pub optimize: Vec<String>,
    pub commit_interval: Duration,
    /// Bytes for each worker. With 0, every update goes downstream.
    pub cache: u64,
    pub standbys: u32,
    pub internal_topics: InternalTopics,
    pub on_error: OnError,
    /// The longest that an input at its end holds back the time of other inputs.
    pub idle_after: Duration,
    /// How long all inputs stay at their ends before the windows that are still open close.
    pub close_after_silence: Option<Duration>,
    /// How far ahead of the wall clock a timestamp may be.
    pub max_future: Option<Duration>,
    /// Where copies of late records go.
    pub late_topic: Option<String>,
    /// Found by the coordinator, not set by users. State reads an arbitrary topic through a repartition.
    /// Any other partitioner is that of rows which were stored before keys were checked, and stay as they lie.
    #[serde(default, with = "envelope::since_2")]
    pub partitioners: Partitioners,
    /// Chosen by the coordinator, not set by users. For each internal topic that was filled beside an earlier one of
    /// its name, the version that did so, by the name without the application's prefix.
    #[serde(default, with = "envelope::since_2")]
    pub generations: BTreeMap<String, u32>,
    /// Taken by the coordinator from the token that submits, not set by users. Patterns match only these topics, and
    /// only these can be computed for a record.
    #[serde(default, with = "envelope::since_2")]
    pub topic_scope: Option<Globs>,
    /// Noted by the coordinator, not set by users. The topics and stores before which an edit has
    /// [changed a table's filter](crate::edit::refiltered).
    #[serde(default, with = "envelope::since_2")]
    pub refiltered: BTreeSet<String>,
}

impl Settings {
    /// How the names of its internal topics begin.
    pub fn internal_prefix(&self) -> String {
        self.internal_topics.prefix.iter().chain([&self.application]).map(|part| format!("{part}.")).collect()
    }

    pub fn is_in_scope(&self, topic: &str) -> bool {
        self.topic_scope.as_ref().is_none_or(|scope| scope.covers(topic))
    }

    pub fn partitioner_of(&self, topic: &str) -> Partitioner {
        self.partitioners.get(topic).copied().unwrap_or_default()
    }

    pub fn changelog_of(&self, store: &str) -> String {
        self.internal_topic(&format!("{store}.changelog"))
    }

    /// The full name of an internal topic, such as `orders.totals.changelog` or `orders.v3.totals.changelog`.
    pub fn internal_topic(&self, name: &str) -> String {
        let generation = self.generations.get(name).map(|version| format!("v{version}.")).unwrap_or_default();
        format!("{}{generation}{name}", self.internal_prefix())
    }

    /// The reverse of [`Settings::internal_topic`].
    pub fn short_name<'a>(&self, topic: &'a str) -> &'a str {
        let own = topic.strip_prefix(&self.internal_prefix()).unwrap_or(topic);
        let without_generation = own.split_once('.').map(|(_, name)| name);
        without_generation.filter(|name| self.internal_topic(name) == topic).unwrap_or(own)
    }

    pub fn has(&self, rule: Rule) -> bool {
        self.optimize.iter().any(|name| name == rule.name())
    }

    pub fn new(application: impl Into<String>) -> Self {
        Self {
            application: application.into(),
            guarantee: Guarantee::default(),
            optimize: Rule::ALL.map(|rule| rule.name().into()).into(),
            commit_interval: Duration::from_millis(100),
            cache: 64 << 20,
            standbys: 0,
            internal_topics: InternalTopics::default(),
            on_error: OnError::default(),
            idle_after: Duration::from_secs(3600),
            close_after_silence: None,
            max_future: Some(Duration::from_secs(3600)),
            late_topic: None,
            partitioners: Partitioners::new(),
            generations: BTreeMap::new(),
            topic_scope: None,
            refiltered: BTreeSet::new(),
        }
    }
}

/// A rule of the optimizer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    UnchangedKey,
    PreAggregate,
    ShareRepartition,
    SelfJoin,
    FilterFirst,
    PruneFields,
}

/// A rule that was withdrawn. A topology may still name it, to no effect.
pub const WITHDRAWN_RULE: &str = "source_table";

impl Rule {
    /// In the order in which they run.
    pub const ALL: [Self; 6] = [
        Self::UnchangedKey,
        Self::PreAggregate,
        Self::ShareRepartition,
        Self::SelfJoin,
        Self::FilterFirst,
        Self::PruneFields,
    ];

    pub fn name(self) -> &'static str {
        ["unchanged_key", "pre_aggregate", "share_repartition", "self_join", "filter_first", "prune_fields"]
            [self as usize]
    }
}
