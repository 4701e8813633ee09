//! Finds the worker that has a partition of a store, and waits for one if need be.

use std::time::{Duration, Instant};

use rillway_plan::StoreLayout;
use rillway_proto::admin::{ErrorKind, Served, StandbyRead};
use rillway_proto::query::{Keys, Page, Paging, QUERY_ROUTE, QueryError, Selection, StoreAnswer, StoreQuery};
use rillway_proto::release::SentRecords;
use rillway_proto::wire::Peer;
use rillway_proto::{AppId, TaskId, WorkerId};
use rillway_record::{Partition, did_you_mean};
use tokio::time::sleep;

use super::invalid;
use crate::cluster::{App, Cluster};
use crate::node::Node;
use crate::server::{Refusal, applications, refuse};

/// How long a query waits for a partition that is between owners.
const OWNER_TIMEOUT: Duration = Duration::from_secs(15);
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(25);

/// The store that a query reads. It goes by names, since another version may take over during a query.
pub struct Store<'a> {
    pub node: &'a Node,
    pub peer: &'a Peer,
    pub application: &'a str,
    pub name: &'a str,
    pub standby: bool,
    /// The query ends as soon as this coordinator ceases to lead.
    pub needs_leader: bool,
}

struct Holder {
    task: TaskId,
    worker: WorkerId,
    address: String,
}

impl Store<'_> {
    pub fn find<'c>(&self, cluster: &'c Cluster) -> Result<(&'c App, &'c StoreLayout), Refusal> {
        let app = applications::find(cluster, self.application)?;
        app.spec.layout().store(self.name).map(|store| (app, store)).ok_or_else(|| {
            let hint = did_you_mean(self.name, app.spec.layout().stores.iter().map(|store| store.name.as_str()));
            let message =
                format!("application `{}` has no store `{}`{hint}", self.application, self.name.escape_debug());
            refuse(ErrorKind::NotFound, message)
        })
    }

    /// The id of the version that runs.
    pub fn version(&self) -> Result<AppId, Refusal> {
        let cluster = self.node.raft.cluster();
        let (app, _) = self.find(&cluster)?;
        Ok(app.spec.id)
    }

    pub async fn until_replaced(&self, version: AppId) {
        while self.version().is_ok_and(|running| running == version) {
            sleep(RETRY_PAUSE).await;
        }
    }

    /// The partitions where the keys belong, and those where another producer's partitioner may have put them instead.
    pub fn partitions(&self, keys: &Keys) -> Result<(Vec<Partition>, Vec<Partition>), Refusal> {
        let cluster = self.node.raft.cluster();
        let (app, store) = self.find(&cluster)?;
        let all = (0..store.sub_topology.map_or(1, |sub| app.spec.layout().sub_topologies[sub].tasks)).map(Partition);
        let (Keys::One(key), Some(placement), Some(_)) = (keys, &store.placement, store.sub_topology) else {
            return Ok((all.collect(), Vec::new()));
        };
        let partitions_of_key = rillway_engine::query::partitions_of_key(placement, key).map_err(invalid)?;
        let (partitions_of_key, others) = all.partition(|partition| partitions_of_key.contains(partition));
        // A coordinator cannot hash keys in a format that only a Rust topology has.
        Ok((partitions_of_key, if placement.certain && !store.compiled { Vec::new() } else { others }))
    }

    /// Picks a worker that could answer for a partition, another for each attempt, or says why none can. Any task's
    /// worker has a whole global table.
    fn holder(
        &self,
        cluster: &Cluster,
        partition: Partition,
        attempt: usize,
    ) -> Result<Result<Holder, &'static str>, Refusal> {
        let (app, store) = self.find(cluster)?;
        if cluster.is_refilling(app, self.name) {
            return Ok(Err("it was cleared, and has not yet read as much of its input as before"));
        }
        let holders: Vec<_> = match store.sub_topology {
            Some(sub_topology) => {
                let id = TaskId { app: app.spec.id, sub_topology: sub_topology as u32, partition };
                let task = cluster.tasks.get(&id).into_iter();
                let workers = task.flat_map(|task| task.followers().filter(|_| self.standby).chain(task.owner()));
                workers.map(|worker| (id, worker)).collect()
            }
            None => cluster.tasks_of(app.spec.id).filter_map(|(id, task)| Some((*id, task.owner()?))).collect(),
        };
        Ok(attempt.checked_rem(holders.len()).ok_or("no worker owns it").map(|turn| {
            let (task, worker) = (holders[turn].0, &cluster.workers[&holders[turn].1]);
            Holder { task, worker: worker.id.clone(), address: worker.address.clone() }
        }))
    }

    pub async fn read(
        &self,
        partition: Partition,
        selection: &Selection,
        paging: &Paging,
        changes: Option<SentRecords>,
    ) -> Result<(Page, Served), Refusal> {
        let (started, mut attempt) = (Instant::now(), 0);
        loop {
            let holder = match self.needs_leader {
                true => self.node.lead(|_, cluster, _| self.holder(cluster, partition, attempt))?,
                false => self.holder(&self.node.raft.cluster(), partition, attempt),
            };
            let cause = match holder? {
                Err(cause) => cause.to_owned(),
                Ok(Holder { task, worker, address }) => {
                    let (store, selection, paging) = (self.name.to_owned(), selection.clone(), paging.clone());
                    let query = StoreQuery {
                        app: task.app,
                        store,
                        partition: task.partition,
                        selection,
                        paging,
                        standby: self.standby,
                        changes: changes.clone(),
                    };
                    match self.peer.call(&address, QUERY_ROUTE, &query, CALL_TIMEOUT).await {
                        Ok(StoreAnswer::Rows { page, lag }) => {
                            let (position, standby) = (page.position.clone(), lag.map(|lag| StandbyRead { lag }));
                            return Ok((page, Served { partition, worker, position, standby }));
                        }
                        Ok(StoreAnswer::Refused(QueryError::Invalid(reason))) => return Err(invalid(reason)),
                        Ok(StoreAnswer::Refused(failure)) => return Err(refuse(ErrorKind::Internal, failure)),
                        Ok(StoreAnswer::NotHere) => "its owner is not running it yet".to_owned(),
                        Err(error) => error.to_string(),
                    }
                }
            };
            if started.elapsed() >= OWNER_TIMEOUT {
                let message = format!("cannot read partition {partition} of store `{}`: {cause}", self.name);
                return Err(refuse(ErrorKind::Unavailable, message));
            }
            attempt += 1;
            sleep(RETRY_PAUSE).await;
        }
    }
}
