//! Carries out `on_error` for the records that failed in a batch.

use std::sync::Arc;

use rillway_plan::OnError;
use rillway_record::{RawRecord, Record, TopicPartition};

use super::batch_state::BatchState;
use super::rejected::{Contents, RejectedRecord};
use super::repartition::{self, Message};
use super::task_state::{Fault, TaskState};
use super::{BadRecord, TaskError};

const MAX_CAUSE_CHARS: usize = 500;

pub(super) fn apply_on_error(on_error: &OnError, batch: &BatchState, state: &mut TaskState) -> Result<(), TaskError> {
    let mut faults = std::mem::take(&mut state.faults);
    faults.sort_by(|a, b| a.position.cmp(&b.position));
    for Fault { position, node, cause, released, combined } in faults {
        if cause.is_unavailable() {
            // The record is not to blame, so the task starts again from its last commit.
            return Err(TaskError::Node { node, cause: cause.to_string() });
        }
        let cause =
            if combined > 1 { cause.within(format_args!("a partial result of {combined} records")) } else { cause };
        let cause: String = cause.to_string().chars().take(MAX_CAUSE_CHARS).collect();
        let input = batch.raw(position.index);
        let mut rejected = RejectedRecord::new("rillway.error.");
        let error = match input.filter(|_| released.is_none() || *on_error == OnError::Fail) {
            Some((_, origin, _)) => {
                // However many of its descendants fail, an input record is reported once. A bundle of
                // partial results stands for many.
                if !state.reported.insert(position.index) && combined == 0 {
                    continue;
                }
                rejected.place(origin);
                let place = TopicPartition::new(origin.topic, origin.partition);
                TaskError::Record { place, offset: origin.offset, node: node.clone(), cause: cause.clone() }
            }
            None if let Some(record) = &released => {
                let record = BadRecord::held(&node, record).into();
                TaskError::Held { record, node: node.clone(), cause: cause.clone() }
            }
            None => TaskError::Node { node: node.clone(), cause: cause.clone() },
        };
        match on_error {
            OnError::Fail if !is_passed_over(&error, state) => return Err(error),
            OnError::Fail | OnError::Skip => state.figures.skipped += u64::from(combined.max(1)),
            OnError::DeadLetter(topic) => {
                rejected.add_header("node", &node);
                rejected.add_header("cause", &cause);
                let record;
                let contents = match (released, input) {
                    (None, Some((input, _, raw))) if !input.is_internal() => Contents::Original(raw),
                    (released, input) => {
                        record = released.or_else(|| decoded(input?.2)).unwrap_or_default();
                        Contents::Decoded(&record)
                    }
                };
                rejected.send(contents, &Arc::from(topic.as_str()), &position, batch, state);
                state.figures.dead_lettered += 1;
            }
        }
        state.figures.last_error = Some(error.to_string());
        state.counts.remember(error);
    }
    Ok(())
}

pub(super) fn is_passed_over(error: &TaskError, state: &TaskState) -> bool {
    error.bad_record().is_some_and(|failed| state.passed_over.iter().any(|skipped| skipped.covers(&failed)))
}

fn decoded(raw: RawRecord<'_>) -> Option<Record> {
    match repartition::read(raw, &Default::default()).ok()?.1 {
        Message::Change { change, .. } => Some(change.record),
        Message::Watermark(_) => None,
    }
}
