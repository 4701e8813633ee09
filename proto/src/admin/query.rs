//! Reading an application's stores.

use reqwest::Method;
use rillway_record::{check_name, check_topic};
use serde::{Deserialize, Serialize};

use super::client::{AdminClient, AdminError, Repeat, valid};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RowsQuery {
    /// As typed. Absent finds all rows.
    pub key: Option<String>,
    /// The `next` of the page before.
    pub after: Option<String>,
    /// 1,000 by default, and at most [`MAX_ROWS`](crate::query::MAX_ROWS).
    pub limit: Option<u32>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Rows {
    /// Record lines, by partition and then by key.
    pub lines: Vec<String>,
    /// Present while more rows may follow.
    pub next: Option<String>,
}

impl AdminClient {
    pub async fn query(&self, application: &str, store: &str, query: &RowsQuery) -> Result<Rows, AdminError> {
        let path = ["applications", valid(application, check_name)?, "stores", valid(store, check_topic)?];
        self.call(Method::GET, &path, Repeat::Freely, |request| request.query(query)).await
    }
}
