//! How a coordinator reads a store on the worker that has it.

use rillway_record::Partition;
use rillway_record::envelope::Versioned;
use serde::{Deserialize, Serialize};

use crate::AppId;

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
    /// As typed. It finds a text key, and also the key that it spells as JSON. Absent finds all.
    pub key: Option<String>,
    /// The `next` of the answer before.
    pub after: Option<Vec<u8>>,
    pub limit: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum StoreAnswer {
    /// Committed rows as record lines, whose topic is the store's name.
    Rows {
        lines: Vec<String>,
        next: Option<Vec<u8>>,
    },
    /// The worker does not run the task now; ask again once its owner is known.
    NotHere,
    Failed {
        reason: String,
    },
}

impl Versioned for StoreQuery {
    const NAME: &'static str = "a store query";
    const VERSION: u8 = 1;
}

impl Versioned for StoreAnswer {
    const NAME: &'static str = "a store's answer";
    const VERSION: u8 = 1;
}
