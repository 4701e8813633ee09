//! What steps make of keys, values and headers, so that two versions of a topology can be compared.

use std::fmt;

use rillway_expr::Variable;
use rillway_record::Text;

use crate::fold::Fold;
use crate::formula::{Formula, Pair};
use crate::uses::Uses;
use crate::windows::WindowShape;

/// How one part of a step's output follows from its input.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Term {
    Formula(Formula),
    EachItemOf(Formula),
    /// The formula, where `item` is an element of the list.
    ForEach {
        formula: Formula,
        list: Formula,
    },
    /// The key, with a window.
    Windowed(WindowShape),
    Fold(Fold),
    /// The formula, where `value` is the object of the fold's results.
    Reshaped {
        fold: Fold,
        formula: Formula,
    },
    /// The formula, where names are lists of the records that have matched a pattern.
    OfMatch(Formula),
}

/// How a step's output follows from its input. The default passes on keys, values and headers as they are.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Defines {
    pub key: Option<Term>,
    pub value: Option<Term>,
    /// The headers that it sets. It passes the others on.
    pub headers: Option<Term>,
    /// For a join, which treats its inputs differently.
    pub sides: Option<Sides>,
    /// It gives records as they were before the step before it, which only enclosed them for a repartition.
    pub restores: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Sides {
    /// The port that the key and `left` come from. The other gives `right`.
    pub left: usize,
    /// What picks the right row, if not the key.
    pub by: Option<Term>,
    /// The step before it only wraps the left records for their trip to the right row.
    pub unwraps: bool,
}

impl Term {
    /// Tombstones stay what they are under any formula, so they are left out of comparisons.
    pub fn of(formula: &Formula) -> Self {
        if let Formula::UnlessTombstone(inner) | Formula::Shown(inner) = formula {
            Self::of(inner)
        } else {
            Self::Formula(formula.clone())
        }
    }

    fn over(formula: &Formula, list: Option<&Formula>) -> Self {
        match list.filter(|_| formula.uses().item) {
            Some(list) => Self::ForEach { formula: formula.clone(), list: list.clone() },
            None => Self::of(formula),
        }
    }

    pub fn uses(&self) -> Uses {
        match self {
            Self::Formula(formula) | Self::EachItemOf(formula) => formula.uses(),
            Self::ForEach { formula, list } => Uses::all([formula.uses(), list.uses()]),
            Self::Windowed(_) => Uses::only(Variable::Key),
            Self::Fold(fold) | Self::Reshaped { fold, .. } => fold.uses(),
            Self::OfMatch(formula) => Uses::all([formula.uses(), Uses::CONTENTS]),
        }
    }

    /// Whether it is a closure, so that nothing can be told of what it does.
    pub fn is_opaque(&self) -> bool {
        matches!(
            self,
            Self::Formula(Formula::Closure(_))
                | Self::EachItemOf(Formula::Closure(_))
                | Self::OfMatch(Formula::Closure(_))
        )
    }

    /// Whether it is the input's value as it is.
    pub fn is_value(&self) -> bool {
        matches!(self, Self::Formula(it) if it.is(Variable::Value) || it.is(Variable::Left))
    }

    /// Whether it is the field of the input's value that has this name.
    pub fn is_field(&self, name: &Text) -> bool {
        let Self::Formula(Formula::Sql(expr)) = self else { return false };
        expr.is_field(Variable::Value, name) || expr.is_field(Variable::Left, name)
    }

    /// The term of one field, if this one is a mapping.
    pub fn field(&self, name: &Text) -> Option<Self> {
        let (fields, list) = match self {
            Self::Formula(Formula::Object(fields)) => (fields, None),
            Self::ForEach { formula: Formula::Object(fields), list } => (fields, Some(list)),
            _ => return None,
        };
        let field = fields.iter().find(|(own, _)| own == name);
        Some(field.map_or_else(|| Self::Formula(Formula::sql("NULL", &[])), |(_, field)| Self::over(field, list)))
    }
}

impl Defines {
    pub fn key(key: &Formula) -> Self {
        Self { key: Some(Term::of(key)), ..Self::default() }
    }

    pub fn value(value: Term) -> Self {
        Self { value: Some(value), ..Self::default() }
    }

    pub fn pair(pair: &Pair, list: Option<&Formula>) -> Self {
        let [key, value] = pair.parts().map(|part| Some(Term::over(&part, list)));
        Self { key, value, ..Self::default() }
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Formula(formula) => formula.fmt(f),
            Self::EachItemOf(list) => write!(f, "each item of {list}"),
            Self::ForEach { formula, list } => write!(f, "{formula} for each item of {list}"),
            Self::Windowed(shape) => write!(f, "key in {shape}"),
            Self::Fold(fold) => fold.fmt(f),
            Self::Reshaped { fold, formula } => write!(f, "{formula} of {fold}"),
            Self::OfMatch(formula) => write!(f, "{formula} for each match"),
        }
    }
}
