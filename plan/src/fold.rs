use std::fmt;

use rillway_expr::{Aggregation, Declared, Input};
use serde::{Deserialize, Serialize};

use crate::formula::{Formula, joined};
use crate::uses::Uses;

/// How an aggregation combines values. `add` and `subtract` see the state as `acc`; `merge` sees two
/// states as `left` and `right`. A NULL state deletes the row.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Fold {
    Count,
    /// The first value is the state, and sessions merge by `add`.
    Reduce {
        add: Formula,
        subtract: Option<Formula>,
    },
    Custom {
        init: Formula,
        /// The adder of each input. Only a cogroup has several.
        add: Vec<Formula>,
        subtract: Option<Formula>,
        merge: Option<Formula>,
        /// The user promises what [`Fold::is_order_free`] says.
        is_order_free: bool,
    },
    /// SQL's aggregates. The state is a list that only these very fields can read.
    Fields(Aggregation),
}

impl Fold {
    /// The user's formulas that take a record in, and the one that takes it out.
    fn formulas(&self) -> (&[Formula], Option<&Formula>) {
        match self {
            Self::Reduce { add, subtract } => (std::slice::from_ref(add), subtract.as_ref()),
            Self::Custom { add, subtract, .. } => (add, subtract.as_ref()),
            Self::Count | Self::Fields(_) => (&[], None),
        }
    }

    pub fn fields(&self) -> Option<&Aggregation> {
        if let Self::Fields(fields) = self { Some(fields) } else { None }
    }

    pub fn inputs(&self) -> usize {
        if let Self::Custom { add, .. } = self { add.len() } else { 1 }
    }

    pub fn can_subtract(&self) -> bool {
        match self {
            Self::Count => true,
            Self::Fields(fields) => matches!(fields.input(), Input::Table | Input::LastingGroups | Input::FinalRows),
            _ => self.formulas().1.is_some(),
        }
    }

    pub fn can_merge(&self) -> bool {
        !matches!(self, Self::Custom { merge: None, .. })
    }

    /// Whether two states that are good by themselves can fail when they meet. Any closure can.
    pub fn merge_can_fail(&self) -> bool {
        self.fields().map_or(*self != Self::Count, Aggregation::merge_can_fail)
    }

    /// Whether any order of records, and any grouping by `merge`, gives the same state.
    pub fn is_order_free(&self) -> bool {
        let is_declared = matches!(self, Self::Count | Self::Custom { is_order_free: true, .. });
        is_declared || self.fields().is_some_and(Aggregation::is_order_free)
    }

    /// Whether it seems to count or sum, so that a record that comes twice makes it wrong.
    pub fn adds_up(&self) -> bool {
        let is_a_sum = |add: &Formula| ["acc +", "+ acc"].iter().any(|part| add.to_string().contains(part));
        *self == Self::Count
            || self.fields().is_some_and(Aggregation::adds_up)
            || self.formulas().0.iter().any(is_a_sum)
    }

    /// The topology's own functions that it calls for a record.
    pub fn functions(&self) -> Vec<Declared> {
        let ((add, subtract), own) = (self.formulas(), self.fields().map(Aggregation::functions).unwrap_or_default());
        add.iter().chain(subtract).flat_map(Formula::functions).chain(own.iter().cloned()).collect()
    }

    /// What it reads of records.
    pub fn uses(&self) -> Uses {
        let (add, subtract) = self.formulas();
        let own = match self {
            Self::Fields(fields) => Uses::of(|variable| fields.uses(variable), |variable| fields.fields_of(variable)),
            Self::Reduce { .. } => Uses::CONTENTS,
            Self::Count | Self::Custom { .. } => Uses::NOTHING,
        };
        Uses::all(add.iter().chain(subtract).map(Formula::uses).chain([own]))
    }
}

impl fmt::Display for Fold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count => f.write_str("count"),
            Self::Reduce { add, .. } => write!(f, "reduce by {add}"),
            Self::Custom { init: Formula::Closure(closure), .. } => write!(f, "aggregate by {closure}"),
            Self::Custom { init, add, .. } => write!(f, "from {init} by {}", joined(add, " or ")),
            Self::Fields(fields) => fields.fmt(f),
        }
    }
}
