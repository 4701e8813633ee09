//! One application's totals, rates, history and errors, from its tasks' reports.
//!
//! A report holds counts since the task's grant. Each sample subtracts the last report of the same grant, and divides
//! by the task's own clock, so a late heartbeat does not distort a rate.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::Duration;

use rillway_engine::Observations;
use rillway_engine::runtime::BadRecord;
use rillway_plan::OnError;
use rillway_proto::admin::diagnosis::{
    AppLive, Counts, Edge, Fate, HistoryPoint, NodeLive, NodeRole, Rates, RecentError, RecordPlace, TaskLive,
};
use rillway_proto::admin::{AppSummary, TaskStatus};
use rillway_proto::cluster::{AppSpec, TaskReport};
use rillway_proto::figures::{Holding, NodeFigures, RecordFailure, TaskDetail};
use rillway_proto::{AppId, Epoch, TaskId};

use super::graph;
use crate::cluster::Millis;

/// The time between samples.
pub const STEP: Millis = 1_000;
const MAX_HISTORY: usize = 900;
const MAX_NOTED: usize = 1_000;
const MAX_ERRORS: usize = 50;
const MAX_REASONS: usize = 32;
/// Rates are the mean of so many samples.
const WINDOW: usize = 5;
/// A task whose report is overdue keeps its rates this long.
const CARRY: Millis = 3_000;
/// Lag grows if its lowest point in each of three such runs of samples is above the last one's.
const TREND: usize = 10;
const LEAST_GROWTH: u64 = 1_000;

/// What a task's owner last said.
pub struct Report<'a> {
    pub name: String,
    pub epoch: Epoch,
    /// The task was granted under an earlier leader, so nobody knows over what time its first counts came about.
    pub inherited: bool,
    pub report: &'a TaskReport,
}

pub struct Recorder {
    app: AppId,
    since: Millis,
    passed_over: Fate,
    /// The nodes with their totals. Their rates are filled in on request.
    nodes: Vec<NodeLive>,
    edges: Vec<Edge>,
    tasks: BTreeMap<TaskId, LastReport>,
    /// The rates of each node, for each of the last samples.
    flows: VecDeque<Vec<Flow>>,
    history: VecDeque<HistoryPoint>,
    errors: VecDeque<RecentError>,
    /// What [`Recorder::note_once`] has listed, with the task if no record's place tells it apart.
    noted: VecDeque<(Option<String>, RecordFailure)>,
}

/// One node's rates, per second.
#[derive(Clone, Copy, Default)]
struct Flow {
    received: f64,
    emitted: f64,
    dropped: f64,
    busy: f64,
}

/// One grant of a task, as of its last report.
#[derive(Default)]
struct LastReport {
    epoch: Option<Epoch>,
    at: Millis,
    age: Duration,
    nodes: Vec<NodeFigures>,
    processed: u64,
    failed: u64,
    commits: u64,
    commit_time: Duration,
    flows: Vec<Flow>,
    rate: f64,
    /// The task's rate and busy share in the last samples.
    recent: VecDeque<(f64, f64)>,
}

/// What all tasks did between two samples.
struct Sample {
    counts: Vec<Counts>,
    flows: Vec<Flow>,
    commits: u64,
    commit_time: Duration,
}

impl Recorder {
    pub fn new(spec: &AppSpec, now: Millis) -> Self {
        let nodes = graph::nodes(spec.layout());
        let edges = graph::edges(spec.layout(), &nodes);
        let has_dead_letters = matches!(spec.layout().settings.on_error, OnError::DeadLetter(_));
        let passed_over = if has_dead_letters { Fate::DeadLettered } else { Fate::Skipped };
        let (tasks, flows, history, errors, noted) = Default::default();
        Self { app: spec.id, since: now, passed_over, nodes, edges, tasks, flows, history, errors, noted }
    }

    pub fn is_of(&self, spec: &AppSpec) -> bool {
        self.app == spec.id
    }

    /// The recorder for `spec`. Only the history goes on in another version, whose nodes may be others.
    pub fn carried_over(self, spec: &AppSpec, now: Millis) -> Self {
        if self.is_of(spec) { self } else { Self { history: self.history, ..Self::new(spec, now) } }
    }

    /// Takes a sample from the tasks' latest reports. Call it every [`STEP`].
    pub fn sample<'a>(&mut self, now: Millis, lag: Option<u64>, reports: impl Iterator<Item = Report<'a>>) {
        let (counts, flows) = (vec![Counts::default(); self.nodes.len()], vec![Flow::default(); self.nodes.len()]);
        let mut sample = Sample { counts, flows, commits: 0, commit_time: Duration::ZERO };
        reports.for_each(|report| self.receive(report, now, &mut sample));
        let mut tasks = std::mem::take(&mut self.tasks);
        for (task, seen) in &mut tasks {
            if now - seen.at > CARRY {
                (seen.flows, seen.rate) = (Vec::new(), 0.0);
            }
            sample.flows[self.nodes_of(*task)].iter_mut().zip(&seen.flows).for_each(|(sum, flow)| sum.add(flow));
            push(&mut seen.recent, (seen.rate, sum(seen.flows.iter().map(|flow| flow.busy))), WINDOW);
        }
        self.tasks = tasks;
        self.nodes.iter_mut().zip(&sample.counts).for_each(|(node, fresh)| count(node, fresh, Some(now)));
        let of_role = |role| self.nodes.iter().zip(&sample.flows).filter(move |(node, _)| node.role == role);
        let rates = Rates {
            input: sum(of_role(NodeRole::Input).map(|(_, flow)| flow.received)),
            output: sum(of_role(NodeRole::Output).map(|(_, flow)| flow.emitted)),
            commit_ms: (sample.commits > 0).then(|| sample.commit_time.as_secs_f64() * 1e3 / sample.commits as f64),
        };
        push(&mut self.history, HistoryPoint { at: now, rates, lag }, MAX_HISTORY);
        push(&mut self.flows, sample.flows, WINDOW);
    }

    fn receive(&mut self, Report { name, epoch, inherited, report }: Report<'_>, now: Millis, sample: &mut Sample) {
        let TaskReport { task, figures, detail, .. } = report;
        if let Some(failure) = &detail.stopped_by {
            self.note_once(&name, failure, Fate::Stopped, now);
        }
        detail.skipped_in_global_tables.iter().for_each(|failure| self.note_once(&name, failure, Fate::Skipped, now));
        let own = self.nodes_of(*task);
        if detail.nodes.len() != own.len() {
            return;
        }
        let known = self.tasks.remove(task).unwrap_or_default();
        let is_first = known.epoch != Some(epoch) || detail.age < known.age;
        if !is_first && detail.age == known.age {
            self.tasks.insert(*task, known);
            return;
        }
        let last = if is_first { LastReport { recent: known.recent, ..LastReport::default() } } else { known };
        // A task that has only just started has not shown a rate yet.
        let seconds = (detail.age - last.age).as_secs_f64().max(if is_first { 1.0 } else { 0.25 });
        let (is_timed, nothing, mut flows) = (!(is_first && inherited), NodeFigures::default(), Vec::new());
        for (index, (id, node)) in own.zip(&detail.nodes).enumerate() {
            let before = last.nodes.get(index).unwrap_or(&nothing);
            let fresh = gain(before, node);
            if !is_timed {
                count(&mut self.nodes[id], &fresh, None);
                continue;
            }
            flows.push(Flow {
                received: fresh.received as f64 / seconds,
                emitted: fresh.emitted as f64 / seconds,
                dropped: sum(fresh.dropped.values().map(|count| *count as f64)) / seconds,
                busy: node.busy.saturating_sub(before.busy).as_secs_f64() / seconds,
            });
            add(&mut sample.counts[id], &fresh);
        }
        if is_timed {
            sample.commits = sample.commits.saturating_add(detail.commits.saturating_sub(last.commits));
            sample.commit_time = sample.commit_time.saturating_add(detail.commit_time.saturating_sub(last.commit_time));
        }
        let failed = figures.skipped.saturating_add(figures.dead_lettered);
        let fresh = detail.passed_over.iter().rev().take(failed.saturating_sub(last.failed) as usize).rev();
        fresh.for_each(|failure| self.note(&name, failure, self.passed_over, now));
        let seen = LastReport {
            epoch: Some(epoch),
            at: now,
            age: detail.age,
            nodes: detail.nodes.clone(),
            processed: figures.processed,
            failed,
            commits: detail.commits,
            commit_time: detail.commit_time,
            flows,
            rate: if is_timed { figures.processed.saturating_sub(last.processed) as f64 / seconds } else { 0.0 },
            recent: last.recent,
        };
        self.tasks.insert(*task, seen);
    }

    fn note(&mut self, task: &str, RecordFailure { node, place, cause }: &RecordFailure, fate: Fate, now: Millis) {
        let place = place.as_ref().map(|(place, offset)| RecordPlace {
            topic: place.topic.to_string(),
            partition: place.partition,
            offset: *offset,
        });
        let error = RecentError { at: now, task: task.into(), node: node.clone(), place, cause: cause.clone(), fate };
        push(&mut self.errors, error, MAX_ERRORS);
    }

    /// For a failure that comes in every report, and for a global table's record also from every task.
    fn note_once(&mut self, task: &str, failure: &RecordFailure, fate: Fate, now: Millis) {
        let key = (failure.place.is_none().then(|| task.to_owned()), failure.clone());
        // A stop stays listed for as long as it lasts, however many other errors come.
        let is_listed = || self.errors.iter().any(|error| error.fate == fate && error.cause == failure.cause);
        if !self.noted.contains(&key) || (fate == Fate::Stopped && !is_listed()) {
            push(&mut self.noted, key, MAX_NOTED);
            self.note(task, failure, fate, now);
        }
    }

    fn nodes_of(&self, task: TaskId) -> Range<usize> {
        let start = self.nodes.partition_point(|node| node.sub_topology < task.sub_topology);
        start..self.nodes.partition_point(|node| node.sub_topology <= task.sub_topology)
    }

    pub fn history(&self, after: Option<Millis>) -> Vec<HistoryPoint> {
        self.history.iter().filter(|point| Some(point.at) > after).copied().collect()
    }

    /// The records that a task processes each second, and the share of a thread that it takes.
    pub fn pace(&self, task: TaskId) -> (f64, f64) {
        let recent = || self.tasks.get(&task).into_iter().flat_map(|seen| &seen.recent);
        (mean(recent().map(|pace| pace.0)).unwrap_or(0.0), mean(recent().map(|pace| pace.1)).unwrap_or(0.0))
    }

    pub fn live<'a>(
        &self,
        now: Millis,
        summary: AppSummary,
        tasks: impl Iterator<Item = (TaskId, TaskStatus, Option<&'a TaskDetail>)>,
    ) -> AppLive {
        let with_rates = |node: &NodeLive| {
            let rate = |of: fn(&Flow) -> f64| mean(self.flows.iter().map(|flows| of(&flows[node.id]))).unwrap_or(0.0);
            NodeLive {
                rate_in: rate(|flow| flow.received),
                rate_out: rate(|flow| flow.emitted),
                rate_dropped: rate(|flow| flow.dropped),
                busy: rate(|flow| flow.busy),
                ..node.clone()
            }
        };
        let mut observations = Observations::default();
        let task = |(task, status, detail): (TaskId, TaskStatus, Option<&TaskDetail>)| {
            detail.iter().for_each(|detail| observations.merge(&detail.observations));
            let ((rate, busy), own) = (self.pace(task), self.nodes_of(task));
            let holding = detail.iter().flat_map(|detail| &detail.holding).filter(|held| held.node < own.len());
            let skippable = detail.and_then(|detail| detail.skippable.as_ref());
            TaskLive {
                suspects_loss: matches!(skippable, Some(BadRecord::Changelog { .. } | BadRecord::Offset { .. })),
                neighbour: detail.and_then(|detail| detail.neighbour.clone()),
                status,
                rate,
                busy,
                obstacle: detail.and_then(|detail| detail.obstacle),
                inputs: detail.map(|detail| detail.inputs.clone()).unwrap_or_default(),
                holding: holding.map(|held| Holding { node: own.start + held.node, ..*held }).collect(),
            }
        };
        let tasks = tasks.map(task).collect();
        let recent = || self.history.iter().rev().take(WINDOW).map(|point| point.rates);
        AppLive {
            at: now,
            watched_since: self.since,
            summary,
            rates: Rates {
                input: mean(recent().map(|rates| rates.input)).unwrap_or(0.0),
                output: mean(recent().map(|rates| rates.output)).unwrap_or(0.0),
                commit_ms: mean(recent().filter_map(|rates| rates.commit_ms)),
            },
            lag_growth: self.lag_growth(),
            nodes: self.nodes.iter().map(with_rates).collect(),
            edges: self.edges.clone(),
            tasks,
            errors: self.errors.iter().rev().cloned().collect(),
            missing_fields: observations.missing_fields(),
            unmatched_joins: observations.unmatched_joins(),
            computed_topics: observations.computed_topics(),
            outage: None,
        }
    }

    /// How fast the lag grows per second, if it does. It compares low points, since a lag that bursts and is then
    /// worked off is no trend.
    fn lag_growth(&self) -> Option<f64> {
        let recent = self.history.range(self.history.len().checked_sub(3 * TREND)?..);
        let lags: Vec<u64> = recent.map(|point| point.lag).collect::<Option<_>>()?;
        let [first, middle, last] =
            [0, 1, 2].map(|run| lags[run * TREND..][..TREND].iter().copied().fold(u64::MAX, u64::min));
        let seconds = (2 * TREND) as f64 * STEP as f64 / 1e3;
        (first < middle && middle < last && last - first >= LEAST_GROWTH).then(|| (last - first) as f64 / seconds)
    }
}

impl Flow {
    fn add(&mut self, other: &Self) {
        self.received += other.received;
        self.emitted += other.emitted;
        self.dropped += other.dropped;
        self.busy += other.busy;
    }
}

fn gain(before: &NodeFigures, after: &NodeFigures) -> Counts {
    let earlier = |reason| before.dropped.iter().find(|(known, _)| known == reason).map_or(0, |(_, count)| *count);
    let dropped = after.dropped.iter().map(|(reason, count)| (reason, count.saturating_sub(earlier(reason))));
    Counts {
        received: after.received.saturating_sub(before.received),
        emitted: after.emitted.saturating_sub(before.emitted),
        dropped: dropped.filter(|(_, count)| *count > 0).map(|(reason, count)| (reason.clone(), count)).collect(),
    }
}

fn add(total: &mut Counts, fresh: &Counts) {
    total.received = total.received.saturating_add(fresh.received);
    total.emitted = total.emitted.saturating_add(fresh.emitted);
    for (reason, count) in &fresh.dropped {
        if total.dropped.len() < MAX_REASONS || total.dropped.contains_key(reason) {
            let known = total.dropped.entry(reason.clone()).or_default();
            *known = known.saturating_add(*count);
        }
    }
}

/// Adds fresh counts to a node. `at` is `None` for counts of unknown age.
fn count(node: &mut NodeLive, fresh: &Counts, at: Option<Millis>) {
    add(&mut node.total, fresh);
    if fresh.emitted > 0 {
        (node.since_output, node.silent_since) = Default::default();
        node.last_output_at = at.or(node.last_output_at);
    } else if at.is_some() || node.total.emitted == 0 {
        add(&mut node.since_output, fresh);
        node.silent_since = node.silent_since.or(at.filter(|_| node.since_output.received > 0));
    }
    let Some(at) = at else { return };
    if fresh.received > 0 {
        node.last_input_at = Some(at);
    }
    let reasons = fresh.dropped.keys().filter(|reason| node.total.dropped.contains_key(*reason));
    node.last_dropped_at.extend(reasons.map(|reason| (reason.clone(), at)));
}

fn push<T>(queue: &mut VecDeque<T>, item: T, most: usize) {
    if queue.len() == most {
        queue.pop_front();
    }
    queue.push_back(item);
}

/// Adds floats from +0, since the standard sum of nothing is -0.
fn sum(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, |sum, value| sum + value)
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (total, count) = values.fold((0.0, 0), |(total, count), value| (total + value, count + 1));
    (count > 0).then(|| total / f64::from(count))
}
