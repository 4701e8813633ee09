//! What users choose about internal topics, and which choices would lose records.

use std::collections::BTreeMap;
use std::fmt;

use rillway_record::{Format, MAX_PARTITIONS, check_name};
use serde::{Deserialize, Serialize};

use crate::mistake::Mistake;

/// Workers rebuild a store that has been behind its topic for nearly this long.
pub const MIN_TOMBSTONE_RETENTION_MS: i64 = 86_400_000;
/// The largest record, with the batch around it.
const MIN_MESSAGE_BYTES: i64 = 1_000_000;
const MAX_REPLICATION: u32 = 32_767;
const MAX_PREFIX_CHARS: usize = 100;
const MAX_SETTINGS: usize = 100;
const MAX_SETTING_BYTES: usize = 200;

/// Choices for all of an application's internal topics.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct InternalTopics {
    /// Stands before the application's name, and never in its place, so names stay apart.
    pub prefix: Option<String>,
    /// The partition count of a repartition that has none of its own, and no other input's to match.
    pub partitions: Option<u32>,
    pub options: TopicOptions,
}

/// How a topic is created, beyond its partition count.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicOptions {
    pub replication: Option<u32>,
    /// By Kafka's names.
    pub config: BTreeMap<String, String>,
}

/// Choices for the repartition topics of one step.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repartition {
    pub name: Option<String>,
    pub partitions: Option<u32>,
    pub options: TopicOptions,
}

/// A trip through a repartition topic that the user has not asked for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shuffle {
    pub name: String,
    /// Keys are placed as a topic in this format would place them.
    pub format: Format,
    pub partitions: u32,
    pub keeps_null_keys: bool,
    pub reason: Reason,
    /// The user chose its name, which is then not just that of a store.
    pub named: bool,
    pub options: TopicOptions,
}

/// Why records are repartitioned.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Reason {
    Asked,
    KeyChanged,
    JsonKeys,
    OtherPartitioner,
    UnlikeInputs,
    Misplaced,
    Partitions { own: u32, wanted: u32 },
    Formats { own: Format, wanted: Format },
    MeetsInOrder,
    ReadBack { topic: String },
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Asked => "the topology asks for it",
            Self::KeyChanged => "the key has changed",
            Self::JsonKeys => "equal JSON keys may be spelt, and so placed, differently",
            Self::OtherPartitioner => "its source has `repartition`, or keys whose bytes depend on a schema",
            Self::UnlikeInputs => "its topics differ in partition count or key format",
            Self::Misplaced => "its topic's keys are not all where Java's producer would put them",
            Self::MeetsInOrder => "it meets repartitioned records or a timer's results, and their order matters",
            Self::Partitions { own, wanted } => return write!(f, "{own} partitions meet {wanted}"),
            Self::Formats { own, wanted } => return write!(f, "{own} keys meet {wanted} keys"),
            Self::ReadBack { topic } => return write!(f, "`{topic}` is read back in order"),
        })
    }
}

impl InternalTopics {
    pub fn check(&self) -> Result<(), Mistake> {
        if let Some(prefix) = &self.prefix {
            // Kafka keeps names that begin with two underscores for its own topics.
            let is_plain = prefix.split('.').all(|part| check_name(part).is_ok()) && !prefix.starts_with("__");
            if !is_plain || prefix.len() > MAX_PREFIX_CHARS {
                return Err(Mistake::new(format_args!(
                    "not a valid prefix: use up to {MAX_PREFIX_CHARS} ASCII letters, digits, `-` and `_`, with dots \
                     only between them, and no `__` at the start"
                )));
            }
        }
        check_partitions(self.partitions).and(self.options.check())
    }
}

impl Repartition {
    pub fn check(&self) -> Result<(), Mistake> {
        self.name.iter().try_for_each(|name| check_name(name).map_err(Mistake::new))?;
        check_partitions(self.partitions).and(self.options.check())
    }
}

fn check_partitions(partitions: Option<u32>) -> Result<(), Mistake> {
    if partitions.is_some_and(|count| !(1..=MAX_PARTITIONS).contains(&count)) {
        return Err(Mistake::new(format_args!("`partitions` must be from 1 to {MAX_PARTITIONS}")));
    }
    Ok(())
}

impl TopicOptions {
    /// The options of an output that only tables without windows write to.
    pub fn compacted() -> Self {
        Self { replication: None, config: [("cleanup.policy".into(), "compact".into())].into() }
    }

    pub fn is_compacted(&self) -> bool {
        *self == Self::compacted()
    }

    /// These, and `defaults` for what they leave open.
    pub fn or(&self, defaults: &Self) -> Self {
        let mut config = defaults.config.clone();
        config.extend(self.config.clone());
        Self { replication: self.replication.or(defaults.replication), config }
    }

    pub fn check(&self) -> Result<(), Mistake> {
        if self.replication.is_some_and(|count| !(1..=MAX_REPLICATION).contains(&count)) {
            return Err(Mistake::new(format_args!("`replication` must be from 1 to {MAX_REPLICATION}")));
        }
        if self.config.len() > MAX_SETTINGS {
            return Err(Mistake::new(format_args!("a topic takes at most {MAX_SETTINGS} settings")));
        }
        self.config.iter().try_for_each(|(name, value)| check_setting(name, value))?;
        let in_sync = self.config.get("min.insync.replicas").and_then(|count| count.parse::<u32>().ok());
        match in_sync.zip(self.replication) {
            Some((in_sync, replicas)) if in_sync > replicas => Err(Mistake::new(format_args!(
                "`min.insync.replicas` is {in_sync}, but `replication` is only {replicas}"
            ))),
            _ => Ok(()),
        }
    }
}

/// Refuses a setting that would lose records. A name that is not known here is left for the brokers to judge.
pub fn check_setting(name: &str, value: &str) -> Result<(), Mistake> {
    let is_plain =
        |text: &str| (1..=MAX_SETTING_BYTES).contains(&text.len()) && text.bytes().all(|c| c.is_ascii_graphic());
    if !is_plain(name) || !is_plain(value) {
        return Err(Mistake::new(format_args!(
            "a topic setting's name and value each take 1 to {MAX_SETTING_BYTES} ASCII characters, without spaces"
        )));
    }
    let is_at_least = |least: i64| value.parse::<i64>().is_ok_and(|number| number >= least);
    let reason = match name {
        "cleanup.policy" => {
            "a changelog must be compacted, and a repartition topic would lose records if it were, so each gets its own policy"
        }
        "retention.ms" | "retention.bytes" if value != "-1" => {
            "the brokers would delete a store's rows, or records that are not yet read; Rillway itself removes what is no longer needed"
        }
        "delete.retention.ms" if !is_at_least(MIN_TOMBSTONE_RETENTION_MS) => {
            "with less than a day, a store that is behind could miss a deletion and bring the row back"
        }
        "message.timestamp.type" if value != "CreateTime" => "the brokers would overwrite the records' event time",
        "message.timestamp.before.max.ms"
        | "message.timestamp.after.max.ms"
        | "message.timestamp.difference.max.ms"
            if !is_at_least(i64::MAX) =>
        {
            "the brokers would refuse records whose event time is far from their clock"
        }
        "unclean.leader.election.enable" if value != "false" => {
            "a replica that lacks committed records could become the leader"
        }
        "max.message.bytes" if !is_at_least(MIN_MESSAGE_BYTES) => {
            "with less than 1000000, the brokers would refuse the largest rows and records"
        }
        _ => return Ok(()),
    };
    Err(Mistake::new(format_args!("an internal topic cannot have `{name}: {value}`: {reason}")))
}
