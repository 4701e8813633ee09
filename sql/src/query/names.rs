//! The names that ksqlDB makes up for columns.

use std::collections::BTreeSet;

use super::scope::Scope;
use crate::syntax::ast::{Expr, Op};

/// The names that are taken, each as its stem and its number.
pub struct Names(BTreeSet<(String, u64)>);

/// `A_2` is `A` and 2, and `A` is `A` and 0.
fn parts(name: &str) -> (String, u64) {
    let numbered = name.rsplit_once('_').and_then(|(stem, digits)| Some((stem.to_owned(), digits.parse().ok()?)));
    numbered.unwrap_or((name.into(), 0))
}

impl Names {
    pub fn new(scope: &Scope<'_>) -> Self {
        Self(scope.columns.iter().map(|column| parts(&column.name)).collect())
    }

    /// The first that is free of `STEM`, `STEM_1` and so on.
    pub fn next(&mut self, stem: &str) -> String {
        let number = (0..).find(|number| self.0.insert((stem.into(), *number))).expect("some number is free");
        if number == 0 && stem != "KSQL_COL" { stem.into() } else { format!("{stem}_{number}") }
    }

    /// For an expression that has no alias. A column keeps its name, unless another source of a join has that too.
    pub fn of(&mut self, expr: &Expr, scope: &Scope<'_>) -> String {
        match &expr.it.op {
            Op::Column(index) => {
                let name = &scope.columns[*index].name;
                let namesakes = scope.columns.iter().filter(|other| other.name == *name).count();
                if namesakes > 1 { scope.prefixed(*index) } else { name.clone() }
            }
            Op::Field(name) => self.next(&parts(name).0),
            _ => self.next("KSQL_COL"),
        }
    }
}
