//! What an expression can see.

use rillway_record::{Headers, Offset, Partition, Record, Value};
use serde::{Deserialize, Serialize};

static NULL: Value = Value::Null;

/// The values of the variables, for one evaluation.
#[derive(Debug, Clone, Copy)]
pub struct Scope<'a> {
    /// Gives `key`, and `window` if it is windowed.
    pub key: &'a Value,
    pub value: &'a Value,
    pub timestamp: i64,
    pub headers: &'a Headers,
    /// Without it, `topic`, `partition` and `offset` are NULL.
    pub origin: Option<Origin<'a>>,
    pub acc: &'a Value,
    pub left: &'a Value,
    pub right: &'a Value,
    pub item: &'a Value,
}

/// Where a record was read.
#[derive(Debug, Clone, Copy)]
pub struct Origin<'a> {
    pub topic: &'a str,
    pub partition: Partition,
    pub offset: Offset,
}

impl<'a> Scope<'a> {
    /// Everything that the record does not hold is NULL.
    #[inline]
    pub fn new(record: &'a Record) -> Self {
        let Record { key, value, timestamp, headers } = record;
        Self { key, value, timestamp: *timestamp, headers, ..Self::empty() }
    }

    /// For expressions that read no variable.
    #[inline]
    pub fn empty() -> Self {
        Self {
            key: &NULL,
            value: &NULL,
            timestamp: 0,
            headers: Headers::NONE,
            origin: None,
            acc: &NULL,
            left: &NULL,
            right: &NULL,
            item: &NULL,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Variable {
    Key,
    Value,
    Timestamp,
    Headers,
    Topic,
    Partition,
    Offset,
    Window,
    Acc,
    Left,
    Right,
    Item,
}

impl Variable {
    /// Those that every record has.
    pub const RECORD: &[Variable] =
        &[Self::Key, Self::Value, Self::Timestamp, Self::Headers, Self::Topic, Self::Partition, Self::Offset];

    const STEP_SPECIFIC: &[Variable] = &[Self::Window, Self::Acc, Self::Left, Self::Right, Self::Item];

    /// What the expressions of a step can see. A table's row is judged again when it is replaced or
    /// looked up, so only what the row keeps is there to see.
    pub fn in_step(of_table: bool, windowed: bool, extra: &[Variable]) -> Vec<Variable> {
        let own = if of_table { &[Self::Key, Self::Value, Self::Timestamp] } else { Self::RECORD };
        own.iter().chain(windowed.then_some(&Self::Window)).chain(extra).copied().collect()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::Value => "value",
            Self::Timestamp => "timestamp",
            Self::Headers => "headers",
            Self::Topic => "topic",
            Self::Partition => "partition",
            Self::Offset => "offset",
            Self::Window => "window",
            Self::Acc => "acc",
            Self::Left => "left",
            Self::Right => "right",
            Self::Item => "item",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::RECORD.iter().chain(Self::STEP_SPECIFIC).copied().find(|known| known.name().eq_ignore_ascii_case(name))
    }
}

/// Fields that an expression takes from a variable, one within the other or within its list.
#[derive(Debug, Clone)]
pub struct FieldPath {
    pub variable: Variable,
    pub names: Vec<rillway_record::Text>,
    /// Of the last name, in the expression's text.
    pub span: std::ops::Range<usize>,
}
