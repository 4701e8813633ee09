//! What a task does for the swap of two versions, which must have released the same results by the same offsets.
//!
//! Offsets alone do not settle that, as the wall clock moves the time of quiet inputs. So a shadow takes that time from
//! the running version's commits, and that version lets none pass during a swap. Both then note in their commits how far
//! each step has released what it holds, so that the leader can compare them.

use std::fmt::Write;

use rillway_record::key_hash;
use rillway_state::Cell;

use super::progress::word;
use super::{Task, TaskError};

const QUIET: &str = "quiet=";
const HELD: &str = "held=";

/// How far a step has released the results that it holds back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Released {
    pub clock: i64,
    /// The time at which the next result leaves, or `i64::MAX` if none waits.
    pub next: i64,
}

impl Released {
    /// Whether two tasks with the same keys have released the same results.
    pub fn agrees_with(self, other: Self) -> bool {
        self.next == other.next || self.is_abreast_of(other)
    }

    /// Whether neither holds a result that the other would have released.
    pub fn is_abreast_of(self, other: Self) -> bool {
        self.next > other.clock && other.next > self.clock
    }

    /// Reads a store's figures from the metadata of a commit that was made during a swap.
    pub fn read(metadata: &str, store: &str) -> Option<Self> {
        let label = label(store);
        let entry = word(metadata, HELD)?.split(',').find_map(|entry| entry.strip_prefix(&label))?;
        let (clock, next) = entry.split_once(':')?;
        Some(Self { clock: clock.parse().ok()?, next: if next.is_empty() { i64::MAX } else { next.parse().ok()? } })
    }
}

fn label(store: &str) -> String {
    format!("{:x}:", key_hash(store.as_bytes()))
}

/// The time that had passed for a quiet input at the commit with this metadata.
pub fn quiet_time(metadata: &str) -> Option<i64> {
    word(metadata, QUIET)?.parse().ok()
}

impl Task {
    /// Says whether the version is about to swap with another. Its next commit then shows what it holds back.
    pub fn prepare_swap(&mut self, swaps: bool) {
        self.touched |= std::mem::replace(&mut self.shared.batch.borrow_mut().swaps, swaps) != swaps;
    }

    /// Gives an input of a shadow the [`quiet_time`] that the running version has at the same offset.
    pub fn follow_quiet_time(&mut self, input: usize, time: i64) {
        self.shared.batch.borrow_mut().inputs[input].take_quiet_time(time);
    }

    /// Whether a table's sink has rows of a rebuild that no commit has published yet.
    pub fn is_publishing(&self) -> bool {
        let mut state = self.shared.state.borrow_mut();
        let sinks = self.shared.sub_topology().nodes.iter().filter(|node| node.step.sink().is_some());
        sinks.flat_map(|node| &node.step.stores).any(|id| {
            let store = &state.store(id.0).store;
            store.cell(Cell::PUBLISHED) < 0 || store.uncommitted_bytes() > 0
        })
    }

    /// For each input, the words that this module adds to its metadata, each with a space before it.
    pub(super) fn words_for_swap(&self) -> Result<Vec<String>, TaskError> {
        let mut held = String::new();
        if self.shared.batch.borrow().swaps {
            let pending = self.pending()?;
            for (index, node) in self.shared.sub_topology().nodes.iter().enumerate() {
                let Some(id) = node.step.holds_back.and(node.step.stores.first()) else { continue };
                let clock = self.shared.state.borrow_mut().store(id.0).store.cell(Cell::CLOCK);
                let next = pending.iter().find(|it| it.node == index).map(|it| it.until.to_string());
                let start = if held.is_empty() { format!(" {HELD}") } else { ",".into() };
                let label = label(&self.shared.plan.0.stores[id.0].name);
                _ = write!(held, "{start}{label}{clock}:{}", next.unwrap_or_default());
            }
        }
        let words = |time: Option<i64>| time.map(|time| format!(" {QUIET}{time}")).unwrap_or_default() + &held;
        Ok(self.shared.batch.borrow().inputs.iter().map(|input| words(input.quiet_time())).collect())
    }
}
