use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::Duration;

use rillway_proto::cluster::{CoordinatorReply, WORKER_ROUTE, WorkerRequest};
use rillway_proto::wire::{Peer, is_address};

const MAX_ADDRESSES: usize = 32;

/// Reaches the leading coordinator through any that is known.
pub(super) struct Link {
    peer: Peer,
    /// The likeliest leader first.
    addresses: RefCell<VecDeque<String>>,
}

impl Link {
    pub fn new(peer: Peer, addresses: Vec<String>) -> Self {
        Self { peer, addresses: RefCell::new(addresses.into()) }
    }

    pub fn learn(&self, members: &[String]) {
        let mut addresses = self.addresses.borrow_mut();
        for member in members {
            if !addresses.contains(member) && addresses.len() < MAX_ADDRESSES {
                addresses.push_back(member.clone());
            }
        }
    }

    /// Tries each coordinator about once, for `timeout` each. The reply is never `NotLeader`.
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
