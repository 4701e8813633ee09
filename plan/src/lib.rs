//! Plans as data: types that serialize, compare and print, and the judgement of an edit.
//!
//! A front end builds a [`Graph`] of [`Op`]s, whose logic is [`Formula`]s. The planner turns that into a
//! [`Plan`], which Raft keeps and workers run. A [`Layout`] describes a plan to people, and [`edit`] says
//! what one plan can take over from another. This crate never knows how anything runs.

mod code;
mod describe;
pub mod edit;
mod entries;
mod fold;
mod formula;
mod function;
mod globs;
mod graph;
mod internal_topics;
mod keeping;
mod layout;
mod mistake;
mod op;
mod physical;
mod retries;
mod sequence;
mod settings;
mod shadow;
mod source;
mod step;
mod store;
mod term;
mod traits;
mod uses;
mod validate;
mod windows;

pub use code::{Closure, Code};
pub use describe::Plan;
pub use entries::{Entries, Keeper};
pub use fold::Fold;
pub use formula::{Formula, Pair};
pub use function::{AddressPrefix, Allowed, Body, Function};
pub use globs::Globs;
pub use graph::{Carries, Edge, Graph, LogicalPlan, Node, Work};
pub use internal_topics::{
    InternalTopics, MIN_TOMBSTONE_RETENTION_MS, Reason, Repartition, Shuffle, TopicOptions, check_setting,
};
pub use layout::{Layout, NodeKind, NodeLayout, RewriteLayout, StoreLayout, SubTopologyLayout, TopicLayout, TopicRole};
pub use mistake::{Mistake, Span};
pub use op::{Aggregate, Join, JoinType, Joined, Op, Processor, Suppress, TableLookup, Transform};
pub use physical::{
    ExecutionMode, InputPlan, Physical, PlannedNode, Reads, Rewrite, SubTopology, View, max_upstream_tasks,
};
pub use retries::Return;
pub use sequence::{Deduplicate, Match, Over, retention_within};
pub use settings::{
    Catalog, Guarantee, MAX_COMMIT_INTERVAL, MAX_STANDBYS, OnError, Partitioners, Rule, Settings, WITHDRAWN_RULE,
};
pub use source::{Sink, SinkTopic, Source, SourceKind, Start, Topics};
pub use step::{Keyed, Step};
pub use store::{Eviction, Expiry, KeyPlacement, Shape, StoreDef, StoreId, StoreOptions};
pub use traits::Traits;
pub use uses::Uses;
pub use validate::check_size;
pub use windows::{Grace, JoinWindow, KeptWindows, MAX_TIMESTAMP, WindowShape, Windows};
