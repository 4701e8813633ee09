//! The physical plan: sub-topologies whose tasks are ready to run, with every decision of the planner in them.

use std::sync::Arc;

use rillway_record::{FieldNames, Format};
use serde::{Deserialize, Serialize};

use crate::graph::{Edge, LogicalPlan};
use crate::internal_topics::{Reason, TopicOptions};
use crate::layout::TopicLayout;
use crate::op::{Op, Transform};
use crate::source::{Source, SourceKind};
use crate::step::Step;
use crate::store::{StoreDef, StoreId};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Physical {
    /// The steps as they were written, by which edits are judged.
    pub logical: LogicalPlan,
    /// The users' topics that are read or written, inputs first.
    pub topics: Vec<TopicLayout>,
    pub sub_topologies: Vec<SubTopology>,
    /// The stores of the logical plan, and then those that the planner added.
    pub stores: Vec<StoreDef>,
    /// Where tasks write their probes and marks, if any waits for another.
    pub progress_topic: Option<Arc<str>>,
    /// The longest that a step keeps a record's result waiting, in milliseconds.
    pub longest_window: i64,
    pub mode: ExecutionMode,
    /// What the optimizer did, in order.
    pub rewrites: Vec<Rewrite>,
    /// It has the repartition topics that an earlier release chose, and a fresh plan would have others.
    pub has_inherited_topics: bool,
    /// It fills the next version's stores beside the running version, and writes none of the users' topics.
    pub is_shadow: bool,
}

/// One use of an optimizer's rule. Nodes, stores and topics go by their names.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Rewrite {
    KeyUnchanged { node: String },
    PreAggregated { stores: Vec<String> },
    Shared { inputs: usize, topic: String },
    StoredOnce { store: String },
    FilterMoved { node: String },
    FiltersCopied { count: usize },
    RowsPruned { node: String, fields: FieldNames },
    ValuesPruned { node: String, fields: FieldNames },
}

impl Physical {
    pub fn nodes(&self) -> impl Iterator<Item = &PlannedNode> {
        self.sub_topologies.iter().flat_map(|part| &part.nodes)
    }

    /// The repartition topics whose marks go by the progress topic.
    pub fn marked_inputs(&self) -> impl Iterator<Item = &InputPlan> {
        let parts = self.sub_topologies.iter().filter(|_| self.progress_topic.is_some());
        parts.flat_map(|part| {
            let is_waited_for = |input: &&InputPlan| input.merges || part.nodes[input.node].marks_wanted;
            part.inputs.iter().filter(|input| input.upstream_tasks.is_some()).filter(is_waited_for)
        })
    }

    /// The first step that writes a store, and the index of its sub-topology. A global table has none.
    pub fn writer_of(&self, store: StoreId) -> Option<(usize, &Step)> {
        self.sub_topologies.iter().enumerate().find_map(|(index, part)| {
            Some((index, part.nodes.iter().map(|node| &node.step).find(|step| step.stores.contains(&store))?))
        })
    }
}

/// The most tasks that may write one repartition topic. Kafka allows 4,096 bytes of metadata. Before
/// base64, the end of a task's input takes one byte, and a channel up to five.
pub fn max_upstream_tasks(has_channels: bool) -> u32 {
    if has_channels { 560 } else { 2900 }
}

/// Whether tasks run side by side, or each record is processed to the end before the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExecutionMode {
    Parallel,
    Lockstep,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SubTopology {
    /// Parents before children.
    pub nodes: Vec<PlannedNode>,
    /// The topics that it reads, in the order that breaks ties between equal timestamps.
    pub inputs: Vec<InputPlan>,
    pub tasks: u32,
    /// Paths meet, so records must carry their whole position.
    pub ordered: bool,
    /// Its tasks give each record a label, its place in the application's order, and take their inputs by those.
    pub labels: bool,
    /// It writes a repartition topic that is merged in order.
    pub sends_labels: bool,
    /// Several nodes write one store, so a batch is one record.
    pub one_at_a_time: bool,
    /// The stores that are read as of a position.
    pub looked_up: Vec<StoreId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PlannedNode {
    pub name: String,
    pub step: Step,
    pub edges: Vec<Edge>,
    /// Each child, and its port.
    pub children: Vec<(usize, usize)>,
    /// By port, the tables that it can look rows up in.
    pub views: Vec<Option<View>>,
    /// Its inputs' keys came through different formats, and are all fitted to this one.
    pub fits_keys_to: Option<Format>,
    /// No format settles its keys' type, and `42` and `"42"` must be one key: it has several inputs, or it is an
    /// aggregation whose results a later step would not tell apart.
    pub mixes_keys: bool,
    /// The table that it looks up comes through a repartition, so its mark counts too.
    pub waits_for_table: bool,
    pub reads: Option<Reads>,
    /// How many tasks may give it records.
    pub width: u32,
    /// Its clock follows upstream watermarks rather than its own records.
    pub follows_marks: bool,
    /// A node after it follows marks.
    pub marks_wanted: bool,
    /// Its clock moves on when all its inputs are silent.
    pub closes_in_silence: bool,
    pub old_rows_wanted: bool,
    pub collapses: bool,
    /// The sequence of its input shows in a result, so no update before it may be left out.
    pub sequenced: bool,
    /// The order of its output shows in a result, and tasks run side by side, so its records carry labels.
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
    /// How far its own clock trails its records, for the [disorder](crate::Traits::disorders) of steps before it.
    pub disorder: i64,
    /// Its place among all nodes. At equal times, sources and timers go in this order.
    pub rank: usize,
    /// It gives a table, or leads to one that is looked up, so it goes first at equal times.
    pub goes_first: bool,
}

impl PlannedNode {
    /// Makes a node with all its flags off. The planner sets them later.
    pub fn new(name: &str, step: Step, edges: Vec<Edge>, width: u32, rank: usize) -> Self {
        Self {
            name: name.into(),
            collapses: step.collapses,
            step,
            edges,
            children: Vec::new(),
            views: Vec::new(),
            fits_keys_to: None,
            mixes_keys: false,
            waits_for_table: false,
            reads: None,
            width,
            follows_marks: false,
            marks_wanted: false,
            closes_in_silence: false,
            old_rows_wanted: false,
            sequenced: false,
            orders_output: false,
            merges: false,
            adds_no_hop: false,
            results_wait: false,
            follows_peers: false,
            ends_with_time: false,
            ticks: false,
            delay: 0,
            disorder: 0,
            rank,
            goes_first: false,
        }
    }

    /// The topic that it writes, unless that is computed for each record.
    pub fn writes(&self) -> Option<&String> {
        match self.step.op() {
            Op::Repartition { topic, .. } | Op::Scatter { topic, .. } => Some(topic),
            _ => self.step.topic(),
        }
    }

    /// The label's time for a timer that is set to `time`.
    pub fn due_time(&self, time: i64) -> i64 {
        time + self.step.fires_after + self.step.reaches_back + self.delay
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Reads {
    Topics { source: Source, kind: SourceKind, topics: Vec<(String, u32)> },
    Repartition { topic: String, partitions: u32, reason: Reason, writer: usize, options: TopicOptions },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct InputPlan {
    pub topic: Arc<str>,
    pub partitions: u32,
    pub node: usize,
    /// For a repartition topic, how many tasks write it.
    pub upstream_tasks: Option<u32>,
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
    /// The application's own records [go past this topic](crate::Op::ReadBack), so at its end it holds no result back.
    pub is_bypassed: bool,
}

impl InputPlan {
    /// Its records are taken in the order of their labels.
    #[inline]
    pub fn is_ordered(&self) -> bool {
        self.merges || self.rank.is_some()
    }
}

/// A table's rows: those of a store, then transformed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct View {
    pub store: StoreId,
    pub transforms: Vec<Transform>,
}
