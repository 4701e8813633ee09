//! Raft's calls between coordinators.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use openraft::error::{InstallSnapshotError, RPCError, RaftError, RemoteError, Unreachable};
use openraft::network::{Backoff, RPCOption};
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, InstallSnapshotRequest, InstallSnapshotResponse, VoteRequest,
    VoteResponse,
};
use openraft::{BasicNode, RaftNetwork, RaftNetworkFactory};
use parking_lot::Mutex;
use rillway_proto::wire::Peer;
use rillway_record::envelope::Versioned;
use serde::{Deserialize, Serialize};

use super::{Consensus, MemberId, Types};

/// Takes a [`RaftRequest`] and gives a [`RaftReply`].
pub const RAFT_ROUTE: &str = "/internal/v1/raft";

/// Leaders and candidates call every member at least this often.
const LONGEST_CALL_GAP: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// A member counts as reachable for this long after it has answered, unless a call fails first.
const ANSWER_LIFE: Duration = Duration::from_secs(2);

#[derive(Debug, Serialize, Deserialize)]
pub struct RaftRequest {
    /// The member that the call is for. It keeps a wiped coordinator, or one of another cluster, from answering
    /// instead.
    to: MemberId,
    call: Call,
}

#[derive(Debug, Serialize, Deserialize)]
enum Call {
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<MemberId>),
    Snapshot(InstallSnapshotRequest<Types>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum RaftReply {
    Append(AppendEntriesResponse<MemberId>),
    Vote(VoteResponse<MemberId>),
    Snapshot(Result<InstallSnapshotResponse<MemberId>, InstallSnapshotError>),
    Failed(String),
}

impl Versioned for RaftRequest {
    const NAME: &'static str = "a Raft call";
}

impl Versioned for RaftReply {
    const NAME: &'static str = "a Raft reply";
}

impl Consensus {
    /// Whether another cluster may count this address as a member's: one has lately called it, or
    /// there has been no time to. So it is when a lost folder is replaced without `--join`.
    pub fn may_be_mistaken(&self) -> bool {
        self.mistaken_at.lock().unwrap_or(self.opened_at).elapsed() < LONGEST_CALL_GAP
    }

    pub async fn answer(&self, request: RaftRequest) -> RaftReply {
        if request.to != self.id {
            let last = self.mistaken_at.lock().replace(Instant::now());
            if last.is_none_or(|last| last.elapsed() >= LONGEST_CALL_GAP) && self.member_list().voters().len() == 1 {
                tracing::warn!(
                    "another cluster has a member at this address; to replace it, use an empty folder and --join"
                );
            }
            return RaftReply::Failed("another coordinator has this address now".into());
        }
        let reply = match request.call {
            Call::Append(call) => self.raft.append_entries(call).await.map(RaftReply::Append),
            Call::Vote(call) => self.raft.vote(call).await.map(RaftReply::Vote),
            Call::Snapshot(call) => match self.raft.install_snapshot(call).await {
                Ok(response) => Ok(RaftReply::Snapshot(Ok(response))),
                Err(RaftError::APIError(error)) => Ok(RaftReply::Snapshot(Err(error))),
                Err(RaftError::Fatal(error)) => Err(error.into()),
            },
        };
        reply.unwrap_or_else(|error| RaftReply::Failed(error.to_string()))
    }
}

#[derive(Clone)]
pub struct Network {
    peer: Peer,
    answered: Arc<Mutex<BTreeMap<MemberId, Instant>>>,
}

pub struct Link {
    network: Network,
    to: MemberId,
    address: String,
}

type Failure<E = openraft::error::Infallible> = RPCError<MemberId, BasicNode, RaftError<MemberId, E>>;

impl Network {
    pub fn new(peer: Peer) -> Self {
        Self { peer, answered: Arc::default() }
    }

    pub fn is_reachable(&self, member: MemberId) -> bool {
        self.answered.lock().get(&member).is_some_and(|at| at.elapsed() < ANSWER_LIFE)
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Link;

    async fn new_client(&mut self, to: MemberId, node: &BasicNode) -> Link {
        Link { network: self.clone(), to, address: node.addr.clone() }
    }
}

impl Link {
    async fn call(&self, call: Call, option: RPCOption) -> Result<RaftReply, Unreachable> {
        let request = RaftRequest { to: self.to, call };
        let cause = match self.network.peer.call(&self.address, RAFT_ROUTE, &request, option.hard_ttl()).await {
            Ok(RaftReply::Failed(cause)) => cause,
            Ok(reply) => {
                self.network.answered.lock().insert(self.to, Instant::now());
                return Ok(reply);
            }
            Err(error) => error.to_string(),
        };
        if self.network.answered.lock().remove(&self.to).is_some() {
            tracing::warn!(coordinator = self.address, cause, "lost touch with a coordinator");
        }
        Err(Unreachable::new(&io::Error::other(cause)))
    }
}

fn mismatch() -> Unreachable {
    Unreachable::new(&io::Error::other("the reply is to another kind of call"))
}

impl RaftNetwork<Types> for Link {
    async fn append_entries(
        &mut self,
        call: AppendEntriesRequest<Types>,
        option: RPCOption,
    ) -> Result<AppendEntriesResponse<MemberId>, Failure> {
        match self.call(Call::Append(call), option).await? {
            RaftReply::Append(response) => Ok(response),
            _ => Err(mismatch().into()),
        }
    }

    async fn vote(
        &mut self,
        call: VoteRequest<MemberId>,
        option: RPCOption,
    ) -> Result<VoteResponse<MemberId>, Failure> {
        match self.call(Call::Vote(call), option).await? {
            RaftReply::Vote(response) => Ok(response),
            _ => Err(mismatch().into()),
        }
    }

    async fn install_snapshot(
        &mut self,
        call: InstallSnapshotRequest<Types>,
        option: RPCOption,
    ) -> Result<InstallSnapshotResponse<MemberId>, Failure<InstallSnapshotError>> {
        match self.call(Call::Snapshot(call), option).await? {
            RaftReply::Snapshot(Ok(response)) => Ok(response),
            RaftReply::Snapshot(Err(error)) => Err(RemoteError::new(self.to, RaftError::APIError(error)).into()),
            _ => Err(mismatch().into()),
        }
    }

    fn backoff(&self) -> Backoff {
        Backoff::new(std::iter::repeat(RETRY_PAUSE))
    }
}
