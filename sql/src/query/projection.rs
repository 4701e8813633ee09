//! The value that a query gives for each row, or the several that a table function makes of it.

use rillway_plan::{Formula, Mistake, Op as Step, Pair, Span};
use rillway_schema::{Column, Type};
use rillway_topology::builder::{Builder, Stream};

use super::select::Selected;
use crate::flow::formula;
use crate::syntax::ast::{Expr, Op};
use crate::typing::{Checker, Typed, field, is_table_function};

pub struct Projection {
    pub columns: Vec<Column>,
    values: Vec<(Typed, Span)>,
    /// With table functions, a list that has an item for each row. The values then see that as `row`.
    each: Option<String>,
}

impl Projection {
    pub fn new(checker: &Checker<'_>, items: &[Selected]) -> Result<Self, Mistake> {
        let mut projection = Self { columns: Vec::new(), values: Vec::new(), each: None };
        for Selected { name, expr } in items {
            let (typed, of) = checker.column(expr)?;
            projection.columns.push(Column::new(name, of));
            projection.values.push((typed, expr.span.clone()));
        }
        Ok(projection)
    }

    /// Several table functions are read side by side, and the shorter ones give NULL at the end.
    pub fn exploding(checker: &Checker<'_>, items: &[Selected]) -> Result<Self, Mistake> {
        let (mut lists, mut known) = (Vec::new(), Vec::new());
        for call in Expr::outermost(items.iter().map(|item| &item.expr), is_table_function) {
            let (list, of) = checker.rows(call)?;
            lists.push(list);
            known.push((call.clone(), Typed::new(format!("row[{}]", lists.len()), of)));
        }
        let each = (!lists.is_empty()).then(|| format!("ksql_zip({})", lists.join(", ")));
        Ok(Self { each, ..Self::new(&checker.clone().knowing(&known), items)? })
    }

    /// Widens its numbers to the types of the columns that it is inserted into.
    pub fn fitted(mut self, target: Option<&[Column]>) -> Self {
        for ((column, (typed, _)), wanted) in
            self.columns.iter_mut().zip(&mut self.values).zip(target.unwrap_or_default())
        {
            if let Some(widened) = Checker::new(&[], false).widened_to(typed, &wanted.of) {
                (*typed, column.of) = (widened, wanted.of.clone());
            }
        }
        self
    }

    pub fn can_give_null(&self) -> bool {
        self.values.iter().any(|(typed, _)| !typed.is_never_null)
    }

    /// Whether it gives just what it gets, if that has these fields.
    pub fn is_of_fields<'a>(&self, fields: impl IntoIterator<Item = &'a str>) -> bool {
        let copies = |(column, (typed, _)): (&Column, &(Typed, Span))| typed.text == field("value", &column.name);
        self.columns.iter().map(|column| column.name.as_str()).eq(fields)
            && self.columns.iter().zip(&self.values).all(copies)
    }

    pub fn formula(&self) -> Result<Formula, Mistake> {
        let field = |(column, (typed, span)): (&Column, &(Typed, Span))| {
            Ok((column.name.as_str().into(), formula(&typed.text).map_err(|mistake| mistake.or_at(Some(span)))?))
        };
        self.columns.iter().zip(&self.values).map(field).collect::<Result<_, _>>().map(Formula::Object)
    }

    pub fn apply(&self, builder: &mut Builder, stream: Stream, key: Option<Formula>) -> Result<Stream, Mistake> {
        let value = match &self.each {
            Some(each) => {
                let row = Typed::object(
                    self.columns.clone(),
                    &Vec::from_iter(self.values.iter().map(|(typed, _)| typed.clone())),
                );
                formula(&format!("list_transform({each}, lambda row: {})", row.text))?
            }
            None => self.formula()?,
        };
        let value = Formula::UnlessTombstone(value.into());
        Ok(match (key, &self.each) {
            (None, None) => builder.then(stream, Step::MapValues(value)),
            (None, Some(_)) => builder.then(stream, Step::FlatMapValues(value)),
            (Some(key), each) => {
                let moved =
                    builder.then(stream, Step::Map { pair: Some(Pair::Of { key, value }), headers: Vec::new() });
                if each.is_some() { builder.then(moved, Step::FlatMapValues(formula("value")?)) } else { moved }
            }
        })
    }
}

/// The key that `PARTITION BY` gives, if there is one, and its types. Of a null value, only a part that `is_of_key` is computed.
pub fn key(
    checker: &Checker<'_>,
    by: &[Expr],
    is_of_key: impl Fn(&Expr) -> bool,
) -> Result<(Option<Formula>, Vec<Type>), Mistake> {
    let (mut parts, mut types) = (Vec::new(), Vec::new());
    for expr in by {
        if expr.it.op == Op::Null {
            return Ok((Some(formula("NULL")?), types));
        }
        let (typed, of) = checker.column(expr)?;
        let part = formula(&typed.text).map_err(|mistake| mistake.or_at(Some(&expr.span)))?;
        parts.push(if is_of_key(expr) { part } else { Formula::UnlessTombstone(part.into()) });
        types.push(of);
    }
    Ok((if parts.len() > 1 { Some(Formula::List(parts.into())) } else { parts.pop() }, types))
}
