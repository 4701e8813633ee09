//! A plan whose operators are built. Each part dereferences to the planned one, and adds what takes code.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use rillway_expr::Scope;
use rillway_functions::Functions;
use rillway_plan::{Eviction, Layout, Plan, PlannedNode, Return, StoreId, Windows};
use rillway_record::{DataError, FieldNames, Format, Formats, Partition, TopicPartition, Value, WindowKind};
use rillway_state::{KeyValue, Row, Versioned};

use super::Operator;
use crate::func::{Func, guarded};
use crate::source::Source;
use crate::watch::{Observations, Watches};

/// A plan with its operators built, from which tasks are started. Clones share it.
#[derive(Clone)]
pub struct Program(pub(crate) Arc<Linked>);

pub(crate) struct Linked {
    pub plan: Plan,
    pub sub_topologies: Vec<SubTopology>,
    pub stores: Vec<StoreDef>,
    /// The JSON fields that the plan reads.
    pub fields: FieldNames,
    /// The formats of the users' topics, and of the first sink that computes its topics.
    pub formats: BTreeMap<String, Option<Formats>>,
    pub computed: Option<Formats>,
    pub watches: Watches,
    pub functions: Functions,
}

pub(crate) struct SubTopology {
    pub planned: rillway_plan::SubTopology,
    pub nodes: Vec<Node>,
    pub inputs: Vec<InputPlan>,
}

/// Makes an operator for a task.
pub(crate) type Factory = Box<dyn Fn() -> Box<dyn Operator> + Send + Sync>;

pub(crate) struct Node {
    pub planned: PlannedNode,
    pub make: Factory,
    pub views: Vec<Option<View>>,
    pub fits_keys_to: Option<Format>,
    /// The formats in which it writes a topic with a fixed name.
    pub written: Option<Formats>,
    /// How a record that fails here can come back, if there are dead letters.
    pub returns: Return,
}

#[derive(Clone)]
pub(crate) struct InputPlan {
    pub planned: rillway_plan::InputPlan,
    pub origin: InputOrigin,
    /// Its values may point into what was fetched, since [none outlasts its batch](rillway_plan::SubTopology::keeps_values_of).
    pub shares_pages: bool,
}

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "a plan has few of them")]
pub(crate) enum InputOrigin {
    User(Source),
    Repartition,
}

pub(crate) struct View {
    pub store: StoreId,
    pub transforms: Vec<Transform>,
}

#[derive(Clone)]
pub(crate) enum Transform {
    Filter(Func<bool>),
    Map(Func<Value>),
}

pub(crate) struct StoreDef {
    pub name: String,
    pub shape: Shape,
    /// Turns a stored value into the one that queries show.
    pub present: Option<Func<Value>>,
    /// The store's windows, if each is emitted only when it closes.
    pub finals: Option<Windows>,
    /// Its step keeps [`Cell::SETTLED`](rillway_state::Cell::SETTLED) up to date.
    pub settles: bool,
    /// The format that all of its keys came through, if there is one.
    pub key_format: Option<Format>,
    pub global: Option<Source>,
}

/// A [planned shape](rillway_plan::Shape), with what reads and writes such rows.
#[derive(Clone, Copy)]
pub(crate) enum Shape {
    KeyValue(KeyValue),
    Versioned(Versioned),
    Windows { kind: WindowKind, retention: i64 },
    Buffer,
    Records,
}

impl From<rillway_plan::Shape> for Shape {
    fn from(shape: rillway_plan::Shape) -> Self {
        match shape {
            rillway_plan::Shape::KeyValue(Eviction { ttl, max_entries, .. }) => {
                Self::KeyValue(KeyValue { ttl, max_entries })
            }
            rillway_plan::Shape::Versioned { history } => Self::Versioned(Versioned { history }),
            rillway_plan::Shape::Windows { kind, retention } => Self::Windows { kind, retention },
            rillway_plan::Shape::Buffer => Self::Buffer,
            rillway_plan::Shape::Records => Self::Records,
        }
    }
}

macro_rules! adds_to {
    ($($linked:ty => $planned:ty),*) => {$(
        impl Deref for $linked {
            type Target = $planned;

            #[inline]
            fn deref(&self) -> &$planned {
                &self.planned
            }
        }
    )*};
}

adds_to!(SubTopology => rillway_plan::SubTopology, Node => PlannedNode, InputPlan => rillway_plan::InputPlan);

impl Program {
    pub fn plan(&self) -> &Plan {
        &self.0.plan
    }

    pub fn layout(&self) -> &Layout {
        self.plan().layout()
    }

    /// How to write or show a topic's records. Computed topics take the formats of the first such sink.
    pub fn formats_of(&self, topic: &str) -> Formats {
        let unknown = Formats { value: Format::Bytes, ..Formats::default() };
        self.0.formats.get(topic).unwrap_or(&self.0.computed).clone().unwrap_or(unknown)
    }

    /// Whether it may write to topics that the layout does not list.
    pub fn computes_topics(&self) -> bool {
        self.0.computed.is_some()
    }

    /// What the records so far have shown of its fields and joins, in all its tasks.
    pub fn observations(&self) -> Observations {
        self.0.watches.observations()
    }

    /// The partitions that a task reads.
    pub fn inputs(&self, sub_topology: usize, partition: Partition) -> Vec<TopicPartition> {
        let inputs = self.0.sub_topologies[sub_topology].inputs.iter();
        inputs
            .filter(|input| partition.0 < input.partitions)
            .map(|input| TopicPartition::new(input.topic.clone(), partition))
            .collect()
    }

    /// The partition that every task listens to, if any task ever waits for another.
    pub fn progress_topic(&self) -> Option<TopicPartition> {
        self.plan().progress_topic.clone().map(|topic| TopicPartition::new(topic, Partition(0)))
    }

    /// The partitions of the repartition topics whose marks go by the progress topic.
    pub fn marked_partitions(&self) -> Vec<TopicPartition> {
        let place = |topic: &Arc<str>, partition| TopicPartition::new(topic.clone(), Partition(partition));
        self.plan().marked_inputs().flat_map(|it| (0..it.partitions).map(move |at| place(&it.topic, at))).collect()
    }

    /// The stores that a sub-topology writes, as indexes into the layout's.
    pub fn stores(&self, sub_topology: usize) -> Vec<usize> {
        let stores = &self.layout().stores;
        (0..stores.len()).filter(|store| stores[*store].sub_topology == Some(sub_topology)).collect()
    }

    /// The global tables that a sub-topology reads, as indexes into the layout's stores.
    pub fn global_tables(&self, sub_topology: usize) -> Vec<usize> {
        let nodes = &self.0.sub_topologies[sub_topology].nodes;
        let is_read = |store: &usize| nodes.iter().any(|node| node.step.globals.contains(&StoreId(*store)));
        (0..self.0.stores.len()).filter(is_read).collect()
    }
}

impl Transform {
    /// Applies the transform to a row's value. NULL means that the row is left out.
    pub(crate) fn apply(&self, key: &Value, value: &Value, timestamp: i64) -> Result<Value, DataError> {
        let scope = Scope { key, value, timestamp, ..Scope::empty() };
        guarded(|| match self {
            _ if value.is_null() => Ok(Value::Null),
            Self::Filter(keeps) => Ok(if keeps.call(&scope)? { value.clone() } else { Value::Null }),
            Self::Map(map) => map.call(&scope),
        })
    }

    /// Applies the transform to a stored row. A row that fails here failed when it was new too, and has been absent
    /// since.
    pub(crate) fn apply_again(&self, key: &Value, row: Row) -> Option<Row> {
        let value = self.apply(key, &row.value, row.timestamp).ok().filter(|value| !value.is_null())?;
        Some(Row { value, ..row })
    }
}
