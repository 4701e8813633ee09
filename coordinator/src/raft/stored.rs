//! What is on disk. These are Rillway's own types, so that an upgrade of openraft changes no format.

use std::collections::{BTreeMap, BTreeSet};

use openraft::{BasicNode, CommittedLeaderId, EntryPayload, LogId, SnapshotMeta, StoredMembership};
use rillway_record::envelope::Versioned;
use serde::{Deserialize, Serialize};

use super::{MemberId, Types};
use crate::cluster::{Cluster, Command};

/// A coordinator's id. It is made with the data folder, so a wiped coordinator never votes under its old id.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Identity {
    pub member: MemberId,
    pub embedded_log: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct EntryId {
    term: u64,
    leader: MemberId,
    pub index: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Vote {
    term: u64,
    candidate: MemberId,
    committed: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    pub id: EntryId,
    payload: Payload,
}

#[derive(Debug, Serialize, Deserialize)]
enum Payload {
    Blank,
    Command(Command),
    Members(Members),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Members {
    /// The voters: one set, or two while the membership changes.
    voters: Vec<BTreeSet<MemberId>>,
    addresses: BTreeMap<MemberId, String>,
}

/// All that the applied entries amount to: the state machine in memory, and a snapshot on disk.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Applied {
    pub last: Option<EntryId>,
    pub members_entry: Option<EntryId>,
    pub members: Members,
    pub cluster: Cluster,
}

macro_rules! versioned {
    ($($type:ty: $name:literal;)*) => {$(
        impl Versioned for $type {
            const NAME: &'static str = $name;
        }
    )*};
}

versioned! {
    Identity: "the coordinator's identity";
    EntryId: "the start of the Raft log";
    Vote: "the Raft vote";
    Entry: "a Raft entry";
    Applied: "the Raft snapshot";
}

impl Applied {
    pub fn meta(&self) -> SnapshotMeta<MemberId, BasicNode> {
        SnapshotMeta {
            last_log_id: self.last.map(Into::into),
            last_membership: StoredMembership::new(self.members_entry.map(Into::into), self.members.clone().into()),
            snapshot_id: self.last.map_or_else(String::new, |last| format!("{}-{}", last.term, last.index)),
        }
    }
}

impl From<LogId<MemberId>> for EntryId {
    fn from(id: LogId<MemberId>) -> Self {
        Self { term: id.leader_id.term, leader: id.leader_id.node_id, index: id.index }
    }
}

impl From<EntryId> for LogId<MemberId> {
    fn from(id: EntryId) -> Self {
        Self::new(CommittedLeaderId::new(id.term, id.leader), id.index)
    }
}

impl From<openraft::Vote<MemberId>> for Vote {
    fn from(vote: openraft::Vote<MemberId>) -> Self {
        Self { term: vote.leader_id.term, candidate: vote.leader_id.node_id, committed: vote.committed }
    }
}

impl From<Vote> for openraft::Vote<MemberId> {
    fn from(vote: Vote) -> Self {
        Self { committed: vote.committed, ..Self::new(vote.term, vote.candidate) }
    }
}

impl From<openraft::Membership<MemberId, BasicNode>> for Members {
    fn from(membership: openraft::Membership<MemberId, BasicNode>) -> Self {
        Self {
            voters: membership.get_joint_config().clone(),
            addresses: membership.nodes().map(|(id, node)| (*id, node.addr.clone())).collect(),
        }
    }
}

impl From<Members> for openraft::Membership<MemberId, BasicNode> {
    fn from(members: Members) -> Self {
        let nodes: BTreeMap<_, _> = members.addresses.into_iter().map(|(id, addr)| (id, BasicNode { addr })).collect();
        Self::new(members.voters, nodes)
    }
}

impl From<openraft::Entry<Types>> for Entry {
    fn from(entry: openraft::Entry<Types>) -> Self {
        let payload = match entry.payload {
            EntryPayload::Blank => Payload::Blank,
            EntryPayload::Normal(command) => Payload::Command(command),
            EntryPayload::Membership(membership) => Payload::Members(membership.into()),
        };
        Self { id: entry.log_id.into(), payload }
    }
}

impl From<Entry> for openraft::Entry<Types> {
    fn from(entry: Entry) -> Self {
        let payload = match entry.payload {
            Payload::Blank => EntryPayload::Blank,
            Payload::Command(command) => EntryPayload::Normal(command),
            Payload::Members(members) => EntryPayload::Membership(members.into()),
        };
        Self { log_id: entry.id.into(), payload }
    }
}
