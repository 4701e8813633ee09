//! Adds steps to the plan, for streams and tables alike.

use rillway_expr::{Expr, Variable};
use rillway_plan::{Formula, Mistake, Op, Transform};
use rillway_topology::builder::{Builder, Stream, Table};

/// The rows of a query at some step.
#[derive(Debug, Clone, Copy)]
pub enum Flow {
    Stream(Stream),
    Table(Table),
}

impl Flow {
    pub fn changes(self) -> Stream {
        match self {
            Self::Stream(stream) => stream,
            Self::Table(table) => table.changes,
        }
    }

    /// A null value stays one.
    pub fn map(self, builder: &mut Builder, value: Formula) -> Self {
        match self {
            Self::Stream(stream) => {
                Self::Stream(builder.then(stream, Op::MapValues(Formula::UnlessTombstone(value.into()))))
            }
            Self::Table(table) => Self::Table(builder.transform(table, Transform::Map(value))),
        }
    }

    /// A stream also loses its null values.
    pub fn filter(self, builder: &mut Builder, condition: &str) -> Result<Self, Mistake> {
        Ok(match self {
            Self::Stream(stream) => {
                Self::Stream(builder.then(stream, Op::Filter(Formula::UnlessTombstone(formula(condition)?.into()))))
            }
            Self::Table(table) => Self::Table(builder.transform(table, Transform::Filter(formula(condition)?))),
        })
    }
}

/// Checked SQL reads only what its step has, so each expression may be compiled with all.
pub fn variables() -> Vec<Variable> {
    [Variable::RECORD, &[Variable::Window, Variable::Left, Variable::Right]].concat()
}

/// What fails here is a constant that is wrong, or a limit.
pub fn formula(text: &str) -> Result<Formula, Mistake> {
    Expr::compile(text, &variables()).map(Formula::Sql).map_err(|error| Mistake::new(error.message))
}

pub fn object<'a>(fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Formula, Mistake> {
    fields
        .into_iter()
        .map(|(name, text)| Ok((name.into(), formula(text)?)))
        .collect::<Result<_, _>>()
        .map(Formula::Object)
}
