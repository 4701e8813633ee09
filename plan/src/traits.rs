//! What the planner, the optimizer and the runtime need to know of an operator.

use crate::formula::Pair;
use crate::store::Eviction;
use crate::term::Defines;
use crate::uses::Uses;
use crate::windows::Grace;

/// The properties of an operator. The default is an operator without state that promises nothing.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Traits {
    /// What its own logic reads.
    pub uses: Uses,
    /// It has no state and no side effect, so it may be moved or copied.
    pub pure: bool,
    /// The values that it emits are those that it was given.
    pub passes_value: bool,
    /// One record in gives at most one out.
    pub one_to_one: bool,
    /// It gives one record for each, so a key's last output depends on its last input alone, if the key stays.
    pub maps: bool,
    /// Its records may belong in other partitions than its input's.
    pub changes_key: bool,
    /// It sets the key, but to what it was.
    pub keeps_key: bool,
    /// It keeps a table in its first store, where others can look rows up.
    pub keeps_table: bool,
    /// The cache may collapse its updates.
    pub collapses: bool,
    /// It reads the rows that its input's changes replace.
    pub reads_old_rows: bool,
    /// Collapsing updates upstream would change its results.
    pub needs_every_update: bool,
    /// Its results depend on the order of its records, or on how its inputs interleave.
    pub needs_order: bool,
    /// A group stays once its last row has left, so even a row that was only there for a moment shows.
    pub keeps_empty_groups: bool,
    /// It has a clock in its first store, and acts when event time passes.
    pub timed: bool,
    /// It keeps records as pending timers, whose timestamps may be this far behind its clock.
    pub holds_back: Option<i64>,
    /// It sends records up to this far behind others that it has sent, even if its input is in order.
    pub disorders: i64,
    /// A pending timer fires when the clock is this far past it.
    pub fires_after: i64,
    /// Under marks it acts this much later, as a record that is not yet late may still reach back so far.
    pub reaches_back: i64,
    /// All that a record opens in it has closed once the clock is this far past the record.
    pub closes_within: Option<i64>,
    /// It sends the windows of an earlier step when they close.
    pub awaits_windows: bool,
    /// The grace by which its first store closes windows.
    pub grace: Option<Grace>,
    /// The windows of the tables that it looks up stay until it says that it needs them no more.
    pub pins_windows: bool,
    /// Its rows have a `ttl`, and later steps hear of their expiry.
    pub retracts_in_time: bool,
    pub(crate) defines: Defines,
}

impl Traits {
    /// The traits of a pure operator that gives at most one record for each, with the value as it was.
    pub(crate) fn passing(uses: Uses) -> Self {
        Self { uses, pure: true, passes_value: true, one_to_one: true, ..Self::default() }
    }

    /// The traits of a pure operator that gives exactly one record for each.
    pub(crate) fn mapping(uses: Uses, defines: Defines) -> Self {
        Self { uses, defines, pure: true, one_to_one: true, maps: true, ..Self::default() }
    }

    /// The same, for an operator that sets keys by `pair`.
    pub(crate) fn rekeying(self, pair: &Pair) -> Self {
        Self { changes_key: true, keeps_key: pair.parts()[0].keeps_key(), ..self }
    }

    /// The same, for an operator that keeps a table with one row for each key.
    pub(crate) fn keeping(self, eviction: Eviction) -> Self {
        Self {
            keeps_table: true,
            collapses: true,
            timed: self.timed || eviction.ttl.is_some(),
            retracts_in_time: eviction.ttl.is_some() && !eviction.is_silent,
            one_to_one: self.one_to_one && !eviction.evicts(),
            needs_order: self.needs_order || eviction.evicts(),
            ..self
        }
    }
}
