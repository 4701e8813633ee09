//! Whether a version has processed all that it wrote for itself.

use std::ops::Range;
use std::time::{Duration, Instant};

use rillway_engine::runtime::has_records_in_flight;
use rillway_log::Log;
use rillway_plan::Layout;
use rillway_proto::admin::ApiError;
use rillway_proto::cluster::AppSpec;
use rillway_record::{Offset, TopicPartition};

use super::{Transition, reading, shadow};
use crate::cluster::Step;
use crate::node::{Node, log_failure};
use crate::offsets::{input_places, places_between};

const TIMEOUT: Duration = Duration::from_secs(1);
const POLL_PAUSE: Duration = Duration::from_millis(5);

pub async fn await_drain(node: &Node, step: Step) -> Result<(), ApiError> {
    check(node, step, TIMEOUT).await
}

pub async fn confirm_drain(node: &Node, step: Step) -> Result<(), ApiError> {
    check(node, step, Duration::ZERO).await
}

async fn check(node: &Node, step: Step, max_wait: Duration) -> Result<(), ApiError> {
    let Transition { old, shadow, .. } = Transition::at(node, step)?;
    node.on_log(move |log| {
        has_drained(log, &old, max_wait)?;
        let Some(shadow) = shadow else { return Ok(()) };
        retry(max_wait, || shadow::is_level(log, &old, &shadow))?;
        has_drained(log, &shadow, max_wait)?;
        retry(max_wait / 2, || shadow::has_released_alike(log, &old, &shadow))
    })
    .await
}

fn retry(max_wait: Duration, check: impl Fn() -> Result<(), ApiError>) -> Result<(), ApiError> {
    let started = Instant::now();
    loop {
        match check() {
            Err(_) if started.elapsed() < max_wait => std::thread::sleep(POLL_PAUSE),
            outcome => return outcome,
        }
    }
}

fn has_drained(log: &dyn Log, spec: &AppSpec, max_wait: Duration) -> Result<(), ApiError> {
    let started = Instant::now();
    loop {
        // Before and after the rest, as a task may commit meanwhile.
        has_finished_its_batches(log, spec)?;
        let unread = unread(log, spec)?;
        if unread.is_empty() || started.elapsed() >= max_wait {
            has_finished_its_batches(log, spec)?;
            let mut unread = unread.into_iter();
            return unread.try_for_each(|(place, offsets)| holds_only_marks(log, spec.layout(), &place, offsets));
        }
        std::thread::sleep(POLL_PAUSE);
    }
}

/// Fails if a task has committed in the middle of a batch, whose rest may write to those topics.
fn has_finished_its_batches(log: &dyn Log, spec: &AppSpec) -> Result<(), ApiError> {
    let places = input_places(spec.layout());
    let committed = log.committed(&spec.group(), &places).map_err(log_failure)?;
    match places.iter().zip(committed).find(|(_, at)| at.as_ref().is_some_and(|it| has_records_in_flight(&it.metadata)))
    {
        Some((place, _)) => Err(reading::unavailable(format_args!("{place} still has records to finish"))),
        None => Ok(()),
    }
}

/// The offsets that the version has yet to process in the topics that it writes for itself. The ends are read last, so
/// that they cover all that the commits wrote.
fn unread(log: &dyn Log, spec: &AppSpec) -> Result<Vec<(TopicPartition, Range<Offset>)>, ApiError> {
    let places = places_between(spec.layout());
    let committed = log.committed(&spec.group(), &places).map_err(log_failure)?;
    let bounds = log.bounds(&places).map_err(log_failure)?;
    let spans =
        committed.into_iter().zip(bounds).map(|(at, bounds)| at.map_or(bounds.start, |at| at.offset)..bounds.end);
    Ok(places.into_iter().zip(spans).filter(|(_, span)| !span.is_empty()).collect())
}

/// Fails if these offsets hold a record to process. Marks, which have no key, and transaction markers suit any version.
fn holds_only_marks(
    log: &dyn Log,
    layout: &Layout,
    place: &TopicPartition,
    offsets: Range<Offset>,
) -> Result<(), ApiError> {
    let has_marks = layout.topic(&place.topic).is_some_and(|topic| topic.role.is_internal());
    reading::read(log, place, offsets, |records| match records.iter().all(|(_, it)| has_marks && it.key.is_none()) {
        true => Ok(()),
        false => Err(reading::unavailable(format_args!("{place} still has records to process"))),
    })
}
