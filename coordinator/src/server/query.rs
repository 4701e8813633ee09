//! Reads a store on the workers that own its partitions.

use std::cell::Cell;
use std::time::{Duration, Instant};

use actix_web::web::{Data, Json, Path, Query};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures_util::{StreamExt, stream};
use rillway_proto::admin::{ErrorKind, Rows, RowsQuery};
use rillway_proto::query::{MAX_ROWS, QUERY_ROUTE, StoreAnswer, StoreQuery};
use rillway_proto::wire::Peer;
use rillway_proto::{AppId, TaskId};
use rillway_record::{Partition, did_you_mean};
use tokio::time::sleep;

use super::{Answer, Refusal, applications, refuse};
use crate::cluster::Cluster;
use crate::node::Node;

const DEFAULT_ROWS: u32 = 1_000;
/// A page ends with the answer that takes it past this.
const PAGE_BYTES: usize = 8 << 20;
/// How long a query waits for a partition that is between owners.
const OWNER_PATIENCE: Duration = Duration::from_secs(15);
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(25);
const LOOKUPS_AT_ONCE: usize = 16;

struct Store {
    app: AppId,
    name: String,
    /// Absent for a global table, which any task's worker has whole.
    sub_topology: Option<u32>,
    partitions: u32,
}

/// Where a page begins.
#[derive(Clone, Default)]
struct Cursor {
    partition: u32,
    after: Option<Vec<u8>>,
}

pub fn routes(config: &mut actix_web::web::ServiceConfig) {
    config.route("/applications/{name}/stores/{store}", actix_web::web::get().to(rows));
}

/// A key is looked for in every partition: where it is depends on how its producer wrote it, and a
/// guess could call a present key missing.
pub async fn rows(
    node: Data<Node>,
    peer: Data<Peer>,
    path: Path<(String, String)>,
    Query(query): Query<RowsQuery>,
) -> Answer<Rows> {
    let store = Store::find(&node.raft.cluster(), &path.0, &path.1)?;
    let limit = query.limit.unwrap_or(DEFAULT_ROWS);
    if !(1..=MAX_ROWS).contains(&limit) {
        return Err(refuse(ErrorKind::Invalid, format_args!("`limit` must be from 1 to {MAX_ROWS}, not {limit}")));
    }
    let start = query.after.as_deref().map(Cursor::parse).transpose()?.unwrap_or_default();
    let room = Cell::new(limit);
    let ask = |partition| {
        let cursor = if partition == start.partition { start.clone() } else { Cursor { partition, after: None } };
        store.read(&node, &peer, cursor, query.key.clone(), room.get())
    };
    let at_once = if query.key.is_some() { LOOKUPS_AT_ONCE } else { 1 };
    let mut answers = stream::iter(start.partition..store.partitions).map(ask).buffered(at_once);
    let (mut page, mut bytes) = (Rows::default(), 0);
    while let Some(answer) = answers.next().await {
        let (cursor, lines, next) = answer?;
        let Some(left) = room.get().checked_sub(lines.len() as u32) else {
            page.next = Some(cursor.to_text());
            break;
        };
        room.set(left);
        bytes += lines.iter().map(String::len).sum::<usize>();
        page.lines.extend(lines);
        if next.is_some() || left == 0 || bytes > PAGE_BYTES {
            let following = Cursor { partition: cursor.partition + u32::from(next.is_none()), after: next };
            page.next = (following.partition < store.partitions).then(|| following.to_text());
            break;
        }
    }
    Ok(Json(page))
}

impl Store {
    fn find(cluster: &Cluster, application: &str, name: &str) -> Result<Self, Refusal> {
        let spec = &applications::find(cluster, application)?.spec;
        let Some(store) = spec.layout.stores.iter().find(|store| store.name == name) else {
            let hint = did_you_mean(name, spec.layout.stores.iter().map(|store| store.name.as_str()));
            let message = format!("application `{application}` has no store `{}`{hint}", name.escape_debug());
            return Err(refuse(ErrorKind::NotFound, message));
        };
        let partitions = store.sub_topology.map_or(1, |sub| spec.layout.sub_topologies[sub].tasks);
        Ok(Self { app: spec.id, name: name.into(), sub_topology: store.sub_topology.map(|sub| sub as u32), partitions })
    }

    /// Where to ask on the given attempt, and for which partition.
    fn locate(&self, cluster: &Cluster, partition: u32, attempt: usize) -> Option<(String, Partition)> {
        let task = match self.sub_topology {
            Some(sub_topology) => TaskId { app: self.app, sub_topology, partition: Partition(partition) },
            None => {
                let owned = || cluster.tasks_of(self.app).filter(|(_, task)| task.owner().is_some());
                *owned().nth(attempt.checked_rem(owned().count())?)?.0
            }
        };
        Some((cluster.workers[&cluster.tasks.get(&task)?.owner()?].address.clone(), task.partition))
    }

    async fn read(
        &self,
        node: &Node,
        peer: &Peer,
        cursor: Cursor,
        key: Option<String>,
        limit: u32,
    ) -> Result<(Cursor, Vec<String>, Option<Vec<u8>>), Refusal> {
        let (started, mut attempt) = (Instant::now(), 0);
        loop {
            let cause = match node.lead(|_, cluster, _| self.locate(cluster, cursor.partition, attempt))? {
                None => "no worker owns it".to_owned(),
                Some((address, partition)) => {
                    let (store, key, after) = (self.name.clone(), key.clone(), cursor.after.clone());
                    let query = StoreQuery { app: self.app, store, partition, key, after, limit };
                    match peer.call(&address, QUERY_ROUTE, &query, CALL_TIMEOUT).await {
                        Ok(StoreAnswer::Rows { lines, next }) => return Ok((cursor, lines, next)),
                        Ok(StoreAnswer::Failed { reason }) => return Err(refuse(ErrorKind::Internal, reason)),
                        Ok(StoreAnswer::NotHere) => "its owner is not running it yet".to_owned(),
                        Err(error) => error.to_string(),
                    }
                }
            };
            if started.elapsed() >= OWNER_PATIENCE {
                let message = format!("cannot read partition {} of store `{}`: {cause}", cursor.partition, self.name);
                return Err(refuse(ErrorKind::Unavailable, message));
            }
            attempt += 1;
            sleep(RETRY_PAUSE).await;
        }
    }
}

impl Cursor {
    fn to_text(&self) -> String {
        match &self.after {
            Some(after) => format!("{}.{}", self.partition, BASE64_URL_SAFE_NO_PAD.encode(after)),
            None => self.partition.to_string(),
        }
    }

    fn parse(text: &str) -> Result<Self, Refusal> {
        let (partition, after) =
            text.split_once('.').map_or((text, None), |(partition, after)| (partition, Some(after)));
        match (partition.parse(), after.map(|after| BASE64_URL_SAFE_NO_PAD.decode(after)).transpose()) {
            (Ok(partition), Ok(after)) => Ok(Self { partition, after }),
            _ => Err(refuse(ErrorKind::Invalid, "`after` must be the `next` of the page before")),
        }
    }
}
