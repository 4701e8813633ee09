//! A task that processes records: the engine's [`Task`], with its inputs and its actors.
//!
//! Each step fetches for the inputs that have run dry, pushes one batch, or one piece of it, through the actors, and gives the output.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rillway_engine::runtime::{Arrival, BadRecord, Delivery, PieceLimit, Sealed, Task, TaskError, TaskSetup};
use rillway_log::{Consumer, Fetched, fault_points};
use rillway_proto::cluster::{AppOrders, Intake, Redrive, TaskFigures};
use rillway_proto::figures::{InputFigures, Obstacle, TaskDetail};
use rillway_record::{Outbox, TopicPartition};
use rillway_state::Backend;
use tokio::sync::Notify;

use super::batch_size::{BatchSizer, Cost};
use super::health::HealthChecks;
use super::input::{Input, TopicChecks};
use super::letters::Letters;
use super::metrics::TaskMetrics;
use super::turns::Turns;
use crate::actors::Pipeline;
use crate::application::{Claim, Freshness};
use crate::restore::Restored;
use crate::writer::Writer;

/// At most one skipped record is logged in this time; all are counted.
const LOG_INTERVAL: Duration = Duration::from_secs(5);

/// How long a node may work before it pauses, and lets other tasks and applications run.
const PIECE_TIME: Duration = Duration::from_millis(25);

/// How long a task's flush waits for the answers of functions, before the commit takes what is left of it.
const WAIT_FOR_CALLS: Duration = Duration::from_millis(100);

/// A task that has found a full batch at every step for this long is behind.
const BEHIND_AFTER: Duration = Duration::from_millis(250);

/// What one step of a task may use.
#[derive(Clone, Copy)]
pub(super) struct Room {
    /// The bytes that it should write at most.
    pub bytes: usize,
    /// The bytes after which a node pauses.
    pub piece_bytes: usize,
    /// Whether a batch is one record.
    pub one_by_one: bool,
}

/// The limits on finishing a flush that runs in pieces. Past the time or the uncommitted bytes, the commit falls in its
/// middle.
#[derive(Clone, Copy)]
pub(super) struct FlushLimits {
    pub until: Instant,
    pub uncommitted_bytes: usize,
    pub output_bytes: usize,
}

pub(super) struct Running {
    pub task: Task,
    pub claim: Arc<Claim>,
    pub metrics: TaskMetrics,
    pub inputs: Vec<Input>,
    pipeline: Pipeline,
    intake: Intake,
    /// The task is paused, and has committed since.
    rests: bool,
    /// The task has committed in the middle of a batch, and cannot go on with that yet.
    is_blocked: bool,
    /// The ranges of deleted input that the user has skipped, each a [`BadRecord::Lost`].
    gaps: Vec<BadRecord>,
    /// The redrive that is under way, and the task's part of it once that is being read.
    redrive: Option<Redrive>,
    letters: Option<Letters>,
    wake: Arc<Notify>,
    global_tables: BTreeMap<usize, Arc<dyn Backend>>,
    globals_revision: Option<u64>,
    restored: u64,
    pub busy: Duration,
    /// When the batch that is suspended ended its first piece.
    pub suspended_since: Option<Instant>,
    /// Since when every batch has been full.
    backlog_since: Option<Instant>,
    /// The records in the current batch, and what they have cost so far.
    batch: (usize, Cost),
    /// How many failed records there were at the last line about them in the log, and its time.
    logged: (u64, Option<Instant>),
    health: HealthChecks,
    batch_size: BatchSizer,
    span: tracing::Span,
}

impl Running {
    pub fn start(
        claim: Arc<Claim>,
        Restored { resume, mut backends }: Restored,
        restored: u64,
        checks: &TopicChecks,
        now: i64,
    ) -> Result<Self, TaskError> {
        let (app, sub_topology, partition) = (&claim.app, claim.task.sub_topology as usize, claim.task.partition);
        let (backend, cached) = (|store| backends[&store].clone(), app.layout().settings.cache > 0);
        let (mut task, hosts) = Task::new(TaskSetup {
            plan: &app.program,
            sub_topology,
            partition,
            resume,
            backend: &backend,
            cached,
            now,
        })?;
        task.sign_letters(app.letter_writer());
        task.spill_to(app.backends.folder());
        let span = tracing::error_span!(parent: &app.span, "task", task = %app.task_name(claim.task));
        let input = |place| Input::new(place, app, checks.clone());
        let inputs = app.program.inputs(sub_topology, partition).into_iter().map(input).collect();
        backends.retain(|store, _| app.layout().stores[*store].sub_topology.is_none());
        *claim.freshness.lock() = Freshness::Current;
        app.meters.running.inc();
        let (pipeline, busy, logged) = (Pipeline::start(hosts, &span), Duration::ZERO, (0, None));
        Ok(Self {
            suspended_since: task.is_suspended().then(Instant::now),
            backlog_since: None,
            batch: Default::default(),
            task,
            claim,
            pipeline,
            inputs,
            intake: Intake::Open,
            rests: false,
            is_blocked: false,
            gaps: Vec::new(),
            redrive: None,
            letters: None,
            wake: checks.wake.clone(),
            global_tables: backends,
            globals_revision: None,
            restored,
            busy,
            logged,
            health: HealthChecks::default(),
            batch_size: BatchSizer::default(),
            metrics: TaskMetrics::new(),
            span,
        })
    }

    pub fn apply_orders(&mut self, AppOrders { intake, skips, swaps, redrive, .. }: &AppOrders) {
        let intake = *intake;
        (self.intake, self.rests) = (intake, self.rests && intake == Intake::Paused);
        self.gaps = skips.iter().filter(|skip| matches!(skip, BadRecord::Lost { .. })).cloned().collect();
        self.task.set_intake(intake);
        if self.redrive != *redrive {
            (self.redrive, self.letters) = (redrive.clone(), None);
        }
        // A pause does not hold a redrive up, as no other version can take over before that has ended.
        self.rests &= redrive.is_none();
        self.task.prepare_swap(*swaps);
        self.task.pass_over(skips.clone());
    }

    /// Whether a commit would hold anything new. Time that passes during a pause closes no window.
    pub fn is_dirty(&self, now: i64) -> bool {
        !self.rests && !self.is_blocked && self.task.is_dirty(now)
    }

    /// Whether the task has processed a record, or knows that there is none to process.
    pub fn has_worked(&self) -> bool {
        let figures = self.figures();
        figures.processed > 0 || figures.lag == Some(0)
    }

    pub fn is_behind(&self) -> bool {
        self.backlog_since.is_some_and(|since| since.elapsed() > BEHIND_AFTER)
    }

    pub fn awaits_global_tables(&self) -> bool {
        !self.global_tables.is_empty() && self.claim.app.globals.revision().is_none()
    }

    /// Runs one batch of what has arrived, or the next piece of a suspended one. Gives its
    /// output, or nothing if there was no work.
    pub async fn step(
        &mut self,
        consumer: &mut dyn Consumer,
        room: Room,
        now: i64,
    ) -> Result<Option<Outbox>, TaskError> {
        let backlog_since = self.backlog_since.take();
        if self.awaits_global_tables() {
            return Ok(None);
        }
        let revision = self.claim.app.globals.revision();
        if std::mem::replace(&mut self.globals_revision, revision) != revision {
            self.global_tables
                .iter()
                .for_each(|(store, backend)| self.task.reread_global_table(*store, backend.clone()));
        }
        if !self.task.is_suspended() {
            self.health.before_fetching(&mut self.task, consumer, now);
        }
        self.health.review(&self.claim.app, &self.span, now);
        let (began, mut arrived, records) = (Instant::now(), false, self.batch_size.records_within(room.bytes));
        self.task.limit_pieces(PieceLimit { bytes: room.piece_bytes, time: Some(PIECE_TIME) });
        for index in 0..self.inputs.len() {
            if self.task.wants(index) {
                arrived |= self.fetch(index, consumer, records, now);
            }
        }
        let (processed, uncommitted) = (self.task.processed(), self.task.uncommitted_bytes());
        // Marks alone make no batch, but more may follow them.
        let (busy, records) = (self.busy, if room.one_by_one { 1 } else { records });
        let deliveries = self.begin_redrive(records, now).or_else(|| self.task.begin(records, now));
        let Some(deliveries) = deliveries else { return Ok(arrived.then(Outbox::default)) };
        self.pipeline.charge_sources(&deliveries, began.elapsed());
        let output = self.run(deliveries, began, now).await?;
        let (batch, cost) = &mut self.batch;
        *batch += (self.task.processed() - processed) as usize;
        cost.bytes += self.task.uncommitted_bytes().saturating_sub(uncommitted) + output.footprint();
        cost.time += self.busy - busy;
        self.backlog_since = backlog_since.or(Some(began)).filter(|_| *batch >= records || self.task.is_suspended());
        if !self.task.is_suspended() {
            let (records, cost) = std::mem::take(&mut self.batch);
            self.batch_size.observe(records, cost);
        }
        Ok(Some(output))
    }

    /// Starts a batch of dead letters, if the task has any to feed.
    fn begin_redrive(&mut self, records: usize, now: i64) -> Option<Vec<(usize, Delivery)>> {
        let redrive = self.redrive.as_ref().filter(|_| !self.task.is_suspended())?;
        let next = self.task.redrive_from(redrive.number)?;
        let start = || Letters::start(&self.claim.app, self.claim.task, redrive.clone(), next, self.wake.clone());
        let letters = self.letters.get_or_insert_with(start);
        if !letters.receive() {
            self.letters = None;
            return None;
        }
        if letters.has_ended {
            self.task.end_redrive();
        }
        self.task.begin_redrive(&mut letters.waiting, records, now).inspect(|_| fault_points::reach("redrive-fed"))
    }

    /// Fetches for one input, and says whether records arrived. An input that cannot be read is never skipped: the task
    /// waits for it, and says why.
    fn fetch(&mut self, index: usize, consumer: &mut dyn Consumer, records: usize, now: i64) -> bool {
        let (input, from) = (&mut self.inputs[index], self.task.position(index));
        let limit = self.claim.app.trail.limit(&self.claim.app.spec, &input.place, from);
        let skipped_to = self.gaps.iter().find_map(|gap| match gap {
            BadRecord::Lost { place, from: start, to } if *place == input.place && *start == from => Some(*to),
            _ => None,
        });
        let fetched = match skipped_to {
            Some(position) => {
                input.rewind();
                Fetched { position, ..Fetched::default() }
            }
            None => match input.fetch(&self.claim.app, consumer, (from, limit), records) {
                Ok(None) => return false,
                Ok(Some(fetched)) => fetched,
                Err(trouble) => {
                    if input.stall(trouble.clone()) {
                        self.span.in_scope(|| tracing::warn!("cannot read the input: {trouble}"));
                    }
                    Fetched::default()
                }
            },
        };
        let (Fetched { records, position, end, at_end, closed }, TopicPartition { topic, partition }) =
            (fetched, &input.place);
        if input.is_users {
            self.claim.app.hooks.notify(|listener| {
                records.iter().for_each(|(offset, record)| listener.consumed(topic, *partition, *offset, record))
            });
        }
        let any = !records.is_empty();
        self.task.feed(index, Arrival { records, position, end, at_end, closed }, now);
        if let Some(time) = limit.filter(|limit| limit.offset == position).and_then(|limit| limit.quiet_time) {
            self.task.follow_quiet_time(index, time);
        }
        any
    }

    async fn run(&mut self, deliveries: Vec<(usize, Delivery)>, began: Instant, now: i64) -> Result<Outbox, TaskError> {
        self.is_blocked = false;
        self.busy += began.elapsed();
        self.busy += self.pipeline.push(deliveries).await?;
        let (finishing, output) = (Instant::now(), self.task.finish()?);
        self.health.note_output(&output, &self.claim.app, now);
        self.suspended_since = self.suspended_since.or(Some(finishing)).filter(|_| self.task.is_suspended());
        self.busy += finishing.elapsed();
        Ok(output)
    }

    /// Flushes the caches to the writer, and closes the commit buffers. `owner` is the transactional id, which goes into
    /// the offsets' metadata.
    pub async fn seal(
        &mut self,
        writer: &Writer,
        turns: &mut Turns,
        limits: FlushLimits,
        owner: &str,
        now: i64,
    ) -> Result<Sealed, TaskError> {
        self.health.before_commit(&mut self.task, now);
        let (most_bytes, mut next) = (self.task.uncommitted_bytes() + limits.uncommitted_bytes, None);
        let calls_until = limits.until.min(Instant::now() + WAIT_FOR_CALLS);
        loop {
            let (busy, deliveries) = (self.busy, next.unwrap_or_else(|| self.task.begin_flush(now)));
            writer.send(self.run(deliveries, Instant::now(), now).await?);
            turns.charge(self.busy - busy).await;
            if self.task.is_flushed() && self.task.can_commit() {
                break;
            }
            if writer.queued_bytes() > limits.output_bytes {
                turns.sleep();
                writer.drain_to(limits.output_bytes).await;
            }
            self.await_calls(calls_until, turns).await?;
            let is_past_limits = Instant::now() > limits.until || self.task.uncommitted_bytes() > most_bytes;
            next = if is_past_limits && self.task.can_commit() { None } else { self.task.begin(0, now) };
        }
        self.rests = self.intake == Intake::Paused && !self.task.is_suspended() && self.redrive.is_none();
        self.is_blocked = self.task.is_suspended()
            && (self.awaits_global_tables() || self.task.awaits_schema() || self.task.awaits_calls());
        let (app, figures) = (&self.claim.app, self.task.figures());
        let failed = figures.skipped + figures.dead_lettered;
        if let Some(last) = figures
            .last_error
            .as_ref()
            .filter(|_| failed > self.logged.0 && self.logged.1.is_none_or(|at| at.elapsed() > LOG_INTERVAL))
        {
            self.span.in_scope(|| tracing::warn!(count = failed - self.logged.0, ?last, "passed over failed records"));
            self.logged = (failed, Some(Instant::now()));
        }
        app.figures.lock().insert(self.claim.task, figures);
        self.metrics.before_commit(&self.task, &self.claim, self.busy)?;
        self.task.seal(owner)
    }

    /// Lets a flush have its functions' answers, until the commit can fall in its middle instead.
    async fn await_calls(&mut self, until: Instant, turns: &mut Turns) -> Result<(), TaskError> {
        while self.task.awaits_calls() && (Instant::now() < until || !self.task.can_commit()) {
            // Without a changelog, only starting again frees the runner's other tasks.
            if let Some(trouble) = self.task.function_trouble().filter(|it| it.is_lasting() && !self.task.can_commit())
            {
                return Err(TaskError::Node { node: self.claim.app.task_name(self.claim.task), cause: trouble.cause });
            }
            turns.sleep();
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    }

    pub fn trouble(&self) -> Option<String> {
        self.input_or_output_trouble().or_else(|| self.task.function_trouble().map(|trouble| trouble.cause))
    }

    fn input_or_output_trouble(&self) -> Option<String> {
        let unreadable = self.inputs.iter().find_map(Input::trouble).or_else(|| self.task.input_outage());
        let unreadable = self.task.output_outage().or(unreadable).or_else(|| self.letters.as_ref()?.trouble.clone());
        unreadable.or_else(|| self.claim.app.globals.trouble().filter(|_| self.awaits_global_tables()))
    }

    pub fn figures(&self) -> TaskFigures {
        let figures = self.task.figures();
        let lags =
            self.inputs.iter().enumerate().map(|(index, input)| Some(self.task.offset(index).behind(input.end?)));
        TaskFigures {
            processed: figures.processed,
            lag: lags.chain([Some(self.task.unfinished_records())]).sum(),
            event_time: self.task.stream_time(),
            restored: self.restored,
            restore_lag: 0,
            skipped: figures.skipped,
            dead_lettered: figures.dead_lettered,
            dropped: figures.dropped.iter().map(|(reason, count)| (reason.to_string(), *count)).collect(),
            busy_ms: self.busy.as_millis() as u64,
            last_error: figures.last_error,
            warnings: self.health.warnings.clone(),
        }
    }

    pub fn detail(&self) -> TaskDetail {
        let clocks = self.inputs.iter().zip(self.task.input_clocks(rillway_record::time::now())).enumerate();
        let inputs = clocks.map(|(index, (input, clock))| InputFigures {
            topic: input.place.topic.to_string(),
            offset: self.task.offset(index),
            lag: input.end.map(|end| self.task.offset(index).behind(end)),
            event_time: clock.time,
            idle: clock.idle,
            upstream: clock.upstream,
        });
        let refused = self.task.output_outage().map(|_| Obstacle::OutputRefused);
        let misplaced = self.inputs.iter().any(|input| input.has_misplaced_key).then_some(Obstacle::MisplacedKey);
        let obstacle =
            refused.or(misplaced).or_else(|| self.input_or_output_trouble().map(|_| Obstacle::InputUnreadable));
        let observations = self.claim.app.program.observations();
        let globals = Some(&self.claim.app.globals).filter(|_| !self.global_tables.is_empty());
        TaskDetail {
            stopped_by: globals.and_then(|globals| globals.stopped_by.lock().clone()),
            skipped_in_global_tables: globals.map(|globals| globals.skipped.lock().clone()).unwrap_or_default(),
            inputs: inputs.collect(),
            obstacle,
            observations,
            has_published: !self.task.is_publishing(),
            ..self.metrics.detail(&self.task, &self.pipeline)
        }
    }

    pub fn stop(self, consumer: &mut dyn Consumer) {
        // A partition that cannot be unassigned only fills its prefetch queue.
        self.inputs.iter().for_each(|input| _ = consumer.unassign(&input.place));
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        *self.claim.freshness.lock() = Freshness::Unknown;
        self.claim.app.meters.running.dec();
    }
}
