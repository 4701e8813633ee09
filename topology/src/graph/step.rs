use std::sync::Arc;

use rillway_record::{Formats, Value};

use super::{Defines, Func, Grace, Repartition, StoreId, Uses};
use crate::runtime::Operator;

/// An operator as the planner sees it: what it needs, what it promises, and how to make one.
#[derive(Clone)]
pub(crate) struct Step {
    pub operator: &'static str,
    pub detail: String,
    pub make: Arc<dyn Fn() -> Box<dyn Operator> + Send + Sync>,
    pub changes_key: bool,
    /// One record in gives at most one out.
    pub one_to_one: bool,
    /// Records with equal keys, from all its inputs, must reach one task.
    pub keyed: Option<Keyed>,
    /// The stores that it writes. The first is [`Context::store`](crate::runtime::Context::store).
    pub stores: Vec<StoreId>,
    /// The global tables that it reads.
    pub globals: Vec<StoreId>,
    /// How others look up the table that it gives.
    pub view: Option<ViewPart>,
    /// It has a clock in its first store, and acts when event time passes.
    pub timed: bool,
    /// It keeps records as pending timers, whose timestamps may be this far behind its clock.
    pub holds_back: Option<i64>,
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
    /// It gives a table, whose updates the cache may collapse.
    pub collapses: bool,
    /// Collapsing updates upstream would change its results.
    pub needs_every_update: bool,
    /// Its results depend on the order of its records, or on how its inputs interleave.
    pub needs_order: bool,
    /// A group stays once its last row has left, so even a row that was only there for a moment shows.
    pub keeps_empty_groups: bool,
    /// It turns a table's updates into a stream's records, each of which later steps can see.
    pub shows_updates: bool,
    /// It gives one record for each, so a key's last output depends on its last input alone, if the key stays.
    pub maps: bool,
    pub reads_old_rows: bool,
    pub writes: Option<Writes>,
    pub hints: Hints,
    pub defines: Defines,
}

/// What the optimizer may rely on. The default promises nothing.
#[derive(Clone, Default)]
pub(crate) struct Hints {
    /// What its own logic reads.
    pub uses: Uses,
    /// It has no state and no side effect, so it may be moved or copied.
    pub pure: bool,
    /// The values that it emits are those that it was given.
    pub passes_value: bool,
    /// It sets the key, but to what it was.
    pub keeps_key: bool,
    /// All that it does is to keep the records that meet this.
    pub condition: Option<Func<bool>>,
    pub combining: Option<Arc<Combining>>,
    /// What does its work with less state when all its inputs are one stream.
    pub on_one_input: Option<Arc<Step>>,
    /// What does its work, but leaves out of the rows that it sends the fields that nobody reads.
    pub pruning: Option<Arc<Step>>,
}

/// An aggregation in two steps, with partial results between them.
pub(crate) struct Combining {
    pub before: Step,
    pub after: Step,
    /// Partial results that are good by themselves can fail when they meet.
    pub can_fail: bool,
}

impl Hints {
    /// For a pure step that emits new values.
    pub fn pure(uses: &Uses) -> Self {
        Self { uses: uses.clone(), pure: true, ..Self::default() }
    }

    pub fn passing(uses: &Uses) -> Self {
        Self { passes_value: true, ..Self::pure(uses) }
    }
}

#[derive(Clone)]
pub(crate) struct Keyed {
    /// Names the repartition topics that it may need.
    pub name: String,
    /// The user gave the name, as is required where a key has changed.
    pub chosen: bool,
    pub keeps_null_keys: bool,
    /// What each input's topic is called after `name`. Without one, inputs are numbered.
    pub inputs: Vec<String>,
    /// For a step that may have no store to carry these choices.
    pub repartition: Option<Repartition>,
}

#[derive(Clone)]
pub(crate) enum ViewPart {
    Stored(StoreId),
    /// The rows of its parent, changed on the way.
    Derived(Transform),
}

#[derive(Clone)]
pub(crate) enum Transform {
    Filter(Func<bool>),
    Map(Func<Value>),
}

/// A user's topic that a step writes to.
#[derive(Clone)]
pub(crate) struct Writes {
    /// Absent when it is computed from each record.
    pub topic: Option<String>,
    pub formats: Formats,
}

impl Step {
    /// A stateless step that each task runs a clone of.
    pub fn new<O: Operator + Clone + Send + Sync + 'static>(
        name: &'static str,
        detail: impl ToString,
        operator: O,
    ) -> Self {
        Self::made_by(name, detail, move || operator.clone())
    }

    pub fn made_by<O: Operator + 'static>(
        name: &'static str,
        detail: impl ToString,
        make: impl Fn() -> O + Send + Sync + 'static,
    ) -> Self {
        Self {
            operator: name,
            detail: detail.to_string(),
            make: Arc::new(move || Box::new(make())),
            changes_key: false,
            one_to_one: false,
            keyed: None,
            stores: Vec::new(),
            globals: Vec::new(),
            view: None,
            timed: false,
            holds_back: None,
            fires_after: 0,
            reaches_back: 0,
            closes_within: None,
            awaits_windows: false,
            grace: None,
            pins_windows: false,
            retracts_in_time: false,
            collapses: false,
            needs_every_update: false,
            needs_order: false,
            keeps_empty_groups: false,
            shows_updates: false,
            maps: false,
            reads_old_rows: false,
            writes: None,
            hints: Hints::default(),
            defines: Defines::default(),
        }
    }

    pub fn defining(self, defines: Defines) -> Self {
        Self { defines, ..self }
    }

    /// Makes this the step that keeps a table in `store`.
    pub fn keeping(self, store: StoreId, name: &str) -> Self {
        let keyed = self.keyed.or_else(|| Some(Keyed::named(name)));
        Self { keyed, stores: vec![store], view: Some(ViewPart::Stored(store)), collapses: true, ..self }
    }
}

impl ViewPart {
    pub fn condition(&self) -> Option<&Func<bool>> {
        if let Self::Derived(Transform::Filter(keeps)) = self { Some(keeps) } else { None }
    }
}

impl Keyed {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), chosen: true, keeps_null_keys: false, inputs: Vec::new(), repartition: None }
    }

    pub fn with_inputs(self, inputs: &[&str]) -> Self {
        Self { inputs: inputs.iter().map(ToString::to_string).collect(), ..self }
    }
}
