//! From the logical plan to the physical one.
//!
//! `topics` settles what is read and written. `order` finds where the sequence of records matters, and
//! `read_back` keeps it across users' topics. The optimizer then rewrites the graph. `placement` and
//! `cycles` add repartitions, `needs` works out what each node owes to those after it, and `split` cuts
//! sub-topologies.

mod cycles;
mod needs;
mod order;
mod placement;
mod read_back;
mod services;
mod split;
mod topics;

use rillway_plan::{
    Catalog, ExecutionMode, Graph, Layout, LogicalPlan, Mistake, Physical, PlannedNode, Reads, StoreId, check_size,
    edit,
};
use rillway_record::check_topic;

pub(crate) use self::placement::{Pins, pins};
use self::placement::{Placed, Placing};
pub(crate) use self::read_back::notes as read_back_notes;
use self::split::Cuts;
pub(crate) use self::topics::require_inputs;
use crate::optimizer;

/// How the progress topic's name ends. The dot keeps it apart from the names of stores.
const PROGRESS_TOPIC: &str = "tasks.progress";

/// With `like`, the repartition topics are those of that layout, and hold what they hold there.
pub(crate) fn make(
    logical: &LogicalPlan,
    catalog: &Catalog,
    mode: ExecutionMode,
    pins: &Pins,
    like: Option<&Layout>,
) -> Result<Physical, Mistake> {
    let (settings, mut graph) = (&logical.settings, Graph::clone(&logical.graph));
    if graph.nodes.is_empty() {
        return Err(Mistake::new("the topology has no stream or table to read"));
    }
    edit::send_all_deletions(&mut graph, &settings.refiltered);
    let (topics, mut pins) = (topics::settle(&graph, settings, catalog)?, pins.clone());
    pins.retain(|_, pin| !pin.is_overruled(&graph, settings));
    if mode == ExecutionMode::Parallel {
        read_back::keep_order(&mut graph, &topics, &mut pins, like);
    }
    let placing = Placing { settings, topics: &topics, pins: &pins, cuts: &Cuts::new(), like };
    let shuffles = |graph: &Graph| Ok(Placing { like: None, ..placing }.place(graph)?.shuffles);
    let needs_records = order::needs_records(&graph, &settings.on_error, like);
    let (graph, rewrites) = optimizer::optimize(graph, settings, needs_records, &shuffles)?;
    let mut placed = placing.place(&graph)?;
    let cuts = match mode {
        ExecutionMode::Parallel => {
            cycles::cuts(&placed.nodes, needs::where_timers_meet(placed.nodes.clone(), settings))
        }
        _ => Cuts::new(),
    };
    if !cuts.is_empty() {
        let logical = |(node, port): &(usize, usize)| Some((placed.steps.iter().position(|it| it == node)?, *port));
        placed = Placing { cuts: &cuts.iter().filter_map(logical).collect(), ..placing }.place(&graph)?;
    }
    let Placed { mut nodes, stores, .. } = placed;
    check_size(nodes.len())?;
    needs::work_out(&mut nodes, mode, settings);
    services::check(&nodes, &graph)?;
    let waits = |node: &PlannedNode| match node.reads {
        Some(Reads::Repartition { .. }) => node.merges || node.marks_wanted,
        _ => node.results_wait && node.step.timed && node.width > 1 && (node.follows_marks || node.follows_peers),
    };
    let progress_topic = (mode == ExecutionMode::Parallel && nodes.iter().any(waits))
        .then(|| settings.internal_topic(PROGRESS_TOPIC).into());
    let longest_window = nodes.iter().filter_map(|node| node.step.closes_within.filter(|_| node.results_wait)).max();
    let plan = Physical {
        logical: logical.clone(),
        topics: topics.layouts,
        sub_topologies: split::split(nodes, mode)?,
        stores,
        progress_topic,
        longest_window: longest_window.unwrap_or(0),
        mode,
        rewrites,
        has_inherited_topics: false,
        is_shadow: false,
    };
    plan.progress_topic.iter().try_for_each(|topic| check_topic(topic)).map_err(Mistake::new)?;
    for (store, id) in plan.stores.iter().zip(0..).filter(|(store, _)| store.global.is_none()) {
        if plan.writer_of(StoreId(id)).is_none() {
            return Err(Mistake::new(format_args!("no processor uses the store `{}`", store.name())));
        } else if store.options.changelog {
            check_topic(&settings.changelog_of(store.name())).map_err(Mistake::new)?;
        }
    }
    Ok(plan)
}
