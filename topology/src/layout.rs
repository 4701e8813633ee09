//! What a plan looks like from outside: all that the coordinator knows of a topology.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use rillway_record::{Formats, Partitioner, envelope, time};
use serde::{Deserialize, Serialize};

pub use crate::internal_topics::{InternalTopics, MIN_TOMBSTONE_RETENTION_MS, TopicOptions};
use crate::upgrade::Basis;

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
}

impl Settings {
    /// How the names of its internal topics begin.
    pub fn internal_prefix(&self) -> String {
        self.internal_topics.prefix.iter().chain([&self.application]).map(|part| format!("{part}.")).collect()
    }

    pub fn partitioner_of(&self, topic: &str) -> Partitioner {
        self.partitioners.get(topic).copied().unwrap_or_default()
    }

    pub(crate) fn changelog_of(&self, store: &str, partitions: u32) -> TopicLayout {
        TopicLayout {
            name: format!("{}{store}.changelog", self.internal_prefix()),
            role: TopicRole::Changelog { store: store.into() },
            partitions,
            formats: None,
            options: self.internal_topics.options.clone(),
        }
    }

    pub fn new(application: impl Into<String>) -> Self {
        Self {
            application: application.into(),
            guarantee: Guarantee::default(),
            optimize: crate::optimizer::rule_names().into_iter().map(String::from).collect(),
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
        }
    }
}

/// The physical plan without its code.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub settings: Settings,
    /// The existing topics that the plan was made for. Planning again with it gives this layout.
    pub catalog: Catalog,
    pub sub_topologies: Vec<SubTopologyLayout>,
    /// Every topic that is read or written, once, with inputs first. Computed sink
    /// topics are not known ahead.
    pub topics: Vec<TopicLayout>,
    pub stores: Vec<StoreLayout>,
    /// The expression that gives an input's timestamps, by topic.
    pub timestamps: BTreeMap<String, String>,
    /// What the optimizer did, in order.
    pub rewrites: Vec<Rewrite>,
    /// It has the repartition topics that an earlier release chose, and a fresh plan would have others.
    #[serde(default, with = "envelope::since_2")]
    pub has_inherited_topics: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rewrite {
    pub rule: String,
    pub effect: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SubTopologyLayout {
    /// After its first source or repartition topic. Unique in the application.
    pub name: String,
    /// The partition count of its widest input.
    pub tasks: u32,
    /// The topics that it reads.
    pub inputs: Vec<String>,
    pub nodes: Vec<NodeLayout>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeLayout {
    pub name: String,
    /// Workers compare these two with the submitted ones, so their wording is a stored format.
    pub operator: String,
    pub detail: String,
    /// Indexes of earlier nodes.
    pub parents: Vec<usize>,
    /// Topics, by name.
    pub reads: Vec<String>,
    /// Absent also where the topic is computed.
    pub writes: Option<String>,
    /// Indexes of the stores that it writes, and the global tables that it reads.
    pub stores: Vec<usize>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TopicLayout {
    pub name: String,
    pub role: TopicRole,
    /// For a topic that does not exist yet, the count to create it with.
    pub partitions: u32,
    /// Absent on internal and dead-letter topics.
    pub formats: Option<Formats>,
    /// What the user chose for an internal topic, or whether an output is compacted.
    pub options: TopicOptions,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TopicRole {
    /// Only read. It must exist.
    Input {
        kind: SourceKind,
        /// Its source has a timestamp expression.
        timed: bool,
        start: Start,
    },
    /// Only written.
    Output,
    /// A user's topic that the application both writes and reads.
    Through,
    /// It gets records that failed, or were late, as they were read.
    DeadLetter,
    Repartition {
        reason: String,
    },
    Changelog {
        store: String,
    },
    /// One partition, in which tasks tell each other how far they have read. Nothing in it has to last.
    Progress,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceKind {
    Stream,
    Table,
    GlobalTable,
}

/// Where a new application begins to read a topic.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    #[default]
    Earliest,
    Latest,
    /// Epoch milliseconds.
    At(i64),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoreLayout {
    pub name: String,
    /// `key_value`, `window`, `session`, `versioned` or `buffer`.
    pub kind: String,
    /// The index of its sub-topology. A global table has none: every worker holds all of it.
    pub sub_topology: Option<usize>,
    pub changelog: Option<String>,
    /// Only in a layout of 0.1.0: the input that a table restored from, in place of a changelog.
    pub source_topic: Option<String>,
    /// What it holds, in a few words.
    pub meaning: String,
    /// What decides whether another version may go on from its contents.
    pub basis: Basis,
    /// Absent where any partition may have any key.
    pub placement: Option<KeyPlacement>,
}

/// A key's partition is the murmur2 hash of the key in `format`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KeyPlacement {
    pub format: rillway_record::Format,
    /// All keys are of the format's type.
    pub typed: bool,
    pub partitions: u32,
    /// Rillway placed every key itself. Otherwise a producer with another partitioner may have.
    pub certain: bool,
}

impl Layout {
    /// Some source takes timestamps from its records, so output may be stamped with any time.
    pub fn has_own_timestamps(&self) -> bool {
        self.topics.iter().any(|topic| matches!(topic.role, TopicRole::Input { timed: true, .. }))
    }

    /// As another process reads it: a custom format travels as `bytes`.
    pub fn as_sent(&self) -> Self {
        let mut sent = self.clone();
        let of_topics = sent.topics.iter_mut().flat_map(|topic| &mut topic.formats);
        let of_stores = sent.stores.iter_mut().flat_map(|store| &mut store.placement).map(|placed| &mut placed.format);
        for format in of_topics.flat_map(|formats| [&mut formats.key, &mut formats.value]).chain(of_stores) {
            *format = String::from(format.clone()).parse().expect("a format is sent as one that can be read");
        }
        sent
    }

    /// Whether it is the plan that was submitted. Explanations do not count, so a later release may reword them.
    pub fn runs_as(&self, submitted: &Self) -> bool {
        let unexplained = |mut layout: Self| {
            layout.rewrites.clear();
            layout.stores.iter_mut().for_each(|store| store.meaning.clear());
            for topic in &mut layout.topics {
                if let TopicRole::Repartition { reason } = &mut topic.role {
                    reason.clear();
                }
            }
            layout
        };
        unexplained(self.as_sent()) == unexplained(submitted.clone())
    }

    /// The topics that the application writes and then reads.
    pub fn topics_between(&self) -> impl Iterator<Item = &TopicLayout> {
        let is_read = |topic: &&TopicLayout| self.reads(&topic.name);
        self.topics.iter().filter(|topic| !matches!(topic.role, TopicRole::Input { .. })).filter(is_read)
    }

    /// Whether its tasks read the topic, and so commit offsets for it.
    pub fn reads(&self, topic: &str) -> bool {
        self.reader_of(topic).is_some()
    }

    /// The index of the sub-topology that reads the topic.
    pub fn reader_of(&self, topic: &str) -> Option<usize> {
        self.sub_topologies.iter().position(|part| part.inputs.iter().any(|input| input == topic))
    }

    /// The stores of the tasks that read the topic.
    pub fn stores_beside(&self, topic: &str) -> impl Iterator<Item = &StoreLayout> {
        let reader = self.reader_of(topic);
        self.stores.iter().filter(move |store| reader.is_some() && store.sub_topology == reader)
    }

    pub fn store(&self, name: &str) -> Option<&StoreLayout> {
        self.stores.iter().find(|store| store.name == name)
    }

    pub fn topic(&self, name: &str) -> Option<&TopicLayout> {
        self.topics.iter().find(|topic| topic.name == name)
    }
}

impl TopicRole {
    /// The application owns the topic, and deleting it deletes the topic.
    pub fn is_internal(&self) -> bool {
        matches!(self, Self::Repartition { .. } | Self::Changelog { .. } | Self::Progress)
    }
}

impl fmt::Display for Start {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Earliest => f.write_str("earliest"),
            Self::Latest => f.write_str("latest"),
            Self::At(at) => f.write_str(&time::format_timestamp(*at)),
        }
    }
}
