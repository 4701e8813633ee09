//! Registers with the coordinator, keeps the lease, and passes assignments on.
//!
//! Each heartbeat carries the state of every task, and its reply is the worker's whole assignment, which `hosting`
//! carries out. A long poll, the *watch*, triggers a heartbeat as soon as the assignment changes. A worker that the
//! leader has expelled drops its tasks and registers again.
//!
//! This loop has a thread to itself, so that no busy task can cost the worker its lease.

mod folder;
mod hosting;
mod link;
mod retries;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use actix::ArbiterHandle;
use actix_web::rt::task::{JoinHandle, spawn_blocking};
use parking_lot::Mutex;
use rillway_log::{KafkaConfig, KafkaLog, Log};
use rillway_proto::cluster::{CoordinatorReply, Heartbeat, Registration, RegistrationReply, Revision, WorkerRequest};
use rillway_proto::figures::MemoryUsage;
use rillway_proto::wire::Peer;
use rillway_proto::{AppId, Incarnation, process_metrics};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

pub(crate) use self::folder::Folder;
use self::hosting::Hosting;
use self::link::Link;
use crate::WorkerError;
use crate::application::Application;
use crate::budget::Budget;
use crate::compiled::CompiledTopology;
use crate::metrics::Metrics;
use crate::runner::Session;

const REGISTER_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(100);
const MAX_HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);
/// A coordinator answers a watch within two seconds.
const WATCH_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a worker that shuts down waits for its tasks to move. With the last commit, that stays within the 30 s that
/// process supervisors commonly allow.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(20);
const LAST_COMMIT_TIMEOUT: Duration = Duration::from_secs(5);

/// What the control thread shares with the HTTP server and the worker's handle.
#[derive(Default)]
pub(crate) struct WorkerShared {
    pub applications: Mutex<BTreeMap<AppId, Arc<Application>>>,
    pub metrics: Metrics,
    /// When the lease ends. Until then, the leader cannot have given this worker's tasks away for its silence.
    lease_ends: Mutex<Option<Instant>>,
    leaving: AtomicBool,
    heartbeat_due: Arc<Notify>,
}

impl WorkerShared {
    pub fn holds_lease(&self) -> bool {
        self.lease_ends.lock().is_some_and(|end| Instant::now() < end)
    }

    /// Whether the worker is registered, is heard by a leader, and is not shutting down.
    pub fn is_ready(&self) -> bool {
        self.holds_lease() && !self.leaving.load(SeqCst)
    }

    pub fn leave(&self) {
        self.leaving.store(true, SeqCst);
        self.heartbeat_due.notify_one();
    }
}

pub(crate) struct Setup {
    pub coordinators: Vec<String>,
    pub peer: Peer,
    pub registration: Registration,
    pub folder: Folder,
    pub log: LogSource,
    pub memory: u64,
    pub threads: Vec<ArbiterHandle>,
    pub topologies: Vec<CompiledTopology>,
    pub functions: rillway_functions::Settings,
    pub shared: Arc<WorkerShared>,
}

pub(crate) struct Control {
    link: Rc<Link>,
    registration: Registration,
    shared: Arc<WorkerShared>,
    hosting: Hosting,
    membership: Membership,
}

/// One registration with the cluster, from the reply until the worker leaves or is expelled.
struct Membership {
    registered: RegistrationReply,
    session: Arc<Session>,
    sequence: u64,
    /// The revision of the last assignment. It is sent again after every heartbeat.
    revision: watch::Sender<Revision>,
    watching: JoinHandle<()>,
    heard_at: Instant,
}

impl Control {
    pub async fn join(setup: Setup) -> Result<Self, WorkerError> {
        let Setup { coordinators, peer, registration, folder, log, memory, threads, topologies, functions, shared } =
            setup;
        let (link, deadline) =
            (Rc::new(Link::new(peer, coordinators, folder.clone())), Instant::now() + REGISTER_TIMEOUT);
        let registered = loop {
            match register(&link, &registration).await {
                Err(WorkerError::NoCoordinator(_)) if Instant::now() < deadline => sleep(RETRY).await,
                outcome => break outcome?,
            }
        };
        let log =
            match connect(log, &registered).await.and_then(|log| folder.prepare(&registration.worker).map(|()| log)) {
                Ok(log) => log,
                Err(error) => {
                    _ = link.call(&WorkerRequest::Leave { incarnation: registered.incarnation }, RETRY * 10).await;
                    return Err(error);
                }
            };
        let mut hosting = Hosting {
            shared: shared.clone(),
            folder,
            log,
            budget: Budget::new(memory),
            threads,
            topologies,
            functions,
            state: Default::default(),
        };
        hosting.find_old_folders();
        let membership = Membership::begin(registered, &link, &shared);
        Ok(Self { link, registration, shared, hosting, membership })
    }

    /// Sends heartbeats and applies assignments, and returns when the worker has left.
    pub async fn run(mut self) -> Result<(), WorkerError> {
        let (mut leaving_since, mut complained) = (None, false);
        loop {
            let leaving = self.shared.leaving.load(SeqCst);
            let outcome = self.beat(leaving).await;
            match &outcome {
                Err(WorkerError::NoCoordinator(cause)) if !complained => {
                    tracing::warn!("tasks keep running, but no coordinator answers: {cause}")
                }
                Ok(()) if complained => tracing::info!("a coordinator answers again"),
                Ok(()) | Err(WorkerError::NoCoordinator(_)) => {}
                Err(fatal) => return Err(fatal.clone()),
            }
            complained = outcome.is_err();
            self.hosting.tidy();
            let is_alone = complained
                && self.membership.heard_at.elapsed() > self.membership.registered.lease.min(REGISTER_TIMEOUT);
            if leaving
                && (!self.hosting.owns_tasks()
                    || is_alone
                    || leaving_since.get_or_insert_with(Instant::now).elapsed() > HANDOVER_TIMEOUT)
            {
                break;
            }
            if complained {
                sleep(RETRY).await;
            } else {
                _ = timeout(
                    (self.membership.registered.lease / 6).min(MAX_HEARTBEAT_INTERVAL),
                    self.shared.heartbeat_due.notified(),
                )
                .await;
            }
        }
        self.hosting.close(LAST_COMMIT_TIMEOUT).await;
        _ = self
            .link
            .call(&WorkerRequest::Leave { incarnation: self.membership.registered.incarnation }, RETRY * 10)
            .await;
        Ok(())
    }

    async fn beat(&mut self, leaving: bool) -> Result<(), WorkerError> {
        let RegistrationReply { cluster, incarnation, lease, .. } = self.membership.registered;
        self.membership.sequence += 1;
        let (producers, apps, tasks) = Default::default();
        let memory_usage = MemoryUsage {
            resident_bytes: process_metrics::resident_bytes(),
            budget_bytes: self.hosting.budget.total(),
            used_bytes: Some(self.hosting.budget.used()),
        };
        let mut heartbeat = Heartbeat {
            cluster,
            incarnation,
            sequence: self.membership.sequence,
            leaving,
            producers,
            apps,
            tasks,
            memory_usage,
        };
        self.hosting.report(&mut heartbeat);
        let sent_at = Instant::now();
        match self
            .link
            .call(&WorkerRequest::Heartbeat(heartbeat), (lease / 3).min(WATCH_TIMEOUT))
            .await
            .map_err(WorkerError::NoCoordinator)?
        {
            CoordinatorReply::Assigned(assignment) => {
                self.link.learn(&assignment.coordinators);
                let known = *self.membership.revision.borrow();
                self.membership.revision.send_replace(known.max(assignment.revision));
                if assignment.revision >= known {
                    self.hosting.apply(assignment, &self.membership.session);
                }
                self.membership.heard_at = sent_at;
                *self.shared.lease_ends.lock() = Some(sent_at + lease);
                Ok(())
            }
            CoordinatorReply::Expelled => self.rejoin(leaving).await,
            other => Err(unexpected(other)),
        }
    }

    async fn rejoin(&mut self, leaving: bool) -> Result<(), WorkerError> {
        *self.shared.lease_ends.lock() = None;
        self.hosting.drop_tasks();
        if leaving {
            return Ok(());
        }
        tracing::warn!(
            "the cluster took this worker for lost; its uncommitted work is dropped, and it registers again"
        );
        let registered = register(&self.link, &self.registration).await?;
        if registered.brokers != self.membership.registered.brokers {
            return Err(WorkerError::Refused("the cluster now uses other brokers; start the worker again".into()));
        }
        self.membership = Membership::begin(registered, &self.link, &self.shared);
        self.shared.heartbeat_due.notify_one();
        Ok(())
    }
}

impl Membership {
    fn begin(registered: RegistrationReply, link: &Rc<Link>, shared: &WorkerShared) -> Self {
        link.learn(&registered.coordinators);
        *shared.lease_ends.lock() = Some(Instant::now() + registered.lease);
        let RegistrationReply { cluster, incarnation, .. } = registered;
        let session = Arc::new(Session {
            cluster,
            incarnation,
            generations: 1.into(),
            heartbeat_due: shared.heartbeat_due.clone(),
        });
        let (revision, revisions) = watch::channel(Revision::default());
        let watching = actix::spawn(keep_watch(link.clone(), incarnation, revisions, shared.heartbeat_due.clone()));
        Self { registered, session, sequence: 0, revision, watching, heard_at: Instant::now() }
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.watching.abort();
    }
}

/// Holds a call open, by which the leader tells of a new assignment at once, and notices our death.
async fn keep_watch(
    link: Rc<Link>,
    incarnation: Incarnation,
    mut revisions: watch::Receiver<Revision>,
    heartbeat_due: Arc<Notify>,
) {
    while revisions.changed().await.is_ok() {
        let known = *revisions.borrow_and_update();
        _ = link.call(&WorkerRequest::Watch { incarnation, known }, WATCH_TIMEOUT).await;
        revisions.mark_unchanged();
        heartbeat_due.notify_one();
    }
}

async fn register(link: &Link, registration: &Registration) -> Result<RegistrationReply, WorkerError> {
    match link
        .call(&WorkerRequest::Register(registration.clone()), Duration::from_secs(2))
        .await
        .map_err(WorkerError::NoCoordinator)?
    {
        CoordinatorReply::Registered(registered) => Ok(registered),
        other => Err(unexpected(other)),
    }
}

fn unexpected(reply: CoordinatorReply) -> WorkerError {
    match reply {
        CoordinatorReply::Refused { reason } => WorkerError::Refused(reason),
        _ => WorkerError::NoCoordinator("its reply does not fit the request".into()),
    }
}

async fn connect(source: LogSource, registered: &RegistrationReply) -> Result<Arc<dyn Log>, WorkerError> {
    match (source, registered.brokers.clone()) {
        (LogSource::Embedded { log, .. }, _) => Ok(log),
        (LogSource::Kafka(config), Some(brokers)) => Ok(Arc::new(
            spawn_blocking(move || KafkaLog::connect(&brokers, &config)).await.map_err(WorkerError::internal)??,
        )),
        (LogSource::Kafka(_), None) => Err(WorkerError::Refused("the cluster runs on the embedded log".into())),
    }
}

pub enum LogSource {
    /// Kafka, with these client settings. The coordinator names the brokers.
    Kafka(KafkaConfig),
    /// The log of a coordinator in this process, and that coordinator's key to it.
    Embedded { log: Arc<dyn Log>, key: Uuid },
}
