//! How coordinators join and leave the Raft group.
//!
//! A newcomer calls the leader, which adds it as a learner, waits until it has caught up, and then makes it a voter. A
//! removal is refused if too few voters would be left running.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rillway_proto::admin::{ApiError, ErrorKind, Member};
use rillway_proto::wire;
use rillway_record::envelope::Versioned;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use crate::cluster::Change;
use crate::node::Node;
use crate::raft::{MemberChange, MemberId, MemberList};
use crate::{CoordinatorError, releases};

/// Takes a [`JoinRequest`] and gives a [`JoinReply`].
pub const JOIN_ROUTE: &str = "/internal/v1/join";

/// Takes a [`MembershipRequest`] and gives a [`Membership`].
pub const MEMBERSHIP_ROUTE: &str = "/internal/v1/membership";

const MAX_VOTERS: usize = 7;
/// How long a coordinator that joins, or is joined, may stay out of reach.
const REACH_TIMEOUT: Duration = Duration::from_secs(5);
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(60);
const ELECTION_TIMEOUT: Duration = Duration::from_secs(30);
const CHANGE_TIMEOUT: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(20);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

#[derive(Debug, Serialize, Deserialize)]
pub struct JoinRequest {
    member: MemberId,
    address: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum JoinReply {
    Joined,
    NotLeader { leader: Option<String> },
    Refused { reason: String },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct MembershipRequest {
    /// The address of the coordinator that asks.
    from: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Membership {
    is_in_a_cluster: bool,
}

impl Versioned for MembershipRequest {
    const NAME: &'static str = "the question whether a coordinator is in a cluster";
}

impl Versioned for Membership {
    const NAME: &'static str = "the answer whether a coordinator is in a cluster";
}

impl Versioned for JoinRequest {
    const NAME: &'static str = "a coordinator's request to join";
}

impl Versioned for JoinReply {
    const NAME: &'static str = "the reply to a request to join";
}

/// Founds a cluster, joins one, or resumes this coordinator's membership.
pub async fn enter(node: Arc<Node>, peers: Vec<String>) -> Result<(), CoordinatorError> {
    let (member_list, settings) = (node.raft.member_list(), &node.settings);
    let entry = member_list.members.get(&node.raft.id);
    let others: Vec<String> = peers.iter().filter(|peer| **peer != settings.address).cloned().collect();
    if !peers.is_empty() && others.len() == peers.len() {
        let message = format!("--peers must list this coordinator too, by its advertised address {}", settings.address);
        return Err(CoordinatorError::Config(message));
    }
    let founds = match peers.first() {
        _ if !member_list.members.is_empty() => false,
        Some(first) => *first == settings.address && none_is_in_a_cluster(&node, &others).await,
        None => settings.join.is_empty(),
    };
    if founds {
        let reason = if peers.is_empty() { "there is no --join" } else { "no peer is in a cluster" };
        tracing::warn!("the data folder is empty and {reason}, so this founds a new cluster");
        node.raft.found(&settings.address).await?;
    } else if member_list.voters() != BTreeSet::from([node.raft.id]) {
        return match entry.filter(|entry| entry.voter) {
            Some(entry) if entry.address == settings.address => Ok(()),
            // The others may have no leader without this one, so it cannot wait for them.
            Some(_) => {
                tokio::spawn(announce_new_address(node.clone()));
                Ok(())
            }
            None if !others.is_empty() => {
                keep_joining(&node, &others, "this coordinator has not joined its peers yet").await;
                Ok(())
            }
            None if settings.join.is_empty() => Err(CoordinatorError::Join(
                "this coordinator was removed, or never finished joining; give --join to add it".into(),
            )),
            None => join(&node, &settings.join).await,
        };
    }
    let started = Instant::now();
    while !(node.is_leading() && node.raft.member_list().leader_address().as_ref() == Some(&settings.address)) {
        if started.elapsed() > ELECTION_TIMEOUT {
            return Err(CoordinatorError::internal("it is the only voter, but could not take the lead"));
        }
        sleep(PAUSE / 4).await;
    }
    Ok(())
}

async fn announce_new_address(node: Arc<Node>) {
    keep_joining(&node, &node.settings.join, "the other coordinators do not know this one's new address yet").await;
}

async fn keep_joining(node: &Node, through: &[String], warning: &str) {
    while let Err(error) = join(node, through).await {
        tracing::warn!(%error, "{warning}");
        sleep(RETRY_PAUSE).await;
    }
}

/// Waits until one of `others` says that it is in a cluster, or all say that they are in none. Silence proves nothing:
/// this coordinator may have lost its folder while the others are down.
async fn none_is_in_a_cluster(node: &Node, others: &[String]) -> bool {
    let (request, mut warned_at) = (MembershipRequest { from: node.settings.address.clone() }, Instant::now());
    loop {
        let mut silent = Vec::new();
        for address in others {
            match node.settings.peer.call(address, MEMBERSHIP_ROUTE, &request, REACH_TIMEOUT).await {
                Ok(Membership { is_in_a_cluster: true }) => return false,
                Ok(_) => {}
                Err(error) => silent.push(node.settings.peer.explain(&error)),
            }
        }
        if silent.is_empty() {
            return true;
        } else if warned_at.elapsed() >= REACH_TIMEOUT {
            tracing::warn!("a cluster is founded only when all peers have answered: {}", silent.join("; "));
            warned_at = Instant::now();
        }
        sleep(RETRY_PAUSE).await;
    }
}

pub fn membership(node: &Node, request: MembershipRequest) -> Membership {
    tracing::debug!(from = ?request.from, "a peer asks whether this coordinator is in a cluster");
    Membership { is_in_a_cluster: !node.raft.member_list().members.is_empty() }
}

async fn join(node: &Node, through: &[String]) -> Result<(), CoordinatorError> {
    let request = JoinRequest { member: node.raft.id, address: node.settings.address.clone() };
    let mut known = through.to_vec();
    known.extend(node.raft.member_list().addresses());
    let (peer, started) = (&node.settings.peer, Instant::now());
    let mut answered_at = started;
    loop {
        let mut failures = Vec::new();
        for address in known.clone() {
            match peer.call(&address, JOIN_ROUTE, &request, CATCH_UP_TIMEOUT + 3 * CHANGE_TIMEOUT).await {
                Ok(JoinReply::Joined) => return Ok(()),
                Ok(JoinReply::Refused { reason }) => return Err(CoordinatorError::Join(reason)),
                Ok(JoinReply::NotLeader { leader }) => {
                    answered_at = Instant::now();
                    known.extend(leader.filter(|leader| wire::is_address(leader) && !known.contains(leader)));
                }
                Err(error) => failures.push(peer.explain(&error)),
            }
        }
        if answered_at.elapsed() >= REACH_TIMEOUT {
            return Err(CoordinatorError::Join(failures.join("; ")));
        } else if started.elapsed() >= ELECTION_TIMEOUT {
            return Err(CoordinatorError::Join(format!("the coordinators at {} have no leader", known.join(", "))));
        }
        sleep(RETRY_PAUSE).await;
    }
}

pub async fn admit(node: Arc<Node>, request: JoinRequest) -> JoinReply {
    match node.run_detached(add_member(node.clone(), request)).await {
        Ok(()) => JoinReply::Joined,
        Err(error) if error.kind == ErrorKind::NotLeader => JoinReply::NotLeader { leader: error.leader },
        Err(error) => JoinReply::Refused { reason: error.message },
    }
}

/// Adds a coordinator. A newcomer at a member's address replaces that member, whose folder must have been lost.
async fn add_member(node: Arc<Node>, JoinRequest { member, address }: JoinRequest) -> Result<(), ApiError> {
    let refuse = |reason: String| Err(ApiError::new(ErrorKind::Conflict, reason));
    let _turn = node.members_lock.lock().await;
    node.confirm().await?;
    let member_list = node.raft.member_list();
    let mut voters = member_list.voters();
    let was_voter = voters.contains(&member);
    voters.retain(|voter| member_list.members[voter].address != address);
    voters.insert(member);
    if node.settings.brokers.is_none() {
        return refuse("it runs on the embedded log, which serves one process".into());
    } else if !wire::is_address(&address) || !voters.contains(&node.raft.id) {
        return refuse(format!("{address:?} cannot be another coordinator's address; check --advertise"));
    } else if voters.len() > MAX_VOTERS {
        return refuse(format!("it has {MAX_VOTERS} coordinators, which is the limit; remove one first"));
    }
    let needed = node.raft.cluster().level;
    if releases::level_of(&node, &address).await.is_some_and(|level| level < needed) {
        return refuse(format!(
            "it has been upgraded to format level {needed}; run this coordinator with that release"
        ));
    }
    change(&node, MemberChange::Place(member, address.clone())).await?;
    if !has_caught_up(&node, member, member_list.last_index).await {
        if !was_voter {
            change(&node, MemberChange::RemoveLearner(member)).await?;
        }
        return refuse(format!("its leader cannot bring the coordinator at {address} up to date; check --advertise"));
    }
    if voters != member_list.voters() {
        let replaces =
            if member_list.voters().is_subset(&voters) { "" } else { ", in place of the one that was there" };
        change(&node, MemberChange::SetVoters(voters)).await?;
        let message = format!("The coordinator at {address} joined{replaces}.");
        node.record(vec![Change::Note { app: None, message }]).await?;
    }
    Ok(())
}

async fn has_caught_up(node: &Node, member: MemberId, index: u64) -> bool {
    let started = Instant::now();
    let mut was_reached = false;
    while started.elapsed() < if was_reached { CATCH_UP_TIMEOUT } else { REACH_TIMEOUT } {
        match node.raft.member_list().members.get(&member) {
            Some(entry) if entry.matched > Some(index) => return true,
            entry => was_reached |= entry.is_some_and(|entry| entry.reachable),
        }
        sleep(PAUSE).await;
    }
    false
}

/// Removes a coordinator. `name` is an id or an address.
pub async fn remove(node: Arc<Node>, name: String) -> Result<(), ApiError> {
    let _turn = node.members_lock.lock().await;
    let member_list = node.raft.member_list();
    let Some((id, entry)) = member_list.members.iter().find(|(id, entry)| show(**id) == name || entry.address == name)
    else {
        return Err(ApiError::new(ErrorKind::NotFound, format_args!("no coordinator has the id or address {name:?}")));
    };
    if !entry.voter {
        return change(&node, MemberChange::RemoveLearner(*id)).await;
    }
    let mut voters = member_list.voters();
    voters.remove(id);
    if 2 * voters.iter().filter(|voter| member_list.members[voter].reachable).count() <= voters.len() {
        let message = format!("without {}, too few coordinators would be running to elect a leader", entry.address);
        return Err(ApiError::new(ErrorKind::Conflict, message));
    }
    // The event comes first, since a leader that removes itself can record nothing afterwards.
    let message = format!("The coordinator at {} is being removed.", entry.address);
    node.record(vec![Change::Note { app: None, message }]).await?;
    change(&node, MemberChange::SetVoters(voters)).await
}

/// Finishes a change of members that an earlier leader left half done, and records this one's own change of address.
pub async fn keep_members_current(node: &Node) {
    loop {
        if let Ok(_turn) = node.members_lock.try_lock() {
            let (member_list, address) = (node.raft.member_list(), &node.settings.address);
            let step = if member_list.changing {
                Some(MemberChange::Finish)
            } else {
                let has_moved = member_list.members.get(&node.raft.id).is_some_and(|entry| entry.address != *address);
                has_moved.then(|| MemberChange::Place(node.raft.id, address.clone()))
            };
            if let Some(step) = step
                && let Err(error) = change(node, step).await
            {
                tracing::warn!(%error, "cannot change the list of coordinators yet");
            }
        }
        sleep(RETRY_PAUSE).await;
    }
}

async fn change(node: &Node, change: MemberChange) -> Result<(), ApiError> {
    timeout(CHANGE_TIMEOUT, node.raft.change_members(change))
        .await
        .ok()
        .and_then(Result::ok)
        .ok_or_else(|| node.not_leader())
}

pub fn list(member_list: &MemberList) -> Vec<Member> {
    let mut members = Vec::new();
    for (id, entry) in &member_list.members {
        let leader = member_list.leader == Some(*id);
        let behind = if leader { 0 } else { member_list.last_index.saturating_sub(entry.matched.unwrap_or(0)) };
        let (address, voter, reachable) = (entry.address.clone(), entry.voter, entry.reachable);
        members.push(Member { id: show(*id), address, leader, voter, reachable, behind });
    }
    members.sort_by(|a, b| a.address.cmp(&b.address));
    members
}

fn show(id: MemberId) -> String {
    format!("{id:016x}")
}
