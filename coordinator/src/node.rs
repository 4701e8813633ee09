//! What a coordinator's background tasks and request handlers share: Raft, the log, and the leader's state.
//!
//! The [`Leader`] exists only during a term, and is reached only through [`Node::lead`], which refuses unless a quorum
//! has lately confirmed the term. So a deposed leader gives no stale answers.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rillway_log::{Log, LogError};
use rillway_plan::Catalog;
use rillway_proto::access::{Access, Caller};
use rillway_proto::admin::{ApiError, ErrorKind};
use rillway_proto::wire::{self, Peer};
use rillway_record::time;
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use crate::cluster::{Change, Cluster, Command, Millis};
use crate::leader::Leader;
use crate::raft::{Consensus, LEADER_LEASE_MS};
use crate::{CoordinatorConfig, CoordinatorError, format_level};

const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
const CATALOG_TIMEOUT: Duration = Duration::from_secs(8);
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// The most calls to the log at once, apart from fencing, which never waits behind them.
const MAX_LOG_CALLS: usize = 64;

tokio::task_local! {
    /// Who sent the request that this task works on. What it records names that token.
    pub static CALLER: Caller;
}

pub struct Settings {
    pub address: String,
    pub access: Access,
    /// The client for calls from the coordinator's own tasks. Raft and the server's threads have their own.
    pub peer: Peer,
    pub data_dir: PathBuf,
    /// The coordinators to join, without this one's own address.
    pub join: Vec<String>,
    pub brokers: Option<String>,
    pub lease: Duration,
}

pub struct Node {
    pub settings: Settings,
    pub raft: Consensus,
    pub embedded_log_key: Option<Uuid>,
    /// Asks the driver to decide now.
    pub wake: Notify,
    /// Whether this coordinator leads. Workers' long polls end when that changes.
    pub is_leader: watch::Sender<bool>,
    /// Held while topics are created, trimmed or deleted on behalf of an application.
    pub topics_lock: tokio::sync::Mutex<()>,
    pub members_lock: tokio::sync::Mutex<()>,
    term: Mutex<Option<Term>>,
    /// The log, or `None` once the coordinator has stopped.
    log: Mutex<Option<Arc<dyn Log>>>,
    log_calls: Arc<Semaphore>,
    pub runtime: Handle,
}

/// One term as the leader.
struct Term {
    leader: Leader,
    /// The start of the term's clock, which begins at the wall time and never jumps.
    began: (Instant, Millis),
    /// When a quorum was last asked, and agreed that this coordinator leads.
    confirmed_at: Option<Instant>,
}

impl Settings {
    pub fn check(config: &CoordinatorConfig) -> Result<Self, CoordinatorError> {
        let refuse = |message: String| Err(CoordinatorError::Config(message));
        let bound = config.listener.local_addr().map_err(CoordinatorError::internal)?;
        if config.advertise.is_none() && bound.ip().is_unspecified() && config.brokers.is_some() {
            return refuse(format!("others cannot reach a coordinator at {bound}; give its address with --advertise"));
        }
        let address = match &config.advertise {
            Some(address) => address.clone(),
            None if bound.ip().is_unspecified() => format!("localhost:{}", bound.port()),
            None => bound.to_string(),
        };
        let mut join: Vec<_> =
            config.join.iter().flat_map(|list| list.split(',')).map(|one| one.trim().to_owned()).collect();
        if let Some(bad) = join.iter().chain([&address]).find(|address| !wire::is_address(address)) {
            return refuse(format!("{bad:?} is not a coordinator's address; write it as HOST:PORT"));
        }
        join.retain(|other| *other != address);
        if !join.is_empty() && config.brokers.is_none() {
            return refuse(
                "the embedded log serves one process; a coordinator that joins others needs --brokers".into(),
            );
        }
        if !(Duration::from_millis(100)..=Duration::from_secs(600)).contains(&config.lease) {
            return refuse(format!("the lease must be from 100ms to 10m, not {}", time::format_duration(config.lease)));
        }
        config.access.check_certificate(&address).map_err(|error| CoordinatorError::Config(error.to_string()))?;
        Ok(Self {
            address,
            access: config.access.clone(),
            peer: config.access.peer(),
            data_dir: config.data_dir.clone(),
            join,
            brokers: config.brokers.clone(),
            lease: config.lease,
        })
    }
}

impl Term {
    fn now(&self) -> Millis {
        self.began.1 + self.began.0.elapsed().as_millis() as Millis
    }

    /// Whether the last confirmation is so recent that no other coordinator can have been elected yet.
    fn is_sure(&self) -> bool {
        self.confirmed_at.is_some_and(|at| at.elapsed() < Duration::from_millis(LEADER_LEASE_MS))
    }
}

impl Node {
    pub async fn open(settings: Settings, log: Arc<dyn Log>) -> Result<Arc<Self>, CoordinatorError> {
        let is_embedded = settings.brokers.is_none();
        Ok(Arc::new(Self {
            raft: Consensus::open(&settings.data_dir, is_embedded, settings.access.peer()).await?,
            settings,
            log: Mutex::new(Some(log)),
            embedded_log_key: is_embedded.then(Uuid::new_v4),
            wake: Notify::new(),
            is_leader: watch::Sender::new(false),
            topics_lock: tokio::sync::Mutex::default(),
            members_lock: tokio::sync::Mutex::default(),
            term: Mutex::default(),
            log_calls: Arc::new(Semaphore::new(MAX_LOG_CALLS)),
            runtime: Handle::current(),
        }))
    }

    /// Starts to lead. Call it once an entry of this leader's own is applied, and with it all earlier ones.
    pub fn begin_term(&self) {
        let began = (Instant::now(), time::now());
        let leader = Leader::new(&self.raft.cluster(), self.settings.lease, began.1);
        *self.term.lock() = Some(Term { leader, began, confirmed_at: None });
        self.is_leader.send_replace(true);
    }

    pub fn end_term(&self) {
        self.term.lock().take();
        self.is_leader.send_replace(false);
    }

    /// Acts as the leader, if this coordinator is sure to be it.
    pub fn lead<T>(&self, act: impl FnOnce(&mut Leader, &Cluster, Millis) -> T) -> Result<T, ApiError> {
        self.in_term(Term::is_sure, act).ok_or_else(|| self.not_leader())
    }

    /// Tells the leader something that it must not miss, even while it is unsure of its quorum.
    pub fn inform(&self, add_event: impl FnOnce(&mut Leader, Millis)) {
        self.in_term(|_| true, |leader, _, now| add_event(leader, now));
    }

    fn in_term<T>(&self, holds: fn(&Term) -> bool, act: impl FnOnce(&mut Leader, &Cluster, Millis) -> T) -> Option<T> {
        let mut term = self.term.lock();
        let term = term.as_mut().filter(|term| holds(term))?;
        let now = term.now();
        Some(act(&mut term.leader, &self.raft.cluster(), now))
    }

    pub fn is_leading(&self) -> bool {
        self.term.lock().as_ref().is_some_and(Term::is_sure)
    }

    pub fn not_leader(&self) -> ApiError {
        let leader = self.raft.member_list().leader_address().filter(|leader| *leader != self.settings.address);
        let message = match &leader {
            Some(leader) => format!("the coordinator at {leader} leads; ask that one"),
            None => "this coordinator knows of no leader; more than half of the coordinators must be running".into(),
        };
        ApiError { leader, ..ApiError::new(ErrorKind::NotLeader, message) }
    }

    /// Asks a quorum whether this coordinator still leads.
    pub async fn confirm(&self) -> Result<(), ApiError> {
        let asked_at = Instant::now();
        if *self.is_leader.borrow()
            && let Ok(Ok(())) = timeout(WRITE_TIMEOUT, self.raft.confirm()).await
            && let Some(term) = &mut *self.term.lock()
        {
            term.confirmed_at = term.confirmed_at.max(Some(asked_at));
            return Ok(());
        }
        Err(self.not_leader())
    }

    /// Commits changes, and gives their index. After an error they may still take effect.
    pub async fn record(&self, mut changes: Vec<Change>) -> Result<u64, ApiError> {
        if format_level::require_current(&self.raft.cluster()).is_ok() {
            changes.extend(CALLER.try_with(|caller| caller.name().map(|name| Change::By(name.into()))).ok().flatten());
        }
        let at = self.lead(|_, cluster, now| format_level::check_readable(cluster, &changes).map(|()| now))??;
        let written = timeout(WRITE_TIMEOUT, self.raft.write(Command { at, changes })).await;
        self.wake.notify_one();
        written.ok().and_then(Result::ok).ok_or_else(|| self.not_leader())
    }

    /// Runs a request that must not take effect twice. Clients repeat one that is refused for want of a leader, so that
    /// refusal is only given before the work begins.
    pub async fn at_most_once<T>(&self, work: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        self.confirm().await?;
        work.await.map_err(|error| match error.kind {
            ErrorKind::NotLeader => ApiError::new(
                ErrorKind::Unavailable,
                "the leader changed meanwhile; it is unknown whether the request took effect",
            ),
            _ => error,
        })
    }

    /// Waits, as the leader, until `look` finds something. Gives `None` after `max_wait`.
    pub async fn wait_for<T>(
        &self,
        max_wait: Duration,
        mut look: impl FnMut(&Leader, &Cluster, Millis) -> Option<T>,
    ) -> Result<Option<T>, ApiError> {
        let started = Instant::now();
        loop {
            let found = self.lead(|leader, cluster, now| look(leader, cluster, now))?;
            if found.is_some() || started.elapsed() >= max_wait {
                return Ok(found);
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    pub fn log(&self) -> Result<Arc<dyn Log>, ApiError> {
        self.log.lock().clone().ok_or_else(|| self.not_leader())
    }

    /// Lets go of the log at once. The server's threads may hold the node a little longer, and RocksDB aborts the
    /// process if one of them closes the embedded log while it exits.
    pub fn release_log(&self) {
        self.log.lock().take();
    }

    /// Runs blocking calls to the log on a thread of their own.
    pub async fn on_log<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn Log) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let (permit, log) = (self.log_calls.clone().acquire_owned().await, self.log()?);
        let work = move || {
            let _permit = permit;
            work(&*log)
        };
        self.runtime.spawn_blocking(work).await.map_err(|error| self.interrupted(&error))?
    }

    /// Lists the topics. Requests begin with this, since it gives up on absent brokers sooner than the log does.
    pub async fn catalog(&self) -> Result<Catalog, ApiError> {
        timeout(CATALOG_TIMEOUT, self.on_log(|log| log.topics().map_err(log_failure))).await.unwrap_or_else(|_| {
            let log = self.settings.brokers.as_ref().map_or("the embedded log".into(), |at| format!("Kafka at {at}"));
            Err(ApiError::new(ErrorKind::Unavailable, format_args!("{log} has not answered for {CATALOG_TIMEOUT:?}")))
        })
    }

    /// Runs `work` to its end, even if the client that asked for it goes away.
    pub async fn run_detached<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, ApiError>> + Send + 'static,
    ) -> Result<T, ApiError> {
        let work = CALLER.scope(CALLER.try_with(Caller::clone).unwrap_or(Caller::Anybody), work);
        self.runtime.spawn(work).await.map_err(|error| self.interrupted(&error))?
    }

    fn interrupted(&self, error: &tokio::task::JoinError) -> ApiError {
        let kind = if error.is_panic() { ErrorKind::Internal } else { ErrorKind::Unavailable };
        ApiError::new(kind, format_args!("the coordinator at {} was interrupted: {error}", self.settings.address))
    }
}

/// A log's error as the admin API reports it.
pub fn log_failure(error: LogError) -> ApiError {
    let kind = match error {
        LogError::UnknownTopic(_) => ErrorKind::NotFound,
        LogError::OutOfRange { .. } | LogError::Refused(_) => ErrorKind::Invalid,
        _ => ErrorKind::Unavailable,
    };
    ApiError::new(kind, error)
}
