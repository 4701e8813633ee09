//! What a runner tells the worker's control loop about its tasks.

use std::time::{Duration, Instant};

use rillway_proto::TaskId;
use rillway_proto::cluster::{Intake, Role};

use super::slot::{Slot, SlotState};
use super::{PROBATION, Runner, Status, TICK};

/// A commit that takes this long is reported as a trouble.
const SLOW_COMMIT: Duration = Duration::from_secs(3);

impl Runner {
    /// Whether nothing is left to write, so that no commit will come to show that an earlier trouble has passed.
    fn is_idle(&self, now: i64) -> bool {
        let is_idle = |(task, slot): (&TaskId, &Slot)| match &slot.state {
            SlotState::Running(_, running) => running.figures().lag == Some(0),
            // A task that waits for its producer to be fenced is a standby too, for a while.
            _ => self.roles.get(task) == Some(&Role::Standby) && self.reconnect_at.elapsed() > PROBATION,
        };
        self.reconnect_at.elapsed() > SLOW_COMMIT && self.slots.iter().all(is_idle) && !self.has_uncommitted_work(now)
    }

    pub(super) fn publish(&mut self, now: i64) {
        let (producer, in_flight) =
            (self.producer(), self.clients.as_ref().and_then(|clients| clients.commits.in_flight_for()));
        let phase =
            |(task, slot): (&TaskId, &Slot)| (*task, slot.phase(&self.app, *task, producer, in_flight.is_none(), now));
        let phases: Vec<_> = self.slots.iter().map(phase).collect();
        let mailbox = self.mailbox.clone();
        let mut mailbox = mailbox.lock();
        let (known, at_rest) = (&mailbox.status, self.orders.intake != Intake::Open && !self.has_uncommitted_work(now));
        let is_news = known.producer != producer
            || known.tasks.iter().any(|report| report.at_rest != at_rest)
            || !known.tasks.iter().map(|report| (report.task, report.phase)).eq(phases.iter().copied());
        if !is_news && mailbox.published_at.is_some_and(|at| at.elapsed() < TICK) {
            return;
        }
        let running = self.slots.values_mut().filter_map(Slot::running);
        self.ends.refresh(&self.app.log, running.flat_map(|running| &mut running.inputs));
        let inputs = self.running().map(|(_, running)| running.inputs.len()).sum();
        self.clients
            .iter_mut()
            .for_each(|it| it.consumer.limit_prefetch(self.app.budget.input_prefetch(inputs), inputs));
        let rows: usize = self.running().map(|(_, running)| running.task.footprint()).sum();
        self.share.set_held(rows + self.clients.as_ref().map_or(0, |clients| clients.writer.queued_bytes()));
        let neighbour = self.turns.neighbour();
        if self.trouble.is_some() && producer.is_some() && self.is_idle(now) {
            self.trouble = None;
        }
        let slow = in_flight
            .filter(|waited| *waited > SLOW_COMMIT)
            .map(|waited| format!("a commit has waited {} s for the log", waited.as_secs()));
        let unready = Some(self.reconnect_at.elapsed())
            .filter(|waited| producer.is_none() && *waited > SLOW_COMMIT)
            .map(|waited| format!("its producer has waited {} s for the log", waited.as_secs()));
        let trouble = self
            .clients
            .as_mut()
            .and_then(|clients| clients.consumer.trouble())
            .or_else(|| self.trouble.clone())
            .or(slow)
            .or(unready);
        let refused = self.refused && trouble.is_some() && trouble == self.trouble;
        let tasks = phases
            .iter()
            .map(|(task, phase)| {
                let mut report = self.slots[task].report(*task, *phase, trouble.as_ref(), refused);
                (report.at_rest, report.detail.neighbour) = (at_rest, neighbour.clone());
                report
            })
            .collect();
        (mailbox.status, mailbox.published_at) = (Status { producer, tasks }, Some(Instant::now()));
        drop(mailbox);
        if is_news {
            self.session.heartbeat_due.notify_one();
            self.slots
                .values_mut()
                .zip(phases)
                .for_each(|(slot, (task, phase))| slot.announce(&self.app, task, Some(phase)));
        }
    }
}
