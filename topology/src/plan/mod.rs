//! From the logical plan to the physical one.
//!
//! `topics` settles what is read and written, `lineage` notes what each store depends on,
//! `placement` adds repartitions, `needs` works out what each node owes to those after it, `split`
//! cuts sub-topologies, and `describe` makes the layout.

mod describe;
mod lineage;
mod needs;
mod placement;
mod split;
mod topics;

use std::sync::Arc;

use rillway_record::{FieldNames, Format, Formats, Text};

pub(crate) use self::placement::Needed;
use self::placement::Placed;
pub(crate) use self::topics::require_inputs;
use crate::graph::{Edge, Graph, Source, Step, StoreDef, StoreId, Transform};
use crate::layout::{Catalog, Layout, Settings, SourceKind, TopicOptions};
use crate::{Mistake, optimizer};

/// The most nodes in a topology, the added ones included.
const MAX_NODES: usize = 2000;

/// A physical plan: sub-topologies whose tasks are ready to run. Clones share it.
#[derive(Clone)]
pub struct Plan(pub(crate) Arc<Planned>);

pub(crate) struct Planned {
    pub layout: Layout,
    pub sub_topologies: Vec<SubTopology>,
    /// In the order of the layout's stores.
    pub stores: Vec<StoreDef>,
    pub fields: FieldNames,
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

pub(crate) fn make(graph: &Graph, settings: &Settings, catalog: &Catalog, pace: Pace) -> Result<Plan, Mistake> {
    if graph.nodes.is_empty() {
        return Err(Mistake::new("the topology has no stream or table to read"));
    }
    let topics = topics::settle(graph, settings, catalog)?;
    let shuffles = |graph: &Graph| placement::place(graph, settings, &topics).map(|placed| placed.shuffles);
    let mut graph = graph.clone();
    lineage::record(&mut graph, &topics);
    let (graph, rewrites) = optimizer::optimize(graph, settings, &shuffles)?;
    let Placed { mut nodes, stores, .. } = placement::place(&graph, settings, &topics)?;
    if nodes.len() > MAX_NODES {
        return Err(Mistake::new(format_args!("the topology has {} nodes, and the limit is {MAX_NODES}", nodes.len())));
    }
    needs::work_out(&mut nodes, pace, settings);
    let sub_topologies = split::split(nodes, pace)?;
    let layout = Layout { rewrites, ..describe::layout(settings, &topics, &sub_topologies, &stores)? };
    Ok(Plan(Arc::new(Planned { layout, sub_topologies, stores, fields: graph.fields.iter().cloned().collect() })))
}
