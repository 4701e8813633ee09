//! How a coordinator reads a store on the worker that has it.

pub use rillway_engine::query::Keys;
pub use rillway_engine::query::Page;
pub use rillway_engine::query::Paging;
pub use rillway_engine::query::QueryError;
pub use rillway_engine::query::Selection;
use rillway_record::Partition;
use rillway_record::envelope::{self, Versioned};
use serde::{Deserialize, Serialize};

use crate::AppId;
use crate::release::SentRecords;

/// On a worker. Takes a [`StoreQuery`] and gives a [`StoreAnswer`].
pub const QUERY_ROUTE: &str = "/internal/v1/query";

/// The most rows in one answer.
pub const MAX_ROWS: u32 = 10_000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoreQuery {
    pub app: AppId,
    pub store: String,
    /// For a global table, that of any task of the application that the worker runs.
    pub partition: Partition,
    pub selection: Selection,
    pub paging: Paging,
    /// A worker that only follows the task may answer.
    pub standby: bool,
    /// Records of the store's changelog. With them, the answer has the changes that they make to the selected rows.
    #[serde(default, with = "envelope::since_2")]
    pub changes: Option<SentRecords>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum StoreAnswer {
    Rows {
        page: Page,
        /// From a standby, the changelog offsets that it has yet to read.
        lag: Option<u64>,
    },
    /// The worker does not run the task now; ask again once its owner is known.
    NotHere,
    Refused(QueryError),
}

impl Versioned for StoreQuery {
    const NAME: &'static str = "a store query";
}

impl Versioned for StoreAnswer {
    const NAME: &'static str = "a store's answer";
}
