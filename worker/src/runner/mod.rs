//! All tasks of one application on one thread, like a Kafka Streams `StreamThread`.
//!
//! They share a consumer and a transactional producer, so they commit together, and an abort takes them all back to
//! their last commit. Each turn of the loop reads the control thread's orders and the writer's events, moves each task
//! along its `lifecycle`, gives running tasks their `turns`, commits if that is due, and publishes a `report`.
//! Without work it sleeps until a record or an order wakes it.

mod batch_size;
mod commit;
mod ends;
mod handle;
mod health;
mod input;
mod letters;
mod lifecycle;
mod metrics;
mod progress;
mod report;
mod running;
mod slot;
mod tasks;
mod turns;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rillway_log::{Consumer, ConsumerOptions, LogError, REST_AFTER};
use rillway_proto::cluster::{AppOrders, Intake, Role};
use rillway_proto::{Incarnation, ProducerId, TaskId};
use rillway_record::time;
use tokio::sync::Notify;
use uuid::Uuid;

use self::commit::Commits;
use self::ends::EndWatch;
use self::handle::Mailbox;
pub(crate) use self::handle::{RunnerHandle, Status};
use self::input::TopicChecks;
use self::progress::Listening;
use self::slot::{Slot, SlotState};
use self::turns::Turns;
use crate::application::Application;
use crate::budget::Share;
use crate::error::WriteError;
use crate::restore::Follower;
use crate::trail::SWAP_INTERVAL;
use crate::writer::{Event, Writer};

/// How often figures are published, and how long a runner sleeps without work.
const TICK: Duration = Duration::from_millis(100);
/// How long it sleeps if all its tasks run, and have had no work for `QUIET_AFTER`, or for [`REST_AFTER`]. Records and
/// orders wake it.
const QUIET_TICK: Duration = Duration::from_millis(250);
const RESTING_TICK: Duration = Duration::from_millis(750);
const QUIET_AFTER: Duration = Duration::from_secs(1);
const CLAIM_PAUSE: Duration = Duration::from_millis(5);
/// How long after an error a task that has yet to work again keeps that error from being forgotten.
const PROBATION: Duration = Duration::from_secs(10);
const MAX_BACKOFF: Duration = Duration::from_secs(5);

/// What all runners of one registration share.
pub(crate) struct Session {
    pub cluster: Uuid,
    pub incarnation: Incarnation,
    pub generations: AtomicU64,
    /// Wakes the control loop, so that it sends a heartbeat now.
    pub heartbeat_due: Arc<Notify>,
}

/// The consumer and producer of one generation. After any error they are discarded together.
struct Clients {
    id: ProducerId,
    ready: bool,
    writer: Writer,
    consumer: Box<dyn Consumer>,
    commits: Commits,
    listening: Listening,
}

struct Runner {
    app: Arc<Application>,
    session: Arc<Session>,
    mailbox: Arc<Mutex<Mailbox>>,
    wake: Arc<Notify>,
    follower: Follower,
    share: Share,
    roles: BTreeMap<TaskId, Role>,
    orders: AppOrders,
    slots: BTreeMap<TaskId, Slot>,
    finishing: bool,
    clients: Option<Clients>,
    ends: EndWatch,
    checks: TopicChecks,
    turns: Turns,
    /// The task whose turn is next.
    next_turn: Option<TaskId>,
    /// Why the last clients were discarded, until a commit succeeds.
    trouble: Option<String>,
    /// `trouble` is a refusal by the log, which trying again does not cure.
    refused: bool,
    backoff: Duration,
    reconnect_at: Instant,
}

impl Runner {
    fn new(
        app: Arc<Application>,
        session: Arc<Session>,
        mailbox: Arc<Mutex<Mailbox>>,
        wake: Arc<Notify>,
        follower: Follower,
    ) -> Self {
        let (share, now) = (app.budget.share(), Instant::now());
        let (roles, orders, slots, finishing, clients, trouble, backoff) = Default::default();
        Self {
            checks: TopicChecks::new(wake.clone()),
            turns: Turns::new(&app.spec.group()),
            next_turn: None,
            app,
            session,
            mailbox,
            wake,
            follower,
            share,
            roles,
            orders,
            slots,
            finishing,
            clients,
            ends: EndWatch::default(),
            trouble,
            backoff,
            refused: false,
            reconnect_at: now,
        }
    }

    async fn run(mut self) {
        let mut worked_at = Instant::now();
        while Arc::strong_count(&self.mailbox) > 1 {
            self.read_mail();
            self.connect();
            self.poll_writer();
            let now = time::now();
            let moved = self.follow_roles(now) | self.poll_progress();
            let worked = match self.work(now).await {
                Ok(worked) => worked,
                Err((task, error)) => self.fail(task, error),
            };
            self.publish(now);
            if self.finishing && !self.has_uncommitted_work(now) {
                break;
            }
            if worked || moved {
                worked_at = Instant::now();
            }
            let has_restores = self.slots.values().any(|slot| slot.is_catching_up());
            if self.share.set_resting(worked_at.elapsed() > REST_AFTER && !has_restores) || worked {
                self.trim_caches();
            }
            if worked || moved {
                tokio::task::yield_now().await;
            } else {
                self.turns.sleep();
                _ = tokio::time::timeout(self.idle_time(worked_at, now), self.wake.notified()).await;
            }
        }
        self.discard_clients();
        self.slots.iter_mut().for_each(|(task, slot)| slot.announce(&self.app, *task, None));
    }

    fn read_mail(&mut self) {
        let mut mailbox = self.mailbox.lock();
        self.finishing = mailbox.finish;
        let Some(mail) = mailbox.orders.take() else { return };
        (self.roles, self.orders) = mail;
        self.turns.uses_spare_time = self.app.spec.shadow.is_some() && !self.orders.swaps;
        self.slots.values_mut().for_each(|slot| slot.apply_orders(&self.orders));
    }

    fn producer(&self) -> Option<ProducerId> {
        self.clients.as_ref().filter(|clients| clients.ready).map(|clients| clients.id)
    }

    fn connect(&mut self) {
        if self.clients.is_some() || Instant::now() < self.reconnect_at {
            return;
        }
        let (wake, layout) = (self.wake.clone(), self.app.layout());
        let partitions = layout.sub_topologies.iter().map(|part| part.tasks as usize * part.inputs.len()).sum();
        let options = ConsumerOptions {
            name: format!("rillway-{}", self.app.name()),
            prefetch_bytes: self.app.budget.input_prefetch(partitions),
            partitions,
            waker: Arc::new(move || wake.notify_one()),
        };
        match self.app.log.consumer(options) {
            Ok(consumer) => {
                let id = ProducerId {
                    incarnation: self.session.incarnation,
                    generation: self.session.generations.fetch_add(1, Relaxed),
                };
                let writer = Writer::start(
                    &self.app,
                    id.transactional_id(self.session.cluster),
                    self.share.output(),
                    &self.wake,
                );
                let (commits, listening) = (Commits::new(), Listening::Due(Instant::now()));
                self.checks.forget();
                self.clients = Some(Clients { id, ready: false, writer, consumer, commits, listening });
            }
            Err(error) => self.back_off(error.to_string()),
        }
    }

    fn poll_writer(&mut self) {
        while let Some(clients) = &mut self.clients
            && let Some(event) = clients.writer.next_event()
        {
            match event {
                Event::Ready => clients.ready = true,
                Event::Committed => self.complete_commit(),
                Event::Failed(error) => {
                    if let WriteError::State(error) = &error {
                        self.app.backends.note(error);
                    }
                    self.abort();
                    self.back_off(error.to_string());
                    self.refused = matches!(error, WriteError::Log(LogError::Refused(_) | LogError::UnknownTopic(_)));
                }
            }
        }
    }

    fn back_off(&mut self, trouble: String) {
        tracing::warn!("cannot write: {trouble}");
        self.reconnect_at = Instant::now() + self.backoff;
        self.backoff = (self.backoff * 2).clamp(TICK, MAX_BACKOFF);
        (self.trouble, self.refused) = (Some(trouble), false);
    }

    /// Gives up all that is not committed. The coordinator sees the producer gone, fences it, and
    /// grants the tasks anew: a producer is never revived, as it could not know that it was fenced.
    fn abort(&mut self) {
        self.app.meters.aborts.inc();
        self.discard_clients();
        self.slots.values_mut().for_each(Slot::note_abort);
        for slot in self
            .slots
            .values_mut()
            .filter(|slot| !matches!(slot.state, SlotState::Following(..) | SlotState::Released(_)))
        {
            (slot.state, slot.rewrite) = (SlotState::Waiting, None);
        }
        self.follower.wake_up();
    }

    fn discard_clients(&mut self) {
        if let Some(Clients { consumer, .. }) = self.clients.take() {
            // Closing it may wait for the network.
            actix_web::rt::task::spawn_blocking(move || drop(consumer));
        }
    }

    fn idle_time(&mut self, worked_at: Instant, now: i64) -> Duration {
        let running = self.slots.values_mut().filter_map(Slot::running);
        let punctuation =
            running.filter_map(|running| running.task.wake_at()).min().filter(|_| self.orders.intake != Intake::Paused);
        let punctuation = punctuation.map(|at| Duration::from_millis((at - now).max(1) as u64));
        // The holder of the backends may be another version's thread, which cannot wake this one.
        let claims = self.slots.values().any(|slot| matches!(slot.state, SlotState::Waiting)).then_some(CLAIM_PAUSE);
        let tick = match worked_at.elapsed() {
            // Nothing wakes a shadow when its limits move.
            _ if self.app.spec.shadow.is_some() && self.orders.swaps => SWAP_INTERVAL,
            _ if self.app.spec.shadow.is_some() => TICK / 2,
            idle if idle > REST_AFTER && !self.slots.values().any(Slot::is_catching_up) => RESTING_TICK,
            idle if idle > QUIET_AFTER && self.running().count() == self.slots.len() => QUIET_TICK,
            _ => TICK,
        };
        [self.time_to_commit(now), punctuation, claims].into_iter().flatten().fold(tick, Duration::min)
    }
}
