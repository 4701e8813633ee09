//! Restores a source table from its own topic, up to its task's committed offset.

use std::time::{Duration, Instant};

use rillway_log::Consumer;
use rillway_record::{Offset, TopicPartition};
use rillway_topology::runtime::Resume;

use super::RestoreError;
use super::gate::{Gate, Gated};
use super::offsets::resume_points;
use super::tail::Tail;
use crate::application::Application;

/// How often a standby with records at its gate asks how far the owner has committed.
const ASK_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct SourceTail {
    pub store: usize,
    pub tail: Tail,
    place: TopicPartition,
    gate: Gate,
    asked_at: Instant,
}

impl SourceTail {
    pub fn open(
        app: &Application,
        store: usize,
        place: TopicPartition,
        consumer: &mut dyn Consumer,
    ) -> Result<Self, RestoreError> {
        let (shelf, limit) = (app.shelf(store, place.partition)?, committed(app, &place)?);
        if shelf.checkpoint()?.is_some_and(|known| known.offsets.iter().any(|offset| *offset > limit)) {
            tracing::warn!(%place, "the local store is ahead of the committed offset, which was moved back; rebuilding it");
            shelf.wipe()?;
        }
        let mut tail = Tail::open(shelf, vec![place.clone()], &*app.log, consumer)?;
        tail.aim_at(limit);
        Ok(Self { store, tail, place, gate: Gate::up_to(limit), asked_at: Instant::now() })
    }

    /// Aims at what is committed now.
    pub fn aim(&mut self, app: &Application) -> Result<(), RestoreError> {
        let limit = committed(app, &self.place)?;
        if limit < self.gate.limit {
            return Err(RestoreError::Rewound(self.place.clone()));
        }
        (self.gate.limit, self.asked_at) = (limit, Instant::now());
        self.tail.aim_at(limit);
        Ok(())
    }

    pub fn wants_a_later_aim(&self) -> bool {
        self.gate.holds_records() && self.asked_at.elapsed() > ASK_INTERVAL
    }

    /// Whether it aims at the very offset that the task would go on from.
    pub fn agrees_with(&self, inputs: &[TopicPartition], resume: &[Resume]) -> bool {
        inputs.iter().zip(resume).any(|(place, resume)| *place == self.place && resume.offset == self.gate.limit)
    }

    pub fn advance(&mut self, app: &Application, consumer: &mut dyn Consumer) -> Result<usize, RestoreError> {
        let bulk_bytes = || app.budget.bulk_load();
        self.tail.advance(&mut Gated { gate: &mut self.gate, consumer }, bulk_bytes, |records| {
            app.plan.source_table_changes(self.store, self.place.partition, &records)
        })
    }
}

fn committed(app: &Application, place: &TopicPartition) -> Result<Offset, RestoreError> {
    Ok(resume_points(app, std::slice::from_ref(place))?[0].offset)
}
