//! A worker that does what docs/coordination.md expects of one, and no more.

use std::collections::BTreeMap;

use fastrand::Rng;
use rillway_proto::cluster::{Assignment, Heartbeat, Phase, Revision, Role, TaskFigures, TaskReport};
use rillway_proto::{AppId, Epoch, Incarnation, ProducerId, TaskId};
use uuid::Uuid;

use super::broker::Broker;
use crate::cluster::Millis;

/// One incarnation of a simulated worker.
pub struct Worker {
    pub incarnation: Incarnation,
    pub leaving: bool,
    sequence: u64,
    revision: Revision,
    roles: BTreeMap<TaskId, Role>,
    producers: BTreeMap<AppId, ProducerId>,
    generation: u64,
    tasks: BTreeMap<TaskId, TaskStage>,
}

#[derive(Clone, Copy)]
enum TaskStage {
    Following { warm_at: Millis },
    Running { epoch: Epoch, producer: ProducerId, offset: u64, committing: bool },
    Released { epoch: Epoch },
}

/// A commit on its way to the broker, which it may reach after its worker has died.
#[derive(Clone, Copy)]
pub struct Commit {
    pub task: TaskId,
    pub producer: ProducerId,
    pub offset: u64,
}

impl Worker {
    pub fn new(incarnation: Incarnation) -> Self {
        Self {
            incarnation,
            leaving: false,
            sequence: 0,
            revision: Revision(0),
            roles: BTreeMap::new(),
            producers: BTreeMap::new(),
            generation: 0,
            tasks: BTreeMap::new(),
        }
    }

    pub fn accept(&mut self, assignment: Assignment) {
        if assignment.revision >= self.revision {
            (self.revision, self.roles) = (assignment.revision, assignment.tasks.into_iter().collect());
            self.producers.retain(|app, _| assignment.apps.iter().any(|orders| orders.id == *app));
        }
    }

    pub fn work(&mut self, broker: &mut Broker, rng: &mut Rng, now: Millis) -> Vec<Commit> {
        let mut commits = Vec::new();
        self.tasks.retain(|task, _| self.roles.contains_key(task));
        for (&task, &role) in &self.roles {
            let current = *self.producers.entry(task.app).or_insert_with(|| {
                self.generation += 1;
                ProducerId { incarnation: self.incarnation, generation: self.generation }
            });
            let stage =
                self.tasks.entry(task).or_insert_with(|| TaskStage::Following { warm_at: now + rng.i64(0..1_500) });
            *stage = match (role, *stage) {
                (Role::Active { producer, .. } | Role::Release { producer, .. }, _) if producer != current => {
                    stage.following(now)
                }
                (Role::Standby, _) => stage.following(now),
                (
                    Role::Active { epoch, .. } | Role::Release { epoch, .. },
                    TaskStage::Running { epoch: own, committing: true, .. },
                ) if epoch == own => *stage,
                (Role::Active { epoch, producer }, TaskStage::Running { epoch: own, offset, .. }) if epoch == own => {
                    commits.push(Commit { task, producer, offset });
                    TaskStage::Running { epoch, producer, offset, committing: true }
                }
                (Role::Active { epoch, producer }, _) => TaskStage::Running {
                    epoch,
                    producer,
                    offset: broker.start(task, epoch, producer),
                    committing: false,
                },
                (Role::Release { epoch, .. }, _) => {
                    broker.release(task, epoch);
                    TaskStage::Released { epoch }
                }
            };
        }
        commits
    }

    pub fn committed(&mut self, commit: Commit, succeeded: bool) {
        if !succeeded {
            self.producers.retain(|_, producer| *producer != commit.producer);
        } else if let Some(TaskStage::Running { producer, offset, committing, .. }) = self.tasks.get_mut(&commit.task)
            && *producer == commit.producer
        {
            (*offset, *committing) = (commit.offset + 1, false);
        }
    }

    /// Drops a random producer, as a worker does after a commit whose outcome is unknown.
    pub fn discard_a_producer(&mut self, rng: &mut Rng) {
        if let Some(app) = rng.choice(self.producers.keys()).copied() {
            self.producers.remove(&app);
        }
    }

    pub fn runs(&self, task: TaskId) -> bool {
        matches!(self.tasks.get(&task), Some(TaskStage::Running { .. }))
    }

    pub fn is_idle(&self) -> bool {
        self.roles.is_empty()
    }

    pub fn heartbeat(&mut self, cluster: Uuid, now: Millis) -> Heartbeat {
        self.sequence += 1;
        let report = |(task, stage): (&TaskId, &TaskStage)| {
            let phase = match (*stage, self.producers.get(&task.app)) {
                (TaskStage::Released { epoch }, _) => Phase::Released { epoch },
                (_, None) => Phase::Preparing,
                (TaskStage::Following { warm_at }, Some(&producer)) => {
                    Phase::Standby { producer, warm: now >= warm_at }
                }
                (TaskStage::Running { epoch, .. }, _) => Phase::Running { epoch },
            };
            TaskReport {
                at_rest: false,
                task: *task,
                phase,
                trouble: None,
                figures: TaskFigures::default(),
                detail: Default::default(),
            }
        };
        Heartbeat {
            cluster,
            incarnation: self.incarnation,
            sequence: self.sequence,
            leaving: self.leaving,
            producers: self.producers.values().copied().collect(),
            apps: self.producers.keys().copied().collect(),
            tasks: self.tasks.iter().map(report).collect(),
            memory_usage: Default::default(),
        }
    }
}

impl TaskStage {
    fn following(self, now: Millis) -> Self {
        if matches!(self, Self::Following { .. }) { self } else { Self::Following { warm_at: now } }
    }
}
