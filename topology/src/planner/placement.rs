//! Follows where each node's keys lie, and adds a repartition wherever state needs them elsewhere.

use std::collections::BTreeMap;

use rillway_plan::{
    Carries, Edge, Graph, Keyed, Layout, Mistake, Node, Op, PlannedNode, Reads, Reason, Repartition, Settings, Shape,
    Shuffle, Step, StoreDef, StoreId, StoreLayout, StoreOptions, TopicOptions, View, Work,
};
use rillway_record::{Format, Partitioner, check_topic};

use super::order;
use super::split::Cuts;
use super::topics::UserTopics;
use crate::optimizer::Needed;

/// What each store, by name, must keep.
pub(crate) type Pins = BTreeMap<String, Pin>;

#[derive(Clone, Default)]
pub(crate) struct Pin {
    pub partitions: u32,
    /// The format by which its keys are placed, where that takes no code.
    pub format: Option<Format>,
    /// The topics that its tasks read.
    pub inputs: Vec<String>,
}

impl Pin {
    /// Whether the graph states another count for a `repartition` step that the store's tasks read. The store then
    /// follows that, since a second repartition back to its old count is not what anybody wants.
    pub fn is_overruled(&self, graph: &Graph, settings: &Settings) -> bool {
        graph.nodes.iter().any(|node| match &node.work {
            Work::Repartition(Repartition { name: Some(name), partitions: Some(stated), .. }) => {
                *stated != self.partitions && self.inputs.contains(&topic_name(settings, name))
            }
            _ => false,
        })
    }
}

fn topic_name(settings: &Settings, repartition: &str) -> String {
    settings.internal_topic(&format!("{repartition}.repartition"))
}

/// Those of the running version's stores that `stay`.
pub(crate) fn pins(running: &Layout, stays: impl Fn(&str) -> bool) -> Pins {
    let staying = running.stores.iter().filter(|store| store.partitions > 0 && stays(&store.name));
    let pin = |store: &StoreLayout| Pin {
        partitions: store.partitions,
        format: store.key_format.parse().ok().filter(Format::is_plain),
        inputs: store.sub_topology.map(|index| running.sub_topologies[index].inputs.clone()).unwrap_or_default(),
    };
    staying.map(|store| (store.name.clone(), pin(store))).collect()
}

/// A record's partition is the murmur2 hash of its key in `format`.
#[derive(Debug, Clone, PartialEq)]
struct Keying {
    format: Format,
    /// The keys were read in that format, so they are all of its type.
    typed: bool,
}

/// How our own repartitions place keys of any type: as a topic with text keys would.
const NATURAL: Keying = Keying { format: Format::String, typed: false };

#[derive(Debug, Clone, PartialEq)]
struct Placement {
    /// Or else why equal keys may lie apart.
    keying: Result<Keying, Reason>,
    partitions: u32,
    /// Another partitioner has placed some records. State lies by `keying` all the same, so that
    /// finding this out moves no row.
    is_misplaced: bool,
}

/// What a graph is placed by.
#[derive(Clone, Copy)]
pub(super) struct Placing<'a> {
    pub settings: &'a Settings,
    pub topics: &'a UserTopics,
    pub pins: &'a Pins,
    /// By logical nodes.
    pub cuts: &'a Cuts,
    /// No repartition is added for the sake of order unless this has it.
    pub like: Option<&'a Layout>,
}

struct Placer<'a> {
    graph: &'a Graph,
    by: Placing<'a>,
    nodes: Vec<PlannedNode>,
    placements: Vec<Placement>,
    stores: Vec<StoreDef>,
    shuffles: Vec<Needed>,
    /// The logical node that is being placed.
    current: usize,
    /// For each logical node.
    sequenced: Vec<bool>,
    /// For each logical node.
    read_as_text: Vec<bool>,
}

pub(super) struct Placed {
    pub nodes: Vec<PlannedNode>,
    pub stores: Vec<StoreDef>,
    pub shuffles: Vec<Needed>,
    /// The node that each logical one has become.
    pub steps: Vec<usize>,
}

impl Placing<'_> {
    pub fn place(self, graph: &Graph) -> Result<Placed, Mistake> {
        let ((nodes, placements, shuffles, current), stores) = (Default::default(), graph.stores.clone());
        let (sequenced, read_as_text) = (order::sequenced(graph), keys_read_as_text(graph));
        let mut placer =
            Placer { graph, by: self, nodes, placements, stores, shuffles, current, sequenced, read_as_text };
        let mut placed = Vec::new();
        for node in &graph.nodes {
            let edges = node.edges.iter().map(|edge| Edge { from: placed[edge.from], ..*edge }).collect();
            placer.current = placed.len();
            placed.push(placer.place(node, edges).map_err(|mistake| mistake.or_at(node.span.as_ref()))?);
        }
        Ok(Placed { nodes: placer.nodes, stores: placer.stores, shuffles: placer.shuffles, steps: placed })
    }
}

impl Placer<'_> {
    fn place(&mut self, node: &Node, edges: Vec<Edge>) -> Result<usize, Mistake> {
        match &node.work {
            Work::Source(source, kind) => {
                let topics = self.by.topics.read_by(source);
                let keying = match &source.formats.key {
                    _ if source.misplaced_keys => Err(Reason::OtherPartitioner),
                    // Other producers may spell one JSON key in several ways.
                    Format::Json => Err(Reason::JsonKeys),
                    format => Ok(Keying { format: format.clone(), typed: true }),
                };
                let each = topics.iter().map(|(topic, partitions)| Placement {
                    keying: keying.clone(),
                    partitions: *partitions,
                    is_misplaced: *partitions > 1 && self.by.settings.partitioner_of(topic) == Partitioner::Arbitrary,
                });
                let placement = together(each).unwrap_or(Placement { keying, partitions: 1, is_misplaced: false });
                let index = self.push(&node.name, Op::Source.into(), edges, placement);
                self.nodes[index].reads = Some(Reads::Topics { source: source.clone(), kind: *kind, topics });
                Ok(index)
            }
            Work::Repartition(Repartition { name, partitions, options }) => {
                let name = name.as_deref().unwrap_or_default();
                let partitions = partitions.or(self.by.settings.internal_topics.partitions);
                let before = &self.placements[edges[0].from];
                let target = (before.keying.clone().unwrap_or(NATURAL), partitions.unwrap_or(before.partitions));
                self.repartition(edges[0], name, target, true, Reason::Asked, options)
            }
            Work::Shuffle(Shuffle { name, format, partitions, keeps_null_keys, reason, options, .. }) => {
                let keying = self.keying_after(edges[0], format);
                let from =
                    self.repartition(edges[0], name, (keying, *partitions), *keeps_null_keys, reason.clone(), options)?;
                self.nodes[from - 1].adds_no_hop = self.is_in_place_on_one_partition(edges[0], format);
                Ok(from)
            }
            Work::Step(step) => self.step(&node.name, step, edges),
        }
    }

    fn step(&mut self, name: &str, step: &Step, mut edges: Vec<Edge>) -> Result<usize, Mistake> {
        let mut placement =
            together(edges.iter().map(|edge| self.placements[edge.from].clone())).expect("it has a parent");
        let (mut fits_keys_to, mut mixes_keys) = (None, false);
        if let Some(keyed) = &step.keyed {
            let of_a_store = || step.stores.iter().find_map(|store| self.stores[store.0].options.repartition.clone());
            let chosen = keyed.repartition.clone().or_else(of_a_store).unwrap_or_default();
            let (keying, partitions) = match (self.shared_anchor(step)?, chosen.partitions) {
                (Some((_, shared)), Some(asked)) if shared != asked => {
                    let message =
                        format!("`{name}` shares a store that has {shared} partitions, so it cannot have {asked}");
                    return Err(Mistake::new(message));
                }
                (Some(shared), _) => shared,
                (None, Some(asked)) => (self.anchor(&edges).0, asked),
                (None, None) => {
                    let (keying, partitions) = self.anchor(&edges);
                    let pin = step.stores.iter().find_map(|store| self.by.pins.get(self.stores[store.0].name()));
                    // A store keeps its key format when its topics cease to be alike, as when one of them grows.
                    let is_unlike = |edge: &Edge| self.placements[edge.from].keying == Err(Reason::UnlikeInputs);
                    let format = pin.and_then(|pin| pin.format.clone()).filter(|_| edges.iter().all(is_unlike));
                    let keying = format.map_or(keying, |format| Keying { format, typed: false });
                    (keying, pin.map_or(partitions, |pin| pin.partitions))
                }
            };
            step.stores.iter().for_each(|it| self.stores[it.0].placed = Some((keying.format.clone(), partitions)));
            let mut alike = true;
            for port in 0..edges.len() {
                let own = self.placements[edges[port].from].keying.clone().unwrap_or(NATURAL);
                alike &= own == keying;
                edges[port] = self.bring(&edges, port, keyed, &chosen, (keying.clone(), partitions))?;
            }
            // A step that only looks rows up leaves its records' keys as they are.
            let only_looks_up = edges.iter().any(|edge| edge.carries == Carries::Lookup);
            let typed = keying.typed && (alike || !only_looks_up);
            fits_keys_to = (typed && !alike).then(|| keying.format.clone());
            let groups_would_collide = matches!(step.op(), Op::Aggregate(_)) && self.read_as_text[self.current];
            mixes_keys = (edges.len() > 1 || groups_would_collide) && !typed && !only_looks_up;
            step.table().into_iter().for_each(|store| self.stores[store.0].has_typed_keys = typed);
            placement = Placement { keying: Ok(Keying { typed, ..keying }), partitions, is_misplaced: false };
        }
        for port in
            self.by.cuts.iter().filter(|(node, _)| *node == self.current).map(|(_, port)| *port).collect::<Vec<_>>()
        {
            let name = match &step.keyed {
                Some(keyed) => part_name(&keyed.name, keyed, port, edges.len()),
                None => format!("{}.{}", name.replace('/', "."), port + 1),
            };
            edges[port] = self.cut(edges[port], port, &format!("{name}.ordered"))?;
        }
        if let Some((topic, sink)) = step.topic().zip(step.sink()) {
            edges[0] = self.gather(edges[0], topic, &sink.formats.key)?;
        }
        if step.changes_key {
            placement.keying = Err(Reason::KeyChanged);
        }
        let views =
            edges.iter().map(|edge| self.view(edge.from).filter(|_| edge.carries != Carries::Records)).collect();
        let index = self.push(name, step.clone(), edges, placement);
        (self.nodes[index].views, self.nodes[index].fits_keys_to) = (views, fits_keys_to);
        self.nodes[index].mixes_keys = mixes_keys;
        Ok(index)
    }

    /// The placement that the step's stores have already, if it shares any with an earlier step.
    fn shared_anchor(&self, step: &Step) -> Result<Option<(Keying, u32)>, Mistake> {
        let mut placed = step.stores.iter().filter_map(|store| Some((store, self.stores[store.0].placed.as_ref()?)));
        let Some((first, anchor)) = placed.next() else { return Ok(None) };
        match placed.find(|(_, other)| *other != anchor) {
            Some((second, _)) => Err(Mistake::new(format_args!(
                "the stores `{}` and `{}` differ in partition count or key format, so no processor can use both",
                self.stores[first.0].name(),
                self.stores[second.0].name()
            ))),
            None => Ok(Some((Keying { format: anchor.0.clone(), typed: false }, anchor.1))),
        }
    }

    /// The placement to bring all inputs to: that of a table if possible, as moving one takes a copy.
    fn anchor(&self, edges: &[Edge]) -> (Keying, u32) {
        let keyed = edges.iter().rev().filter_map(|edge| {
            let Placement { keying, partitions, .. } = &self.placements[edge.from];
            Some((edge.carries != Carries::Records, keying.clone().ok()?, *partitions))
        });
        match keyed.max_by_key(|(is_table, keying, partitions)| (*is_table, keying.typed, *partitions)) {
            Some((_, keying, partitions)) => (keying, partitions),
            None => {
                let widest = edges.iter().map(|edge| self.placements[edge.from].partitions).max();
                (NATURAL, self.by.settings.internal_topics.partitions.or(widest).unwrap_or(1))
            }
        }
    }

    /// An edge with the records of one of `edges`, placed as `target`.
    fn bring(
        &mut self,
        edges: &[Edge],
        port: usize,
        keyed: &Keyed,
        chosen: &Repartition,
        target: (Keying, u32),
    ) -> Result<Edge, Mistake> {
        let (mut edge, name) = (edges[port], part_name(&keyed.name, keyed, port, edges.len()));
        let Placement { keying, partitions, is_misplaced } = self.placements[edge.from].clone();
        // A copy of a versioned table must answer as of a time too. One that is taken over keeps the form of its rows.
        let plain = Shape::KeyValue(Default::default());
        let inherited = self.by.like.and_then(|layout| layout.store(&copy_name(&name)));
        let has_history =
            |it: &Shape| matches!(it, Shape::Versioned { .. }) && inherited.is_none_or(|copy| copy.kind == it.name());
        let shape =
            self.view(edge.from).map(|view| self.stores[view.store.0].shape).filter(has_history).unwrap_or(plain);
        let reason = match &keying {
            Err(Reason::KeyChanged) if !keyed.chosen => {
                return Err(Mistake::new(
                    "the key has changed, so this step needs a `store` to name its repartition topic",
                ));
            }
            Err(reason) => Some(reason.clone()),
            Ok(_) if partitions != target.1 => Some(Reason::Partitions { own: partitions, wanted: target.1 }),
            Ok(own) if own.format != target.0.format => {
                Some(Reason::Formats { own: own.format.clone(), wanted: target.0.format.clone() })
            }
            Ok(_) if is_misplaced => Some(Reason::Misplaced),
            Ok(_) => None,
        };
        if let Some(reason) = reason {
            let (format, partitions, keeps_null_keys) = (target.0.format.clone(), target.1, keyed.keeps_null_keys);
            let target = (self.keying_after(edge, &format), partitions);
            let name = part_name(chosen.name.as_ref().unwrap_or(&keyed.name), keyed, port, edges.len());
            let (named, options) = (chosen.name.is_some(), chosen.options.clone());
            let from = self.repartition(edge, &name, target, keeps_null_keys, reason.clone(), &options)?;
            self.nodes[from - 1].adds_no_hop = self.is_in_place_on_one_partition(edge, &format);
            let shuffle = Shuffle { name, format, partitions, keeps_null_keys, reason, named, options };
            self.shuffles.push(Needed { node: self.current, port, shuffle });
            edge = Edge { from, output: 0, ..edge };
        }
        if edge.carries != Carries::Records && self.view(edge.from).is_none() {
            edge = self.copy(edge, port, &name, shape, &target);
        }
        Ok(edge)
    }

    /// Then only partition counts or a partitioner call for its repartition, and those must not change the order.
    fn is_in_place_on_one_partition(&self, edge: Edge, format: &Format) -> bool {
        match &self.placements[edge.from].keying {
            Ok(own) => own.format == *format,
            Err(scattered) => *scattered == Reason::UnlikeInputs,
        }
    }

    /// An edge from a new store that holds the rows of the table on `edge`.
    fn copy(&mut self, edge: Edge, port: usize, name: &str, shape: Shape, target: &(Keying, u32)) -> Edge {
        self.stores.push(StoreDef {
            copy_for: Some((self.graph.nodes[self.current].name.clone(), port)),
            placed: Some((target.0.format.clone(), target.1)),
            ..StoreDef::new(StoreOptions::named(copy_name(name)), shape)
        });
        let step = Step::from(Op::Copy(shape)).with_stores([StoreId(self.stores.len() - 1)]).keyed(Keyed::named(""));
        let (changes, placement) = (Edge { carries: Carries::Records, ..edge }, self.placements[edge.from].clone());
        let from = self.push(&format!("{name}/copy"), step, vec![changes], placement);
        Edge { from, output: 0, ..edge }
    }

    /// Sends an edge through a topic that leaves each key where it is, to break a [cycle](super::cycles).
    fn cut(&mut self, edge: Edge, port: usize, name: &str) -> Result<Edge, Mistake> {
        if !self.may_add(name) {
            return Ok(edge);
        }
        let Placement { keying, partitions, .. } = self.placements[edge.from].clone();
        let (target, view) = ((keying.unwrap_or(NATURAL), partitions), self.view(edge.from));
        let from = self.repartition(edge, name, target.clone(), true, Reason::MeetsInOrder, &Default::default())?;
        self.nodes[from - 1].adds_no_hop = true;
        let arrived = Edge { from, output: 0, ..edge };
        let Some(View { store, .. }) = view.filter(|_| edge.carries != Carries::Records) else { return Ok(arrived) };
        let StoreDef { shape, has_typed_keys, .. } = self.stores[store.0].clone();
        let shape = if let Shape::Windows { .. } = shape { Shape::KeyValue(Default::default()) } else { shape };
        let copied = self.copy(arrived, port, name, shape, &target);
        self.stores.last_mut().expect("the copy was just added").has_typed_keys = has_typed_keys;
        Ok(copied)
    }

    /// Gives each partition of a topic that is read back a single writer, if later steps depend on order
    /// or time. Such a topic carries no labels or marks, so its records must be in order already.
    fn gather(&mut self, edge: Edge, topic: &String, format: &Format) -> Result<Edge, Mistake> {
        let (name, own) = (format!("{topic}.ordered"), &self.placements[edge.from]);
        let Some((reader, _)) = self.graph.reader(topic) else { return Ok(edge) };
        let partitions = self.by.topics.partitions_of(topic);
        let is_in_place = own.partitions == partitions && own.keying.as_ref().is_ok_and(|it| it.format == *format);
        let matters = self.sequenced[reader] || self.graph.steps().any(|(_, step)| step.timed);
        // The log alone orders the records of several sinks.
        let is_alone = self.graph.writers(std::slice::from_ref(topic)).count() == 1;
        if own.partitions == 1 || is_in_place || !matters || !is_alone || !self.may_add(&name) {
            return Ok(edge);
        }
        let (target, reason) =
            ((self.keying_after(edge, format), partitions), Reason::ReadBack { topic: topic.clone() });
        let from = self.repartition(edge, &name, target, true, reason, &Default::default())?;
        self.nodes[from - 1].adds_no_hop = true;
        Ok(Edge { from, output: 0, ..edge })
    }

    fn may_add(&self, name: &str) -> bool {
        self.by.like.is_none_or(|layout| layout.topic(&topic_name(self.by.settings, name)).is_some())
    }

    /// A repartition moves keys, and leaves their types as they are.
    fn keying_after(&self, edge: Edge, format: &Format) -> Keying {
        let typed = self.placements[edge.from].keying.as_ref().is_ok_and(|own| own.typed && own.format == *format);
        Keying { format: format.clone(), typed }
    }

    /// Gives the node that reads the new topic.
    fn repartition(
        &mut self,
        edge: Edge,
        name: &str,
        (keying, partitions): (Keying, u32),
        keeps_null_keys: bool,
        reason: Reason,
        options: &TopicOptions,
    ) -> Result<usize, Mistake> {
        let topic = topic_name(self.by.settings, name);
        let options = options.or(&self.by.settings.internal_topics.options);
        options.check()?;
        check_topic(&topic).map_err(Mistake::new)?;
        if self
            .nodes
            .iter()
            .any(|node| matches!(&node.reads, Some(Reads::Repartition { topic: known, .. }) if *known == topic))
        {
            return Err(Mistake::new(format_args!("two steps would share the topic `{topic}`; give one another name")));
        }
        let sink = Op::Repartition { topic: topic.clone(), format: keying.format.clone(), partitions, keeps_null_keys };
        let (records, before) = (Edge { carries: Carries::Records, ..edge }, self.placements[edge.from].clone());
        let writer = self.push(&format!("{name}/repartition"), sink.into(), vec![records], before);
        let after = Placement { keying: Ok(keying), partitions, is_misplaced: false };
        let reader = self.push(&format!("{name}/source"), Op::Source.into(), Vec::new(), after);
        self.nodes[reader].reads = Some(Reads::Repartition { topic, partitions, reason, writer, options });
        Ok(reader)
    }

    fn view(&self, mut node: usize) -> Option<View> {
        let mut transforms = Vec::new();
        loop {
            match self.nodes[node].step.table() {
                Some(store) => return Some(View { store, transforms }),
                None => transforms.insert(0, self.nodes[node].step.transform()?.clone()),
            }
            node = self.nodes[node].edges[0].from;
        }
    }

    fn push(&mut self, name: &str, step: Step, edges: Vec<Edge>, placement: Placement) -> usize {
        let node = PlannedNode::new(name, step, edges, placement.partitions, self.nodes.len());
        self.nodes.push(PlannedNode { sequenced: self.sequenced[self.current], ..node });
        self.placements.push(placement);
        self.nodes.len() - 1
    }
}

/// For each node, whether its keys come to a step that takes `42` and `"42"` for one: a sink with text keys, or a join
/// of tables.
fn keys_read_as_text(graph: &Graph) -> Vec<bool> {
    let mut as_text = vec![false; graph.nodes.len()];
    // Children come first, and have set it for their parents.
    for (index, node) in graph.nodes.iter().enumerate().rev() {
        let step = graph.step(index);
        let writes_text = step.and_then(Step::sink).is_some_and(|sink| sink.formats.key == Format::String);
        let passes_on = as_text[index] && step.is_none_or(|step| !step.changes_key || step.keeps_key);
        for edge in node.edges.iter().filter(|edge| edge.carries != Carries::Lookup) {
            as_text[edge.from] |= writes_text || passes_on || (edge.carries == Carries::Table && node.edges.len() > 1);
        }
    }
    as_text
}

fn part_name(name: &str, keyed: &Keyed, port: usize, ports: usize) -> String {
    match keyed.inputs.get(port) {
        Some(part) => format!("{name}.{part}"),
        None if ports > 1 => format!("{name}.{}", port + 1),
        None => name.into(),
    }
}

/// The placement of several inputs' records taken as one.
fn together(placements: impl Iterator<Item = Placement>) -> Option<Placement> {
    placements.reduce(|a, b| {
        let keying = match (a.keying, b.keying) {
            (Err(Reason::KeyChanged), _) | (_, Err(Reason::KeyChanged)) => Err(Reason::KeyChanged),
            (Ok(x), Ok(y)) if x.format == y.format && a.partitions == b.partitions => {
                Ok(Keying { typed: x.typed && y.typed, ..x })
            }
            (Err(Reason::JsonKeys), _) | (_, Err(Reason::JsonKeys)) => Err(Reason::JsonKeys),
            (Err(Reason::OtherPartitioner), _) | (_, Err(Reason::OtherPartitioner)) => Err(Reason::OtherPartitioner),
            _ => Err(Reason::UnlikeInputs),
        };
        Placement { keying, partitions: a.partitions.max(b.partitions), is_misplaced: a.is_misplaced || b.is_misplaced }
    })
}

fn copy_name(part: &str) -> String {
    format!("{part}.copy")
}
