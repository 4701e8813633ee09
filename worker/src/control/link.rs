//! Finds the leading coordinator. A call goes to the likeliest one, follows its hint, and otherwise tries the next.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::Duration;

use rillway_proto::cluster::{CoordinatorReply, WORKER_ROUTE, WorkerRequest};
use rillway_proto::wire::{Peer, is_address};

use super::Folder;

const MAX_ADDRESSES: usize = 32;

/// Reaches the leading coordinator through any that is known.
pub(super) struct Link {
    peer: Peer,
    /// All known coordinators, the likeliest leader first.
    addresses: RefCell<VecDeque<String>>,
    /// The addresses that the worker was started with.
    given: Vec<String>,
    /// The coordinators as the leader last listed them.
    members: RefCell<Vec<String>>,
    folder: Folder,
}

impl Link {
    pub fn new(peer: Peer, given: Vec<String>, folder: Folder) -> Self {
        let remembered = folder.coordinators();
        // If no address is in both lists, the worker is being moved to another cluster.
        let is_same_cluster = given.iter().any(|address| remembered.contains(address));
        let link =
            Self { peer, addresses: RefCell::new(given.clone().into()), given, members: RefCell::default(), folder };
        if is_same_cluster {
            link.add(&remembered);
        }
        link
    }

    /// Takes the leader's list of coordinators, and keeps it for the worker's next start.
    pub fn learn(&self, members: &[String]) {
        // A leader of 0.1.0 lists them only in its reply to a registration.
        if members.is_empty() || *self.members.borrow() == members {
            return;
        }
        self.members.replace(members.into());
        self.addresses.borrow_mut().retain(|known| members.contains(known) || self.given.contains(known));
        self.add(members);
        self.folder.remember_coordinators(self.addresses.borrow().iter());
    }

    fn add(&self, members: &[String]) {
        let mut addresses = self.addresses.borrow_mut();
        for member in members.iter().filter(|member| is_address(member)) {
            if !addresses.contains(member) && addresses.len() < MAX_ADDRESSES {
                addresses.push_back(member.clone());
            }
        }
    }

    /// Calls the leader. It tries each coordinator about once, for `timeout` each. The reply is never `NotLeader`.
    pub async fn call(&self, request: &WorkerRequest, timeout: Duration) -> Result<CoordinatorReply, String> {
        let mut failure = "no coordinator's address was given".to_owned();
        let attempts = self.addresses.borrow().len() + 1;
        for _ in 0..attempts {
            let Some(address) = self.addresses.borrow().front().cloned() else { break };
            let mut leader = None;
            match self.peer.call(&address, WORKER_ROUTE, request, timeout).await {
                Ok(CoordinatorReply::NotLeader { leader: named }) => {
                    failure = format!("{address} knows of no leader that answers");
                    leader = named.filter(|named| is_address(named));
                }
                Ok(reply) => return Ok(reply),
                Err(error) if matches!(request, WorkerRequest::Register(_)) => failure = self.peer.explain(&error),
                Err(error) => failure = error.to_string(),
            }
            let mut addresses = self.addresses.borrow_mut();
            // Another call may have moved on already.
            if addresses.front() == Some(&address) {
                addresses.rotate_left(1);
            }
            if let Some(leader) = leader {
                addresses.retain(|known| *known != leader);
                addresses.truncate(MAX_ADDRESSES - 1);
                addresses.push_front(leader);
            }
        }
        Err(failure)
    }
}
