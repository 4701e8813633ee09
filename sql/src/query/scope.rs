//! The columns that a query can name.

use std::collections::BTreeSet;

use rillway_plan::{Formula, Mistake, Span};
use rillway_record::did_you_mean;
use rillway_schema::Type;

use crate::catalog::{Catalog, PSEUDO_COLUMNS, Relation, WINDOW_BOUNDS};
use crate::flow::object;
use crate::syntax::ast::{Expr, Kind, Name, Op, Query, unit_millis};
use crate::topics::{header_column, key_column};
use crate::typing::{Typed, field};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    Key,
    Value,
    Pseudo,
    WindowBound,
}

pub struct Named {
    /// An index into the sources. The key that a join makes up has none, nor have the bounds of the query's own windows.
    pub source: Option<usize>,
    pub name: String,
    pub role: Role,
    /// As its source's rows give it.
    pub typed: Typed,
}

/// How one step reads each column of the scope, or why it cannot.
pub type Places = Vec<Result<Typed, String>>;

pub struct Scope<'a> {
    /// Each with its alias.
    pub sources: Vec<(&'a str, &'a Relation)>,
    pub columns: Vec<Named>,
}

/// The functions whose first argument is a unit of time.
const WITH_UNITS: [&str; 6] = ["DATEADD", "DATESUB", "TIMEADD", "TIMESUB", "TIMESTAMPADD", "TIMESTAMPSUB"];

pub fn column(index: usize, span: &Span) -> Expr {
    Expr::of(Op::Column(index), Vec::new(), span.clone())
}

pub fn columns_of(expr: &Expr) -> BTreeSet<usize> {
    let mut columns = BTreeSet::new();
    expr.visit(&mut |op| columns.extend(if let Op::Column(index) = op { Some(*index) } else { None }));
    columns
}

/// Whether a column is read from the value. Any other is lost when the row gets another key, or waits in a store.
pub fn is_field(typed: &Typed) -> bool {
    typed.text.starts_with("value.")
}

impl<'a> Scope<'a> {
    pub fn new(query: &'a Query, catalog: &'a Catalog) -> Result<Self, Mistake> {
        let mut scope = Self { sources: Vec::new(), columns: Vec::new() };
        for source in query.sources() {
            let relation = catalog.get(&source.name)?;
            if scope.sources.iter().any(|(alias, _)| *alias == source.alias.it) {
                return Err(source
                    .alias
                    .mistake(format_args!("two sources are called `{}`; give one an alias", source.alias.it)));
            }
            scope.add(&source.alias.it, relation);
        }
        if query.window.is_some() {
            scope.add_bounds(None);
        }
        Ok(scope)
    }

    /// In the order in which ksqlDB holds them, which `*` shows after `PARTITION BY`.
    fn add(&mut self, alias: &'a str, relation: &'a Relation) {
        let (source, is_table, keys) = (Some(self.sources.len()), relation.kind == Kind::Table, &relation.key.columns);
        self.sources.push((alias, relation));
        let mut add = |name: &str, role, typed| self.columns.push(Named { source, name: name.into(), role, typed });
        for column in &relation.value.columns {
            add(&column.name, Role::Value, Typed::new(field("value", &column.name), column.of.clone()));
        }
        for (column, header) in &relation.headers {
            let text = if is_table { field("value", &column.name) } else { header_column(header.as_ref()) };
            add(&column.name, Role::Value, Typed::new(text, column.of.clone()));
        }
        for (name, of, text) in PSEUDO_COLUMNS {
            add(
                name,
                Role::Pseudo,
                Typed::new(if is_table && name != "ROWTIME" { field("value", name) } else { text.into() }, of),
            );
        }
        keys.iter()
            .enumerate()
            .for_each(|(index, key)| add(&key.name, Role::Key, key_column(index, keys.len(), &key.of)));
        if relation.window.is_some() {
            self.add_bounds(source);
        }
    }

    fn add_bounds(&mut self, source: Option<usize>) {
        let bound = |(name, text): (&str, &str)| Named {
            source,
            name: name.into(),
            role: Role::WindowBound,
            typed: Typed::new(text, Type::BigInt),
        };
        self.columns.extend(WINDOW_BOUNDS.map(bound));
    }

    pub fn is_join(&self) -> bool {
        self.sources.len() > 1
    }

    /// The indexes of a source's columns that have this role.
    pub fn of_source(&self, source: usize, role: Role) -> impl Iterator<Item = usize> {
        (0..self.columns.len())
            .filter(move |index| (self.columns[*index].source, self.columns[*index].role) == (Some(source), role))
    }

    /// `ALIAS_COLUMN`, as a join calls a column.
    pub fn prefixed(&self, index: usize) -> String {
        let Named { source, name, .. } = &self.columns[index];
        source.filter(|_| self.is_join()).map_or(name.clone(), |source| format!("{}_{name}", self.sources[source].0))
    }

    /// How the first step reads the columns of one source.
    pub fn places_of(&self, source: usize) -> Places {
        let place = |it: &Named| match it.source {
            own if own == Some(source) => Ok(it.typed.clone()),
            None if it.role == Role::WindowBound => {
                Err(format!("`{}` is known only once the rows are grouped, and outside aggregates", it.name))
            }
            _ => Err(format!("`{}` cannot be used here", it.name)),
        };
        self.columns.iter().map(place).collect()
    }

    /// Gives a value with these columns as its fields, and makes `places` say so.
    pub fn gather(&self, places: &mut Places, needed: &BTreeSet<usize>) -> Result<Formula, Mistake> {
        let mut fields = Vec::new();
        for index in needed {
            let (Ok(typed), Named { source, name, .. }) = (&mut places[*index], &self.columns[*index]) else {
                continue;
            };
            let name = source
                .filter(|_| self.is_join())
                .map_or(name.clone(), |source| format!("{}.{name}", self.sources[source].0));
            let text = std::mem::replace(&mut typed.text, field("value", &name));
            fields.push((name, text));
        }
        object(fields.iter().map(|(name, text)| (name.as_str(), text.as_str())))
    }

    pub fn source_named(&self, name: &Name) -> Result<usize, Mistake> {
        let by_alias = self.sources.iter().position(|(alias, _)| *alias == name.it);
        by_alias.ok_or_else(|| {
            let hint = did_you_mean(&name.it, self.sources.iter().map(|(alias, _)| *alias));
            name.mistake(format_args!("the query has no source called `{}`{hint}", name.it))
        })
    }

    /// Replaces names with what they stand for, so that equal expressions compare as equal.
    pub fn resolve(&self, expr: &Expr) -> Result<Expr, Mistake> {
        self.resolve_within(expr, &[])
    }

    fn resolve_within(&self, expr: &Expr, parameters: &[String]) -> Result<Expr, Mistake> {
        let (mut op, mut args) = (expr.it.op.clone(), Vec::new());
        let mut parameters = parameters.to_vec();
        match &expr.it.op {
            Op::Name(None, name) if parameters.contains(name) => op = Op::Parameter(name.clone()),
            Op::Name(qualifier, name) => op = Op::Column(self.find(qualifier.as_ref(), name, &expr.span)?),
            Op::Lambda(names) => parameters.extend_from_slice(names),
            Op::Call(name) if WITH_UNITS.contains(&name.as_str()) => {
                let unit = |first: &Expr| match &first.it.op {
                    Op::Name(None, unit) => {
                        Some(Expr::of(Op::Unit(unit_millis(unit)?), Vec::new(), first.span.clone()))
                    }
                    _ => None,
                };
                args.extend(expr.it.args.first().and_then(unit));
            }
            _ => {}
        }
        for arg in &expr.it.args[args.len()..] {
            args.push(self.resolve_within(arg, &parameters)?);
        }
        let mut resolved = Expr::of(op, args, expr.span.clone());
        self.read_text_as_time(&mut resolved);
        Ok(resolved)
    }

    /// `ROWTIME` and the bounds of windows are numbers, but can be compared with a time in quotes.
    fn read_text_as_time(&self, comparison: &mut Expr) {
        let is_time = |arg: &Expr| match arg.it.op {
            Op::Column(index) => self.columns[index].role == Role::WindowBound || self.columns[index].name == "ROWTIME",
            _ => false,
        };
        if matches!(comparison.it.op, Op::Compare(_) | Op::Between) && comparison.it.args.iter().any(is_time) {
            for text in comparison.it.args.iter_mut().filter(|arg| matches!(arg.it.op, Op::Text(_))) {
                let time = Expr::of(Op::Cast(Type::Timestamp), vec![text.clone()], text.span.clone());
                *text = Expr::of(Op::Call("UNIX_TIMESTAMP".into()), vec![time], text.span.clone());
            }
        }
    }

    fn find(&self, qualifier: Option<&String>, name: &str, span: &Span) -> Result<usize, Mistake> {
        let source = qualifier.map(|it| self.source_named(&Name::new(it.clone(), span.clone()))).transpose()?;
        let is_seen = |it: &Named| {
            source.is_none() || it.source == source || (it.source.is_none() && it.role == Role::WindowBound)
        };
        let visible = || self.columns.iter().enumerate().filter(|(_, it)| is_seen(it));
        let found = Vec::from_iter(visible().filter(|(_, it)| it.name == name));
        let message = match found[..] {
            [(index, _)] | [.., (index, Named { source: None, .. })] => return Ok(index),
            [] => {
                format!("there is no column `{name}`{}", did_you_mean(name, visible().map(|(_, it)| it.name.as_str())))
            }
            [(_, Named { source, .. }), ..] => {
                format!(
                    "several sources have `{name}`; say which, as in {}.{name}",
                    self.sources[source.unwrap_or(0)].0
                )
            }
        };
        Err(Mistake::at(span, message))
    }
}
