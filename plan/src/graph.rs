//! The logical plan: steps as users wrote them, before any repartition is added.

use std::collections::BTreeSet;
use std::sync::Arc;

use rillway_record::Text;
use serde::{Deserialize, Serialize};

use crate::code::Code;
use crate::function::Function;
use crate::internal_topics::{Repartition, Shuffle};
use crate::mistake::Span;
use crate::settings::Settings;
use crate::source::{Source, SourceKind};
use crate::step::Step;
use crate::store::StoreDef;

/// All that a topology says.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LogicalPlan {
    pub settings: Settings,
    pub graph: Arc<Graph>,
}

/// A topology's nodes. Parents come before their children, which are in the order in which they get each record.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub stores: Vec<StoreDef>,
    /// The JSON fields that expressions read.
    pub fields: Vec<Text>,
    /// Where a file has `on_error`.
    pub on_error_span: Option<Span>,
    pub functions: Vec<Function>,
    #[serde(skip)]
    pub code: Code,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub name: String,
    pub work: Work,
    /// An edge's index is the port on which its records arrive.
    pub edges: Vec<Edge>,
    pub span: Option<Span>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "a plan has few of them")]
pub enum Work {
    Source(Source, SourceKind),
    Step(Step),
    /// A repartition that the user asked for. It has a name.
    Repartition(Repartition),
    /// A repartition that the optimizer has placed.
    Shuffle(Shuffle),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edge {
    pub from: usize,
    /// Which of a branching node's outputs it takes.
    pub output: u16,
    pub carries: Carries,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Carries {
    Records,
    /// A table's changes, and the right to look its rows up.
    Table,
    /// Only the right to look a table's rows up.
    Lookup,
}

impl Edge {
    pub fn records_of(from: usize) -> Self {
        Self { from, output: 0, carries: Carries::Records }
    }
}

impl Work {
    /// What the names of nodes end in.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Source(..) => "source",
            Self::Step(step) => step.op().describe().0,
            Self::Repartition(_) | Self::Shuffle(_) => "repartition",
        }
    }
}

impl Graph {
    /// Every source, global tables included.
    pub fn sources(&self) -> impl Iterator<Item = (&Source, SourceKind, Option<&Span>)> {
        let partitioned = self.nodes.iter().filter_map(|node| match &node.work {
            Work::Source(source, kind) => Some((source, *kind, node.span.as_ref())),
            _ => None,
        });
        let stores = self.stores.iter();
        partitioned.chain(
            stores.filter_map(|store| Some((store.global.as_ref()?, SourceKind::GlobalTable, store.span.as_ref()))),
        )
    }

    pub fn named_inputs(&self) -> impl Iterator<Item = (&String, Option<&Span>)> {
        self.sources().flat_map(|(source, _, span)| source.topics.names().iter().map(move |topic| (topic, span)))
    }

    /// The source node that reads this topic by its name.
    pub fn reader(&self, topic: &String) -> Option<(usize, &Source)> {
        self.nodes.iter().enumerate().find_map(|(index, node)| match &node.work {
            Work::Source(source, _) if source.topics.names().contains(topic) => Some((index, source)),
            _ => None,
        })
    }

    /// The nodes that write to any of these topics.
    pub fn writers(&self, topics: &[String]) -> impl Iterator<Item = usize> {
        let writes = |step: &Step| step.topic().is_some_and(|topic| topics.contains(topic));
        (0..self.nodes.len()).filter(move |node| self.step(*node).is_some_and(writes))
    }

    /// The nodes whose records reach this one: its parents, or for a source the writers of its topics.
    pub fn feeders(&self, node: usize) -> Vec<usize> {
        let Node { work, edges, .. } = &self.nodes[node];
        match work {
            Work::Source(source, _) => self.writers(source.topics.names()).collect(),
            _ => edges.iter().filter(|edge| edge.carries != Carries::Lookup).map(|edge| edge.from).collect(),
        }
    }

    /// These nodes, and all that `next` leads to from them, again and again.
    pub fn reach(from: impl IntoIterator<Item = usize>, next: impl Fn(usize) -> Vec<usize>) -> BTreeSet<usize> {
        let mut seen = BTreeSet::from_iter(from);
        let mut open = Vec::from_iter(seen.iter().copied());
        while let Some(node) = open.pop() {
            open.extend(next(node).into_iter().filter(|other| seen.insert(*other)));
        }
        seen
    }

    pub fn steps(&self) -> impl Iterator<Item = (&Node, &Step)> {
        (0..self.nodes.len()).filter_map(|node| Some((&self.nodes[node], self.step(node)?)))
    }

    pub fn step(&self, node: usize) -> Option<&Step> {
        if let Work::Step(step) = &self.nodes[node].work { Some(step) } else { None }
    }

    /// A child appears once for each of its edges from `node`.
    pub fn children(&self, node: usize) -> Vec<usize> {
        let edges =
            self.nodes.iter().enumerate().flat_map(|(child, own)| own.edges.iter().map(move |edge| (child, edge)));
        edges.filter(|(_, edge)| edge.from == node).map(|(child, _)| child).collect()
    }

    /// Adds a node at `index`, which moves all from there on up by one. It is named after `near`.
    pub fn insert(&mut self, index: usize, near: usize, work: Work, edges: Vec<Edge>) {
        let Node { name, span, .. } = &self.nodes[near];
        let node = Node { name: format!("{name}/{}", work.name()), work, edges, span: span.clone() };
        self.edges().filter(|edge| edge.from >= index).for_each(|edge| edge.from += 1);
        self.nodes.insert(index, node);
    }

    /// Puts a node into one input of `node`, which so moves up by one.
    pub fn insert_before(&mut self, node: usize, port: usize, work: Work) {
        self.insert(node, node, work, vec![self.nodes[node].edges[port]]);
        self.nodes[node + 1].edges[port] = Edge::records_of(node);
    }

    /// `order` lists the nodes' present indexes in their new order.
    pub fn reorder(&mut self, order: &[usize]) {
        let mut places = vec![0; order.len()];
        order.iter().enumerate().for_each(|(place, node)| places[*node] = place);
        self.nodes = order.iter().map(|node| self.nodes[*node].clone()).collect();
        self.edges().for_each(|edge| edge.from = places[edge.from]);
    }

    /// Removes a node that has no children.
    pub fn remove(&mut self, index: usize) {
        self.nodes.remove(index);
        self.edges().filter(|edge| edge.from > index).for_each(|edge| edge.from -= 1);
    }

    pub fn edges(&mut self) -> impl Iterator<Item = &mut Edge> {
        self.nodes.iter_mut().flat_map(|node| &mut node.edges)
    }
}
