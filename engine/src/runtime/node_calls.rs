//! Numbers a node's records and timers, so that each gets the answers to its own calls of functions.

use foldhash::HashSet;
use rillway_functions::Functions;
use rillway_record::key::{self, KeyBytes};

use super::calling::Calling;
use super::item::Item;
use super::piece::NodeProgress;

/// What the operator's current call is for, which decides whose answers it gets.
#[derive(Clone, Copy)]
pub(super) enum Subject {
    Record,
    /// The timers that fire at the batch's input with this index.
    Timers(u32),
    EndOfBatch,
}

/// A node's dealings with functions.
pub(super) struct NodeCalls {
    pub calling: Calling,
    /// The number of the record in hand. Those that wait have the following ones.
    pub record: i64,
    /// A record's arguments have depended on the answers for earlier ones. From then on, only each key's first is
    /// rehearsed, or a hot key would take calls by the square of its records.
    guesses_fail: bool,
    rehearsed_keys: HashSet<KeyBytes>,
}

impl NodeCalls {
    pub fn new(functions: &Functions) -> Self {
        Self { calling: Calling::new(functions), record: 0, guesses_fail: false, rehearsed_keys: HashSet::default() }
    }

    #[inline]
    pub fn number_of(&self, subject: Subject) -> i64 {
        match subject {
            Subject::Record => self.record,
            Subject::EndOfBatch => -1,
            Subject::Timers(input) => -2 - i64::from(input),
        }
    }

    pub fn begin_rehearsal(&mut self, has_state: bool, progress: &NodeProgress) {
        self.guesses_fail |= has_state && self.calling.has_unused_answer(self.record);
        self.rehearsed_keys.clear();
        self.rehearsed_keys.extend(progress.started.iter().flat_map(|it| key::encode(&it.item.change.record.key)));
    }

    /// Makes this the record in hand, and says whether it is to be processed.
    #[inline]
    pub fn take(&mut self, item: &Item, is_rehearsal: bool) -> bool {
        self.record += 1;
        !(is_rehearsal && self.guesses_fail)
            || key::encode(&item.change.record.key).is_ok_and(|key| self.rehearsed_keys.insert(key))
    }

    /// Sends the calls that were lacked. The node has come to the batch's input with this index.
    pub fn send(&mut self, input: u32) {
        let (record, timers) = (self.record, self.number_of(Subject::Timers(input)));
        self.calling.send(|number| number >= record || number <= timers || number == -1);
    }

    /// The record with this number, among those of the node.
    pub fn item<'a>(&self, number: i64, progress: &'a NodeProgress) -> Option<&'a Item> {
        match usize::try_from(number - self.record).ok()?.checked_sub(1) {
            None => progress.started.as_ref().map(|started| &started.item),
            Some(index) => progress.waiting.get(index),
        }
    }
}
