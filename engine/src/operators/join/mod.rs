//! Joins, one file for each pair of sides.

mod foreign_key;
mod joined;
mod stream_global;
mod stream_stream;
mod stream_table;
mod table_table;

use rillway_expr::Scope;
use rillway_plan::JoinType;
use rillway_record::Value;

pub(super) use self::foreign_key::{Resolve, Respond, Subscribe};
pub(super) use self::stream_global::GlobalJoin;
pub(super) use self::stream_stream::StreamStreamJoin;
pub(super) use self::stream_table::{StreamTableJoin, wrapping};
pub(super) use self::table_table::TableTableJoin;
use crate::func::Func;
use crate::linker::Linker;

/// The linked form of a [planned join](rillway_plan::Join).
#[derive(Clone)]
struct Join {
    kind: JoinType,
    value: Func<Value>,
    foreign_key: Option<Func<Value>>,
}

impl Join {
    fn new(rillway_plan::Join { kind, value, foreign_key }: &rillway_plan::Join, link: &mut Linker<'_>) -> Self {
        Self { kind: *kind, value: link.value(value), foreign_key: foreign_key.as_ref().map(|key| link.value(key)) }
    }
}

/// The scope in which a join's `value` is evaluated.
#[inline]
fn both<'a>(scope: Scope<'a>, left: &'a Value, right: &'a Value) -> Scope<'a> {
    Scope { value: left, left, right, ..scope }
}
