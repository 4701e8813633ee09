//! All tasks of one application on one thread. They share a consumer and a transactional
//! producer, so they commit together, and an abort takes them all back to their last commit.

mod commit;
mod guards;
mod input;
mod life;
mod measures;
mod pace;
mod running;
mod slot;
mod tasks;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use actix::ArbiterHandle;
use parking_lot::Mutex;
use rillway_log::{Consumer, ConsumerOptions, LogError};
use rillway_proto::cluster::{AppOrders, Intake, Role, TaskReport};
use rillway_proto::{Incarnation, ProducerId, TaskId};
use rillway_record::time;
use rillway_topology::runtime::BadRecord;
use tokio::sync::{Notify, oneshot};
use tracing::Instrument;
use uuid::Uuid;

use self::commit::Commits;
use self::slot::{Life, Slot};
use crate::application::Application;
use crate::budget::Share;
use crate::restore::Follower;
use crate::writer::{Event, WriteError, Writer};

/// How often figures are published, and the longest that an idle runner sleeps.
const TICK: Duration = Duration::from_millis(100);
const CLAIM_PAUSE: Duration = Duration::from_millis(5);
/// A commit that takes this long is reported as a trouble.
const SLOW_COMMIT: Duration = Duration::from_secs(3);
/// So is a thread that takes this long to come back to a runner.
const SLOW_TURN: Duration = Duration::from_secs(5);
/// How long after an error a task that has yet to work again keeps that error from being forgotten.
const PROBATION: Duration = Duration::from_secs(10);
const MAX_BACKOFF: Duration = Duration::from_secs(5);

/// What all runners of one registration share.
pub(crate) struct Session {
    pub cluster: Uuid,
    pub incarnation: Incarnation,
    pub generations: AtomicU64,
    /// Asks for a heartbeat now.
    pub news: Arc<Notify>,
}

#[derive(Clone, Default)]
pub(crate) struct Status {
    pub producer: Option<ProducerId>,
    pub tasks: Vec<TaskReport>,
}

#[derive(Default)]
struct Mailbox {
    orders: Option<(BTreeMap<TaskId, Role>, AppOrders)>,
    /// Commit, and then stop.
    finish: bool,
    status: Status,
    published_at: Option<Instant>,
}

/// Dropping it stops the runner without a commit.
pub(crate) struct RunnerHandle {
    mailbox: Arc<Mutex<Mailbox>>,
    wake: Arc<Notify>,
    ended: oneshot::Receiver<()>,
}

impl RunnerHandle {
    pub fn spawn(thread: &ArbiterHandle, app: Arc<Application>, session: Arc<Session>) -> Self {
        let (mailbox, wake, (alive, ended)) =
            (Arc::<Mutex<Mailbox>>::default(), Arc::<Notify>::default(), oneshot::channel());
        let handle = Self { mailbox: mailbox.clone(), wake: wake.clone(), ended };
        let span = app.span.clone();
        thread.spawn_fn(move || {
            let run = async move {
                let _alive: oneshot::Sender<()> = alive;
                match Follower::start(app.clone(), wake.clone()) {
                    Ok(follower) => Runner::new(app, session, mailbox, wake, follower).run().await,
                    Err(error) => tracing::error!(%error, "cannot start a thread"),
                }
            };
            actix::spawn(run.instrument(span));
        });
        handle
    }

    pub fn assign(&self, roles: BTreeMap<TaskId, Role>, orders: AppOrders) {
        self.mailbox.lock().orders = Some((roles, orders));
        self.wake.notify_one();
    }

    pub fn status(&self) -> Status {
        let mut mailbox = self.mailbox.lock();
        let (silence, mut status) =
            (mailbox.published_at.get_or_insert_with(Instant::now).elapsed(), mailbox.status.clone());
        if silence > SLOW_TURN {
            let trouble = format!("its thread has been stuck in one piece of work for {} s", silence.as_secs());
            status.tasks.iter_mut().for_each(|report| report.trouble = Some(trouble.clone()));
        }
        status
    }

    pub fn finish(&self) {
        self.mailbox.lock().finish = true;
        self.wake.notify_one();
    }

    /// Unless it was told to finish, it has panicked.
    pub fn has_ended(&mut self) -> bool {
        self.ended.try_recv() != Err(oneshot::error::TryRecvError::Empty)
    }
}

/// The clients that live and die with one producer generation.
struct Clients {
    id: ProducerId,
    ready: bool,
    writer: Writer,
    consumer: Box<dyn Consumer>,
    commits: Commits,
}

struct Runner {
    app: Arc<Application>,
    session: Arc<Session>,
    mailbox: Arc<Mutex<Mailbox>>,
    wake: Arc<Notify>,
    follower: Follower,
    share: Share,
    roles: BTreeMap<TaskId, Role>,
    intake: Intake,
    skips: Vec<BadRecord>,
    slots: BTreeMap<TaskId, Slot>,
    finishing: bool,
    clients: Option<Clients>,
    /// Why the last clients were discarded, until a commit succeeds.
    trouble: Option<String>,
    /// That trouble is one that trying again does not cure.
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
        let (roles, intake, skips, slots, finishing, clients, trouble, backoff) = Default::default();
        Self {
            app,
            session,
            mailbox,
            wake,
            follower,
            share,
            roles,
            intake,
            skips,
            slots,
            finishing,
            clients,
            trouble,
            backoff,
            refused: false,
            reconnect_at: now,
        }
    }

    async fn run(mut self) {
        while Arc::strong_count(&self.mailbox) > 1 {
            self.read_mail();
            self.connect();
            self.hear_writer();
            let now = time::now();
            let moved = self.follow_roles(now);
            let worked = match self.work(now).await {
                Ok(worked) => worked,
                Err((task, error)) => self.fail(task, error),
            };
            self.publish(now);
            if self.finishing && !self.has_uncommitted_work(now) {
                break;
            }
            if worked || moved {
                tokio::task::yield_now().await;
            } else {
                _ = tokio::time::timeout(self.idle_time(now), self.wake.notified()).await;
            }
        }
        self.discard_clients();
        self.slots.iter_mut().for_each(|(task, slot)| slot.announce(&self.app, *task, None));
    }

    fn read_mail(&mut self) {
        let mut mailbox = self.mailbox.lock();
        self.finishing = mailbox.finish;
        let Some((roles, AppOrders { intake, skips, .. })) = mailbox.orders.take() else { return };
        (self.roles, self.intake, self.skips) = (roles, intake, skips);
        self.slots.values_mut().for_each(|slot| slot.obey(intake, &self.skips));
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
            prefetch_bytes: self.app.budget.prefetch(partitions),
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
                self.clients = Some(Clients { id, ready: false, writer, consumer, commits: Commits::new() });
            }
            Err(error) => self.back_off(error.to_string()),
        }
    }

    fn hear_writer(&mut self) {
        while let Some(clients) = &mut self.clients
            && let Some(event) = clients.writer.next_event()
        {
            match event {
                Event::Ready => clients.ready = true,
                Event::Committed => self.settle(),
                Event::Failed(error) => {
                    if let WriteError::State(error) = &error {
                        self.app.shelves.note(error);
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
        for slot in self.slots.values_mut().filter(|slot| !matches!(slot.life, Life::Following(..) | Life::Released(_)))
        {
            slot.life = Life::Waiting;
        }
        self.follower.nudge();
    }

    fn discard_clients(&mut self) {
        if let Some(Clients { consumer, .. }) = self.clients.take() {
            // Closing it may wait for the network.
            actix_web::rt::task::spawn_blocking(move || drop(consumer));
        }
    }

    fn idle_time(&mut self, now: i64) -> Duration {
        let running = self.slots.values_mut().filter_map(Slot::running);
        let punctuation =
            running.filter_map(|running| running.task.wake_at()).min().filter(|_| self.intake != Intake::Paused);
        let punctuation = punctuation.map(|at| Duration::from_millis((at - now).max(1) as u64));
        // The holder of the shelves may be another version's thread, which cannot wake this one.
        let claims = self.slots.values().any(|slot| matches!(slot.life, Life::Waiting)).then_some(CLAIM_PAUSE);
        [self.time_to_commit(now), punctuation, claims].into_iter().flatten().fold(TICK, Duration::min)
    }

    /// Nothing is left to write, so there is no commit to show that an earlier trouble has passed.
    fn is_idle(&self, now: i64) -> bool {
        let is_idle = |(task, slot): (&TaskId, &Slot)| match &slot.life {
            Life::Running(_, running) => running.figures().lag == Some(0),
            // A task that waits for its producer to be fenced is a standby too, for a while.
            _ => self.roles.get(task) == Some(&Role::Standby) && self.reconnect_at.elapsed() > PROBATION,
        };
        self.reconnect_at.elapsed() > SLOW_COMMIT && self.slots.iter().all(is_idle) && !self.has_uncommitted_work(now)
    }

    fn publish(&mut self, now: i64) {
        let (producer, in_flight) =
            (self.producer(), self.clients.as_ref().and_then(|clients| clients.commits.in_flight_for()));
        let phase =
            |(task, slot): (&TaskId, &Slot)| (*task, slot.phase(&self.app, *task, producer, in_flight.is_none(), now));
        let phases: Vec<_> = self.slots.iter().map(phase).collect();
        let mailbox = self.mailbox.clone();
        let mut mailbox = mailbox.lock();
        let (known, at_rest) = (&mailbox.status, self.intake != Intake::Open && !self.has_uncommitted_work(now));
        let is_news = known.producer != producer
            || known.tasks.iter().any(|report| report.at_rest != at_rest)
            || !known.tasks.iter().map(|report| (report.task, report.phase)).eq(phases.iter().copied());
        if !is_news && mailbox.published_at.is_some_and(|at| at.elapsed() < TICK) {
            return;
        }
        if self.trouble.is_some() && producer.is_some() && self.is_idle(now) {
            self.trouble = None;
        }
        let slow = in_flight
            .filter(|waited| *waited > SLOW_COMMIT)
            .map(|waited| format!("a commit has waited {} s for the log", waited.as_secs()));
        let unready = Some(self.reconnect_at.elapsed())
            .filter(|waited| producer.is_none() && *waited > SLOW_COMMIT)
            .map(|waited| format!("its producer has waited {} s for the log", waited.as_secs()));
        let trouble = self
            .clients
            .as_mut()
            .and_then(|clients| clients.consumer.trouble())
            .or_else(|| self.trouble.clone())
            .or(slow)
            .or(unready);
        let refused = self.refused && trouble.is_some() && trouble == self.trouble;
        let tasks = phases
            .iter()
            .map(|(task, phase)| TaskReport {
                at_rest,
                ..self.slots[task].report(*task, *phase, trouble.as_ref(), refused)
            })
            .collect();
        (mailbox.status, mailbox.published_at) = (Status { producer, tasks }, Some(Instant::now()));
        drop(mailbox);
        if is_news {
            self.session.news.notify_one();
            self.slots
                .values_mut()
                .zip(phases)
                .for_each(|(slot, (task, phase))| slot.announce(&self.app, task, Some(phase)));
        }
    }
}
