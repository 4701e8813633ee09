//! The logical plan, and the builder that YAML and the Rust DSL both lower to.
//!
//! Each operator adds its own methods to [`Builder`], in its file under `operators`.

mod builder;
mod field_reads;
mod func;
mod grace;
mod loops;
mod provenance;
mod source;
mod step;
mod store;
mod term;
mod uses;

use std::collections::BTreeMap;

pub use rillway_expr::Scope;
use rillway_record::{Format, Text};

pub use self::builder::{Builder, GlobalTable, Grouped, Stream, Table};
pub use self::func::Func;
pub use self::grace::Grace;
pub(crate) use self::provenance::{Provenance, Updates};
pub use self::source::{Source, Topics};
pub(crate) use self::step::{Combining, Hints, Keyed, Step, Transform, ViewPart, Writes};
pub use self::store::{Expiry, StoreId, StoreOptions};
pub(crate) use self::store::{Shape, StoreDef};
pub(crate) use self::term::{Defines, Sides, Term};
pub use self::uses::Uses;
use crate::Mistake;
use crate::error::Span;
pub use crate::internal_topics::Repartition;
use crate::layout::{SourceKind, TopicOptions};
pub use crate::operators::processor;
pub use crate::operators::{Fold, Join, JoinType, JoinWindow, Sink, SinkTopic, Suppress, Until, WindowShape, Windows};
use crate::upgrade::Basis;
use crate::watch::Watch;

/// Nodes in the order of their creation, which is also the order of each one's children.
#[derive(Default, Clone)]
pub(crate) struct Graph {
    pub nodes: Vec<Node>,
    pub stores: Vec<StoreDef>,
    /// The JSON fields that expressions read.
    pub fields: Vec<Text>,
    /// What a copy of the table at a node's port would depend on, by the node's name.
    pub copies: BTreeMap<(String, usize), Basis>,
    pub on_error_span: Option<Span>,
    /// What is valid, but may not be what the user expects.
    pub notes: Vec<Mistake>,
    /// What a new submission may not have, but one that an earlier release took may.
    pub refusals: Vec<Mistake>,
    pub watches: Vec<Watch>,
    field_reads: Vec<field_reads::FieldRead>,
}

#[derive(Clone)]
pub(crate) struct Node {
    pub name: String,
    pub work: Work,
    /// An edge's index is the port on which its records arrive.
    pub edges: Vec<Edge>,
    pub span: Option<Span>,
}

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "a plan has few of them")]
pub(crate) enum Work {
    Source(Source, SourceKind),
    Step(Step),
    /// One that the user asked for.
    Repartition {
        name: String,
        partitions: Option<u32>,
        options: TopicOptions,
    },
    /// One that the optimizer has placed.
    Shuffle(Shuffle),
}

/// A trip through a repartition topic.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Shuffle {
    pub name: String,
    /// Keys are placed as a topic in this format would place them.
    pub format: Format,
    pub partitions: u32,
    pub keeps_null_keys: bool,
    pub reason: String,
    /// The user chose its name, which is then not just that of a store.
    pub named: bool,
    pub options: TopicOptions,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Edge {
    pub from: usize,
    /// Which of a branching node's outputs it takes.
    pub output: u16,
    pub carries: Carries,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Carries {
    Records,
    /// A table's changes, and the right to look its rows up.
    Table,
    /// Only the right to look a table's rows up.
    Lookup,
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

    /// The nodes that write to any of these topics.
    pub fn writers(&self, topics: &[String]) -> impl Iterator<Item = usize> {
        self.nodes.iter().enumerate().filter_map(move |(index, node)| {
            let Work::Step(step) = &node.work else { return None };
            topics.contains(step.writes.as_ref()?.topic.as_ref()?).then_some(index)
        })
    }

    pub fn steps(&self) -> impl Iterator<Item = (&Node, &Step)> {
        self.nodes.iter().filter_map(|node| if let Work::Step(step) = &node.work { Some((node, step)) } else { None })
    }
}
