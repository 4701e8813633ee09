//! The operators that look at a key's records one after another: `deduplicate`, `sort`, `over` and `match`.
//!
//! Durations are in milliseconds.

use std::fmt;

use rillway_expr::{Aggregation, RowPattern};
use serde::{Deserialize, Serialize};

use crate::fold::Fold;
use crate::formula::{Formula, joined};
use crate::term::{Defines, Term};
use crate::traits::Traits;
use crate::uses::Uses;
use crate::windows::Grace;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Deduplicate {
    pub within: i64,
    pub grace: Grace,
    /// An [`Op::Enclose`](crate::Op::Enclose) has put each record under what it is compared by.
    pub is_enclosed: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Over {
    /// Its [input](Aggregation::input) says which kind of frame it has.
    pub fields: Aggregation,
    /// Makes the result from an object of the fields, unless that is the result.
    pub value: Option<Formula>,
    /// How far back a frame of time reaches, and how far out of order records may be.
    pub range: Option<(i64, Grace)>,
    /// A group is forgotten this long after its latest record.
    pub ttl: Option<i64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Match {
    pub pattern: RowPattern,
    /// One for each of the pattern's names. A name without one matches any record.
    pub conditions: Vec<Option<Formula>>,
    /// For each, whether it is a closure that reads the records before the candidate. An expression tells that itself.
    pub looks_back: Vec<bool>,
    pub value: Formula,
    /// A match's last record is less than this after its first.
    pub within: i64,
    pub grace: Grace,
}

/// How long records are kept that one at most `reach` away may need. That one is on time for `reach` and the grace.
pub fn retention_within(reach: i64, grace: Grace) -> i64 {
    2 * reach + grace.millis + 1
}

impl Deduplicate {
    pub(crate) fn traits(self) -> Traits {
        Traits {
            uses: if self.is_enclosed { Uses::CONTENTS } else { Uses { key: true, ..Uses::NOTHING } },
            passes_value: !self.is_enclosed,
            changes_key: self.is_enclosed,
            needs_order: true,
            timed: true,
            grace: Some(self.grace),
            defines: Defines { restores: self.is_enclosed, ..Defines::default() },
            ..Traits::default()
        }
    }
}

/// The traits of an operator that puts records in timestamp order, and may then hold them for `longer`.
pub(crate) fn sorting(grace: Grace, longer: i64) -> Traits {
    Traits {
        needs_order: true,
        timed: true,
        grace: Some(grace),
        holds_back: Some(grace.millis + longer),
        closes_within: Some(grace.millis + longer),
        fires_after: grace.millis,
        ..Traits::default()
    }
}

impl Over {
    pub(crate) fn traits(&self) -> Traits {
        let fold = Fold::Fields(self.fields.clone());
        let term = match self.value.clone() {
            Some(formula) => Term::Reshaped { fold, formula },
            None => Term::Fold(fold),
        };
        Traits {
            uses: term.uses(),
            needs_order: true,
            timed: self.range.is_some() || self.ttl.is_some(),
            grace: self.range.map(|(_, grace)| grace),
            defines: Defines::value(term),
            ..Traits::default()
        }
    }
}

impl Match {
    pub(crate) fn traits(&self) -> Traits {
        let defines = Defines::value(Term::OfMatch(self.value.clone()));
        Traits { defines, disorders: self.within, ..sorting(self.grace, self.within) }
    }

    /// The names that have a condition, each with it.
    pub(crate) fn definitions(&self) -> String {
        let named = self.pattern.names().iter().zip(&self.conditions);
        joined(named.filter_map(|(name, condition)| Some(format!("{name}: {}", condition.as_ref()?))), ", ")
    }
}

impl fmt::Display for Over {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.range, self.fields.input()) {
            (Some((range, _)), _) => write!(f, "{} in the last {range} ms", self.fields),
            (_, rillway_expr::Input::LastRows(rows)) => write!(f, "{} in the last {rows} records", self.fields),
            _ => write!(f, "{} in all records so far", self.fields),
        }
    }
}

impl fmt::Display for Match {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} within {} ms, where {}", self.pattern, self.within, self.definitions())
    }
}
