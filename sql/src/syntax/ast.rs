//! Statements and expressions as they were written. Names are upper-cased already, unless they were quoted.

use std::fmt;
use std::sync::Arc;

use rillway_plan::{Function, Mistake, Span, WindowShape};
use rillway_schema::{Column, Type};

/// Something with its place in the text. The place does not count in comparisons.
#[derive(Debug, Clone)]
pub struct Spanned<T> {
    pub it: T,
    pub span: Span,
}

impl<T> Spanned<T> {
    pub fn new(it: T, span: Span) -> Self {
        Self { it, span }
    }

    pub fn mistake(&self, message: impl fmt::Display) -> Mistake {
        Mistake::at(&self.span, message)
    }
}

impl<T: PartialEq> PartialEq for Spanned<T> {
    fn eq(&self, other: &Self) -> bool {
        self.it == other.it
    }
}

pub type Name = Spanned<String>;
pub type Expr = Spanned<Node>;

/// An operation and its operands.
#[derive(Debug, Clone, PartialEq)]
pub struct Node {
    pub op: Op,
    pub args: Vec<Expr>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Op {
    Null,
    Boolean(bool),
    /// Its digits, with their sign.
    Number(String),
    Text(String),
    /// A column or a lambda's parameter, and the source that qualifies it.
    Name(Option<String>, String),
    /// A name that has been resolved: an index into the query's columns.
    Column(usize),
    /// A name that has been resolved to a lambda's parameter.
    Parameter(String),
    /// A unit of time as an argument, in milliseconds.
    Unit(i64),
    Field(String),
    Index,
    Negate,
    Arithmetic(&'static str),
    Compare(&'static str),
    IsDistinct,
    IsNull,
    Between,
    In,
    Like(Option<String>),
    Not,
    And,
    Or,
    /// Conditions and results in turn, and perhaps a last result.
    Case,
    Cast(Type),
    Array,
    /// Keys and values in turn.
    Map,
    Struct(Vec<String>),
    Call(String),
    /// A call that has been resolved to one of the script's own functions.
    Declared(Arc<Function>),
    Lambda(Vec<String>),
}

impl Expr {
    pub fn of(op: Op, args: Vec<Expr>, span: Span) -> Self {
        Self::new(Node { op, args }, span)
    }

    /// The first part of it, itself included, for which `test` holds.
    pub fn find(&self, test: &impl Fn(&Op) -> bool) -> Option<&Self> {
        if test(&self.it.op) { Some(self) } else { self.it.args.iter().find_map(|arg| arg.find(test)) }
    }

    /// The outermost parts of these for which `test` holds, each once.
    pub fn outermost<'e>(all: impl IntoIterator<Item = &'e Self>, test: fn(&Op) -> bool) -> Vec<&'e Self> {
        let (mut found, mut open) = (Vec::new(), Vec::from_iter(all));
        open.reverse();
        while let Some(expr) = open.pop() {
            if !test(&expr.it.op) {
                open.extend(expr.it.args.iter().rev());
            } else if !found.contains(&expr) {
                found.push(expr);
            }
        }
        found
    }

    pub fn visit(&self, visit: &mut impl FnMut(&Op)) {
        visit(&self.it.op);
        self.it.args.iter().for_each(|arg| arg.visit(visit));
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Stream,
    Table,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Stream { "STREAM" } else { "TABLE" })
    }
}

#[derive(Debug, Clone)]
pub enum Statement {
    /// Without a value it is `UNSET`.
    Set(Name, Option<Name>),
    Create(Create),
    Function(CreateFunction),
    Insert(Name, Query),
    InsertValues {
        target: Name,
        columns: Vec<Name>,
        values: Vec<Expr>,
    },
    Drop {
        kind: Kind,
        name: Name,
        if_exists: bool,
        deletes_topic: bool,
    },
    /// `CREATE TYPE` or `DROP TYPE`, which the parser has carried out.
    Type(Name),
    Select(Query),
    Show(Name),
    Describe(Name),
    Explain(Explained),
}

impl Statement {
    /// The query that goes on running.
    pub fn query(&self) -> Option<&Query> {
        match self {
            Self::Create(create) => create.query.as_ref(),
            Self::Insert(_, query) => Some(query),
            _ => None,
        }
    }

    pub fn query_mut(&mut self) -> Option<&mut Query> {
        match self {
            Self::Create(create) => create.query.as_mut(),
            Self::Insert(_, query) => Some(query),
            _ => None,
        }
    }

    /// The stream or table that it creates, or that its query writes.
    pub fn writes(&self) -> Option<&Name> {
        match self {
            Self::Create(Create { name, .. }) | Self::Insert(name, _) => Some(name),
            _ => None,
        }
    }

    /// Whether it drops or replaces this stream or table.
    pub fn undoes(&self, earlier: &Name) -> bool {
        matches!(self, Self::Drop { name, .. } | Self::Create(Create { name, or_replace: true, .. }) if name == earlier)
    }
}

#[derive(Debug, Clone)]
pub struct CreateFunction {
    pub name: Name,
    pub parameters: Vec<Type>,
    pub result: Type,
    pub properties: Vec<(Name, Name)>,
}

#[derive(Debug, Clone)]
pub enum Explained {
    Named(Name),
    Statement(Box<Spanned<Statement>>),
}

#[derive(Debug, Clone)]
pub struct Create {
    pub kind: Kind,
    pub name: Name,
    pub or_replace: bool,
    pub if_not_exists: bool,
    /// `CREATE SOURCE`: nothing may be inserted.
    pub is_read_only: bool,
    pub elements: Vec<Spanned<Element>>,
    /// Their names are in upper case.
    pub properties: Vec<(Name, Name)>,
    pub query: Option<Query>,
}

#[derive(Debug, Clone)]
pub struct Element {
    pub column: Column,
    pub constraint: Constraint,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Constraint {
    None,
    Key,
    PrimaryKey,
    /// One header by its name, or all.
    Header(Option<String>),
}

#[derive(Debug, Clone)]
pub struct Query {
    pub span: Span,
    pub items: Vec<Spanned<Item>>,
    pub from: Aliased,
    pub joins: Vec<Join>,
    pub window: Option<Spanned<Window>>,
    pub filter: Option<Expr>,
    pub group_by: Vec<Expr>,
    pub partition_by: Vec<Expr>,
    pub having: Option<Expr>,
    pub emit: Option<Spanned<Emit>>,
    pub limit: Option<Spanned<u64>>,
}

impl Query {
    pub fn expressions_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let selected = self.items.iter_mut().filter_map(|item| match &mut item.it {
            Item::Single(expr, _) | Item::Fields(expr) => Some(expr),
            Item::All(_) => None,
        });
        let keys =
            self.joins.iter_mut().map(|join| &mut join.on).chain(&mut self.group_by).chain(&mut self.partition_by);
        selected.chain(keys).chain(&mut self.filter).chain(&mut self.having)
    }

    pub fn sources(&self) -> impl Iterator<Item = &Aliased> {
        [&self.from].into_iter().chain(self.joins.iter().map(|join| &join.with))
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Emit {
    Changes,
    Final,
}

#[derive(Debug, Clone)]
pub enum Item {
    Single(Expr, Option<Name>),
    /// `*`, perhaps of one source.
    All(Option<Name>),
    /// `->*`.
    Fields(Expr),
}

#[derive(Debug, Clone)]
pub struct Aliased {
    pub name: Name,
    pub alias: Name,
}

#[derive(Debug, Clone)]
pub struct Join {
    pub kind: Spanned<JoinKind>,
    pub with: Aliased,
    pub within: Option<Spanned<Within>>,
    pub on: Expr,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
}

/// In milliseconds, as all durations here.
#[derive(Debug, Clone, Copy)]
pub struct Within {
    pub before: i64,
    pub after: i64,
    pub grace: Option<i64>,
}

#[derive(Debug, Clone, Copy)]
pub struct Window {
    pub shape: WindowShape,
    pub retention: Option<i64>,
    pub grace: Option<i64>,
}

/// The milliseconds in a unit of time such as `DAY` or `SECONDS`.
pub fn unit_millis(unit: &str) -> Option<i64> {
    let units = [("MILLISECOND", 1), ("SECOND", 1000), ("MINUTE", 60_000), ("HOUR", 3_600_000), ("DAY", 86_400_000)];
    let unit = unit.to_ascii_uppercase();
    units.into_iter().find(|(name, _)| *name == unit.strip_suffix('S').unwrap_or(&unit)).map(|(_, millis)| millis)
}
