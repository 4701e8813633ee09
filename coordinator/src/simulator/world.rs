//! The real state machine and leader among model workers, on a network that the seed controls.
//!
//! Raft is one shared log, made worse than it is: a deposed leader goes on answering from its old
//! state, and its proposals commit late, twice or never.

use std::time::Duration;

use fastrand::Rng;
use rillway_proto::Incarnation;
use rillway_proto::cluster::{CoordinatorReply, Heartbeat};
use uuid::Uuid;

use super::broker::Broker;
use super::worker::{Commit, Worker};
use crate::cluster::{Change, Cluster, Command, Duty, EndReason, Millis};
use crate::fixtures::{application, registration};
use crate::leader::{Job, Leader};

pub const STEP: Millis = 100;
const LEASE: Duration = Duration::from_secs(1);

/// A bug to put in on purpose, to show that the simulation finds it.
#[derive(Clone, Copy, PartialEq)]
pub enum Sabotage {
    None,
    /// Fencing reports success, and does nothing.
    FenceDoesNothing,
    /// A fence that failed is taken to have worked.
    FailedFenceCounts,
}

pub struct World {
    pub now: Millis,
    pub cluster: Cluster,
    pub broker: Broker,
    pub hosts: Vec<Host>,
    pub stormy: bool,
    rng: Rng,
    sabotage: Sabotage,
    leader: Leader,
    term: u64,
    /// The leader decides nothing until then, nor while a proposal of its own is open.
    stalled_until: Millis,
    proposing: bool,
    deposed: Option<(Leader, Cluster)>,
    in_flight: Vec<(Millis, Message)>,
    applications: u128,
}

pub struct Host {
    pub worker: Option<Worker>,
    threads: u32,
    rack: Option<String>,
    /// It is down or frozen until then.
    absent_until: Millis,
}

#[derive(Clone)]
enum Message {
    Heartbeat(usize, Heartbeat),
    Reply(usize, Incarnation, CoordinatorReply),
    Proposal { term: u64, changes: Vec<Change> },
    Job { term: u64, job: Job },
    Commit(usize, Commit),
}

impl World {
    pub fn new(seed: u64, sabotage: Sabotage) -> Self {
        let mut rng = Rng::with_seed(seed);
        let racks = rng.u32(0..4);
        let hosts = (0..rng.u32(2..6)).map(|index| Host {
            worker: None,
            threads: rng.u32(1..4),
            rack: index.checked_rem(racks).map(|rack| rack.to_string()),
            absent_until: rng.i64(0..2_000),
        });
        let mut world = Self {
            now: 0,
            cluster: Cluster::default(),
            broker: Broker::default(),
            hosts: hosts.collect(),
            stormy: true,
            rng,
            sabotage,
            leader: Leader::new(&Cluster::default(), LEASE, 0),
            term: 0,
            stalled_until: 0,
            proposing: false,
            deposed: None,
            in_flight: Vec::new(),
            applications: 0,
        };
        world.elect();
        world.submit();
        world
    }

    pub fn step(&mut self) {
        self.now += STEP;
        if self.stormy {
            self.strike();
        }
        (0..self.hosts.len()).for_each(|host| self.run_host(host));
        let (mut due, later): (Vec<_>, _) = self.in_flight.drain(..).partition(|(at, _)| *at <= self.now);
        self.in_flight = later;
        self.rng.shuffle(&mut due);
        due.into_iter().for_each(|(_, message)| self.deliver(message));
        if !self.proposing && self.now >= self.stalled_until {
            let (effects, term) = (self.leader.decide(&self.cluster, self.now), self.term);
            effects.jobs.into_iter().for_each(|job| self.send(Message::Job { term, job }));
            if !effects.changes.is_empty() {
                self.proposing = true;
                self.send(Message::Proposal { term, changes: effects.changes });
            }
        }
    }

    fn strike(&mut self) {
        let (now, index) = (self.now, self.rng.usize(..self.hosts.len()));
        let host = &mut self.hosts[index];
        match (self.rng.u32(0..70), &mut host.worker) {
            (kind @ 0..=2, Some(worker)) => {
                // A kill closes the connection, a power cut does not, and a proxy may close it for nothing.
                if kind != 0 {
                    self.leader.watch_opened(worker.incarnation, now);
                    self.leader.watch_ended(worker.incarnation, now, false);
                }
                if kind != 2 {
                    (host.worker, host.absent_until) = (None, now + self.rng.i64(0..3_000));
                }
            }
            (3, Some(_)) => host.absent_until = now + self.rng.i64(0..4_000),
            (4 | 5, Some(worker)) => worker.discard_a_producer(&mut self.rng),
            (6, Some(worker)) => worker.leaving = true,
            (7, Some(worker)) => {
                let worker = worker.incarnation;
                self.commit(vec![Change::SetDuty { worker, duty: Duty::Draining }]);
            }
            (8 | 9, _) => self.elect(),
            (10, _) => self.stalled_until = now + self.rng.i64(0..2_000),
            (11, _) if self.cluster.apps.len() < 2 => self.submit(),
            (12, _) if self.cluster.apps.len() > 1 => {
                let app = self.rng.choice(self.cluster.apps.keys()).copied();
                self.commit(app.map(Change::Delete).into_iter().collect());
            }
            _ => {}
        }
    }

    fn submit(&mut self) {
        self.applications += 1;
        let tasks = [self.rng.u32(1..6), self.rng.u32(1..4)];
        let spec = application(self.applications, &tasks, self.rng.u32(0..3));
        self.commit(vec![Change::Submit(spec)]);
    }

    fn elect(&mut self) {
        let as_it_was = self.cluster.clone();
        self.commit(vec![Change::Lead { cluster: Uuid::from_u128(1), address: String::new() }]);
        let deposed = std::mem::replace(&mut self.leader, Leader::new(&self.cluster, LEASE, self.now));
        self.deposed = Some((deposed, as_it_was)).filter(|_| self.term > 0);
        (self.term, self.proposing) = (self.term + 1, false);
    }

    fn commit(&mut self, changes: Vec<Change>) {
        self.cluster.apply(self.cluster.index + 1, Command { at: self.now, changes });
    }

    fn run_host(&mut self, index: usize) {
        let host = &mut self.hosts[index];
        if self.now < host.absent_until {
            return;
        }
        let Some(worker) = &mut host.worker else {
            let mut registration = registration(&format!("w{index}"), host.threads);
            registration.rack = host.rack.clone();
            self.commit(vec![Change::Register(registration)]);
            self.hosts[index].worker = Some(Worker::new(Incarnation(self.cluster.index)));
            return;
        };
        let commits = worker.work(&mut self.broker, &mut self.rng, self.now);
        let heartbeat = worker.heartbeat(self.cluster.id, self.now);
        let is_drained =
            self.cluster.workers.get(&worker.incarnation).is_some_and(|known| known.duty == Duty::Draining);
        worker.leaving |= is_drained && self.rng.u32(0..20) == 0;
        // A worker that shuts down may also run out of time.
        if worker.leaving && (worker.is_idle() || self.rng.u32(0..40) == 0) {
            host.worker = None;
            self.commit(vec![Change::End { worker: heartbeat.incarnation, ending: EndReason::Left }]);
        }
        commits.into_iter().for_each(|commit| self.send(Message::Commit(index, commit)));
        self.send(Message::Heartbeat(index, heartbeat));
    }

    fn happens(&mut self, percent: u32) -> bool {
        self.stormy && self.rng.u32(0..100) < percent
    }

    fn send(&mut self, message: Message) {
        let copies = match message {
            Message::Heartbeat(..) | Message::Reply(..) if self.happens(15) => 0,
            Message::Heartbeat(..) | Message::Reply(..) | Message::Proposal { .. } if self.happens(10) => 2,
            _ => 1,
        };
        for _ in 0..copies {
            let longest = if self.happens(5) {
                3_000
            } else if self.happens(30) {
                300
            } else {
                0
            };
            self.in_flight.push((self.now + self.rng.i64(0..=longest), message.clone()));
        }
    }

    fn deliver(&mut self, message: Message) {
        match message {
            Message::Heartbeat(host, heartbeat) => {
                let (incarnation, is_misled) = (heartbeat.incarnation, self.happens(10));
                let reply = match self.deposed.as_mut().filter(|_| is_misled) {
                    Some((deposed, as_it_was)) => deposed.heartbeat(as_it_was, self.now, heartbeat),
                    None if self.now < self.stalled_until => return,
                    None => self.leader.heartbeat(&self.cluster, self.now, heartbeat),
                };
                self.send(Message::Reply(host, incarnation, reply));
            }
            Message::Reply(host, incarnation, reply) => {
                let worker = &mut self.hosts[host].worker;
                match (reply, worker.as_mut().filter(|worker| worker.incarnation == incarnation)) {
                    (CoordinatorReply::Assigned(assignment), Some(worker)) => worker.accept(assignment),
                    (CoordinatorReply::Expelled, Some(_)) => *worker = None,
                    _ => {}
                }
            }
            Message::Proposal { term, changes } => {
                self.proposing &= term != self.term;
                if term == self.term || self.rng.bool() {
                    self.commit(changes);
                }
            }
            Message::Job { term, job } => {
                let (failed, timed_out) = (self.happens(20), self.happens(10));
                if let (Job::Fence(producer), false) = (job, failed || self.sabotage == Sabotage::FenceDoesNothing) {
                    self.broker.fenced.insert(producer);
                }
                let succeeded = !(failed || timed_out) || self.sabotage == Sabotage::FailedFenceCounts;
                if term == self.term {
                    self.leader.job_ended(job, self.now, succeeded.then_some(()).ok_or_else(|| "no broker".into()));
                }
            }
            Message::Commit(host, commit) => {
                let succeeded = self.broker.commit(commit.task, commit.producer, commit.offset);
                self.hosts[host].worker.iter_mut().for_each(|worker| worker.committed(commit, succeeded));
            }
        }
    }
}
