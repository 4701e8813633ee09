//! Reading an application's stores.

use reqwest::Method;
use rillway_record::{Offset, Partition, check_name, check_topic};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::client::{AdminClient, AdminError, Repeat, valid};
use crate::WorkerId;

/// Keys are text, or JSON for other keys. Times are ISO 8601, or epoch milliseconds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::IntoParams)]
#[serde(default, deny_unknown_fields)]
pub struct RowsQuery {
    /// One key. Give this, `prefix`, or `from` and `to`; with none, all rows are found.
    pub key: Option<String>,
    pub prefix: Option<String>,
    /// The first and the last key, both included.
    pub from: Option<String>,
    pub to: Option<String>,
    /// Windows that start, and sessions that end, at this time or later.
    pub since: Option<String>,
    /// Windows and sessions that start at this time or earlier.
    pub until: Option<String>,
    /// For a versioned store, the rows that were valid at this time.
    pub as_of: Option<String>,
    /// Read from standbys, where there are any.
    pub standby: bool,
    /// The `next` of the page or the event before.
    pub after: Option<String>,
    /// 1,000 by default, and at most 10,000.
    pub limit: Option<u32>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Rows {
    /// Record lines, in the order of their keys and then of their windows.
    #[schema(value_type = Vec<Object>)]
    pub rows: Vec<Box<RawValue>>,
    /// Present while more rows may follow. Even an empty page can have one.
    pub next: Option<String>,
    /// Each partition that was read.
    pub served: Vec<Served>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Served {
    pub partition: Partition,
    pub worker: WorkerId,
    /// How far the rows reach in the store's changelog, or in each partition of a global table's topic.
    pub position: Vec<Offset>,
    /// Present if the worker does not own the task.
    pub standby: Option<StandbyRead>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct StandbyRead {
    /// Changelog offsets that it had yet to read.
    pub lag: u64,
}

impl AdminClient {
    pub async fn query(&self, application: &str, store: &str, query: &RowsQuery) -> Result<Rows, AdminError> {
        let path = ["applications", valid(application, check_name)?, "stores", valid(store, check_topic)?];
        self.call(Method::GET, &path, Repeat::Freely, |request| request.query(query)).await
    }
}
