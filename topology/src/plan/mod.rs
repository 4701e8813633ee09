//! From the logical plan to the physical one.
//!
//! `topics` settles what is read and written, `lineage` notes what each store depends on,
//! `order` finds where the sequence of records matters, `placement` and `cycles` add repartitions,
//! `needs` works out what each node owes to those after it, `split`
//! cuts sub-topologies, and `describe` makes the layout.

mod cycles;
mod describe;
mod lineage;
mod needs;
mod order;
mod placement;
mod split;
mod topics;

use std::sync::Arc;

use rillway_record::{FieldNames, Format, Formats, Text};

use self::cycles::Cuts;
pub(crate) use self::order::read_back_notes;
pub(crate) use self::placement::Needed;
use self::placement::Placed;
pub(crate) use self::topics::require_inputs;
use crate::graph::{Edge, Graph, Source, Step, StoreDef, StoreId, Transform};
use crate::layout::{Catalog, Layout, Settings, SourceKind, TopicOptions};
use crate::{Mistake, optimizer};

/// The most nodes in a topology, the added ones included.
const MAX_NODES: usize = 2000;
/// How the progress topic's name ends. The dot keeps it apart from the names of stores.
pub(crate) const PROGRESS_TOPIC: &str = "tasks.progress";

/// A physical plan: sub-topologies whose tasks are ready to run. Clones share it.
#[derive(Clone)]
pub struct Plan(pub(crate) Arc<Planned>);

pub(crate) struct Planned {
    pub layout: Layout,
    pub sub_topologies: Vec<SubTopology>,
    /// In the order of the layout's stores.
    pub stores: Vec<StoreDef>,
    pub fields: FieldNames,
    /// Where tasks write their probes, if any waits for another.
    pub progress_topic: Option<Arc<str>>,
    /// The longest that a step keeps a record's result waiting, in milliseconds.
    pub longest_window: i64,
    pub pace: Pace,
}

/// Whether tasks run side by side, or each record is processed to the end before the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pace {
    Parallel,
    Lockstep,
}

pub(crate) struct SubTopology {
    /// Parents before children.
    pub nodes: Vec<PlannedNode>,
    /// In the order that settles equal timestamps.
    pub inputs: Vec<InputPlan>,
    pub tasks: u32,
    /// Paths meet, so records must carry their whole position.
    pub ordered: bool,
    /// Its tasks take their inputs by labels, and give each record one.
    pub labels: bool,
    /// It writes a repartition topic that is merged in order.
    pub sends_labels: bool,
    /// Several nodes write one store, so a batch is one record.
    pub one_at_a_time: bool,
    /// The stores that are read as of a position.
    pub looked_up: Vec<StoreId>,
}

#[derive(Clone)]
pub(crate) struct PlannedNode {
    pub name: String,
    pub step: Step,
    pub edges: Vec<Edge>,
    /// Each child, and its port.
    pub children: Vec<(usize, usize)>,
    /// By port, the tables that it can look rows up in.
    pub views: Vec<Option<View>>,
    /// Its inputs' keys came through different formats, and are all fitted to this one.
    pub fits_keys_to: Option<Format>,
    /// Its inputs may spell one key differently, and no format says which spelling counts.
    pub mixes_keys: bool,
    /// The table that it looks up comes through a repartition, so its mark counts too.
    pub waits_for_table: bool,
    pub reads: Option<Reads>,
    /// How many tasks may give it records.
    pub width: u32,
    /// Its clock follows upstream marks rather than its own records.
    pub marked: bool,
    /// A node after it follows marks.
    pub marks_wanted: bool,
    /// Its clock moves on when all its inputs are silent.
    pub closes_in_silence: bool,
    pub old_rows_wanted: bool,
    pub collapses: bool,
    /// The sequence of its input shows in a result, so no update before it may be left out.
    pub sequenced: bool,
    /// The same holds for its output, and tasks run side by side.
    pub orders_output: bool,
    /// It reads a repartition topic, and merges the upstream tasks' records in order.
    pub merges: bool,
    /// It writes a repartition topic that only stands in for an edge, and so leaves the order as the edge would.
    pub adds_no_hop: bool,
    /// Results wait for its clock. Otherwise that only frees state, and waits longer for quiet inputs.
    pub results_wait: bool,
    /// It goes by its own clock, but other partitions of its source move that while its own is quiet.
    pub follows_peers: bool,
    /// Rows expire behind it by the time of all its tasks, so its end must say what time they reached.
    pub ends_with_time: bool,
    /// It follows marks, and its timers fire in their places among the task's inputs.
    pub ticks: bool,
    /// How far its clock trails the labels, for the records that steps before it hold.
    pub delay: i64,
    /// Its place among all nodes. At equal times, sources and timers go in this order.
    pub rank: usize,
    /// It gives a table, or leads to one that is looked up, so it goes first at equal times.
    pub goes_first: bool,
}

impl PlannedNode {
    /// The label's time for a timer that is set to `time`.
    pub fn due_time(&self, time: i64) -> i64 {
        time + self.step.fires_after + self.step.reaches_back + self.delay
    }
}

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "a plan has few of them")]
pub(crate) enum Reads {
    Topics { source: Source, kind: SourceKind, topics: Vec<(String, u32)> },
    Repartition { topic: String, partitions: u32, reason: String, writer: usize, options: TopicOptions },
}

#[derive(Clone)]
pub(crate) struct InputPlan {
    pub topic: Arc<str>,
    pub partitions: u32,
    pub node: usize,
    pub origin: InputOrigin,
    /// Its records reach state in their own task, which takes for granted where their keys lie.
    pub feeds_state: bool,
    /// The [rank](PlannedNode::rank) of its node.
    pub source: usize,
    /// For a source that [ends with its time](PlannedNode::ends_with_time), how many tasks read it. Otherwise 0.
    pub peers: u32,
    /// As [`PlannedNode::merges`].
    pub merges: bool,
    /// Present for a user's topic whose records are labelled: its place among all topics at equal times.
    pub rank: Option<u64>,
}

impl InputPlan {
    /// Its records are taken in the order of their labels.
    #[inline]
    pub fn is_ordered(&self) -> bool {
        self.merges || self.rank.is_some()
    }
}

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "a plan has few of them")]
pub(crate) enum InputOrigin {
    User(Source),
    Repartition { upstream_tasks: u32 },
}

/// A table's rows: those of a store, then transformed.
#[derive(Clone)]
pub(crate) struct View {
    pub store: StoreId,
    pub transforms: Vec<Transform>,
}

impl Plan {
    pub fn layout(&self) -> &Layout {
        &self.0.layout
    }

    /// The JSON fields that the plan reads.
    pub fn field_names(&self) -> &[Text] {
        &self.0.fields
    }

    /// How to show a topic's records. Computed topics take the formats of the first such sink.
    pub fn formats_of(&self, topic: &str) -> Formats {
        let nodes = self.0.sub_topologies.iter().flat_map(|part| &part.nodes);
        let computed = nodes.filter_map(|node| node.step.writes.as_ref()).find(|writes| writes.topic.is_none());
        let known = self.layout().topic(topic).map(|known| known.formats.clone());
        let unknown = Formats { value: Format::Bytes, ..Formats::default() };
        known.unwrap_or_else(|| computed.map(|writes| writes.formats.clone())).unwrap_or(unknown)
    }

    /// Whether it may write to topics that the layout does not list.
    pub fn computes_topics(&self) -> bool {
        let nodes = self.0.sub_topologies.iter().flat_map(|part| &part.nodes);
        nodes.filter_map(|node| node.step.writes.as_ref()).any(|writes| writes.topic.is_none())
    }

    /// Whether the layout's store with this index keeps its rows in memory only.
    pub fn in_memory(&self, store: usize) -> bool {
        self.0.stores[store].in_memory
    }
}

/// With `like`, the repartition topics are those of that layout, and hold what they hold there.
pub(crate) fn make(
    graph: &Graph,
    settings: &Settings,
    catalog: &Catalog,
    pace: Pace,
    like: Option<&Layout>,
) -> Result<Plan, Mistake> {
    if graph.nodes.is_empty() {
        return Err(Mistake::new("the topology has no stream or table to read"));
    }
    let topics = topics::settle(graph, settings, catalog)?;
    let shuffles =
        |graph: &Graph| placement::place(graph, settings, &topics, &Cuts::new(), None).map(|placed| placed.shuffles);
    let mut graph = graph.clone();
    lineage::record(&mut graph, &topics);
    order::forbid_combining(&mut graph, &settings.on_error, like);
    let (graph, rewrites) = optimizer::optimize(graph, settings, &shuffles)?;
    let mut placed = placement::place(&graph, settings, &topics, &Cuts::new(), like)?;
    let cuts = if pace == Pace::Parallel { cycles::cuts(&placed.nodes) } else { Cuts::new() };
    if !cuts.is_empty() {
        let logical = |(node, port): &(usize, usize)| Some((placed.steps.iter().position(|it| it == node)?, *port));
        placed = placement::place(&graph, settings, &topics, &cuts.iter().filter_map(logical).collect(), like)?;
    }
    let Placed { mut nodes, stores, .. } = placed;
    if nodes.len() > MAX_NODES {
        return Err(Mistake::new(format_args!("the topology has {} nodes, and the limit is {MAX_NODES}", nodes.len())));
    }
    needs::work_out(&mut nodes, pace, settings);
    let waits = |node: &PlannedNode| match node.reads {
        Some(Reads::Repartition { .. }) => node.merges || node.marks_wanted,
        _ => node.results_wait && node.step.timed && node.width > 1 && (node.marked || node.follows_peers),
    };
    let progress_topic = (pace == Pace::Parallel && nodes.iter().any(waits))
        .then(|| format!("{}{PROGRESS_TOPIC}", settings.internal_prefix()));
    let longest_window = nodes.iter().filter_map(|node| node.step.closes_within.filter(|_| node.results_wait)).max();
    let sub_topologies = split::split(nodes, pace)?;
    let layout = Layout {
        rewrites,
        ..describe::layout(settings, &topics, &sub_topologies, &stores, progress_topic.as_deref())?
    };
    Ok(Plan(Arc::new(Planned {
        layout,
        sub_topologies,
        stores,
        fields: graph.fields.iter().cloned().collect(),
        progress_topic: progress_topic.map(Arc::from),
        longest_window: longest_window.unwrap_or(0),
        pace,
    })))
}
