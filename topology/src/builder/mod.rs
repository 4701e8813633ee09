//! Collects a logical plan. YAML and the Rust DSL both call it, so they refuse and note the same things.
//!
//! A step without state needs no method of its own: [`Builder::then`] takes any [`Op`].

mod aggregations;
mod field_reads;
mod joins;
mod loops;
mod processors;
mod provenance;
mod sequences;
mod stated_topics;
mod stores;
mod streams;
mod tables;
mod topics;
mod windowed_rows;

use std::any::Any;
use std::collections::HashMap;

use rillway_plan::{Carries, Closure, Edge, Formula, Graph, Mistake, Node, Span, Step, StoreId, Windows, Work};
use rillway_record::{Text, WindowKind};

use self::field_reads::FieldRead;
pub use self::joins::JoinOptions;
pub(crate) use self::loops::check_loops;
pub use self::processors::StoreKind;
use self::provenance::Provenance;
pub use self::sequences::Frame;
use self::stated_topics::StatedTopic;
pub use self::tables::{SuppressOptions, Until};

#[derive(Default, Clone)]
pub struct Builder {
    pub(crate) graph: Graph,
    pub(crate) remarks: Remarks,
    /// Starts the names of the nodes that are added next.
    label: String,
    pub(crate) span: Option<Span>,
    implied_names: Vec<String>,
    /// The last number that each node name was given.
    numbers: HashMap<String, usize>,
    /// One for each node.
    provenances: Vec<Provenance>,
}

/// What was noticed while a plan was built, and is no part of it.
#[derive(Default, Clone)]
pub(crate) struct Remarks {
    /// What is valid, but may not be what the user expects.
    pub notes: Vec<Mistake>,
    /// What a new submission may not have, but one that an earlier release took may.
    pub refusals: Vec<Mistake>,
    stated_topics: Vec<StatedTopic>,
    field_reads: Vec<FieldRead>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stream {
    node: usize,
    output: u16,
    /// Present when the keys are windowed.
    pub window: Option<WindowKind>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Table {
    /// A sink writes a table as it would this stream.
    pub changes: Stream,
    versioned: bool,
    /// The windows of the aggregation that it comes from.
    windows: Option<Windows>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GlobalTable(StoreId);

/// A stream or table that is ready to be aggregated.
#[derive(Debug, Clone, PartialEq)]
pub struct Grouped {
    pub records: Stream,
    /// Its records carry old rows, which must be subtracted.
    pub from_table: bool,
    /// Absent if it is grouped by its key.
    by: Option<Formula>,
    /// The table that is grouped, if it is one.
    table: Option<Table>,
}

impl Builder {
    /// Sets the topology's own functions. Expressions that call them are compiled [with them](rillway_expr::with_functions).
    pub fn declare(&mut self, functions: Vec<rillway_plan::Function>) {
        self.graph.functions = functions;
    }

    /// Names the nodes that follow, as a pipeline's name does. Gives the name that they had until now.
    pub fn label(&mut self, label: &str) -> String {
        std::mem::replace(&mut self.label, label.into())
    }

    /// Says where in their file the nodes and notes that follow were written.
    pub fn place(&mut self, span: &Span) {
        self.span = Some(span.clone());
    }

    /// Keeps a piece of the user's code, and gives the name by which the plan refers to it.
    pub fn closure(&mut self, code: impl Any + Send + Sync) -> Closure {
        self.graph.code.add(&self.label, code)
    }

    /// Asks for these JSON fields to be read when a record is decoded.
    pub fn want_fields(&mut self, names: impl IntoIterator<Item = Text>) {
        for name in names {
            if !self.graph.fields.contains(&name) {
                self.graph.fields.push(name);
            }
        }
    }

    /// Adds a step, or an [`Op`](rillway_plan::Op) that has no store, behind `stream`.
    pub fn then(&mut self, stream: Stream, step: impl Into<Step>) -> Stream {
        self.add_step(step.into(), vec![stream.edge()], stream)
    }

    /// Its keys are windowed as those of `like` are, unless the step changes them.
    fn add_step(&mut self, step: Step, edges: Vec<Edge>, like: Stream) -> Stream {
        let window = like.window.filter(|_| !step.changes_key);
        Stream { node: self.add_node(Work::Step(step), edges), output: 0, window }
    }

    fn add_node(&mut self, work: Work, edges: Vec<Edge>) -> usize {
        let plain = if self.label.is_empty() { work.name().into() } else { format!("{}/{}", self.label, work.name()) };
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
}

impl Stream {
    fn edge(self) -> Edge {
        Edge { from: self.node, output: self.output, carries: Carries::Records }
    }
}

impl Table {
    fn of(changes: Stream) -> Self {
        Self { changes, versioned: false, windows: None }
    }

    fn edge(self, carries: Carries) -> Edge {
        Edge { carries, ..self.changes.edge() }
    }

    pub fn window(self) -> Option<WindowKind> {
        self.changes.window
    }
}
