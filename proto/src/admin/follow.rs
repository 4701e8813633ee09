//! Following a store: its rows, and then every committed change, as server-sent events.

use std::time::Duration;

use reqwest::Response;
use rillway_record::envelope::MAX_BYTES;
use rillway_record::{check_name, check_topic};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::time::{sleep, timeout};

use super::client::{AdminClient, AdminError, MAX_ATTEMPTS, RETRY_PAUSE, decode, no_answer, valid};
use super::{ApiError, ErrorKind, RowsQuery};

/// Above the longest that a coordinator waits for a store's owner, during which it sends nothing.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);

/// The data of one event. An event with no rows is sent every few seconds while nothing changes.
#[derive(Debug, Clone, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct RowChanges {
    /// Forget all earlier rows: the store's rows follow again, since it was replaced or `after` was too old.
    pub reset: bool,
    /// Record lines. Each replaces the earlier one of its key and window, and a null value deletes it.
    #[schema(value_type = Vec<Object>)]
    pub rows: Vec<Box<RawValue>>,
    /// Every row that the store had has been sent, and only changes follow.
    pub complete: bool,
    /// The place to resume from after this event. It is also the event's id.
    pub next: String,
}

impl RowChanges {
    pub fn to_event(&self) -> String {
        format!("id: {}\ndata: {}\n\n", self.next, serde_json::to_string(self).expect("it is plain data"))
    }
}

impl ApiError {
    /// The last event of a stream that cannot go on.
    pub fn to_event(&self) -> String {
        format!("event: end\ndata: {}\n\n", serde_json::to_string(self).expect("it is plain data"))
    }
}

/// Follows a store, and resumes by itself when it is cut off or its coordinator is lost.
pub struct StoreFollower {
    client: AdminClient,
    application: String,
    store: String,
    query: RowsQuery,
    stream: Option<EventStream>,
}

struct EventStream {
    address: String,
    response: Response,
    unread: Vec<u8>,
}

impl AdminClient {
    pub fn follow(&self, application: &str, store: &str, query: RowsQuery) -> Result<StoreFollower, AdminError> {
        let (application, store) = (valid(application, check_name)?.into(), valid(store, check_topic)?.into());
        Ok(StoreFollower { client: self.clone(), application, store, query, stream: None })
    }
}

impl StoreFollower {
    pub async fn next(&mut self) -> Result<RowChanges, AdminError> {
        let mut attempts = 0;
        loop {
            let error = match self.try_next().await {
                Ok(changes) => {
                    self.query.after = Some(changes.next.clone());
                    return Ok(changes);
                }
                Err(error) => error,
            };
            attempts += 1;
            let may_pass = matches!(error, AdminError::Wire(_)) || error.kind() == Some(ErrorKind::Unavailable);
            // Before the first event, there is nothing to keep going.
            if !may_pass || self.query.after.is_none() || attempts == MAX_ATTEMPTS {
                return Err(error);
            }
            sleep(RETRY_PAUSE * attempts).await;
        }
    }

    async fn try_next(&mut self) -> Result<RowChanges, AdminError> {
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None => {
                let path = ["applications", &self.application, "stores", &self.store, "changes"];
                let (address, response) = self.client.open(&path, &self.query, SILENCE_TIMEOUT).await?;
                EventStream { address, response, unread: Vec::new() }
            }
        };
        let changes = stream.next().await?;
        self.stream = Some(stream);
        Ok(changes)
    }
}

impl EventStream {
    async fn next(&mut self) -> Result<RowChanges, AdminError> {
        let mut is_end = false;
        loop {
            let line = self.line().await?;
            match line.strip_prefix(b"data: ") {
                Some(data) if is_end => return Err(decode::<ApiError>(&self.address, 200, data)?.into()),
                Some(data) => return decode(&self.address, 200, data),
                None => is_end = line == b"event: end\n",
            }
        }
    }

    async fn line(&mut self) -> Result<Vec<u8>, AdminError> {
        let mut searched = 0;
        loop {
            if let Some(end) = self.unread[searched..].iter().position(|byte| *byte == b'\n') {
                return Ok(self.unread.drain(..=searched + end).collect());
            } else if self.unread.len() > MAX_BYTES {
                return Err(no_answer(&self.address, format_args!("an event takes more than {MAX_BYTES} bytes")));
            }
            searched = self.unread.len();
            match timeout(SILENCE_TIMEOUT, self.response.chunk()).await {
                Ok(Ok(Some(chunk))) => self.unread.extend_from_slice(&chunk),
                _ => return Err(no_answer(&self.address, "its stream of events broke off")),
            }
        }
    }
}
