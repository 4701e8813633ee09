//! Joins, one file for each pair of sides.

mod foreign_key;
mod joined;
mod stream_global;
mod stream_stream;
mod stream_table;
mod table_table;

use rillway_expr::Scope;
use rillway_record::Value;

use crate::Mistake;
use crate::graph::{Defines, Func, Grace, Sides, StoreOptions};

/// The options of every kind of join. Each kind refuses those that it has no use for.
#[derive(Clone)]
pub struct Join {
    pub kind: JoinType,
    /// Sees `left` and `right`; an absent side is NULL.
    pub value: Func<Value>,
    /// Names the join's state and topics.
    pub store: StoreOptions,
    pub window: Option<JoinWindow>,
    /// Computed from the left record, it picks the right row.
    pub foreign_key: Option<Func<Value>>,
    /// How many milliseconds a stream's records wait for a versioned table.
    pub grace: Option<i64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum JoinType {
    #[default]
    Inner,
    Left,
    Outer,
}

/// A left record at `t` meets right records from `t - before` to `t + after`, in milliseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct JoinWindow {
    pub before: i64,
    pub after: i64,
    pub grace: Grace,
}

impl Join {
    fn takes_only(&self, sides: &str, options: &[&str]) -> Result<(), Mistake> {
        let given = [
            ("window", self.window.is_some()),
            ("foreign_key", self.foreign_key.is_some()),
            ("grace", self.grace.is_some()),
            ("type: outer", self.kind == JoinType::Outer),
        ];
        match given.iter().find(|(option, given)| *given && !options.contains(option)) {
            Some((option, _)) => Err(Mistake::new(format_args!("`{option}` does not apply to a join of {sides}"))),
            None => Ok(()),
        }
    }

    fn needs_store(&self, why: &str) -> Result<(), Mistake> {
        if self.store.implied {
            Err(Mistake::new(format_args!("this join needs a `store`, to name {why}")))
        } else {
            Ok(())
        }
    }

    fn detail(&self) -> String {
        format!("{}: {}", self.matching(), self.value)
    }

    /// Which records meet.
    fn matching(&self) -> String {
        let by = self.foreign_key.as_ref().map_or_else(String::new, |key| format!(" by {key}"));
        format!("{}{by}", format!("{:?}", self.kind).to_lowercase())
    }

    /// `left` is the port of the left side.
    fn defines(&self, left: usize, unwraps: bool) -> Defines {
        let sides = Sides { left, by: self.foreign_key.as_ref().map(Func::term), unwraps };
        Defines { sides: Some(sides), ..Defines::value(self.value.term()) }
    }
}

/// What a join's `value` sees.
#[inline]
fn both<'a>(scope: Scope<'a>, left: &'a Value, right: &'a Value) -> Scope<'a> {
    Scope { value: left, left, right, ..scope }
}
