use std::ops::Deref;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::internal_topics::Repartition;
use crate::op::{Op, Transform};
use crate::source::{Sink, SinkTopic};
use crate::store::StoreId;
use crate::traits::Traits;

/// An operator with the stores that it uses. It dereferences to the operator's [`Traits`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Step {
    op: Op,
    /// The stores that it writes.
    pub stores: Vec<StoreId>,
    /// The global tables that it reads.
    pub globals: Vec<StoreId>,
    /// Present if records with equal keys, from all its inputs, must reach one task.
    pub keyed: Option<Keyed>,
    /// The optimizer has found that it sets each key to what it was.
    is_in_place: bool,
    #[serde(skip)]
    traits: OnceLock<Box<Traits>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Keyed {
    /// Names the repartition topics that it may need.
    pub name: String,
    /// The user gave the name, as is required where a key has changed.
    pub chosen: bool,
    pub keeps_null_keys: bool,
    /// What each input's topic is called after `name`. Without one, inputs are numbered.
    pub inputs: Vec<String>,
    /// For a step that may have no store to carry these choices.
    pub repartition: Option<Repartition>,
}

impl From<Op> for Step {
    fn from(op: Op) -> Self {
        let (stores, globals, keyed, is_in_place, traits) = Default::default();
        Self { op, stores, globals, keyed, is_in_place, traits }
    }
}

impl Step {
    pub fn op(&self) -> &Op {
        &self.op
    }

    /// The same step with another operator in its place.
    pub fn doing(&self, op: Op) -> Self {
        Self { op, traits: OnceLock::new(), ..self.clone() }
    }

    /// The same step, marked as changing no key.
    pub fn in_place(&self) -> Self {
        Self { is_in_place: true, ..self.doing(self.op.clone()) }
    }

    pub fn keyed(self, keyed: Keyed) -> Self {
        Self { keyed: Some(keyed), ..self }
    }

    pub fn with_stores(self, stores: impl IntoIterator<Item = StoreId>) -> Self {
        Self { stores: stores.into_iter().collect(), ..self }
    }

    /// The store of the table that it keeps.
    pub fn table(&self) -> Option<StoreId> {
        self.stores.first().copied().filter(|_| self.keeps_table)
    }

    /// How it changes its parent's table, if that is all that it does.
    pub fn transform(&self) -> Option<&Transform> {
        if let Op::Table { transform, .. } = &self.op { Some(transform) } else { None }
    }

    pub fn is_join(&self) -> bool {
        self.defines.sides.is_some()
    }

    pub fn sink(&self) -> Option<&Sink> {
        if let Op::Sink(sink) = &self.op { Some(sink) } else { None }
    }

    /// The user's topic that it writes to, unless that is computed for each record.
    pub fn topic(&self) -> Option<&String> {
        match &self.op {
            Op::Sink(Sink { topic: SinkTopic::Named(topic), .. }) | Op::ReadBack { topic, .. } => Some(topic),
            _ => None,
        }
    }
}

impl Deref for Step {
    type Target = Traits;

    #[inline]
    fn deref(&self) -> &Traits {
        self.traits.get_or_init(|| {
            let traits = self.op.traits();
            Box::new(Traits { changes_key: traits.changes_key && !self.is_in_place, ..traits })
        })
    }
}

impl PartialEq for Step {
    fn eq(&self, other: &Self) -> bool {
        (&self.op, &self.stores, &self.globals, &self.keyed, self.is_in_place)
            == (&other.op, &other.stores, &other.globals, &other.keyed, other.is_in_place)
    }
}

impl Keyed {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), chosen: true, keeps_null_keys: false, inputs: Vec::new(), repartition: None }
    }

    pub fn with_inputs(self, inputs: &[&str]) -> Self {
        Self { inputs: inputs.iter().map(ToString::to_string).collect(), ..self }
    }
}
