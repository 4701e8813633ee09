use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use reqwest::{Method, RequestBuilder, Response, Url};
use rillway_plan::Catalog;
use rillway_record::{check_name, check_topic};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::{
    ApiError, ClusterStatus, Consume, Consumed, DIRECT_HEADER, ErrorKind, Event, EventsQuery, Leadership, Member,
    NewTopic, PREFIX, Produce, Produced, TopicCreated, TopicDescription, WorkerStatus,
};
use crate::access::{Token, Trust};
use crate::wire::{self, Answer, LONGEST_REQUEST, Peer, WireError};

/// How long to look for any coordinator. One that was started a moment ago is found.
const REACH_TIMEOUT: Duration = Duration::from_millis(2500);
/// How long to wait for a leader while some coordinator answers.
const ELECTION_TIMEOUT: Duration = Duration::from_secs(15);
pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(50);
const READ_TIMEOUT: Duration = Duration::from_secs(60);
pub(super) const MAX_ATTEMPTS: u32 = 20;
const MAX_ADDRESSES: usize = 32;

#[derive(Debug, Clone, thiserror::Error)]
pub enum AdminError {
    #[error("{0:?} is not a coordinator's address; write it as HOST:PORT")]
    BadAddress(String),
    #[error("no coordinator is reachable ({0}); start one, or give its address with --coordinator")]
    Unreachable(String),
    #[error("the coordinators at {0} have no leader; more than half of them must be running")]
    NoLeader(String),
    #[error("{0}; it is unknown whether the request took effect")]
    OutcomeUnknown(WireError),
    #[error("{0} (the token comes from --token or RILLWAY_TOKEN)")]
    Denied(ApiError),
    #[error(transparent)]
    Wire(WireError),
    #[error(transparent)]
    Api(#[from] ApiError),
}

impl AdminError {
    /// The kind of a coordinator's refusal.
    pub fn kind(&self) -> Option<ErrorKind> {
        if let Self::Api(error) = self { Some(error.kind) } else { None }
    }
}

/// Calls the leading coordinator, whichever that is. Clones share what they know.
#[derive(Debug, Clone)]
pub struct AdminClient {
    peer: Peer,
    known: Arc<Mutex<Known>>,
}

#[derive(Debug)]
struct Known {
    addresses: Vec<String>,
    leader: Option<String>,
}

/// What may be done when a request's answer was lost.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Repeat {
    Freely,
    /// A repeat that finds nothing shows that the first attempt worked.
    UntilGone,
    Never,
}

impl AdminClient {
    /// Each address is `HOST:PORT`, or several with commas between them.
    pub fn new(addresses: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, AdminError> {
        Self::with(addresses, None, None)
    }

    /// It uses TLS if there is `trust`, or if any address starts with `https://`.
    pub fn with(
        addresses: impl IntoIterator<Item = impl AsRef<str>>,
        token: Option<&Token>,
        mut trust: Option<Trust>,
    ) -> Result<Self, AdminError> {
        let mut checked = Vec::new();
        for list in addresses {
            for address in list.as_ref().split(',') {
                let mut bare = address.trim().trim_start_matches("http://").trim_end_matches('/');
                if let Some(secure) = bare.strip_prefix("https://") {
                    bare = secure;
                    trust.get_or_insert_with(Trust::system);
                }
                if !wire::is_address(bare) {
                    return Err(AdminError::BadAddress(address.into()));
                }
                checked.push(bare.to_owned());
            }
        }
        if checked.is_empty() {
            return Err(AdminError::BadAddress(String::new()));
        }
        let known = Arc::new(Mutex::new(Known { addresses: checked, leader: None }));
        Ok(Self { peer: Peer::with(token, trust.as_ref()), known })
    }

    pub async fn status(&self) -> Result<ClusterStatus, AdminError> {
        self.get(&["status"]).await
    }

    pub async fn workers(&self) -> Result<Vec<WorkerStatus>, AdminError> {
        self.get(&["workers"]).await
    }

    /// Returns when the worker owns no task.
    pub async fn drain(&self, worker: &str) -> Result<WorkerStatus, AdminError> {
        let path = ["workers", valid(worker, check_name)?, "drain"];
        self.call(Method::POST, &path, Repeat::Freely, |request| request).await
    }

    pub async fn members(&self) -> Result<Vec<Member>, AdminError> {
        self.get(&["members"]).await
    }

    /// `member` is an id or an address.
    pub async fn remove_member(&self, member: &str) -> Result<(), AdminError> {
        self.remove(&["members", member]).await
    }

    /// Oldest first.
    pub async fn events(&self, query: &EventsQuery) -> Result<Vec<Event>, AdminError> {
        self.call(Method::GET, &["events"], Repeat::Freely, |request| request.query(query)).await
    }

    pub async fn topics(&self) -> Result<Catalog, AdminError> {
        self.get(&["topics"]).await
    }

    pub async fn create_topic(&self, topic: &NewTopic) -> Result<TopicCreated, AdminError> {
        self.call(Method::POST, &["topics"], Repeat::Freely, |request| request.json(topic)).await
    }

    pub async fn topic(&self, name: &str) -> Result<TopicDescription, AdminError> {
        self.get(&["topics", valid(name, check_topic)?]).await
    }

    /// Never repeated, since that could write the records twice.
    pub async fn produce(&self, topic: &str, batch: &Produce) -> Result<Produced, AdminError> {
        let path = ["topics", valid(topic, check_topic)?, "produce"];
        self.call(Method::POST, &path, Repeat::Never, |request| request.json(batch)).await
    }

    pub async fn consume(&self, topic: &str, page: &Consume) -> Result<Consumed, AdminError> {
        let path = ["topics", valid(topic, check_topic)?, "consume"];
        self.call(Method::POST, &path, Repeat::Freely, |request| request.json(page)).await
    }

    pub(super) async fn get<A: DeserializeOwned>(&self, path: &[&str]) -> Result<A, AdminError> {
        self.call(Method::GET, path, Repeat::Freely, |request| request).await
    }

    pub(super) async fn remove(&self, path: &[&str]) -> Result<(), AdminError> {
        self.call(Method::DELETE, path, Repeat::UntilGone, |request| request).await
    }

    pub(super) async fn call<A: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        repeat: Repeat,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<A, AdminError> {
        let timeout = if method == Method::GET { READ_TIMEOUT } else { LONGEST_REQUEST };
        let (mut attempts, mut may_have_arrived) = (0, false);
        loop {
            let leader = self.leader().await?;
            let request = self.request(method.clone(), &leader, path)?.timeout(timeout);
            let started = Instant::now();
            let error = match wire::exchange(&leader, fill(request)).await {
                Ok(Answer { status: 404, .. }) if repeat == Repeat::UntilGone && may_have_arrived => {
                    return decode(&leader, 200, b"null");
                }
                Ok(Answer { status, body, .. }) => match decode(&leader, status, &body) {
                    Err(error) if error.kind() == Some(ErrorKind::NotLeader) => error,
                    outcome => return outcome,
                },
                Err(error @ WireError::NoAnswer { .. }) if repeat == Repeat::Never => AdminError::OutcomeUnknown(error),
                Err(error) => AdminError::Wire(error),
            };
            self.known.lock().await.leader = None;
            attempts += 1;
            may_have_arrived |= !matches!(error, AdminError::Wire(WireError::Unreachable { .. }));
            let hopeless = matches!(error, AdminError::OutcomeUnknown(_) | AdminError::Wire(WireError::Envelope(_)));
            if hopeless || attempts == MAX_ATTEMPTS || started.elapsed() >= timeout {
                return Err(error);
            }
            sleep(RETRY_PAUSE * attempts).await;
        }
    }

    /// Starts a `GET` whose answer may never end. It asks anew who leads, since the last such answer may have broken off.
    pub(super) async fn open(
        &self,
        path: &[&str],
        query: &impl Serialize,
        timeout: Duration,
    ) -> Result<(String, Response), AdminError> {
        self.known.lock().await.leader = None;
        let leader = self.leader().await?;
        let answer = async {
            let response = self.request(Method::GET, &leader, path)?.query(query).send().await;
            let response = response.map_err(|error| no_answer(&leader, error))?;
            match response.status().as_u16() {
                200 => Ok(response),
                status => Err(refusal(&leader, status, &response.bytes().await.unwrap_or_default())),
            }
        };
        let response = tokio::time::timeout(timeout, answer).await.map_err(|error| no_answer(&leader, error))??;
        Ok((leader, response))
    }

    /// Finds the leader. It asks all coordinators at once, so that a frozen one delays nothing.
    async fn leader(&self) -> Result<String, AdminError> {
        let mut known = self.known.lock().await;
        if let Some(leader) = &known.leader {
            return Ok(leader.clone());
        }
        let started = Instant::now();
        let mut last_answer = None;
        let ask = |address: String, pause| async move {
            sleep(pause).await;
            (self.leadership(&address).await, address)
        };
        let mut asked: FuturesUnordered<_> =
            known.addresses.iter().map(|address| ask(address.clone(), Duration::ZERO)).collect();
        let (mut failures, mut denied) = (Vec::new(), None);
        while let Some((answer, address)) = asked.next().await {
            match answer {
                Ok(leadership) if leadership.leading => {
                    known.learn(leadership.coordinators);
                    return Ok(known.leader.insert(address).clone());
                }
                Ok(leadership) => {
                    last_answer = Some(Instant::now());
                    let new = known.learn(leadership.coordinators);
                    asked.extend(new.into_iter().map(|address| ask(address, Duration::ZERO)));
                }
                // While a token is being replaced, another coordinator may take it.
                Err(error @ AdminError::Denied(_)) => {
                    denied = Some(error);
                    continue;
                }
                Err(error) if last_answer.unwrap_or(started).elapsed() >= REACH_TIMEOUT => {
                    failures.push(match &error {
                        AdminError::Wire(error) => self.peer.explain(error),
                        _ => error.to_string(),
                    });
                    continue;
                }
                Err(_) => {}
            }
            if started.elapsed() >= ELECTION_TIMEOUT {
                return Err(denied.unwrap_or_else(|| AdminError::NoLeader(known.addresses.join(", "))));
            }
            asked.push(ask(address, RETRY_PAUSE));
        }
        Err(denied.unwrap_or_else(|| AdminError::Unreachable(failures.join("; "))))
    }

    async fn leadership(&self, address: &str) -> Result<Leadership, AdminError> {
        let request = self.request(Method::GET, address, &["leader"])?.timeout(REACH_TIMEOUT);
        let Answer { status, body, .. } = wire::exchange(address, request).await.map_err(AdminError::Wire)?;
        decode(address, status, &body)
    }

    /// Starts a request that is not to be relayed. This client finds a new leader itself, and so knows whether a lost
    /// request may be repeated.
    fn request(&self, method: Method, address: &str, path: &[&str]) -> Result<RequestBuilder, AdminError> {
        let bad = || AdminError::BadAddress(address.into());
        let mut url = Url::parse(&self.peer.url(address, PREFIX)).map_err(|_| bad())?;
        url.path_segments_mut().map_err(|()| bad())?.extend(path);
        Ok(self.peer.request(method, url).header(DIRECT_HEADER, "1"))
    }
}

impl Known {
    /// Adds coordinators' addresses, and gives those that were not known.
    fn learn(&mut self, mut addresses: Vec<String>) -> Vec<String> {
        addresses.retain(|address| wire::is_address(address) && !self.addresses.contains(address));
        addresses.truncate(MAX_ADDRESSES.saturating_sub(self.addresses.len()));
        self.addresses.extend(addresses.iter().cloned());
        addresses
    }
}

pub(super) fn valid<E: ToString>(name: &str, check: fn(&str) -> Result<(), E>) -> Result<&str, ApiError> {
    check(name).map(|()| name).map_err(|error| ApiError::new(ErrorKind::Invalid, error))
}

pub(super) fn decode<A: DeserializeOwned>(address: &str, status: u16, body: &[u8]) -> Result<A, AdminError> {
    if status != 200 {
        return Err(refusal(address, status, body));
    }
    serde_json::from_slice(body).map_err(|error| {
        no_answer(address, format_args!("what it sent is not what a Rillway coordinator sends: {error}"))
    })
}

pub(super) fn no_answer(address: &str, cause: impl ToString) -> AdminError {
    AdminError::Wire(WireError::NoAnswer { address: address.into(), cause: cause.to_string() })
}

fn refusal(address: &str, status: u16, body: &[u8]) -> AdminError {
    match serde_json::from_slice::<ApiError>(body) {
        Ok(error) if matches!(error.kind, ErrorKind::Unauthorized | ErrorKind::Forbidden) => AdminError::Denied(error),
        Ok(error) => AdminError::Api(error),
        Err(_) => AdminError::Wire(wire::refused(address, status, body)),
    }
}
