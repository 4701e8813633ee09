//! A leader and its cluster, with workers that do at once what they are told.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rillway_proto::cluster::{CoordinatorReply, Heartbeat, Phase, Registration, Role, TaskFigures, TaskReport};
use rillway_proto::{Incarnation, ProducerId, TaskId};
use uuid::Uuid;

use crate::cluster::{Change, Cluster, Command, Millis};
use crate::fixtures::{application, registration};
use crate::leader::{Effects, Job, Leader};

pub const LEASE: Millis = 3_000;
const STEP: Millis = 100;

pub struct Script {
    pub cluster: Cluster,
    pub leader: Leader,
    pub now: Millis,
    /// Workers that send nothing, that never get warm, that cannot prepare, and that never release.
    pub silent: BTreeSet<Incarnation>,
    pub cold: BTreeSet<Incarnation>,
    pub broken: BTreeSet<Incarnation>,
    pub clinging: BTreeSet<Incarnation>,
    pub leaving: BTreeSet<Incarnation>,
    /// Tasks that keep a whole thread busy.
    pub hot: BTreeSet<TaskId>,
    pub generations: BTreeMap<Incarnation, u64>,
    /// Jobs stay here while `holding_jobs`, and otherwise succeed.
    pub jobs: Vec<Job>,
    pub holding_jobs: bool,
    sequence: u64,
}

impl Script {
    /// With `tasks` stateful tasks running on the named workers.
    pub fn running<const N: usize>(names: [&str; N], tasks: u32, standbys: u32) -> (Self, [Incarnation; N]) {
        let mut script = Self {
            cluster: Cluster::default(),
            leader: Leader::new(&Cluster::default(), Duration::from_millis(LEASE as u64), 0),
            now: 0,
            silent: BTreeSet::new(),
            cold: BTreeSet::new(),
            broken: BTreeSet::new(),
            clinging: BTreeSet::new(),
            leaving: BTreeSet::new(),
            hot: BTreeSet::new(),
            generations: BTreeMap::new(),
            jobs: Vec::new(),
            holding_jobs: false,
            sequence: 0,
        };
        script.elect();
        let workers = names.map(|name| script.join(name));
        script.apply([Change::Submit(application(1, &[tasks], standbys))]);
        script.pass(1_000);
        (script, workers)
    }

    pub fn elect(&mut self) {
        self.apply([Change::Lead { cluster: Uuid::from_u128(1), address: "here".into() }]);
        self.leader = Leader::new(&self.cluster, Duration::from_millis(LEASE as u64), self.now);
        self.jobs.clear();
    }

    pub fn apply(&mut self, changes: impl IntoIterator<Item = Change>) {
        self.cluster.apply(self.cluster.index + 1, Command { at: self.now, changes: changes.into_iter().collect() });
    }

    pub fn join(&mut self, name: &str) -> Incarnation {
        self.register(registration(name, 1))
    }

    pub fn register(&mut self, registration: Registration) -> Incarnation {
        self.apply([Change::Register(registration)]);
        Incarnation(self.cluster.index)
    }

    pub fn producer(&self, worker: Incarnation) -> ProducerId {
        ProducerId { incarnation: worker, generation: self.generations.get(&worker).copied().unwrap_or(0) }
    }

    pub fn heartbeat_of(&mut self, worker: Incarnation) -> Heartbeat {
        self.sequence += 1;
        let own = self.producer(worker);
        let report = |(task, role): (&TaskId, &Role)| {
            let phase = match *role {
                _ if self.broken.contains(&worker) => Phase::Preparing,
                Role::Release { epoch, .. } if self.clinging.contains(&worker) => Phase::Running { epoch },
                Role::Release { epoch, producer } if producer == own => Phase::Released { epoch },
                Role::Active { epoch, producer } if producer == own => Phase::Running { epoch },
                _ => Phase::Standby { producer: own, warm: !self.cold.contains(&worker) },
            };
            let busy = Duration::from_millis(if self.hot.contains(task) { self.now as u64 } else { 0 });
            let trouble = self.broken.contains(&worker).then(|| "the disk is full".into());
            TaskReport {
                at_rest: false,
                task: *task,
                phase,
                trouble,
                figures: TaskFigures { busy_ms: busy.as_millis() as u64, ..TaskFigures::default() },
                detail: Default::default(),
            }
        };
        Heartbeat {
            cluster: self.cluster.id,
            incarnation: worker,
            sequence: self.sequence,
            leaving: self.leaving.contains(&worker),
            producers: vec![own],
            apps: Vec::new(),
            tasks: self.cluster.workers[&worker].roles.iter().map(report).collect(),
            memory_usage: Default::default(),
        }
    }

    pub fn receive(&mut self, heartbeat: Heartbeat) -> CoordinatorReply {
        self.leader.heartbeat(&self.cluster, self.now, heartbeat)
    }

    pub fn decide(&mut self) -> Effects {
        self.leader.decide(&self.cluster, self.now)
    }

    pub fn pass(&mut self, time: Millis) {
        for _ in 0..time / STEP {
            self.now += STEP;
            let talking: Vec<_> = self.cluster.workers.keys().copied().filter(|id| !self.silent.contains(id)).collect();
            for worker in talking {
                let heartbeat = self.heartbeat_of(worker);
                self.receive(heartbeat);
            }
            let effects = self.decide();
            if !effects.changes.is_empty() {
                self.apply(effects.changes);
            }
            self.jobs.extend(effects.jobs);
            if !self.holding_jobs {
                self.jobs.drain(..).for_each(|job| self.leader.job_ended(job, self.now, Ok(())));
            }
        }
    }

    /// Each task's owner by name, or `-`.
    pub fn owners(&self) -> String {
        let name = |worker: Option<Incarnation>| worker.map_or("-", |worker| &self.cluster.workers[&worker].id.0);
        self.cluster.tasks.values().map(|task| name(task.owner())).collect()
    }

    #[track_caller]
    pub fn assert_told(&self, message: &str) {
        let told: Vec<_> = self.cluster.events.iter().map(|event| &event.message).collect();
        assert!(told.iter().any(|event| event.contains(message)), "{told:#?}");
    }
}
