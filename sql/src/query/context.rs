//! What a query takes from the script around it, and from ksqlDB's defaults.

use rillway_plan::Grace;
use rillway_schema::Column;

use crate::catalog::Catalog;
use crate::options::Options;

/// What a query is lowered with.
pub struct Context<'a> {
    pub catalog: &'a Catalog,
    pub options: &'a Options,
    /// `on_error` is `skip`.
    pub recovers: bool,
    /// Names its stores. That of a table's own rows has just this name.
    pub name: &'a str,
    /// Its rows are only shown, so all its columns are in the value, and its key need not be among them.
    pub is_transient: bool,
    /// For `INSERT INTO`, the columns that its value must have.
    pub target: Option<&'a [Column]>,
}

/// Unless one is stated, records are taken until a day after their window has started.
pub fn grace(stated: Option<i64>, length: i64) -> Grace {
    Grace::new(stated).at_most(Grace::DEFAULT_MILLIS - length)
}
