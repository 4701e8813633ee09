//! Checks a logical plan that another process has built. The planner and the judgement of edits index into
//! a graph and add up its durations, trusting it to be one that the builder could have made.

use std::collections::BTreeSet;

use rillway_record::time::{MAX_DURATION, format_duration};

use crate::graph::{Carries, Graph, Node, Work};
use crate::mistake::Mistake;
use crate::op::{Aggregate, Op, Suppress};
use crate::settings::{MAX_COMMIT_INTERVAL, MAX_STANDBYS, Settings};
use crate::step::Step;
use crate::store::{StoreDef, StoreId};

/// The most nodes in a topology, the added ones included.
const MAX_NODES: usize = 2000;

fn require(holds: bool, otherwise: &str) -> Result<(), Mistake> {
    if holds { Ok(()) } else { Err(Mistake::new(otherwise)) }
}

/// For a count of nodes.
pub fn check_size(nodes: usize) -> Result<(), Mistake> {
    require(nodes <= MAX_NODES, &format!("the topology has {nodes} nodes, and the limit is {MAX_NODES}"))
}

impl Settings {
    pub fn check_limits(&self) -> Result<(), Mistake> {
        let limit = format_duration(MAX_COMMIT_INTERVAL);
        require(self.commit_interval <= MAX_COMMIT_INTERVAL, &format!("the limit of `commit_interval` is {limit}"))?;
        require(self.standbys <= MAX_STANDBYS, &format!("the limit of `standbys` is {MAX_STANDBYS}"))?;
        let durations = [
            ("close_after_silence", self.close_after_silence),
            ("max_future", self.max_future),
            ("idle_after", Some(self.idle_after)),
        ];
        durations.into_iter().try_for_each(|(name, duration)| {
            require(duration <= Some(MAX_DURATION), &format!("`{name}` is longer than the limit of 1000 years"))
        })
    }
}

impl Graph {
    pub fn validate(&self) -> Result<(), Mistake> {
        check_size(self.nodes.len())?;
        self.functions.iter().enumerate().try_for_each(|(index, it)| it.check(&self.functions[..index]))?;
        let mut names = BTreeSet::new();
        let mut check = |kind: &'static str, name: &String, checked: Result<(), Mistake>| {
            let checked = checked.and(require(names.insert((kind, name.clone())), "is listed twice"));
            checked.map_err(|cause| Mistake::new(format_args!("the plan is damaged: the {kind} `{name}` {cause}")))
        };
        self.stores.iter().try_for_each(|store| check("store", store.name(), validate_store(store)))?;
        let mut nodes = self.nodes.iter().enumerate();
        nodes.try_for_each(|(index, node)| check("node", &node.name, self.validate_node(index, node)))
    }

    fn validate_node(&self, index: usize, node: &Node) -> Result<(), Mistake> {
        require(node.edges.iter().all(|edge| edge.from < index), "names a parent that it does not have before it")?;
        let inputs = match &node.work {
            Work::Source(..) => 0,
            Work::Repartition(chosen) => {
                require(chosen.name.is_some() && chosen.check().is_ok(), "has no valid name or options").map(|()| 1)?
            }
            Work::Shuffle(_) => return Err(Mistake::new(PLANNERS_OWN)),
            Work::Step(step) => self.validate_step(node, step)?,
        };
        require(node.edges.len() == inputs, &format!("has {} inputs, and takes {inputs}", node.edges.len()))
    }

    /// Gives the number of inputs that it takes.
    fn validate_step(&self, node: &Node, step: &Step) -> Result<usize, Mistake> {
        let op = step.op();
        // Before any look at its traits, which are sums of durations.
        require(has_sane_durations(op), "has a duration that is out of range")?;
        require(!is_planners_own(op), PLANNERS_OWN)?;
        let are = |ids: &[StoreId], global: bool| {
            ids.iter().all(|id| self.stores.get(id.0).is_some_and(|store| store.global.is_some() == global))
        };
        require(are(&step.stores, false) && are(&step.globals, true), "names a store that the plan does not have")?;
        let is_global_join = matches!(op, Op::JoinGlobal(_));
        let lacks_one = (step.keeps_table || step.timed || matches!(op, Op::Over(_))) && step.stores.is_empty();
        require(!lacks_one && (!is_global_join || !step.globals.is_empty()), "lacks its store")?;
        require(step.stores.is_empty() || step.keyed.is_some(), "has a store, but does not gather its keys")?;
        let mut chosen = step.keyed.iter().flat_map(|keyed| &keyed.repartition);
        require(chosen.all(|it| it.check().is_ok()), BAD_REPARTITION)?;
        let has_two_sides = step.is_join() && !is_global_join;
        let takes_records = node.edges.iter().all(|edge| edge.carries == Carries::Records);
        require(has_two_sides || takes_records, "looks up a table, but is no join")?;
        let left = node.edges.first().filter(|edge| edge.carries != Carries::Lookup);
        require(left.is_some(), "has no input that gives it records")?;
        if step.defines.sides.as_ref().is_some_and(|sides| sides.unwraps) {
            let before = left.and_then(|edge| self.step(edge.from)).map(Step::op);
            require(matches!(before, Some(Op::Wrap(_))), "lacks the step that computes its foreign key")?;
        }
        if step.defines.restores {
            let before = left.and_then(|edge| self.step(edge.from)).map(Step::op);
            require(matches!(before, Some(Op::Enclose(_))), "lacks the step that computes what it compares")?;
        }
        if let Op::Match(it) = op {
            require(it.conditions.len() == it.pattern.names().len(), "has not one condition for each name")?;
        }
        Ok(match op {
            Op::Merge => node.edges.len(),
            Op::Aggregate(aggregate) => aggregate.fold.inputs(),
            _ => 1 + usize::from(has_two_sides),
        })
    }
}

const PLANNERS_OWN: &str = "has a part that only the planner adds";
const BAD_REPARTITION: &str = "has a `repartition` that is not valid";

fn validate_store(store: &StoreDef) -> Result<(), Mistake> {
    require(store.placed.is_none() && store.copy_for.is_none(), PLANNERS_OWN)?;
    require(store.options.repartition.iter().all(|chosen| chosen.check().is_ok()), BAD_REPARTITION)
}

fn is_planners_own(op: &Op) -> bool {
    matches!(
        op,
        Op::Source
            | Op::Project(_)
            | Op::Combine { .. }
            | Op::Bundle { .. }
            | Op::Unbundle
            | Op::RoutePartials(_)
            | Op::Copy(_)
            | Op::Repartition { .. }
            | Op::Encode { .. }
            | Op::ReadBack { .. }
            | Op::Scatter { .. }
            | Op::Gather { .. }
            | Op::Aggregate(Aggregate { of_partials: true, .. })
            | Op::JoinStreams { stores_once: true, .. }
    )
}

fn has_sane_durations(op: &Op) -> bool {
    // Some are sums of a few that a user gave.
    let fits = |millis: i64| (0..=16 * MAX_DURATION.as_millis() as i64).contains(&millis);
    match op {
        Op::Aggregate(Aggregate { windows: Some(kept), .. }) => kept.windows.check().is_ok(),
        Op::Suppress(Suppress { windows, wait, .. }) => fits(*wait) && windows.is_none_or(|it| it.check().is_ok()),
        Op::JoinStreams { window, .. } => [window.before, window.after, window.grace.millis].into_iter().all(fits),
        Op::Aggregate(aggregate) => aggregate.settles_after.is_none_or(fits),
        Op::Deduplicate(it) => fits(it.within) && fits(it.grace.millis),
        Op::Sort(grace) => fits(grace.millis),
        Op::Over(it) => {
            it.ttl.is_none_or(fits) && it.range.is_none_or(|(reach, grace)| fits(reach) && fits(grace.millis))
        }
        Op::Match(it) => it.within > 0 && fits(it.within) && fits(it.grace.millis),
        Op::JoinTable(lookup) => lookup.grace.is_none_or(fits),
        _ => true,
    }
}
