//! What the leading coordinator keeps in memory, and what it decides from that.
//!
//! Heartbeats update each worker's `liveness`. [`Leader::decide`] then ends expired leases, steers `rollouts`, starts
//! `jobs`, chooses each task's `placement`, and takes each `handover` one step further. It only returns changes and
//! jobs, so it is tested without a clock or a network.
//!
//! Nothing here is replicated: a new leader starts empty, gives every worker a full lease, and resumes whatever the
//! replicated state shows to be unfinished.

mod handover;
mod jobs;
mod live;
mod liveness;
mod load;
mod placement;
mod rollouts;
mod status;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

pub use jobs::Job;
use jobs::Jobs;
use liveness::WorkerLiveness;
use rillway_engine::runtime::BadRecord;
use rillway_proto::admin::Filled;
use rillway_proto::cluster::{CoordinatorReply, Heartbeat, TaskReport};
use rillway_proto::{AppId, Epoch, Incarnation, TaskId};
pub use rollouts::{SWAP_TIMEOUT, WINDOWS_DIFFER};

use crate::cluster::{Change, Cluster, Duty, Millis};

/// The most changes in one Raft entry. The rest are decided again afterwards.
const MAX_CHANGES: usize = 5_000;
/// How often tasks are looked over when nothing has changed, since some rules depend on time.
const REVIEW_INTERVAL: Millis = 1_000;

#[derive(Debug, Default, PartialEq)]
pub struct Effects {
    /// Changes to commit as one Raft entry, before the next decision.
    pub changes: Vec<Change>,
    /// Jobs to run side by side, each reporting to [`Leader::job_ended`].
    pub jobs: Vec<Job>,
}

pub struct Leader {
    lease: Millis,
    /// The cluster's index when this leader took over.
    first_index: u64,
    decided_at: Millis,
    /// The Raft index and the time at which tasks were last looked over, or `None` if a heartbeat has brought news
    /// since.
    reviewed: Option<(u64, Millis)>,
    workers: BTreeMap<Incarnation, WorkerLiveness>,
    jobs: Jobs,
    releasing_since: BTreeMap<(TaskId, Epoch), Millis>,
    failing_since: BTreeMap<(TaskId, Incarnation), Millis>,
    /// The worker that each task keeps away from, and until when.
    avoided: BTreeMap<TaskId, (Incarnation, Millis)>,
    meters: BTreeMap<TaskId, load::Meter>,
    recorders: live::Recorders,
    /// What is wrong with applications' topics.
    topic_troubles: BTreeMap<AppId, String>,
    /// A sentence on why Kafka is out of reach, if it is.
    pub outage: Option<String>,
    /// When one of an application's tasks last reported that its changelog has lost records.
    lost_changelogs: BTreeMap<AppId, Millis>,
    /// How far each shadow has come, and what keeps it from the swap.
    shadows: BTreeMap<AppId, (Filled, Option<String>)>,
}

impl Leader {
    pub fn new(cluster: &Cluster, lease: Duration, now: Millis) -> Self {
        Self {
            lease: lease.as_millis() as Millis,
            first_index: cluster.index,
            decided_at: now,
            reviewed: None,
            workers: cluster.workers.keys().map(|worker| (*worker, WorkerLiveness::new(now))).collect(),
            jobs: Jobs::default(),
            releasing_since: BTreeMap::new(),
            failing_since: BTreeMap::new(),
            avoided: BTreeMap::new(),
            meters: BTreeMap::new(),
            recorders: live::Recorders::default(),
            topic_troubles: BTreeMap::new(),
            outage: None,
            lost_changelogs: BTreeMap::new(),
            shadows: BTreeMap::new(),
        }
    }

    pub fn heartbeat(&mut self, cluster: &Cluster, now: Millis, heartbeat: Heartbeat) -> CoordinatorReply {
        if heartbeat.cluster != cluster.id {
            return CoordinatorReply::Expelled;
        }
        let Some(worker) = cluster.workers.get(&heartbeat.incarnation) else {
            return Self::reply_to_unknown_worker(cluster, heartbeat.incarnation);
        };
        let lost = heartbeat.tasks.iter().filter(|it| matches!(it.detail.skippable, Some(BadRecord::Changelog { .. })));
        self.lost_changelogs.extend(lost.map(|report| (report.task.app, now)));
        self.lost_changelogs.retain(|app, told_at| now - *told_at < self.lease && cluster.apps.contains_key(app));
        let mut assignment = cluster.assignment(worker, &heartbeat.apps);
        for app in &mut assignment.apps {
            app.keeps_stores = self.lost_changelogs.contains_key(&app.id) || self.topic_troubles.contains_key(&app.id);
        }
        let liveness = self.workers.entry(heartbeat.incarnation).or_insert_with(|| WorkerLiveness::new(now));
        if heartbeat.sequence >= worker.sequence && liveness.receive(cluster, now, heartbeat) {
            self.reviewed = None;
        }
        CoordinatorReply::Assigned(assignment)
    }

    /// The reply to an incarnation that the cluster does not hold.
    pub fn reply_to_unknown_worker(cluster: &Cluster, incarnation: Incarnation) -> CoordinatorReply {
        if incarnation.0 > cluster.index {
            // It registered with a later leader.
            CoordinatorReply::NotLeader { leader: None }
        } else {
            CoordinatorReply::Expelled
        }
    }

    pub fn watch_opened(&mut self, worker: Incarnation, now: Millis) {
        self.workers.entry(worker).or_insert_with(|| WorkerLiveness::new(now)).watch_opened();
    }

    /// Notes the end of a worker's long poll. One that ends unanswered has lost its connection.
    pub fn watch_ended(&mut self, worker: Incarnation, now: Millis, answered: bool) {
        if let Some(liveness) = self.workers.get_mut(&worker) {
            liveness.watch_ended(now, answered);
        }
    }

    pub fn job_ended(&mut self, job: Job, now: Millis, outcome: Result<(), String>) {
        self.jobs.ended(job, now, outcome);
    }

    pub fn set_topic_troubles(&mut self, troubles: BTreeMap<AppId, String>) {
        self.topic_troubles = troubles;
    }

    pub fn set_filled(&mut self, shadow: AppId, filled: Filled, waits_for: Option<String>) {
        self.shadows.insert(shadow, (filled, waits_for));
    }

    /// Whether a heartbeat has brought something that [`Self::decide`] has not seen.
    pub fn has_news(&self) -> bool {
        self.reviewed.is_none()
    }

    /// Decides what is to happen next. Call it several times per lease, and after every event.
    pub fn decide(&mut self, cluster: &Cluster, now: Millis) -> Effects {
        let mut effects = Effects::default();
        self.check_leases(cluster, now, &mut effects.changes);
        let settled = effects.changes.is_empty();
        self.shadows.retain(|shadow, _| cluster.apps.contains_key(shadow));
        self.steer_rollouts(cluster, now, &mut effects.changes);
        self.advance_jobs(cluster, now, &mut effects);
        let is_fresh = |(index, at): (u64, Millis)| index == cluster.index && now - at < REVIEW_INTERVAL;
        // Changes to workers are committed first, in an entry of their own, since they change where tasks should go.
        if settled && !self.reviewed.is_some_and(is_fresh) {
            self.place(cluster, now, &mut effects.changes);
            self.hand_over(cluster, now, &mut effects.changes);
            self.weigh(cluster, now, &mut effects.changes);
            self.reviewed = Some((cluster.index, now));
        }
        effects.changes.truncate(MAX_CHANGES);
        effects
    }

    fn check_leases(&mut self, cluster: &Cluster, now: Millis, changes: &mut Vec<Change>) {
        self.workers.retain(|worker, _| cluster.workers.contains_key(worker));
        // A leader that was frozen, or had no quorum, must not blame the silence on its workers.
        let absence = now - std::mem::replace(&mut self.decided_at, now);
        for (incarnation, worker) in &cluster.workers {
            let liveness = self.workers.entry(*incarnation).or_insert_with(|| WorkerLiveness::new(now));
            if absence > self.lease / 3 {
                liveness.extend_lease(absence, now);
            }
            if let Some(ending) = liveness.ending(now, self.lease) {
                changes.push(Change::End { worker: *incarnation, ending });
            } else if worker.duty != Duty::Leaving && liveness.report().is_some_and(|report| report.leaving) {
                changes.push(Change::SetDuty { worker: *incarnation, duty: Duty::Leaving });
            }
        }
    }

    fn task_report(&self, worker: Incarnation, task: TaskId) -> Option<&TaskReport> {
        self.workers.get(&worker)?.report()?.tasks.get(&task)
    }
}
