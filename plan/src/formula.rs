//! What a step computes from a record, as a tree.

use std::fmt;
use std::sync::Arc;

use rillway_expr::{Aggregation, Declared, Expr, Variable};
use rillway_record::Text;
use rillway_record::envelope::nested;
use serde::{Deserialize, Serialize};

use crate::code::Closure;
use crate::uses::Uses;

/// A computation that gives a value, or is used as a condition. Clones share their parts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Formula {
    Sql(Expr),
    Closure(Closure),
    List(#[serde(deserialize_with = "nested")] Arc<[Formula]>),
    Object(#[serde(deserialize_with = "nested")] Arc<[(Text, Formula)]>),
    /// Holds unless the condition does, and so also where that is NULL.
    Not(#[serde(deserialize_with = "nested")] Arc<Formula>),
    /// Holds if one of the conditions holds or fails, so that a failure is met by the step that has it.
    Any(#[serde(deserialize_with = "nested")] Arc<[Formula]>),
    /// NULL for a record whose value is NULL, or as a condition false.
    UnlessTombstone(#[serde(deserialize_with = "nested")] Arc<Formula>),
    /// Turns an aggregation's state into the object of its fields' results.
    Results(Aggregation),
    /// As the formula within it. In a table's `map`, it also says that queries of the store before it see these rows.
    Shown(#[serde(deserialize_with = "nested")] Arc<Formula>),
}

/// A new key and a new value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Pair {
    Of { key: Formula, value: Formula },
    Closure(Closure),
}

/// Shows items with `separator` between them.
pub(crate) fn joined<T: fmt::Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

impl Formula {
    /// Compiles an expression that Rillway itself writes, and panics if that is wrong.
    pub fn sql(text: &str, allowed: &[Variable]) -> Self {
        Self::Sql(Expr::compile(text, allowed).expect("it is no user's text"))
    }

    pub fn variable(variable: Variable) -> Self {
        Self::sql(variable.name(), &[variable])
    }

    /// The list of the values that a row pattern's name with this index has matched.
    pub fn matched(name: usize) -> Self {
        let names = Vec::from_iter((0..=name).map(|index| format!("name{}", index + 1)));
        let expr = Expr::compile_matching(&names[name], &[], &names, rillway_expr::FailingConstants::Refuse);
        Self::Sql(expr.expect("it is no user's text"))
    }

    pub fn reads_timestamp(&self) -> bool {
        match self {
            Self::Sql(expr) => expr.uses(Variable::Timestamp),
            Self::List(items) | Self::Any(items) => items.iter().any(Self::reads_timestamp),
            Self::Object(fields) => fields.iter().any(|(_, field)| field.reads_timestamp()),
            Self::Not(inner) | Self::UnlessTombstone(inner) | Self::Shown(inner) => inner.reads_timestamp(),
            Self::Closure(_) | Self::Results(_) => false,
        }
    }

    /// The topology's own functions that it calls.
    pub fn functions(&self) -> Vec<Declared> {
        match self {
            Self::Sql(expr) => expr.functions().into(),
            Self::Results(fields) => fields.functions().into(),
            Self::List(items) | Self::Any(items) => items.iter().flat_map(Self::functions).collect(),
            Self::Object(fields) => fields.iter().flat_map(|(_, field)| field.functions()).collect(),
            Self::Not(inner) | Self::UnlessTombstone(inner) | Self::Shown(inner) => inner.functions(),
            Self::Closure(_) => Vec::new(),
        }
    }

    /// Whether it may give another result for the same record, as it asks a service.
    pub fn is_volatile(&self) -> bool {
        self.functions().iter().any(|function| function.is_volatile)
    }

    pub fn is(&self, variable: Variable) -> bool {
        matches!(self, Self::Sql(expr) if expr.is(variable))
    }

    /// Whether it gives the key that it was given. Of a windowed key, `key` is only the inner part.
    pub fn keeps_key(&self) -> bool {
        matches!(self, Self::Sql(expr) if expr.is(Variable::Key) && !expr.allows(Variable::Window))
    }

    /// Gives NULL for a null value, unless it tests for one itself.
    pub fn keeping_tombstones(self) -> Self {
        if self.uses().tombstones { self } else { Self::UnlessTombstone(self.into()) }
    }

    pub fn uses(&self) -> Uses {
        match self {
            Self::Sql(expr) => {
                let uses = Uses::of(|variable| expr.uses(variable), |variable| expr.fields_of(variable));
                Uses { tombstones: expr.tests_for_null(Variable::Value), ..uses }
            }
            Self::Closure(_) | Self::Results(_) => Uses::CONTENTS,
            Self::List(items) | Self::Any(items) => Uses::all(items.iter().map(Self::uses)),
            Self::Object(fields) => Uses::all(fields.iter().map(|(_, field)| field.uses())),
            Self::Not(inner) | Self::UnlessTombstone(inner) | Self::Shown(inner) => inner.uses(),
        }
    }
}

impl Pair {
    /// The formulas of the key and the value. A closure stands for both.
    pub fn parts(&self) -> [Formula; 2] {
        match self {
            Self::Of { key, value } => [key.clone(), value.clone()],
            Self::Closure(closure) => [closure, closure].map(|it| Formula::Closure(it.clone())),
        }
    }

    pub fn uses(&self) -> Uses {
        Uses::all(self.parts().iter().map(Formula::uses))
    }
}

impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sql(expr) => expr.fmt(f),
            Self::Closure(closure) => closure.fmt(f),
            Self::List(items) => write!(f, "[{}]", joined(&**items, ", ")),
            Self::Object(fields) => {
                write!(f, "{{{}}}", joined(fields.iter().map(|(name, field)| format!("{name}: {field}")), ", "))
            }
            Self::Not(condition) => write!(f, "({condition}) IS NOT TRUE"),
            Self::Any(conditions) => write!(f, "any of: {}", joined(&**conditions, "; ")),
            Self::UnlessTombstone(inner) | Self::Shown(inner) => inner.fmt(f),
            Self::Results(_) => f.write_str("the aggregate's fields"),
        }
    }
}

impl fmt::Display for Pair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Of { key, value } => write!(f, "key: {key}, value: {value}"),
            Self::Closure(closure) => closure.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use rillway_record::envelope::{Versioned, open, seal_as};

    use super::*;

    impl Versioned for Formula {
        const NAME: &'static str = "a formula";
    }

    #[test]
    fn no_envelope_nests_a_formula_beyond_the_limit() {
        let wrappers: [fn(Formula) -> Formula; 6] = [
            |inner| Formula::List([inner].into()),
            |inner| Formula::Object([("a".into(), inner)].into()),
            |inner| Formula::Not(inner.into()),
            |inner| Formula::Any([inner].into()),
            |inner| Formula::UnlessTombstone(inner.into()),
            |inner| Formula::Shown(inner.into()),
        ];
        for (wrap, version) in wrappers.into_iter().flat_map(|wrap| [(wrap, 1), (wrap, 2)]) {
            let leaf = Formula::variable(Variable::Key);
            let [bare, once] = [leaf.clone(), wrap(leaf)].map(|formula| seal_as(&formula, version).unwrap());
            let level = &once[1..=once.len() - bare.len()];
            let read = |levels| open::<Formula>(&[&bare[..1], &level.repeat(levels), &bare[1..]].concat());
            assert!(read(65).is_err() && read(64).is_ok());
            let error = read(1_000_000).unwrap_err().to_string();
            // Postcard keeps no message.
            assert!(error.contains(if version == 1 { "is damaged" } else { "more than 64 levels" }), "{error}");
        }
    }
}
