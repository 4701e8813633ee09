//! Replicates the [`Cluster`] with openraft. No other module knows that library.
//!
//! [`Consensus`] is the interface. `storage` and `network` implement openraft's traits, over the RocksDB in `disk` and
//! over HTTP. `stored` has the types that are written to disk.

mod disk;
#[cfg(test)]
mod format_tests;
mod network;
mod storage;
mod stored;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::future::pending;
use std::io::Cursor;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use disk::Disk;
use network::Network;
pub use network::{RAFT_ROUTE, RaftRequest};
use openraft::{BasicNode, ChangeMembers, Config, Raft, RaftMetrics, ServerState, SnapshotPolicy};
use parking_lot::{MappedRwLockReadGuard, Mutex, RwLockReadGuard};
use rillway_proto::wire::Peer;
use storage::Storage;
use tokio::sync::watch;

use crate::CoordinatorError;
use crate::cluster::{Cluster, Command};

pub type MemberId = u64;

/// For this long after hearing from a leader, a member votes for no other.
pub const LEADER_LEASE_MS: u64 = 1_500;
const ENTRIES_PER_SNAPSHOT: u64 = 500;
/// How many entries are kept behind the snapshot, for members that are only a little behind.
const ENTRIES_KEPT: u64 = 100;

openraft::declare_raft_types!(pub Types: D = Command, R = ());

pub struct Consensus {
    pub id: MemberId,
    raft: Raft<Types>,
    storage: Storage,
    network: Network,
    /// When a call last came for another member that had this address.
    mistaken_at: Mutex<Option<Instant>>,
    opened_at: Instant,
    last_index_at_start: Option<u64>,
}

/// This coordinator does not lead, or could not show that it does. A write may still commit.
#[derive(Debug)]
pub struct NotLeading;

/// The coordinators, as this one knows them.
pub struct MemberList {
    pub leader: Option<MemberId>,
    pub members: BTreeMap<MemberId, MemberState>,
    /// A change of voters is half done.
    pub changing: bool,
    /// The indexes of the last entry, and of the last that was trimmed from the log.
    pub last_index: u64,
    pub trimmed_index: u64,
}

pub struct MemberState {
    pub address: String,
    pub voter: bool,
    /// Whether the member answers, and the last entry that it has. Only the leader knows these two.
    pub reachable: bool,
    pub matched: Option<u64>,
}

pub enum MemberChange {
    /// Adds a member without a vote, or gives a member another address.
    Place(MemberId, String),
    /// Sets the voters. One that is left out ceases to be a member.
    SetVoters(BTreeSet<MemberId>),
    RemoveLearner(MemberId),
    /// Completes a half-done change of voters.
    Finish,
}

impl Consensus {
    pub async fn open(folder: &Path, embedded_log: bool, peer: Peer) -> Result<Self, CoordinatorError> {
        let unusable =
            |cause: &dyn ToString| CoordinatorError::Folder { folder: folder.into(), cause: cause.to_string() };
        let storage = Storage::new(Disk::open(folder)?).map_err(|error| unusable(&error))?;
        let identity = storage.disk.identity(embedded_log).map_err(|error| unusable(&error))?;
        if identity.embedded_log != embedded_log {
            let log = if embedded_log { "Kafka, so give --brokers" } else { "the embedded log, so give no --brokers" };
            return Err(unusable(&format_args!("its cluster runs on {log}, or choose another folder")));
        }
        let config = Config {
            cluster_name: "rillway".into(),
            // Also the time that a member has to sync a batch of entries.
            heartbeat_interval: 250,
            election_timeout_min: LEADER_LEASE_MS / 2,
            election_timeout_max: LEADER_LEASE_MS,
            install_snapshot_timeout: 20_000,
            snapshot_policy: SnapshotPolicy::LogsSinceLast(ENTRIES_PER_SNAPSHOT),
            max_in_snapshot_log_to_keep: ENTRIES_KEPT,
            ..Config::default()
        };
        let config = Arc::new(config.validate().map_err(CoordinatorError::internal)?);
        let network = Network::new(peer);
        let raft = Raft::new(identity.member, config, network.clone(), storage.clone(), storage.clone()).await;
        let raft = raft.map_err(|error| unusable(&error))?;
        // The metrics, which the roster is made from, are blank until Raft has handled a message.
        raft.is_initialized().await.map_err(|error| unusable(&error))?;
        let last_index_at_start = raft.metrics().borrow().last_log_index;
        Ok(Self {
            id: identity.member,
            last_index_at_start,
            raft,
            storage,
            network,
            mistaken_at: Mutex::default(),
            opened_at: Instant::now(),
        })
    }

    /// Makes this the only voter of a new cluster.
    pub async fn found(&self, address: &str) -> Result<(), CoordinatorError> {
        let members = BTreeMap::from([(self.id, BasicNode::new(address))]);
        self.raft.initialize(members).await.map_err(CoordinatorError::internal)
    }

    /// The state as far as it is applied here. Applying waits while the guard lives.
    pub fn cluster(&self) -> MappedRwLockReadGuard<'_, Cluster> {
        RwLockReadGuard::map(self.storage.applied.read(), |applied| &applied.cluster)
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.storage.changes.subscribe()
    }

    /// Gives the entry's index, once it is applied here.
    pub async fn write(&self, command: Command) -> Result<u64, NotLeading> {
        self.raft.client_write(command).await.map(|response| response.log_id.index).map_err(|_| NotLeading)
    }

    /// Asks a quorum whether this coordinator still leads.
    pub async fn confirm(&self) -> Result<(), NotLeading> {
        self.raft.ensure_linearizable().await.map(drop).map_err(|_| NotLeading)
    }

    /// Whether it has applied an entry of the present term, and all that is left of the log that it started with.
    pub fn has_caught_up(&self) -> bool {
        let metrics = self.raft.metrics().borrow().clone();
        let replayed = self.last_index_at_start.min(metrics.last_log_index);
        metrics.last_applied.is_some_and(|it| it.leader_id.term == metrics.current_term && Some(it.index) >= replayed)
    }

    pub fn member_list(&self) -> MemberList {
        let metrics = self.raft.metrics().borrow().clone();
        let membership = metrics.membership_config.membership();
        let entry = |id: MemberId, node: &BasicNode| MemberState {
            address: node.addr.clone(),
            voter: membership.voter_ids().any(|voter| voter == id),
            reachable: id == self.id || self.network.is_reachable(id),
            matched: metrics.replication.as_ref().and_then(|matched| Some((*matched.get(&id)?)?.index)),
        };
        MemberList {
            leader: metrics.current_leader.filter(|_| metrics.running_state.is_ok()),
            members: membership.nodes().map(|(id, node)| (*id, entry(*id, node))).collect(),
            changing: membership.get_joint_config().len() > 1,
            last_index: metrics.last_log_index.unwrap_or(0),
            trimmed_index: metrics.purged.map_or(0, |purged| purged.index),
        }
    }

    pub async fn change_members(&self, change: MemberChange) -> Result<(), NotLeading> {
        let change = match change {
            MemberChange::Place(id, addr) => ChangeMembers::SetNodes(BTreeMap::from([(id, BasicNode { addr })])),
            MemberChange::SetVoters(voters) => ChangeMembers::ReplaceAllVoters(voters),
            MemberChange::RemoveLearner(id) => ChangeMembers::RemoveNodes(BTreeSet::from([id])),
            MemberChange::Finish => ChangeMembers::AddVoterIds(BTreeSet::new()),
        };
        let changed = self.raft.change_membership(change, false).await;
        let index = changed.map_err(|error| {
            tracing::debug!(%error, "the coordinators were not changed");
            NotLeading
        })?;
        // The metrics, and so the roster, follow a moment after the answer.
        let shown = Some(index.log_id);
        self.until(|metrics| metrics.last_applied >= shown || metrics.running_state.is_err()).await;
        Ok(())
    }

    /// Waits until this coordinator is elected, and gives the term.
    pub async fn elected(&self) -> u64 {
        self.until(|metrics| led_term(metrics).is_some()).await.current_term
    }

    pub async fn deposed(&self, term: u64) {
        self.until(|metrics| led_term(metrics) != Some(term)).await;
    }

    /// Waits until Raft has stopped, and tells why.
    pub async fn failure(&self) -> String {
        let mut metrics = self.raft.metrics();
        let failed = metrics.wait_for(|metrics| metrics.running_state.is_err()).await;
        let cause = failed.ok().and_then(|metrics| metrics.running_state.clone().err());
        cause.map_or_else(|| "Raft has ended".to_owned(), |cause| cause.to_string())
    }

    async fn until(
        &self,
        holds: impl Fn(&RaftMetrics<MemberId, BasicNode>) -> bool,
    ) -> RaftMetrics<MemberId, BasicNode> {
        let seen = self.raft.metrics().wait_for(holds).await.map(|metrics| metrics.clone());
        match seen {
            Ok(metrics) => metrics,
            Err(_) => pending().await,
        }
    }

    pub async fn shutdown(&self) {
        if let Err(error) = self.raft.shutdown().await {
            tracing::warn!(%error, "Raft did not stop cleanly");
        }
    }

    pub fn close_storage(&self) {
        self.storage.disk.close();
    }
}

fn led_term(metrics: &RaftMetrics<MemberId, BasicNode>) -> Option<u64> {
    (metrics.state == ServerState::Leader && metrics.running_state.is_ok()).then_some(metrics.current_term)
}

impl MemberList {
    pub fn leader_address(&self) -> Option<String> {
        Some(self.members.get(&self.leader?)?.address.clone())
    }

    pub fn addresses(&self) -> Vec<String> {
        self.members.values().map(|entry| entry.address.clone()).collect()
    }

    pub fn voters(&self) -> BTreeSet<MemberId> {
        self.members.iter().filter(|(_, entry)| entry.voter).map(|(id, _)| *id).collect()
    }
}
