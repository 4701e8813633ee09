//! The judgement of an edit, for people and for the coordinator.

use std::fmt;

use rillway_record::did_you_mean;
use serde::{Deserialize, Serialize};

use crate::layout::{Layout, StoreLayout};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Kept,
    New,
    Dropped,
    /// Both versions have it, but the new one cannot go on from what it holds.
    Incompatible,
}

/// What becomes of one store or topic.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub name: String,
    pub verdict: Verdict,
    pub reason: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub stores: Vec<Finding>,
    /// Changelogs and repartition topics.
    pub internal_topics: Vec<Finding>,
    /// An input is incompatible if it has to be read again.
    pub inputs: Vec<Finding>,
    /// What happens to the records that are on their way when the version changes.
    pub in_flight: String,
    /// Ways in which results may differ from those of an application that always had the new version.
    pub cautions: Vec<String>,
    /// The stores whose contents would be lost, by the names that users gave them.
    pub discards: Vec<String>,
    /// The kept stores whose rows are copied to other partitions, beside the running version.
    #[serde(default)]
    pub moves: Vec<String>,
    pub switch: Switch,
}

/// What must be done once the old version has drained and stopped, and before the new one starts.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Switch {
    /// No worker may use what it holds of these, in either version. New stores are among them.
    pub clear_stores: Vec<String>,
    /// Internal topics to delete, with their offsets. Those that the new version has are made anew.
    pub delete_topics: Vec<String>,
    /// Source tables whose new changelog is filled from their topic, up to the committed offsets.
    pub seed_stores: Vec<String>,
    /// Inputs whose offsets are forgotten, so that they are read from their `start`.
    pub restart_inputs: Vec<String>,
    /// Topics that keep their offsets, but not the times and marks that were committed with those.
    pub forget_times: Vec<String>,
}

impl Comparison {
    /// Like [`Comparison::allows`], for a version that nobody has asked for. It may lose only stores that no task outlasts.
    pub fn allows_unasked(&self, running: &Layout) -> Result<(), String> {
        let is_fleeting =
            |store: &StoreLayout| store.in_memory && store.changelog.is_none() && store.source_topic.is_none();
        let fleeting = self
            .discards
            .iter()
            .filter(|name| running.stores.iter().filter(|store| owner(&store.name) == *name).all(is_fleeting));
        self.allows(&Vec::from_iter(fleeting.cloned()))
    }

    /// Whether the user has named exactly the stores that the edit loses. If not, says why it is refused.
    pub fn allows(&self, discard: &[String]) -> Result<(), String> {
        let is_lost = |name: &str| self.stores.iter().any(|store| store.verdict.loses() && store.owner() == name);
        if let Some(name) = discard.iter().find(|name| !is_lost(name)) {
            let hint = did_you_mean(name, self.discards.iter().map(String::as_str));
            return Err(format!("this edit loses no store `{}`, so it cannot be discarded{hint}", name.escape_debug()));
        }
        let unnamed: Vec<_> = self.discards.iter().filter(|name| !discard.contains(name)).collect();
        let is_unnamed = |store: &&Finding| store.verdict.loses() && unnamed.iter().any(|name| *name == store.owner());
        let lines: Vec<String> = (self.stores.iter().filter(is_unnamed))
            .map(|store| format!("\n  `{}` is {}: {}", store.name, store.verdict, store.reason))
            .collect();
        if lines.is_empty() {
            return Ok(());
        }
        let flags: String = self.discards.iter().map(|name| format!(" --discard {name}")).collect();
        Err(format!(
            "this edit would lose state:{}\nto compute that state again from the input, submit it with --rebuild\n\
             to give that state up, submit it with{flags}",
            lines.concat()
        ))
    }
}

impl Finding {
    pub(super) fn new(name: &str, verdict: Verdict, reason: String) -> Self {
        Self { name: name.into(), verdict, reason }
    }

    pub(super) fn owner(&self) -> &str {
        owner(&self.name)
    }
}

/// The name that the user chose. The further stores of a join add to it, after a dot.
pub fn owner(store: &str) -> &str {
    store.split_once('.').map_or(store, |(owner, _)| owner)
}

/// Names in backticks, with a limit, as a pattern may match hundreds of topics.
pub(super) fn list<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    const SHOWN: usize = 5;
    let names: Vec<_> = names.into_iter().map(|name| format!("`{name}`")).collect();
    match names.len() {
        ..=SHOWN => names.join(", "),
        count => format!("{} and {} more", names[..SHOWN].join(", "), count - SHOWN),
    }
}

impl Verdict {
    pub fn loses(self) -> bool {
        matches!(self, Self::Dropped | Self::Incompatible)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
