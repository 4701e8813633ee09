//! Plans for a *shadow*: tasks that fill the next version's stores while the running version goes on.
//!
//! A rebuild's shadow is the next version itself, with its output held back. A reshard's shadow only copies changelogs.
//! The next version then starts on the shadow's stores and changelogs, so both name them alike.

use std::collections::BTreeMap;

use rillway_record::{Format, Formats};

use crate::describe::Plan;
use crate::edit::origin_of;
use crate::entries::{Entries, Keeper};
use crate::graph::{Carries, Edge};
use crate::internal_topics::{Reason, TopicOptions};
use crate::layout::{TopicLayout, TopicRole};
use crate::op::Op;
use crate::physical::{InputPlan, Physical, PlannedNode, Reads, SubTopology};
use crate::settings::{Guarantee, OnError};
use crate::source::{Source, SourceKind, Start, Topics};
use crate::step::Step;
use crate::store::{Eviction, Shape, StoreDef, StoreId, StoreOptions};

impl Plan {
    /// The same plan, where the internal topics that `is_renewed` picks have names of this version's own.
    pub fn renewing(&self, version: u32, is_renewed: impl Fn(&TopicLayout) -> bool) -> Self {
        let renewed = self.layout().topics.iter().filter(|topic| topic.role.is_internal() && is_renewed(topic));
        let names = renewed.map(|topic| (self.logical.settings.short_name(&topic.name).to_owned(), version));
        self.with_generations(names)
    }

    /// The same plan, with these [generations](crate::Settings::generations) added.
    pub fn with_generations(&self, generations: impl IntoIterator<Item = (String, u32)>) -> Self {
        let (mut plan, before) = (Physical::clone(self), &self.logical.settings);
        plan.logical.settings.generations.extend(generations);
        let renamed = |topic: &str| plan.logical.settings.internal_topic(before.short_name(topic));
        plan.progress_topic = plan.progress_topic.as_deref().map(|topic| renamed(topic).into());
        for part in &mut plan.sub_topologies {
            for input in part.inputs.iter_mut().filter(|input| input.upstream_tasks.is_some()) {
                input.topic = renamed(&input.topic).into();
            }
            for node in &mut part.nodes {
                if let Some(Reads::Repartition { topic, .. }) = &mut node.reads {
                    *topic = renamed(topic);
                } else if let Op::Repartition { topic, format, partitions, keeps_null_keys } = node.step.op().clone() {
                    let topic = renamed(&topic);
                    node.step = node.step.doing(Op::Repartition { topic, format, partitions, keeps_null_keys });
                }
            }
        }
        plan.into()
    }

    /// The same plan, where each sink of a table has a store for the rows that it has yet to publish.
    pub fn publishing(&self) -> Self {
        let (mut plan, mut sinks) = (Physical::clone(self), BTreeMap::<String, u32>::new());
        for part in &mut plan.sub_topologies {
            for index in 0..part.nodes.len() {
                let step = &part.nodes[index].step;
                let is_tables = |name: &&String| self.layout().topic(name).is_some_and(|it| it.options.is_compacted());
                let Some(topic) = step.topic().filter(is_tables).filter(|_| step.stores.is_empty()) else { continue };
                let number = sinks.entry(topic.clone()).and_modify(|count| *count += 1).or_insert(1);
                let name = format!("{topic}.unpublished{}", if *number > 1 { format!(".{number}") } else { "".into() });
                let mut upstream = std::iter::successors(Some(&part.nodes[index]), |node| {
                    node.edges.first().map(|edge| &part.nodes[edge.from])
                });
                let table = upstream.find_map(|node| node.step.stores.first()).map(|store| &self.stores[store.0]);
                plan.stores.push(StoreDef {
                    placed: table.and_then(|it| it.placed.clone()).or(Some((Format::String, part.tasks))),
                    has_typed_keys: table.is_some_and(|it| it.has_typed_keys),
                    ..StoreDef::new(StoreOptions::named(name), Shape::Buffer)
                });
                part.nodes[index].step = step.clone().with_stores([StoreId(plan.stores.len() - 1)]);
            }
        }
        plan.into()
    }

    /// The stores of [`Plan::publishing`], each with its topic.
    pub fn unpublished(&self) -> impl Iterator<Item = (&StoreDef, &String)> {
        let sinks = self.nodes().map(|node| &node.step).filter(|step| step.sink().is_some());
        sinks.filter_map(|step| Some((&self.stores[step.stores.first()?.0], step.topic()?)))
    }

    /// The shadow that computes all stores of this plan, which must be [publishing](Plan::publishing). It also reads
    /// the tables' topics, except those that are `shared` with other writers, to learn which rows differ.
    pub fn shadow_of_rebuild(&self, version: u32, shared: &[String]) -> Self {
        let mut plan = self.as_shadow();
        if let OnError::DeadLetter(topic) = &self.logical.settings.on_error {
            let name = plan.name_own_topic("dead-letters", version);
            let role = TopicRole::Repartition { reason: format!("its records wait to go to `{topic}`") };
            let (partitions, options) = (self.layout().catalog[topic], plan.topic_options());
            plan.topics.push(TopicLayout { name: name.clone(), role, partitions, formats: None, options });
            plan.logical.settings.on_error = OnError::DeadLetter(name);
        }
        for (index, part) in self.sub_topologies.iter().enumerate() {
            for step in part.nodes.iter().map(|node| &node.step) {
                let Some(((sink, topic), store)) = step.sink().zip(step.topic()).zip(step.stores.first()) else {
                    continue;
                };
                if !shared.contains(topic) {
                    let source = Source { formats: sink.formats.clone(), ..bytes_of(topic) }.into();
                    let from = (topic.clone(), self.layout().catalog[topic]);
                    plan.copy(from, Entries::Published { source }, (index, *store), version);
                }
            }
        }
        plan.into()
    }

    /// The shadow that copies the `moved` stores from their changelogs under `running` to those of this plan.
    pub fn shadow_of_reshard(&self, version: u32, running: &Self, moved: &[String]) -> Self {
        let (topics, sub_topologies, stores, rewrites, progress_topic) = Default::default();
        let mut plan = Physical { topics, sub_topologies, stores, rewrites, progress_topic, ..self.as_shadow() };
        (plan.logical.settings.on_error, plan.logical.settings.max_future) = (OnError::Fail, None);
        for (index, part) in self.sub_topologies.iter().enumerate() {
            let own = self.layout().stores.iter().enumerate().filter(|(_, it)| it.sub_topology == Some(index));
            // The stores of one task are filled by one task, so that they are on one worker when it starts.
            let mut filler = None;
            for (id, store) in own.filter(|(_, store)| moved.contains(&store.name)) {
                let before = running.layout();
                let old = origin_of(running, self, &store.name).expect("a store that moves has an origin");
                let changelog = old.changelog.as_ref().and_then(|name| before.topic(name)).expect("it has a changelog");
                let role = TopicRole::Input { kind: SourceKind::Stream, timed: false, start: Start::Earliest };
                plan.topics.push(TopicLayout { role, options: TopicOptions::default(), ..changelog.clone() });
                plan.stores.push(StoreDef { copy_for: None, ..self.stores[id].clone() });
                let entries = Entries::Changelog {
                    keeper: self.keeper_of(StoreId(id)),
                    follows_marks: self.nodes().any(|it| it.follows_marks && it.step.stores.contains(&StoreId(id))),
                    partitioner: before.partitioner_beside(old),
                    partitions: old.partitions,
                };
                let filler = *filler.get_or_insert_with(|| plan.add_sub_topology(part.tasks));
                let (from, to) = ((changelog.name.clone(), changelog.partitions), StoreId(plan.stores.len() - 1));
                plan.copy(from, entries, (filler, to), version);
            }
        }
        plan.into()
    }

    fn as_shadow(&self) -> Physical {
        let mut plan = Physical { is_shadow: true, ..Physical::clone(self) };
        // All that a shadow writes goes into its transactions anyway.
        plan.logical.settings.guarantee = Guarantee::ExactlyOnce;
        plan
    }

    fn keeper_of(&self, store: StoreId) -> Keeper {
        match self.writer_of(store).map(|(_, step)| step.op()) {
            _ if let Shape::KeyValue(Eviction { max_entries: Some(_), .. }) = self.stores[store.0].shape => {
                Keeper::LimitedTable
            }
            Some(Op::Aggregate(_)) => Keeper::Aggregate,
            Some(Op::Suppress(_)) => Keeper::Suppress,
            Some(Op::JoinStreams { .. }) => Keeper::StreamJoin,
            Some(Op::Deduplicate(_) | Op::Sort(_) | Op::Over(_) | Op::Match(_)) => Keeper::Sequence,
            _ => Keeper::Other,
        }
    }
}

impl Physical {
    fn topic_options(&self) -> TopicOptions {
        self.logical.settings.internal_topics.options.clone()
    }

    /// Names a topic that only this shadow has.
    fn name_own_topic(&self, name: &str, version: u32) -> String {
        format!("{}v{version}.{name}.shadow.repartition", self.logical.settings.internal_prefix())
    }

    fn add_sub_topology(&mut self, tasks: u32) -> usize {
        let (nodes, inputs, ordered, labels, sends_labels, one_at_a_time, looked_up) = Default::default();
        let part = SubTopology { nodes, inputs, tasks, ordered, labels, sends_labels, one_at_a_time, looked_up };
        self.sub_topologies.push(part);
        self.sub_topologies.len() - 1
    }

    /// Adds tasks that read a topic with so many partitions, and send its `entries` to a store of a sub-topology.
    fn copy(&mut self, (from, count): (String, u32), entries: Entries, (part, store): (usize, StoreId), version: u32) {
        let StoreDef { options: StoreOptions { name, .. }, placed, .. } = self.stores[store.0].clone();
        let (format, partitions) = placed.expect("only a store whose keys are placed is copied to");
        let (topic, options) = (self.name_own_topic(&name, version), self.topic_options());
        let gather = match entries {
            Entries::Changelog { keeper, follows_marks, .. } => Op::Gather { keeper: Some(keeper), follows_marks },
            Entries::Published { .. } => Op::Gather { keeper: None, follows_marks: false },
        };

        let reads = Reads::Topics { source: bytes_of(&from), kind: SourceKind::Stream, topics: vec![(from, count)] };
        let (sender, scatter) =
            (self.add_sub_topology(count), Op::Scatter { topic: topic.clone(), format, partitions, entries });
        self.add_reader(sender, &format!("{name}/scatter"), reads, None, scatter.into());

        // A sink that holds rows back may write to this topic too.
        let writers = count.max(self.sub_topologies[part].tasks);
        let reads = Reads::Repartition { topic, partitions, reason: Reason::Asked, writer: 0, options };
        let gather = Step::from(gather).with_stores([store]);
        self.add_reader(part, &format!("{name}/gather"), reads, Some(writers), gather);
    }

    /// Adds an input to a sub-topology, and the one step that gets its records.
    fn add_reader(&mut self, part: usize, name: &str, reads: Reads, upstream_tasks: Option<u32>, step: Step) {
        let rank = self.nodes().count();
        let SubTopology { nodes, inputs, .. } = &mut self.sub_topologies[part];
        let (topic, partitions) = match &reads {
            Reads::Topics { topics, .. } => (topics[0].0.as_str().into(), topics[0].1),
            Reads::Repartition { topic, partitions, .. } => (topic.as_str().into(), *partitions),
        };
        let node = nodes.len();
        inputs.push(InputPlan {
            topic,
            partitions,
            node,
            upstream_tasks,
            feeds_state: false,
            source: rank,
            peers: 0,
            merges: false,
            rank: None,
            is_bypassed: false,
        });
        let source = PlannedNode::new(&format!("{name}/source"), Op::Source.into(), Vec::new(), partitions, rank);
        nodes.push(PlannedNode { reads: Some(reads), children: vec![(node + 1, 0)], ..source });
        let edge = Edge { from: node, output: 0, carries: Carries::Records };
        nodes.push(PlannedNode { views: vec![None], ..PlannedNode::new(name, step, vec![edge], partitions, rank + 1) });
    }
}

/// A source that leaves a topic's keys and values as they are.
fn bytes_of(topic: &str) -> Source {
    Source {
        topics: Topics::Named(vec![topic.into()]),
        formats: Formats { key: Format::Bytes, value: Format::Bytes, window: None },
        envelope: None,
        timestamp: None,
        start: Start::Earliest,
        check: None,
        misplaced_keys: false,
    }
}
