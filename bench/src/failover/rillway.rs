//! Three coordinators, and stock workers of one thread.

use std::time::Instant;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::TASKS;
use super::cluster::{Driver, Placement, Restored, Worker};
use super::trial::Job;
use crate::broker::wait_until;
use crate::process::Process;
use crate::product::{Server, get};

const COORDINATORS: usize = 3;

pub struct Rillway<'a> {
    job: &'a Job<'a>,
    coordinators: Vec<Server>,
    /// Just before the newest worker registered, and so before it could have been given a task.
    registered_at: Instant,
}

#[derive(Deserialize)]
struct Application {
    tasks: Vec<Task>,
}

#[derive(Deserialize)]
struct Task {
    partition: usize,
    owner: Option<String>,
    state: String,
    moving_to: Option<String>,
    standbys: Vec<Standby>,
    figures: Figures,
}

#[derive(Deserialize)]
struct Standby {
    worker: String,
    warm: bool,
}

#[derive(Deserialize)]
struct Figures {
    restored: u64,
}

#[derive(Deserialize)]
struct Leadership {
    leading: bool,
}

impl<'a> Rillway<'a> {
    pub fn start(job: &'a Job<'a>) -> Result<Self> {
        let mut cluster = Self { job, coordinators: Vec::new(), registered_at: Instant::now() };
        for number in 1..=COORDINATORS {
            let founder = cluster.coordinators.first().map(|founder| founder.address.to_string());
            let mut flags = vec!["--brokers", &job.rig.broker.address];
            flags.extend(founder.iter().flat_map(|founder| ["--join", founder]));
            let coordinator = cluster.serve("coordinator", &format!("coordinator-{number}"), &flags)?;
            cluster.coordinators.push(coordinator);
        }
        job.rig.product.submit(&topology(job), &["--no-wait", "--coordinator", &cluster.addresses()], &job.logs)?;
        Ok(cluster)
    }

    fn serve(&self, role: &'static str, name: &str, flags: &[&str]) -> Result<Server> {
        self.job.rig.product.serve(role, flags, &self.job.data.path().join(name), &self.job.logs.join(name))
    }

    fn addresses(&self) -> String {
        self.coordinators.iter().map(|server| server.address.to_string()).collect::<Vec<_>>().join(",")
    }

    /// Absent while there is no leader.
    fn application(&self) -> Result<Option<Application>> {
        let path = format!("applications/{}", self.job.name);
        self.coordinators.iter().find_map(|server| ask(server, &path).transpose()).transpose()
    }

    fn await_leader(&self) -> Result<usize> {
        let mut leader = None;
        wait_until("a leader", || {
            for (index, server) in self.coordinators.iter().enumerate() {
                leader = leader.or(ask::<Leadership>(server, "leader")?.filter(|it| it.leading).map(|_| index));
            }
            Ok(leader.is_some())
        })?;
        Ok(leader.expect("the wait ended on it"))
    }
}

impl Driver for Rillway<'_> {
    fn start_worker(&mut self, name: &str) -> Result<Process> {
        let flags = ["--coordinator", &self.addresses(), "--name", name, "--threads", "1"];
        let worker = self.serve("worker", name, &flags)?;
        self.registered_at = worker.unready_at;
        Ok(worker.process)
    }

    fn placement(&mut self, workers: &mut [Worker]) -> Result<Placement> {
        self.coordinators.iter_mut().try_for_each(|server| server.process.check_alive())?;
        let mut placement = Placement::default();
        let Some(Application { tasks }) = self.application()? else { return Ok(placement) };
        for task in &tasks {
            *placement.owners.get_mut(task.partition).context("there are too many tasks")? = task.owner.clone();
        }
        let is_live = |name: &String| workers.iter().any(|worker| worker.name == *name);
        let runs = |task: &Task| task.state == "running" && task.owner.as_ref().is_some_and(is_live);
        let rests = |task: &Task| {
            let warm = task.standbys.iter().filter(|standby| standby.warm && is_live(&standby.worker));
            task.moving_to.is_none() && warm.count() == self.job.standbys.min(workers.len() - 1)
        };
        placement.running = tasks.len() == TASKS && tasks.iter().all(runs);
        placement.settled = placement.running
            && tasks.iter().all(rests)
            && workers.iter().all(|worker| placement.tasks_of(&worker.name) > 0);
        Ok(placement)
    }

    fn restored(&mut self, _: &Worker) -> Result<Restored> {
        let time = self.registered_at.elapsed();
        let tasks = self.application()?.context("no coordinator leads")?.tasks;
        Ok(Restored { records: tasks.iter().map(|task| task.figures.restored).sum(), time })
    }

    fn kill_leader(&mut self) -> Result<()> {
        let leader = self.await_leader()?;
        self.coordinators.remove(leader).process.signal(libc::SIGKILL)?;
        self.await_leader().map(drop)
    }
}

fn ask<T: DeserializeOwned>(server: &Server, path: &str) -> Result<Option<T>> {
    let answer = get(server.address, &format!("/api/v1/{path}"));
    answer.map(|body| serde_json::from_str(&body).with_context(|| format!("{path} has an unknown form"))).transpose()
}

fn topology(Job { name, input, output, standbys, .. }: &Job<'_>) -> String {
    format!(
        "\
application: {name}
guarantee: exactly_once
standbys: {standbys}
sources:
  input: {{stream: {input}, value_format: string}}
pipelines:
  counts:
    from: input
    steps:
      - group_by_key
      - count: {{store: counts}}
    to: {{topic: {output}, value_format: long}}
"
    )
}
