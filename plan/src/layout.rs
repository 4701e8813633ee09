//! A plan described for people, and for the parts of Rillway that deal with its topics and tasks.
//!
//! It is made from the plan when it is needed, so its sentences can be reworded at any time.

use std::collections::{BTreeMap, BTreeSet};

use rillway_record::{Formats, Partitioner};
use serde::{Deserialize, Serialize};

use crate::internal_topics::TopicOptions;
use crate::settings::{Catalog, Settings};
use crate::source::{SourceKind, Start};
use crate::store::KeyPlacement;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub settings: Settings,
    /// The partition counts of the users' topics that the plan was made for.
    pub catalog: Catalog,
    pub sub_topologies: Vec<SubTopologyLayout>,
    /// Every topic that is read or written, once, with inputs first. Computed sink
    /// topics are not known ahead.
    pub topics: Vec<TopicLayout>,
    pub stores: Vec<StoreLayout>,
    /// The expression that gives an input's timestamps, by topic.
    pub timestamps: BTreeMap<String, String>,
    /// What the optimizer did, in order.
    pub rewrites: Vec<RewriteLayout>,
    /// It has the repartition topics that an earlier release chose, and a fresh plan would have others.
    #[serde(default)]
    pub has_inherited_topics: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RewriteLayout {
    pub rule: String,
    pub effect: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SubTopologyLayout {
    /// The name of its first source or repartition topic, which is unique in the application.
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
    /// A coordinator of 0.1.0 does not send it.
    #[serde(default)]
    pub kind: NodeKind,
    pub operator: String,
    pub detail: String,
    /// Indexes of earlier nodes.
    pub parents: Vec<usize>,
    /// Topics, by name.
    pub reads: Vec<String>,
    /// The topic that it writes, unless that is computed for each record.
    pub writes: Option<String>,
    /// Indexes of the stores that it writes, and the global tables that it reads.
    pub stores: Vec<usize>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeKind {
    /// It writes to users' topics.
    Sink,
    Join,
    #[default]
    Other,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TopicLayout {
    pub name: String,
    pub role: TopicRole,
    /// For a topic that does not exist yet, the count to create it with.
    pub partitions: u32,
    /// The formats of its records. Internal and dead-letter topics have none.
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

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
// A coordinator of 0.1.0 sends only some of the fields.
#[serde(default)]
pub struct StoreLayout {
    pub name: String,
    /// `key_value`, `window`, `session`, `versioned`, `records` or `buffer`.
    pub kind: String,
    /// The index of its sub-topology. A global table has none: every worker holds all of it.
    pub sub_topology: Option<usize>,
    pub changelog: Option<String>,
    /// Only in a layout of 0.1.0: the input that a table restored from, in place of a changelog.
    pub source_topic: Option<String>,
    /// What it holds, in a few words.
    pub meaning: String,
    /// The revision that a Rust topology declares for it, or 0.
    pub revision: u32,
    /// Keys lie where a topic with this key format and partition count would have them.
    pub key_format: String,
    pub partitions: u32,
    pub in_memory: bool,
    /// The grace of its windows, in milliseconds.
    pub grace: i64,
    /// The users' topics whose records reach it.
    pub inputs: BTreeSet<String>,
    /// It is the table of a source that only the user's own binary can read.
    pub compiled: bool,
    /// How to find a key's partition, or `None` where any partition may have any key.
    pub placement: Option<KeyPlacement>,
}

impl Layout {
    /// Whether some source takes timestamps from its records, so that output may be stamped with any time.
    pub fn has_own_timestamps(&self) -> bool {
        self.topics.iter().any(|topic| matches!(topic.role, TopicRole::Input { timed: true, .. }))
    }

    /// The topic, and those that its records reach.
    pub fn topics_behind<'a>(&'a self, topic: &'a str) -> Vec<&'a str> {
        let (mut topics, mut known) = (vec![topic], 0);
        while std::mem::replace(&mut known, topics.len()) < topics.len() {
            for part in &self.sub_topologies {
                let mut is_reached = Vec::new();
                for node in &part.nodes {
                    let reads_one = node.reads.iter().any(|read| topics.contains(&read.as_str()));
                    let reached = reads_one || node.parents.iter().any(|parent| is_reached[*parent]);
                    let written = node.writes.as_deref().filter(|written| reached && !topics.contains(written));
                    topics.extend(written);
                    is_reached.push(reached);
                }
            }
        }
        topics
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

    /// The partitioner that has placed a store's rows. It is Java's, except in some stores that 0.1.0 began.
    pub fn partitioner_beside(&self, store: &StoreLayout) -> Partitioner {
        let inputs = store.sub_topology.iter().flat_map(|index| &self.sub_topologies[*index].inputs);
        let mut partitioners = inputs.map(|topic| self.settings.partitioner_of(topic));
        partitioners.find(|it| ![Partitioner::Murmur2, Partitioner::Arbitrary].contains(it)).unwrap_or_default()
    }

    /// Whether the records of a user's topic reach some store.
    pub fn feeds_a_store(&self, topic: &str) -> bool {
        self.stores.iter().any(|store| store.inputs.contains(topic))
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
