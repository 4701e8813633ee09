//! Carries a runner's output and commits to the log, in order, on threads of its own.
//!
//! A commit sends the stores' changes to their changelogs, and commits them with the output and the input offsets in
//! one transaction. Only then are the changes written to the backends, so those never hold anything uncommitted. What
//! is sent after a commit was ordered waits behind it, and is lost with it if it fails.
//!
//! Under `at_least_once`, a second thread in front sends the users' output outside the transaction.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use rillway_engine::runtime::{Resume, Sealed, progress_records};
use rillway_log::{
    Committed, LogError, Producer, ProducerOptions, REST_AFTER, TopicSettings, TopicSpec, Transaction, fault_points,
};
use rillway_plan::{Guarantee, TopicRole};
use rillway_record::{Offset, Outbox, Partition, Route, TopicPartition, time};
use rillway_state::{Changes, Checkpoint, Fingerprint};
use tokio::sync::Notify;

use crate::application::{Application, Claim};
use crate::changelog_ends::{self, ChangelogEnd, written_after};
use crate::error::WriteError;
use crate::restore::Rewrite;

/// A transaction's timeout, beyond the commit interval. Fencing, not this, is what ends a lost worker's transaction.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(30);
/// The most topics whose names one producer's sinks may compute.
const MAX_COMPUTED_TOPICS: usize = 1000;

pub(crate) struct Commit {
    pub tasks: Vec<(Arc<Claim>, Sealed)>,
    /// Whether to renew the checkpoints of stores that have not changed, too.
    pub renews: bool,
    /// Lost changelogs to write again. They follow the commit, as only then is no other task's work in the transaction.
    pub rewrites: Vec<Rewrite>,
}

enum Order {
    Send(Outbox),
    Commit(Commit),
}

pub(crate) enum Event {
    /// The producer is initialised.
    Ready,
    /// The log has the commit, and so have the backends.
    Committed,
    /// A send or a commit has failed. No event follows.
    Failed(WriteError),
}

/// The runner's handle on the writer's threads. Dropping it commits nothing more than was ordered.
pub(crate) struct Writer {
    orders: mpsc::Sender<Order>,
    events: mpsc::Receiver<Event>,
    /// Each of the threads holds this too, for as long as it runs.
    queued_bytes: Arc<AtomicUsize>,
    threads: usize,
    /// Present for a shadow, which writes only its internal topics.
    muted: Option<Arc<Application>>,
}

/// The state of one of the writer's threads.
#[derive(Clone)]
struct WriterThread {
    app: Arc<Application>,
    events: mpsc::Sender<Event>,
    wake: Arc<Notify>,
    queued_bytes: Arc<AtomicUsize>,
    buffer_bytes: usize,
    /// Topics that are known to exist, beyond the layout's.
    computed: BTreeSet<Arc<str>>,
    unacknowledged: BTreeMap<Arc<str>, u64>,
    /// For each topic whose marks go by the progress topic, the partitions that the open transaction has written.
    marked: BTreeMap<Arc<str>, BTreeSet<Partition>>,
}

impl Writer {
    pub fn start(app: &Arc<Application>, transactional_id: String, buffer_bytes: usize, wake: &Arc<Notify>) -> Self {
        let ((mut orders, inbox), (events_in, events)) = (mpsc::channel(), mpsc::channel());
        let (queued_bytes, computed, unacknowledged) = Default::default();
        let writer_thread = WriterThread {
            app: app.clone(),
            events: events_in,
            wake: wake.clone(),
            queued_bytes,
            buffer_bytes,
            computed,
            unacknowledged,
            marked: app.program.plan().marked_inputs().map(|input| (input.topic.clone(), BTreeSet::new())).collect(),
        };
        writer_thread.clone().spawn("commit", move |writer_thread| writer_thread.transact(transactional_id, inbox));
        let sends_at_once = app.layout().settings.guarantee == Guarantee::AtLeastOnce;
        if sends_at_once {
            let (front, inbox) = mpsc::channel();
            let commits = std::mem::replace(&mut orders, front);
            writer_thread.clone().spawn("send", move |writer_thread| writer_thread.send_at_once(inbox, commits));
        }
        let (threads, muted) = (1 + usize::from(sends_at_once), app.spec.shadow.is_some().then(|| app.clone()));
        Self { orders, events, queued_bytes: writer_thread.queued_bytes, threads, muted }
    }

    /// Queues output. The runner bounds the queue, by pausing while [`Writer::queued_bytes`] is high.
    pub fn send(&self, mut output: Outbox) {
        if let Some(app) = &self.muted {
            (output, _) = split(output, |topic| app.layout().topic(topic).is_some_and(|it| it.role.is_internal()));
        }
        if !output.is_empty() {
            self.queued_bytes.fetch_add(output.footprint(), Relaxed);
            self.order(Order::Send(output));
        }
    }

    pub fn commit(&self, commit: Commit) {
        self.order(Order::Commit(commit));
    }

    fn order(&self, order: Order) {
        // A thread that has gone has left an event that says why.
        _ = self.orders.send(order);
    }

    pub fn queued_bytes(&self) -> usize {
        self.queued_bytes.load(Relaxed)
    }

    /// Waits until at most so many bytes are queued, or a thread has failed.
    pub async fn drain_to(&self, bytes: usize) {
        while self.queued_bytes() > bytes && Arc::strong_count(&self.queued_bytes) > self.threads {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    pub fn next_event(&self) -> Option<Event> {
        self.events.try_recv().ok()
    }
}

impl WriterThread {
    fn spawn(mut self, name: &str, work: impl FnOnce(&mut Self) -> Result<(), WriteError> + Send + 'static) {
        let failed = self.clone();
        let spawned = std::thread::Builder::new().name(name.into()).spawn(move || {
            let _span = self.app.span.clone().entered();
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(&mut self)));
            if let Err(error) =
                outcome.unwrap_or_else(|_| Err(LogError::OutcomeUnknown("its thread panicked".into()).into()))
            {
                self.notify(Event::Failed(error));
            }
        });
        if let Err(error) = spawned {
            failed.notify(Event::Failed(LogError::Unavailable(format!("cannot start a thread: {error}")).into()));
        }
    }

    fn notify(&self, event: Event) {
        _ = self.events.send(event);
        self.wake.notify_one();
    }

    fn producer(&self, transaction: Option<Transaction>) -> Result<Box<dyn Producer>, LogError> {
        let name = format!("rillway-{}", self.app.name());
        self.app.log.producer(ProducerOptions { name, transaction, buffer_bytes: self.buffer_bytes })
    }

    /// Under `at_least_once`, output goes outside the transaction, and is flushed before its commit.
    /// What the application reads again stays inside it, as a repeat would count twice in a store.
    fn send_at_once(&mut self, orders: mpsc::Receiver<Order>, commits: mpsc::Sender<Order>) -> Result<(), WriteError> {
        let mut producer = self.producer(None)?;
        while let Some(order) = next_order(&orders, &mut *producer, true)? {
            if let Order::Send(output) = order {
                let (read_again, leaving) = self.split(output);
                if !read_again.is_empty() {
                    _ = commits.send(Order::Send(read_again));
                }
                if !leaving.is_empty() {
                    self.send(&mut *producer, &leaving)?;
                }
            } else {
                producer.flush()?;
                self.acknowledge();
                _ = commits.send(order);
            }
        }
        Ok(())
    }

    /// Splits output into the records that the application reads again, as a redrive does dead letters, and the others.
    fn split(&self, output: Outbox) -> (Outbox, Outbox) {
        let before = output.footprint();
        let (read_again, leaving) = split(output, |topic| {
            let role = self.app.layout().topic(topic).map(|known| &known.role);
            role.is_some_and(|role| *role != TopicRole::Output)
        });
        let queued = [&read_again, &leaving].into_iter().filter(|part| !part.is_empty()).map(Outbox::footprint);
        self.queued_bytes.fetch_add(queued.sum(), Relaxed);
        self.queued_bytes.fetch_sub(before, Relaxed);
        (read_again, leaving)
    }

    fn transact(&mut self, id: String, orders: mpsc::Receiver<Order>) -> Result<(), WriteError> {
        let timeout = TRANSACTION_TIMEOUT + self.app.layout().settings.commit_interval;
        let mut producer =
            self.producer(Some(Transaction { id: id.clone(), group: self.app.spec.group(), timeout }))?;
        self.notify(Event::Ready);
        // A producer that has yet to write is a standby's, which must be ready at once.
        let mut has_written = false;
        while let Some(order) = next_order(&orders, &mut *producer, has_written)? {
            has_written = true;
            match order {
                Order::Send(output) => self.send(&mut *producer, &output)?,
                Order::Commit(Commit { tasks, renews, rewrites }) => {
                    if !tasks.is_empty() {
                        self.commit(&mut *producer, &tasks, renews)?;
                    }
                    rewrites.into_iter().try_for_each(|rewrite| rewrite.run(&mut *producer, &id))?;
                    self.notify(Event::Committed);
                }
            }
        }
        Ok(())
    }

    fn send(&mut self, producer: &mut dyn Producer, output: &Outbox) -> Result<(), LogError> {
        output.topics().iter().try_for_each(|topic| self.ensure_topic(topic))?;
        producer.send(output)?;
        for (index, topic) in output.topics().iter().enumerate() {
            if let Some(partitions) = self.marked.get_mut(topic) {
                let own = output.iter().filter(|(topic, ..)| *topic == index);
                partitions
                    .extend(own.filter_map(|(_, route, _)| if let Route::To(it) = route { Some(it) } else { None }));
            }
        }
        self.app.hooks.notify(|listener| {
            let is_users =
                |topic: &Arc<str>| self.app.layout().topic(topic).is_none_or(|known| !known.role.is_internal());
            let users: Vec<bool> = output.topics().iter().map(is_users).collect();
            for (topic, _, record) in output.iter().filter(|(topic, ..)| users[*topic]) {
                *self.unacknowledged.entry(output.topics()[topic].clone()).or_default() += 1;
                listener.sent(&output.topics()[topic], record);
            }
        });
        let before = self.queued_bytes.fetch_sub(output.footprint(), Relaxed);
        if before > self.buffer_bytes / 4 || before == output.footprint() {
            self.wake.notify_one();
        }
        Ok(())
    }

    fn acknowledge(&mut self) {
        for (topic, records) in std::mem::take(&mut self.unacknowledged) {
            self.app.hooks.notify(|listener| listener.acknowledged(&topic, records));
        }
    }

    /// Creates a topic whose name a sink computed, on its first use, as `submit` creates the others.
    fn ensure_topic(&mut self, topic: &Arc<str>) -> Result<(), LogError> {
        let layout = self.app.layout();
        if self.computed.contains(topic) || layout.topic(topic).is_some() {
            return Ok(());
        }
        if self.computed.len() == MAX_COMPUTED_TOPICS {
            return Err(LogError::Refused(format!(
                "`{topic}` is beyond the limit of {MAX_COMPUTED_TOPICS} computed topics"
            )));
        }
        if !self.app.log.topics()?.contains_key(&**topic) {
            let partitions = layout.sub_topologies.iter().map(|part| part.tasks).max().unwrap_or(1);
            let settings =
                TopicSettings { retention_ms: layout.has_own_timestamps().then_some(-1), ..TopicSettings::default() };
            self.app.log.create_topic(&TopicSpec { name: topic.to_string(), partitions, settings })?;
        }
        self.computed.insert(topic.clone());
        Ok(())
    }

    /// Sends the tasks' marks and probes, with the ends of what precedes them. All of that must have been flushed.
    fn announce(
        &mut self,
        producer: &mut dyn Producer,
        tasks: &[(Arc<Claim>, Sealed)],
        now: i64,
    ) -> Result<(), LogError> {
        let mut ends = Vec::new();
        for (topic, partitions) in &mut self.marked {
            for place in std::mem::take(partitions).into_iter().map(|it| TopicPartition::new(topic.clone(), it)) {
                let end = written_after(producer, &place, Offset(0), 1)?;
                ends.push((place, end));
            }
        }
        let announcements = tasks.iter().map(|(_, sealed)| &sealed.announcement);
        producer.send(&progress_records(&self.app.program, &ends, announcements, now))
    }

    /// Commits the changelogs and the offsets in one transaction, and only then writes the backends.
    fn commit(
        &mut self,
        producer: &mut dyn Producer,
        tasks: &[(Arc<Claim>, Sealed)],
        renews: bool,
    ) -> Result<(), WriteError> {
        let (app, now) = (self.app.clone(), time::now());
        let mut offsets = Vec::new();
        let changes_state = tasks.iter().flat_map(|(_, sealed)| &sealed.changes).any(|(.., rows)| !rows.is_empty());
        let reach = |point| _ = changes_state.then(|| fault_points::reach(point));
        reach("commit-begun");
        for (claim, sealed) in tasks {
            for (store, _, changes) in &sealed.changes {
                let Some(changelog) = app.changelog(*store, claim.task.partition) else { continue };
                producer.send_rows(&changelog, changes)?;
            }
        }
        producer.flush()?;
        self.announce(producer, tasks, now)?;
        let mut checkpoints = Vec::new();
        for (claim, sealed) in tasks {
            let (partition, mut ends) = (claim.task.partition, Vec::new());
            for (store, _, changes) in &sealed.changes {
                let backend = app.backend(*store, partition)?;
                let changelog = app.changelog(*store, partition);
                let checkpoint = match &changelog {
                    Some(changelog) => {
                        advanced(backend.checkpoint()?.unwrap_or_default(), producer, changelog, changes)?
                    }
                    None => {
                        // Without a changelog, the checkpoint names the input offsets for which the contents are valid.
                        let offsets = sealed.offsets.iter().map(|(_, resume)| resume.offset).collect();
                        Checkpoint { offsets, ..Checkpoint::default() }
                    }
                };
                ends.extend(ChangelogEnd::of(&checkpoint).map(|end| (app.backend_id(*store, partition).0, end)));
                if !changes.is_empty() || renews || changelog.is_none() {
                    checkpoints.push((backend, changes, Checkpoint { fresh_at: now, ..checkpoint }));
                }
            }
            for (place, Resume { offset, mut metadata }) in sealed.offsets.iter().cloned() {
                changelog_ends::write(&mut metadata, &ends);
                offsets.push((place, Committed { offset, metadata }));
            }
        }
        reach("commit-changelogs-sent");
        producer.commit(&offsets)?;
        reach("commit-returned");
        if tasks.iter().any(|(_, sealed)| sealed.splits_record) {
            fault_points::reach("commit-between-pieces");
        }
        self.acknowledge();
        for (backend, changes, checkpoint) in checkpoints {
            backend.write(changes, &checkpoint)?;
            reach("commit-backend-written");
        }
        app.meters.commits.inc();
        app.hooks.notify(|listener| {
            offsets.iter().for_each(|(place, at)| listener.committed(&place.topic, place.partition, at.offset))
        });
        Ok(())
    }
}

/// Splits output into the records for the topics that `is_first` picks, and the others.
fn split(output: Outbox, is_first: impl Fn(&Arc<str>) -> bool) -> (Outbox, Outbox) {
    let picked: Vec<bool> = output.topics().iter().map(is_first).collect();
    if !picked.contains(&true) {
        return (Outbox::default(), output);
    }
    if !picked.contains(&false) {
        return (output, Outbox::default());
    }
    let (mut first, mut others) = (Outbox::default(), Outbox::default());
    for (topic, route, record) in output.iter() {
        let part = if picked[topic] { &mut first } else { &mut others };
        part.push(&output.topics()[topic], route, record);
    }
    (first, others)
}

/// Waits for an order, or gives `None` once the runner has gone. If the wait is long, the producer may rest.
fn next_order(
    orders: &mpsc::Receiver<Order>,
    producer: &mut dyn Producer,
    may_rest: bool,
) -> Result<Option<Order>, LogError> {
    match orders.recv_timeout(REST_AFTER) {
        Err(mpsc::RecvTimeoutError::Timeout) if may_rest => producer.rest()?,
        Err(_) => {}
        Ok(order) => return Ok(Some(order)),
    }
    Ok(orders.recv().ok())
}

/// A backend's checkpoint once it has these changes, which `producer` has flushed to the changelog.
fn advanced(
    stored: Checkpoint,
    producer: &dyn Producer,
    changelog: &TopicPartition,
    changes: &Changes,
) -> Result<Checkpoint, LogError> {
    let Some((_, last)) = changes.iter().next_back() else { return Ok(stored) };
    let end = written_after(producer, changelog, stored.offsets.first().copied().unwrap_or_default(), changes.len())?;
    Ok(Checkpoint { offsets: vec![end], fingerprints: vec![Some(Fingerprint::of(Offset(end.0 - 1), last))], ..stored })
}
