//! Finds the offsets from which a task goes on, and refuses those that the brokers seem to have forgotten.

use rillway_engine::runtime::{BadRecord, Resume};
use rillway_proto::cluster::{Exactness, SavedOffset};
use rillway_record::{Offset, TopicPartition};

use super::RestoreError;
use crate::application::Application;

/// The starting point of each of `inputs`. It asks the log, and compares the answer with Raft's copy.
pub(super) fn resume_points(app: &Application, inputs: &[TopicPartition]) -> Result<Vec<Resume>, RestoreError> {
    let mut resume = Vec::new();
    for (place, committed) in inputs.iter().zip(app.log.committed(&app.spec.group(), inputs)?) {
        let start = app.spec.start_offsets.iter().find(|(known, _)| known == place);
        let saved = app.saved_offsets.lock().get(place).copied();
        let forgotten = |saved: SavedOffset, offset| {
            let what =
                format!("the brokers have forgotten the last offset of {place}, which was at least {}", saved.offset);
            suspected_loss(app, &what, place, offset)
        };
        resume.push(match (committed, saved, start) {
            (Some(at), Some(saved), _) if saved.supersedes(at.offset, &at.metadata) => {
                return Err(forgotten(saved, at.offset));
            }
            (Some(committed), ..) => Resume { offset: committed.offset, metadata: committed.metadata },
            (None, Some(saved), _) if saved.exactness == Exactness::AtLeast => {
                return Err(forgotten(saved, saved.offset));
            }
            (None, Some(SavedOffset { offset, .. }), _) | (None, None, Some(&(_, offset))) => {
                Resume { offset, ..Resume::default() }
            }
            (None, None, None) => {
                Resume { offset: app.log.bounds(std::slice::from_ref(place))?[0].start, ..Resume::default() }
            }
        });
    }
    Ok(resume)
}

/// Whether a first version's task would start as one that has never committed. A later version may
/// rightly have state and no offsets.
pub(super) fn are_all_unknown(
    app: &Application,
    inputs: &[TopicPartition],
    resume: &[Resume],
) -> Result<bool, RestoreError> {
    let has_copy = inputs.iter().any(|place| app.saved_offsets.lock().contains_key(place));
    if app.spec.version > 1 || has_copy || resume.iter().any(|resume| !resume.metadata.is_empty()) {
        return Ok(false);
    }
    // Kafka's tools set an offset without metadata.
    Ok(app.log.committed(&app.spec.group(), inputs)?.iter().all(Option::is_none))
}

/// The error for a forgotten offset. Going on from `offset` would count records twice, as the stores and outputs have
/// all that was committed.
pub(super) fn suspected_loss(app: &Application, what: &str, place: &TopicPartition, offset: Offset) -> RestoreError {
    let name = app.name();
    let message = format!(
        "{what}; restart the broker that coordinates the group `{name}`, and if the offset does not come back, set it \
         with Kafka's tools, or let `rillway skip {name}` go on from offset {offset}, which processes again what followed"
    );
    RestoreError::SuspectedLoss { message, to_skip: BadRecord::Offset { place: place.clone(), offset }.into() }
}
