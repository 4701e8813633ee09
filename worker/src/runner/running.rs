//! A task that processes records.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use rillway_log::{Consumer, LogError};
use rillway_proto::cluster::TaskFigures;
use rillway_proto::figures::{InputFigures, Obstacle, TaskDetail};
use rillway_record::{Offset, Outbox, TopicPartition};
use rillway_state::Shelf;
use rillway_topology::runtime::{Arrival, Delivery, Sealed, Task, TaskError, TaskSetup};

use super::guards::Guards;
use super::measures::Measures;
use super::pace::Pace;
use crate::actors::Pipeline;
use crate::application::Claim;
use crate::restore::Restored;

const REFETCH_DELAY: Duration = Duration::from_secs(1);
/// At most one skipped record is logged in this time; all are counted.
const LOG_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Running {
    pub task: Task,
    pub claim: Arc<Claim>,
    pub measures: Measures,
    pipeline: Pipeline,
    inputs: Vec<Input>,
    global_tables: BTreeMap<usize, Arc<dyn Shelf>>,
    globals_revision: Option<u64>,
    restored: u64,
    busy: Duration,
    /// How many failed records there were at the last line about them in the log, and its time.
    logged: (u64, Option<Instant>),
    guards: Guards,
    pace: Pace,
    span: tracing::Span,
}

struct Input {
    place: TopicPartition,
    is_users: bool,
    assigned: bool,
    end: Option<Offset>,
    /// Why it cannot be read, and when to try again.
    trouble: Option<(String, Instant)>,
}

impl Running {
    pub fn start(
        claim: Arc<Claim>,
        Restored { resume, mut shelves }: Restored,
        restored: u64,
        now: i64,
    ) -> Result<Self, TaskError> {
        let (app, sub_topology, partition) = (&claim.app, claim.task.sub_topology as usize, claim.task.partition);
        let (shelf, cached) = (|store| shelves[&store].clone(), app.layout().settings.cache > 0);
        let (task, hosts) =
            Task::new(TaskSetup { plan: &app.plan, sub_topology, partition, resume, shelf: &shelf, cached, now })?;
        let span = tracing::error_span!(parent: &app.span, "task", task = %app.task_name(claim.task));
        let input = |place: TopicPartition| {
            let is_users = app.layout().topic(&place.topic).is_some_and(|topic| !topic.role.is_internal());
            Input { place, is_users, assigned: false, end: None, trouble: None }
        };
        let inputs = app.plan.inputs(sub_topology, partition).into_iter().map(input).collect();
        shelves.retain(|store, _| app.layout().stores[*store].sub_topology.is_none());
        claim.serving.store(true, SeqCst);
        app.meters.running.inc();
        let (pipeline, busy, logged) = (Pipeline::start(hosts, &span), Duration::ZERO, (0, None));
        Ok(Self {
            task,
            claim,
            pipeline,
            inputs,
            global_tables: shelves,
            globals_revision: None,
            restored,
            busy,
            logged,
            guards: Guards::default(),
            pace: Pace::default(),
            measures: Measures::new(),
            span,
        })
    }

    pub fn input_of(&self, place: &TopicPartition) -> Option<usize> {
        self.inputs.iter().position(|input| input.place == *place)
    }

    /// It has processed a record, or knows that there is none to process.
    pub fn has_worked(&self) -> bool {
        let figures = self.figures();
        figures.processed > 0 || figures.lag == Some(0)
    }

    pub fn awaits_global_tables(&self) -> bool {
        !self.global_tables.is_empty() && self.claim.app.globals.revision().is_none()
    }

    /// Runs one batch of what has arrived, which writes about `room` bytes at most. Gives its
    /// output, or nothing if there was no work.
    pub async fn step(
        &mut self,
        consumer: &mut dyn Consumer,
        room: usize,
        now: i64,
    ) -> Result<Option<Outbox>, TaskError> {
        if self.awaits_global_tables() {
            return Ok(None);
        }
        let revision = self.claim.app.globals.revision();
        if std::mem::replace(&mut self.globals_revision, revision) != revision {
            self.global_tables.iter().for_each(|(store, shelf)| self.task.reread_global_table(*store, shelf.clone()));
        }
        self.guards.before_fetching(&mut self.task, consumer, now);
        self.guards.review(&self.task, &self.claim.app, &self.span, now);
        let (began, mut arrived, records) = (Instant::now(), false, self.pace.records_within(room));
        for index in 0..self.inputs.len() {
            if self.task.wants(index)
                && self.inputs[index].trouble.as_ref().is_none_or(|(_, retry_at)| began >= *retry_at)
            {
                match self.fetch(index, consumer, records, now) {
                    Ok(any) => arrived |= any,
                    Err(error) => self.stall(index, &error, now),
                }
            }
        }
        let (processed, uncommitted) = (self.task.processed(), self.task.uncommitted_bytes());
        // Marks alone make no batch, but more may follow them.
        let Some(deliveries) = self.task.begin(records, now) else { return Ok(arrived.then(Outbox::default)) };
        self.pipeline.charge_sources(&deliveries, began.elapsed());
        let output = self.run(deliveries, began, now).await?;
        let written = self.task.uncommitted_bytes().saturating_sub(uncommitted) + output.footprint();
        self.pace.observe((self.task.processed() - processed) as usize, written);
        Ok(Some(output))
    }

    fn fetch(&mut self, index: usize, consumer: &mut dyn Consumer, records: usize, now: i64) -> Result<bool, LogError> {
        let input = &mut self.inputs[index];
        if !input.assigned {
            consumer.assign(&input.place, self.task.offset(index))?;
            input.assigned = true;
        }
        let fetched = consumer.fetch(&input.place, records)?;
        let any = !fetched.records.is_empty();
        input.end = fetched.end.or(input.end);
        input.trouble.take_if(|_| any || fetched.at_end);
        if input.is_users {
            let TopicPartition { topic, partition } = &input.place;
            self.claim.app.hooks.tell(|listener| {
                fetched
                    .records
                    .iter()
                    .for_each(|(offset, record)| listener.consumed(topic, *partition, *offset, record))
            });
        }
        self.task.feed(
            index,
            Arrival {
                records: fetched.records,
                position: fetched.position,
                at_end: fetched.at_end,
                closed: fetched.closed,
            },
            now,
        );
        Ok(any)
    }

    /// An input that cannot be read is never skipped: the task waits for it, and says why.
    fn stall(&mut self, index: usize, error: &LogError, now: i64) {
        let (input, trouble) = (&mut self.inputs[index], error.to_string());
        if input.trouble.as_ref().is_none_or(|(known, _)| *known != trouble) {
            self.span.in_scope(|| tracing::warn!("cannot read the input: {trouble}"));
        }
        (input.assigned, input.trouble) = (false, Some((trouble, Instant::now() + REFETCH_DELAY)));
        self.task.feed(index, Arrival::default(), now);
    }

    async fn run(&mut self, deliveries: Vec<(usize, Delivery)>, began: Instant, now: i64) -> Result<Outbox, TaskError> {
        self.pipeline.push(deliveries).await?;
        let output = self.task.finish()?;
        self.guards.note_output(&output, &self.claim.app, now);
        self.busy += began.elapsed();
        Ok(output)
    }

    /// Empties the caches, and closes the commit buffers. `cluster` signs the offsets.
    pub async fn seal(&mut self, cluster: &str, now: i64) -> Result<(Outbox, Sealed), TaskError> {
        self.guards.before_commit(&mut self.task, now);
        let flush = self.task.begin_flush(now);
        let output = self.run(flush, Instant::now(), now).await?;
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
        self.measures.before_commit(&self.task, &self.claim, self.busy)?;
        Ok((output, self.task.seal(cluster)?))
    }

    pub fn trouble(&self) -> Option<String> {
        let unreadable = self.inputs.iter().find_map(|input| Some(input.trouble.as_ref()?.0.clone()));
        unreadable.or_else(|| self.claim.app.globals.trouble().filter(|_| self.awaits_global_tables()))
    }

    pub fn figures(&self) -> TaskFigures {
        let figures = self.task.figures();
        let lags =
            self.inputs.iter().enumerate().map(|(index, input)| Some(self.task.offset(index).behind(input.end?)));
        TaskFigures {
            processed: figures.processed,
            lag: lags.sum(),
            event_time: self.task.stream_time(),
            restored: self.restored,
            restore_lag: 0,
            skipped: figures.skipped,
            dead_lettered: figures.dead_lettered,
            dropped: figures.dropped.iter().map(|(reason, count)| (reason.to_string(), *count)).collect(),
            busy: self.busy,
            last_error: figures.last_error,
            warnings: self.guards.warnings.clone(),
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
        let obstacle = self.trouble().map(|_| Obstacle::InputUnreadable);
        TaskDetail { inputs: inputs.collect(), obstacle, ..self.measures.detail(&self.task, &self.pipeline) }
    }

    pub fn stop(self, consumer: &mut dyn Consumer) {
        // One that cannot be unassigned only fills its prefetch queue.
        self.inputs.iter().for_each(|input| _ = consumer.unassign(&input.place));
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.claim.serving.store(false, SeqCst);
        self.claim.app.meters.running.dec();
    }
}
