//! Carries out `on_error` for the records that failed in a batch.

use std::sync::Arc;

use rillway_plan::{OnError, Return};
use rillway_record::{RawRecord, Record, TopicPartition};

use super::batch_state::{BatchState, Shared};
use super::rejected::{Contents, RejectedRecord};
use super::repartition::{self, Message};
use super::retry::{self, Retry};
use super::task_state::{Fault, TaskState, Undone};
use super::{BadRecord, TaskError};

const MAX_CAUSE_CHARS: usize = 500;

/// The most that one letter holds of the records that its input became. Further ones make further letters.
const MAX_RETRY_BYTES: usize = 200_000;

pub(super) fn apply_on_error(shared: &Shared, batch: &BatchState, state: &mut TaskState) -> Result<(), TaskError> {
    let (on_error, mut faults) = (&shared.plan.layout().settings.on_error, std::mem::take(&mut state.faults));
    if shared.plan.plan().is_shadow && matches!(on_error, OnError::DeadLetter(_)) {
        // What fails only on its way to a stream's topic is the running version's matter.
        faults.retain(|fault| fault.cause.is_unavailable() || reaches_a_store(shared, &fault.node));
    }
    faults.sort_by(|a, b| a.position.cmp(&b.position));
    let retry = |fault: &Fault| state.letter_writer.as_ref().and_then(|_| retry_of(fault, shared, batch));
    let mut retries: Vec<_> = faults.iter().map(retry).collect();
    let can_retry: Vec<_> = retries.iter().map(Option::is_some).collect();
    let stems: Vec<_> = faults.iter().map(|it| it.released.is_none().then_some(it.position.index)).collect();
    for (number, Fault { position, node, cause, released, combined, .. }) in faults.into_iter().enumerate() {
        if cause.is_unavailable() {
            // The record is not to blame, so the task starts again from its last commit.
            return Err(TaskError::Node { node, cause: cause.to_string() });
        }
        let cause =
            if combined > 1 { cause.within(format_args!("a partial result of {combined} records")) } else { cause };
        let cause: String = cause.to_string().chars().take(MAX_CAUSE_CHARS).collect();
        let input = batch.raw(position.index);
        let mut rejected = RejectedRecord::new(retry::PREFIX);
        let error = match input.filter(|_| released.is_none() || *on_error == OnError::Fail) {
            Some((_, origin, _)) => {
                // However many of its descendants fail, an input record is reported once for those that can be tried
                // again, and once for the others. A bundle of partial results stands for many.
                let is_reported =
                    if can_retry[number] { retries[number].is_none() } else { !state.reported.insert(position.index) };
                if is_reported && combined == 0 {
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
                if let Some(writer) = &state.letter_writer {
                    rejected.add_header("writer", writer.to_header());
                    input.iter().for_each(|(.., raw)| rejected.add_header("timestamp", raw.timestamp));
                    let is_of_input =
                        |at: &usize| *at == number || (stems[*at].is_some() && stems[*at] == stems[number]);
                    let mut bytes = 0;
                    for at in (number..stems.len()).take_while(|at| can_retry[number] && is_of_input(at)) {
                        if let Some(retry) = retries[at].take_if(|it| bytes == 0 || bytes + it.len() <= MAX_RETRY_BYTES)
                        {
                            bytes += retry.len();
                            rejected.add_header("retry", retry);
                        }
                    }
                }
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

fn reaches_a_store(shared: &Shared, name: &str) -> bool {
    let node = shared.sub_topology().nodes.iter().position(|node| node.name == name);
    node.is_none_or(|node| shared.plan.plan().reaches_a_store(shared.sub_topology, node))
}

/// The header that tells how to try a failed record again, unless that would repeat or undo some of its work.
fn retry_of(fault: &Fault, shared: &Shared, batch: &BatchState) -> Option<String> {
    let Undone { port, record } = fault.undone.as_ref().filter(|_| fault.combined <= 1)?;
    let (index, node) = shared.sub_topology().nodes.iter().enumerate().find(|(_, node)| node.name == fault.node)?;
    let plan = shared.plan.plan();
    let (step, record) = match node.returns {
        Return::Never => return None,
        // The running version may well have written the record's output.
        _ if plan.is_shadow && plan.reaches_a_stream(shared.sub_topology, index) => return None,
        Return::FromSource if fault.released.is_none() => (String::new(), None),
        Return::AlongItsPath if fault.released.is_none() => (node.name.clone(), None),
        _ => (node.name.clone(), Some(retry::encode(record.as_ref()?).ok()?)),
    };
    let likeness = retry::likeness(&plan.sub_topologies[shared.sub_topology], index, *port);
    Some(Retry { partition: batch.partition, step, likeness, port: *port, record }.to_header())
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
