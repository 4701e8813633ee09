//! An aggregation's closures, until there is a builder to take them.

use rillway_engine::Func;
use rillway_record::Value;
use rillway_topology::builder::Builder;

use super::closure::{formula, initializer};
use super::data::Data;

/// The default counts.
#[derive(Default)]
pub(super) struct Fold {
    pub init: Option<Func<Value>>,
    /// One for each input.
    pub add: Vec<Func<Value>>,
    pub subtract: Option<Func<Value>>,
    pub merge: Option<Func<Value>>,
    pub order_free: bool,
}

#[track_caller]
pub(super) fn fold<A: Data>(init: impl Fn() -> A + Send + Sync + 'static, add: Vec<Func<Value>>) -> Fold {
    Fold { init: Some(initializer(init)), add, ..Fold::default() }
}

impl Fold {
    pub fn count() -> Self {
        Self::default()
    }

    pub fn reduce(add: Func<Value>, subtract: Option<Func<Value>>) -> Self {
        Self { add: vec![add], subtract, ..Self::default() }
    }

    pub fn lower(self, builder: &mut Builder) -> rillway_plan::Fold {
        let mut add: Vec<_> = self.add.into_iter().map(|add| formula(builder, add)).collect();
        let [init, subtract, merge] =
            [self.init, self.subtract, self.merge].map(|it| it.map(|it| formula(builder, it)));
        match init {
            Some(init) => rillway_plan::Fold::Custom { init, add, subtract, merge, is_order_free: self.order_free },
            None => add.pop().map_or(rillway_plan::Fold::Count, |add| rillway_plan::Fold::Reduce { add, subtract }),
        }
    }
}
