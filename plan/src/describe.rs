//! Makes a plan's [`Layout`]. All sentences about a plan are worded here, or in the `Display` of its parts.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use rillway_record::{Format, Formats, WindowKind, is_internal_topic};
use serde::{Deserialize, Serialize};

use crate::graph::{Graph, LogicalPlan, Work};
use crate::layout::{
    Layout, NodeKind, NodeLayout, RewriteLayout, StoreLayout, SubTopologyLayout, TopicLayout, TopicRole,
};
use crate::mistake::Mistake;
use crate::op::{Joined, Op, field_list, or_else};
use crate::physical::{Physical, PlannedNode, Reads, Rewrite, SubTopology};
use crate::settings::{Catalog, Rule};
use crate::source::{Source, SourceKind, Topics};
use crate::store::{KeyPlacement, Shape, StoreDef, StoreId};

/// A [`Physical`] plan with its description. Clones share both.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Plan {
    physical: Arc<Physical>,
    #[serde(skip)]
    layout: Arc<OnceLock<Layout>>,
    /// In a [stand-in](Plan::standing_in_for), the stores that this plan describes rightly.
    #[serde(skip)]
    alike: Option<Arc<BTreeSet<String>>>,
}

impl From<Physical> for Plan {
    fn from(physical: Physical) -> Self {
        Self { physical: physical.into(), layout: Arc::default(), alike: None }
    }
}

impl Plan {
    pub fn layout(&self) -> &Layout {
        self.layout.get_or_init(|| self.physical.describe())
    }

    /// To judge an edit of a version that an earlier release planned, of which only the layout was kept.
    /// This plan then tells what that version's stores depend on, for those that are `alike` in both.
    pub fn standing_in_for(&self, layout: Layout, alike: BTreeSet<String>) -> Self {
        Self { physical: self.physical.clone(), layout: Arc::new(layout.into()), alike: Some(alike.into()) }
    }

    pub(crate) fn is_stand_in(&self) -> bool {
        self.alike.is_some()
    }

    pub(crate) fn tells_of(&self, store: &str) -> bool {
        self.alike.as_ref().is_none_or(|alike| alike.contains(store))
    }

    /// The same plan with the closures of `held`, which must be the graph that it was made from.
    pub fn with_code_of(&self, held: &Arc<Graph>) -> Result<Self, Mistake> {
        if *held != self.logical.graph {
            return Err(Mistake::new("this worker's code builds another topology than the one that was submitted"));
        }
        let logical = LogicalPlan { graph: held.clone(), ..self.logical.clone() };
        Ok(Physical { logical, ..Physical::clone(self) }.into())
    }

    /// A topic that a source's pattern matches now, and did not when the plan was made.
    pub fn new_match(&self, catalog: &Catalog) -> Option<String> {
        let is_new = |name: &&String| self.layout().topic(name).is_none() && !is_internal_topic(name);
        let new = || catalog.keys().filter(is_new).filter(|name| self.logical.settings.is_in_scope(name));
        let mut patterns = self.logical.graph.sources().filter(|(it, ..)| matches!(it.topics, Topics::Matching(_)));
        patterns.find_map(|(source, ..)| source.topics.among(new()).into_iter().next())
    }
}

impl Deref for Plan {
    type Target = Physical;

    fn deref(&self) -> &Physical {
        &self.physical
    }
}

impl PartialEq for Plan {
    fn eq(&self, other: &Self) -> bool {
        self.physical == other.physical
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.physical.fmt(f)
    }
}

impl Physical {
    fn describe(&self) -> Layout {
        let settings = &self.logical.settings;
        let internal = |name: &str, role, partitions, options: &_| TopicLayout {
            name: name.into(),
            role,
            partitions,
            formats: None,
            options: Clone::clone(options),
        };
        let (mut topics, feeders) = (self.topics.clone(), self.feeders());
        // A `through` topic follows those that feed it, which is the order in which they can end.
        topics.sort_by_cached_key(|topic| match topic.role {
            TopicRole::Input { .. } => (0, 0),
            TopicRole::Through => (1, count_upstream(&topic.name, &feeders)),
            _ => (2, 0),
        });
        topics.iter_mut().flat_map(|topic| &mut topic.formats).for_each(without_code);
        for node in self.nodes() {
            if let Some(Reads::Repartition { topic, partitions, reason, options, .. }) = &node.reads {
                topics.push(internal(
                    topic,
                    TopicRole::Repartition { reason: reason.to_string() },
                    *partitions,
                    options,
                ));
            }
        }
        let options = &settings.internal_topics.options;
        topics.extend(self.progress_topic.iter().map(|name| internal(name, TopicRole::Progress, 1, options)));
        let stores: Vec<_> = (0..self.stores.len()).map(|store| self.describe_store(StoreId(store))).collect();
        for StoreLayout { name, changelog, sub_topology, .. } in &stores {
            if let Some((changelog, owner)) = changelog.as_ref().zip(*sub_topology) {
                let role = TopicRole::Changelog { store: name.clone() };
                topics.push(internal(changelog, role, self.sub_topologies[owner].tasks, options));
            }
        }
        let timestamps = self.logical.graph.sources().flat_map(|(source, ..)| {
            let timed = |topic| Some((topic, source.timestamp.as_ref()?.to_string()));
            self.topics_of(source).into_iter().filter_map(timed)
        });
        Layout {
            settings: settings.clone(),
            catalog: self.topics.iter().map(|topic| (topic.name.clone(), topic.partitions)).collect(),
            sub_topologies: self.sub_topologies.iter().map(|part| self.describe_part(part)).collect(),
            topics,
            stores,
            timestamps: timestamps.collect(),
            rewrites: self.rewrites.iter().map(describe_rewrite).collect(),
            has_inherited_topics: self.has_inherited_topics,
        }
    }

    pub(crate) fn topics_of(&self, source: &Source) -> Vec<String> {
        let inputs = self.topics.iter().filter(|topic| matches!(topic.role, TopicRole::Input { .. }));
        source.topics.among(inputs.map(|topic| &topic.name))
    }

    /// The users' topics whose records reach these nodes of the logical plan.
    pub(crate) fn inputs_of(&self, nodes: impl IntoIterator<Item = usize>) -> BTreeSet<String> {
        let graph = &self.logical.graph;
        let topics = |node: usize| match &graph.nodes[node].work {
            Work::Source(source, _) => self.topics_of(source),
            _ => Vec::new(),
        };
        Graph::reach(nodes, |node| graph.feeders(node)).into_iter().flat_map(topics).collect()
    }

    /// The nodes of the logical plan whose output a store takes in, each with its port there.
    pub(crate) fn feeders_of(&self, store: StoreId) -> Vec<(usize, usize)> {
        let graph = &self.logical.graph;
        if let Some((reader, port)) = &self.stores[store.0].copy_for {
            let reader = graph.nodes.iter().find(|node| node.name == *reader);
            return reader.map(|node| (node.edges[*port].from, 0)).into_iter().collect();
        }
        let writers = graph.steps().filter(|(_, step)| step.stores.contains(&store));
        let edges = writers.flat_map(|(node, _)| node.edges.iter().zip(0..));
        edges.filter(|(edge, _)| edge.carries != crate::Carries::Lookup).map(|(edge, port)| (edge.from, port)).collect()
    }

    /// The source whose table the store is.
    pub(crate) fn source_of(&self, store: StoreId) -> Option<&Source> {
        self.feeders_of(store).into_iter().find_map(|(node, _)| match &self.logical.graph.nodes[node].work {
            Work::Source(source, SourceKind::Table) => Some(source),
            _ => None,
        })
    }

    fn describe_store(&self, id: StoreId) -> StoreLayout {
        let (store, writer) = (&self.stores[id.0], self.writer_of(id));
        let (step, owner) = (writer.map(|(_, step)| step), writer.map(|(owner, _)| owner));
        let certain =
            owner.is_some_and(|it| self.sub_topologies[it].inputs.iter().all(|it| it.upstream_tasks.is_some()));
        let is_a_table = store.copy_for.is_none() && step.is_some_and(|step| step.table() == Some(id));
        let placement = store.placed.clone().filter(|(format, _)| is_a_table && format.is_plain());
        let revision = store.revision.map(|revision| format!(", revision {revision}"));
        let grace = step.and_then(|step| match step.op() {
            Op::JoinStreams { .. } => None,
            Op::Suppress(suppress) => suppress.windows.map(|windows| windows.grace),
            _ => step.grace,
        });
        StoreLayout {
            name: store.name().clone(),
            kind: store.shape.name().into(),
            sub_topology: owner,
            changelog: owner
                .filter(|_| store.options.changelog)
                .map(|_| self.logical.settings.changelog_of(store.name())),
            source_topic: None,
            meaning: meaning(store, step.map(|step| step.op())) + &revision.unwrap_or_default(),
            revision: store.revision.unwrap_or(0),
            key_format: store.placed.as_ref().map(|(format, _)| format.to_string()).unwrap_or_default(),
            partitions: store.placed.as_ref().map_or(0, |(_, partitions)| *partitions),
            in_memory: store.options.in_memory,
            grace: grace.map_or(0, |grace| grace.millis),
            inputs: self.inputs_of(self.feeders_of(id).into_iter().map(|(node, _)| node)),
            compiled: self.source_of(id).is_some_and(|source| source.check.is_some()),
            placement: placement.map(|(format, partitions)| KeyPlacement {
                format,
                typed: store.has_typed_keys,
                partitions,
                certain,
            }),
        }
    }

    /// For each topic that is written, the topics whose records reach it within a task.
    fn feeders(&self) -> BTreeMap<&str, BTreeSet<&str>> {
        let mut feeders = BTreeMap::<_, BTreeSet<_>>::new();
        for part in &self.sub_topologies {
            let mut reaching: Vec<BTreeSet<&str>> = Vec::new();
            for (index, node) in part.nodes.iter().enumerate() {
                let read = part.inputs.iter().filter(|input| input.node == index).map(|input| &*input.topic);
                let own = read.chain(node.edges.iter().flat_map(|edge| reaching[edge.from].iter().copied())).collect();
                if let Some(topic) = node.writes() {
                    feeders.entry(topic.as_str()).or_default().extend(&own);
                }
                reaching.push(own);
            }
        }
        feeders
    }

    fn describe_part(&self, part: &SubTopology) -> SubTopologyLayout {
        let prefix = self.logical.settings.internal_prefix();
        let name = match part.inputs.iter().min_by_key(|input| input.node) {
            Some(input) => {
                let own = input.topic.strip_prefix(&prefix);
                own.filter(|name| name.ends_with(".repartition")).unwrap_or(&input.topic).to_owned()
            }
            None => part.nodes[0].name.clone(),
        };
        let nodes = part.nodes.iter().enumerate().map(|(index, node)| NodeLayout {
            name: node.name.clone(),
            kind: match node.step.op() {
                Op::Sink(_) => NodeKind::Sink,
                op if node.step.is_join() && !matches!(op, Op::Respond { .. }) => NodeKind::Join,
                _ => NodeKind::Other,
            },
            operator: node.step.op().describe().0.into(),
            detail: self.detail(node),
            parents: node.edges.iter().map(|edge| edge.from).collect(),
            reads: part.inputs.iter().filter(|it| it.node == index).map(|input| input.topic.to_string()).collect(),
            writes: node.writes().cloned(),
            stores: node.step.stores.iter().chain(&node.step.globals).map(|store| store.0).collect(),
        });
        let inputs = part.inputs.iter().map(|input| input.topic.to_string()).collect();
        SubTopologyLayout { name, tasks: part.tasks, inputs, nodes: nodes.collect() }
    }

    fn detail(&self, PlannedNode { step, reads, .. }: &PlannedNode) -> String {
        match (reads, step.op()) {
            (Some(Reads::Topics { source, .. }), _) => source.topics.to_string(),
            (Some(Reads::Repartition { topic, .. }), _) => topic.clone(),
            (_, Op::ToTable { .. }) => self.stores[step.stores[0].0].name().clone(),
            (_, op @ Op::JoinGlobal(_)) => format!("{}, {}", self.stores[step.globals[0].0].name(), op.describe().1),
            (_, op) => op.describe().1,
        }
    }
}

/// A process that lacks the code of a custom format can only take its records as bytes.
fn without_code(formats: &mut Formats) {
    for format in [&mut formats.key, &mut formats.value].into_iter().filter(|it| matches!(it, Format::Custom(_))) {
        *format = Format::Bytes;
    }
}

fn count_upstream(topic: &str, feeders: &BTreeMap<&str, BTreeSet<&str>>) -> usize {
    let (mut seen, mut open) = (BTreeSet::from([topic]), vec![topic]);
    while let Some(topic) = open.pop() {
        open.extend(feeders.get(topic).into_iter().flatten().filter(|feeder| seen.insert(feeder)));
    }
    seen.len()
}

/// What a store holds, in a few words. `op` is the operator that writes it.
fn meaning(store: &StoreDef, op: Option<&Op>) -> String {
    let Some(op) = op else {
        return store.global.as_ref().map_or_else(String::new, |Source { topics, formats, envelope, .. }| {
            let within = envelope.map(|envelope| format!("{} ", envelope.name())).unwrap_or_default();
            format!("{topics} with {within}{} keys and {within}{} values", formats.key, formats.value)
        });
    };
    let (name, detail) = op.describe();
    match op {
        Op::ToTable { .. } => "the last value of each key".into(),
        Op::Copy(_) => "a copy of a table".into(),
        Op::Aggregate(aggregate) => format!("{detail} by {}", or_else(&aggregate.by, "key", ", ")),
        Op::Suppress(_) => format!("rows suppressed {detail}"),
        Op::JoinStreams { window, stores_once, .. } => {
            let once = if *stores_once { ", of one stream" } else { "" };
            format!("records from {} ms before to {} ms after{once}", window.before, window.after)
        }
        Op::JoinTable(it) if it.join.foreign_key.is_some() => {
            "records that wait for a table, under a foreign key".into()
        }
        Op::JoinTable(_) => "records that wait for a table".into(),
        Op::JoinTables(joined) | Op::Resolve(joined) | Op::Respond { joined, .. } => {
            format!("a join, {}", Op::JoinTables(Joined::clone(joined)).describe().1)
        }
        Op::Process(_) => match store.shape {
            Shape::Windows { kind: WindowKind::Time { size }, .. } => format!("a processor's windows of {size} ms"),
            _ => "a processor's rows".into(),
        },
        Op::Deduplicate(_) => "the times at which records have passed".into(),
        Op::Sort(_) => "records that wait for earlier ones".into(),
        Op::Over(_) => detail,
        Op::Match(it) => format!("records that may match {}", it.pattern),
        Op::ReadBack { topic, .. } => format!("the records that were written to {topic}, until they are read back"),
        _ => format!("the state of {name} {detail}"),
    }
}

fn describe_rewrite(rewrite: &Rewrite) -> RewriteLayout {
    let (rule, effect) = match rewrite {
        Rewrite::KeyUnchanged { node } => (Rule::UnchangedKey, format!("`{node}` leaves the key as it is")),
        Rewrite::PreAggregated { stores } => {
            (Rule::PreAggregate, format!("partial results of `{}` cross in place of records", stores.join("`, `")))
        }
        Rewrite::Shared { inputs, topic } => (Rule::ShareRepartition, format!("{inputs} inputs share `{topic}`")),
        Rewrite::StoredOnce { store } => (Rule::SelfJoin, format!("`{store}` holds each record once")),
        Rewrite::FilterMoved { node } => (Rule::FilterFirst, format!("`{node}` runs before its repartition")),
        Rewrite::FiltersCopied { count } => {
            (Rule::FilterFirst, format!("only records that one of {count} filters keeps cross their repartition"))
        }
        Rewrite::RowsPruned { node, fields } => {
            (Rule::PruneFields, format!("of each row, `{node}` sends {}", field_list(fields)))
        }
        Rewrite::ValuesPruned { node, fields } => {
            (Rule::PruneFields, format!("of each value, `{node}` gets {}", field_list(fields)))
        }
    };
    RewriteLayout { rule: rule.name().into(), effect }
}
