use std::collections::HashMap;

use rillway_record::{Text, WindowKind};

use super::{Carries, Edge, Graph, Node, Provenance, Step, StoreId, Windows, Work};
use crate::error::Span;
use crate::operators::Aggregating;

/// Collects a logical plan.
#[derive(Default, Clone)]
pub struct Builder {
    pub(crate) graph: Graph,
    /// Starts the names of the nodes that are added next.
    pub(crate) label: String,
    pub(crate) span: Option<Span>,
    pub(super) implied_names: Vec<String>,
    /// The last number that each node name was given.
    numbers: HashMap<String, usize>,
    /// One for each node.
    pub(super) provenances: Vec<Provenance>,
    /// What each windowed aggregation was made from, by node, as a later `suppress` may change its grace.
    pub(crate) windowed: HashMap<usize, Aggregating>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stream {
    pub(crate) node: usize,
    pub(crate) output: u16,
    /// Present when the keys are windowed.
    pub window: Option<WindowKind>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Table {
    pub(crate) changes: Stream,
    pub(crate) versioned: bool,
    /// The windows of the aggregation that it comes from.
    pub(crate) windows: Option<Windows>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GlobalTable(pub(crate) StoreId);

/// A stream or table that is ready to be aggregated.
#[derive(Debug, Clone, PartialEq)]
pub struct Grouped {
    pub(crate) records: Stream,
    /// Its records carry old rows, which must be subtracted.
    pub from_table: bool,
    /// The key, as a store's meaning names it.
    pub(crate) by: String,
}

impl Builder {
    /// Names the nodes that follow, as a pipeline's name does.
    pub fn label(&mut self, label: &str) {
        self.label = label.into();
    }

    /// Asks for these JSON fields to be read when a record is decoded.
    pub fn want_fields(&mut self, names: impl IntoIterator<Item = Text>) {
        for name in names {
            if !self.graph.fields.contains(&name) {
                self.graph.fields.push(name);
            }
        }
    }

    /// Names the repartition topics of the cogroup that gives `table` after its inputs, not their order.
    pub(crate) fn name_inputs(&mut self, table: Table, names: &[&str]) {
        if let Work::Step(Step { keyed: Some(keyed), .. }) = &mut self.graph.nodes[table.changes.node].work {
            *keyed = keyed.clone().with_inputs(names);
        }
    }

    pub(crate) fn into_graph(self) -> Graph {
        self.graph
    }

    pub(crate) fn add_node(&mut self, operator: &str, work: Work, edges: Vec<Edge>) -> usize {
        let plain = if self.label.is_empty() { operator.to_owned() } else { format!("{}/{operator}", self.label) };
        let numbered = |number| if number == 1 { plain.clone() } else { format!("{plain}-{number}") };
        let is_free = |name: String| self.graph.nodes.iter().all(|node| node.name != name);
        let last = self.numbers.entry(plain.clone()).or_default();
        *last = (*last + 1..).find(|number| is_free(numbered(*number))).expect("some number is free");
        let name = numbered(*last);
        let step = if let Work::Step(step) = &work { Some(step) } else { None };
        self.provenances.push(self.inherited(&edges, step));
        self.graph.nodes.push(Node { name, work, edges, span: self.span.clone() });
        self.graph.nodes.len() - 1
    }

    /// Its keys are windowed as those of `like` are, unless the step changes them.
    pub(crate) fn add_step(&mut self, step: Step, edges: Vec<Edge>, like: Stream) -> Stream {
        let window = like.window.filter(|_| !step.changes_key);
        Stream { node: self.add_node(step.operator, Work::Step(step), edges), output: 0, window }
    }

    pub(crate) fn then(&mut self, stream: Stream, step: Step) -> Stream {
        self.add_step(step, vec![stream.edge()], stream)
    }
}

impl Stream {
    pub(crate) fn edge(self) -> Edge {
        Edge { from: self.node, output: self.output, carries: Carries::Records }
    }
}

impl Table {
    pub(crate) fn of(changes: Stream) -> Self {
        Self { changes, versioned: false, windows: None }
    }

    pub(crate) fn edge(self, carries: Carries) -> Edge {
        Edge { carries, ..self.changes.edge() }
    }

    pub fn window(self) -> Option<WindowKind> {
        self.changes.window
    }
}

impl Grouped {
    pub fn window(&self) -> Option<WindowKind> {
        self.records.window
    }
}
