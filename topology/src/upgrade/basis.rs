//! What a layout records of each store, so that a later version can tell whether it may go on from it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::graph::Grace;

/// Among [`Basis::options`], these say that a store of windows remembers how far it has closed.
pub(super) const STATED_GRACE: &str = "a stated `grace`";
pub(super) const DEFAULT_GRACE: &str = "the default `grace`";

/// All that a store's contents depend on. It is read off the topology as written, so the
/// optimizer shows in it only where it changes what is stored.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Basis {
    /// The shape of its rows. No other can be read from them.
    pub holds: String,
    /// The expressions that fold records into a row.
    pub fold: String,
    /// What a Rust topology declares.
    pub revision: u32,
    /// Keys lie where a topic with this key format and partition count would have them.
    pub key_format: String,
    pub partitions: u32,
    pub in_memory: bool,
    /// It acts on event time.
    pub clocked: bool,
    /// Of its windows, in milliseconds.
    pub grace: i64,
    /// The sides of a join whose unmatched records it has yet to emit.
    pub unmatched: Vec<String>,
    /// Options that may change, and hold from then on.
    pub options: Vec<String>,
    /// Where its keys come from.
    pub keys: BTreeSet<Trail>,
    /// Where the values that it keeps or folds come from.
    pub values: BTreeSet<Trail>,
    /// The users' topics whose records reach it.
    pub inputs: BTreeSet<String>,
    pub fed_by: FedBy,
    /// The stores of the tables whose changes it follows.
    pub tables: BTreeSet<String>,
    /// The stores in which those changes wait on their way to it.
    pub buffers: BTreeSet<String>,
    /// The steps that those changes pass.
    pub table_steps: Vec<String>,
    /// Only the user's own binary can read its source.
    pub compiled: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FedBy {
    #[default]
    Records,
    /// It is the table of its inputs, and so needs them from their start.
    Source,
    /// A table's changes, each of which stands alone.
    Changes,
    /// It repeats all rows of a table.
    Rows,
    /// As `Rows`, but the planner added it, so it holds nothing of its own.
    Copy,
    /// A table's changes, whose old rows it subtracts.
    Differences,
}

/// One way by which something gets from topics to a store.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Trail {
    /// Which input of the store's step it ends at, and at which joins it is the right side.
    pub side: String,
    pub topics: Vec<String>,
    /// The formats of the parts that are used.
    pub formats: String,
    /// The expressions that shape it, last first.
    pub steps: String,
}

impl Basis {
    pub(crate) fn set_grace(&mut self, grace: Grace) {
        self.grace = grace.millis;
        let option = if grace.is_stated { STATED_GRACE } else { DEFAULT_GRACE };
        if !self.has(option) {
            self.options.push(option.into());
        }
    }

    pub(super) fn has(&self, option: &str) -> bool {
        self.options.iter().any(|own| own == option)
    }
}

impl FedBy {
    /// It is wrong unless it has seen every row of its tables arrive.
    pub(super) fn needs_all_rows(self) -> bool {
        matches!(self, Self::Rows | Self::Copy | Self::Differences)
    }
}
