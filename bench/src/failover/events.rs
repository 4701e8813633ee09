//! Puts one loaded cluster through one event after another.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::cluster::{Cluster, Placement, Worker};
use super::input::Input;
use super::output::Output;
use super::trial::{Rig, catch_up};
use super::{Engine, Event, Options, TASKS, name};

#[derive(Serialize)]
pub struct Gaps {
    pub engine: Engine,
    pub event: Event,
    pub watched_seconds: f64,
    pub partitions: Vec<Gap>,
}

#[derive(Serialize)]
pub struct Gap {
    /// Its task had another owner at some time.
    pub moved: bool,
    pub longest_gap_ms: u64,
}

impl Gaps {
    pub fn longest(&self, moved: bool) -> Option<u64> {
        self.partitions.iter().filter(|gap| gap.moved == moved).map(|gap| gap.longest_gap_ms).max()
    }

    pub fn longest_of_all(&self) -> u64 {
        self.longest(true).max(self.longest(false)).unwrap_or_default()
    }
}

impl Event {
    fn workers_before(self) -> usize {
        if matches!(self, Self::Added | Self::Frozen) { 2 } else { 3 }
    }

    /// How long the cluster must stay settled before the event counts as over.
    fn aftermath(self) -> Duration {
        Duration::from_secs(match self {
            // For a new leader, this is long enough to let a lease run out by mistake.
            Self::Baseline | Self::LeaderKilled => 5,
            _ => 1,
        })
    }
}

pub fn run(rig: &Rig<'_>, engine: Engine, events: &[Event], options: &Options) -> Result<Vec<Gaps>> {
    rig.trial(&name(engine), (options.keys, 1), |job, input, output| {
        let mut stage = Stage { cluster: job.cluster(engine)?, input, output };
        let events = events.iter().copied().filter(|event| *event != Event::Baseline);
        let workers = events.clone().next().unwrap_or(Event::Baseline).workers_before();
        stage.load(workers, options.keys)?;
        let gaps = input.steadily(options.rate, || {
            let planned = [(Event::Baseline, workers)].into_iter().chain(events.map(|it| (it, it.workers_before())));
            planned.map(|(event, workers)| stage.measure(event, workers).with_context(|| name(event))).collect()
        })?;
        catch_up(&mut stage.cluster, input, output)?;
        Ok(gaps)
    })
}

struct Stage<'a> {
    cluster: Cluster<'a>,
    input: &'a Input,
    output: &'a Output,
}

impl Stage<'_> {
    fn load(&mut self, workers: usize, keys: u32) -> Result<()> {
        let began = Instant::now();
        self.resize(workers)?;
        self.cluster.watch("the tasks to run", |placement| Ok(placement.running))?;
        self.input.send_all(0..keys)?;
        catch_up(&mut self.cluster, self.input, self.output)?;
        eprintln!("{}: started and loaded {keys} keys in {:.0?}", name(self.cluster.engine), began.elapsed());
        Ok(())
    }

    fn resize(&mut self, workers: usize) -> Result<()> {
        (workers..self.cluster.workers.len()).try_for_each(|_| self.cluster.retire_worker())?;
        (self.cluster.workers.len()..workers).try_for_each(|_| self.cluster.add_worker())
    }

    fn measure(&mut self, event: Event, workers: usize) -> Result<Gaps> {
        self.resize(workers)?;
        let before = self.settle(Duration::ZERO, None, |_| ())?;
        // A gap that was still open would be laid at this event's door.
        self.gaps_since(Instant::now())?;

        let (began, mut moved) = (Instant::now(), [false; TASKS]);
        let mut victim = self.strike(event, &before)?;
        let leaver = victim.as_mut().filter(|_| event == Event::Drained);
        let after = self.settle(event.aftermath(), leaver, |now| {
            for (task, moved) in moved.iter_mut().enumerate() {
                *moved |= now.owners[task].is_some() && now.owners[task] != before.owners[task];
            }
        })?;
        let longest = self.gaps_since(began)?;

        if let Some(Worker { name, .. }) = &victim {
            ensure!(before.tasks_of(name) > 0 && after.tasks_of(name) == 0, "no task moved off {name}");
        }
        if let Some(Worker { name, .. }) = self.cluster.workers.last().filter(|_| event == Event::Added) {
            ensure!(after.tasks_of(name) > 0, "no task moved to {name}");
        }
        let partitions = moved.into_iter().zip(longest);
        let gaps = Gaps {
            engine: self.cluster.engine,
            event,
            watched_seconds: began.elapsed().as_secs_f64(),
            partitions: partitions.map(|(moved, gap)| Gap { moved, longest_gap_ms: gap.as_millis() as u64 }).collect(),
        };
        eprintln!("{}, {}: {gaps}, over {:.0} s", name(gaps.engine), name(event), gaps.watched_seconds);
        Ok(gaps)
    }

    /// Gives the worker that was hit. Dropping it kills it.
    fn strike(&mut self, event: Event, before: &Placement) -> Result<Option<Worker>> {
        let signal = match event {
            Event::Baseline | Event::Restore => return Ok(None),
            Event::LeaderKilled => return self.cluster.driver.kill_leader().map(|()| None),
            Event::Added => return self.cluster.add_worker().map(|()| None),
            Event::Killed => libc::SIGKILL,
            Event::Frozen => libc::SIGSTOP,
            Event::Drained => libc::SIGTERM,
        };
        let mut victim = self.cluster.take_busiest(before)?;
        victim.process.signal(signal)?;
        Ok(Some(victim))
    }

    /// Waits until the cluster has stayed settled for `hold`, and has worked off its backlog.
    fn settle(
        &mut self,
        hold: Duration,
        mut leaver: Option<&mut Worker>,
        mut observe: impl FnMut(&Placement),
    ) -> Result<Placement> {
        let mut calm = None;
        self.cluster.watch("the cluster to settle", |placement| {
            observe(placement);
            let total = self.output.total()?;
            let has_left = leaver.as_mut().map_or(Ok(true), |leaver| leaver.process.has_finished())?;
            calm = (placement.settled && has_left).then(|| calm.unwrap_or((Instant::now(), self.input.sent())));
            Ok(calm.is_some_and(|(since, sent)| since.elapsed() >= hold && total >= sent))
        })
    }

    fn gaps_since(&mut self, began: Instant) -> Result<Vec<Duration>> {
        let (window, mut gaps) = (began..Instant::now() + Duration::from_millis(1), None);
        self.cluster.watch("output from every partition", |_| {
            gaps = self.output.longest_gaps(&window)?;
            Ok(gaps.is_some())
        })?;
        Ok(gaps.expect("the wait ended on it"))
    }
}
