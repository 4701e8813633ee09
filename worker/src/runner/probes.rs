//! Reads the application's progress topic once for all of a runner's tasks.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use actix_web::rt::task::spawn_blocking;
use rillway_log::LogError;
use rillway_proto::{Epoch, TaskId};
use rillway_record::Offset;

use super::Runner;
use super::slot::SlotState;

const PROBES_PER_FETCH: usize = 1024;
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// The state of reading the progress topic. Only new probes matter, so it starts at the topic's end, and again after
/// any error.
pub(super) enum ProbeReader {
    Due(Instant),
    FindingEnd(Arc<OnceLock<Result<Offset, LogError>>>),
    /// The topic is being read. The set has the tasks that were told that they now get every probe.
    Reading(BTreeSet<(TaskId, Epoch)>),
}

impl Runner {
    /// Hands new probes to the running tasks, and says whether there were any.
    pub(super) fn poll_probes(&mut self) -> bool {
        self.try_poll_probes().unwrap_or_else(|error| {
            tracing::warn!("cannot read the progress topic: {error}");
            self.clients.iter_mut().for_each(|it| it.probes = ProbeReader::Due(Instant::now() + RETRY_DELAY));
            false
        })
    }

    fn try_poll_probes(&mut self) -> Result<bool, LogError> {
        let (Some(place), Some(clients)) = (self.app.program.progress_topic(), &mut self.clients) else {
            return Ok(false);
        };
        match &mut clients.probes {
            ProbeReader::Due(at) if Instant::now() >= *at => {
                let (answer, log, wake) = (Arc::new(OnceLock::new()), self.app.log.clone(), self.wake.clone());
                clients.probes = ProbeReader::FindingEnd(answer.clone());
                spawn_blocking(move || {
                    _ = answer.set(log.bounds(&[place]).map(|bounds| bounds[0].end));
                    wake.notify_one();
                });
                Ok(false)
            }
            ProbeReader::FindingEnd(answer) if let Some(end) = answer.get() => {
                clients.consumer.assign(&place, end.clone()?)?;
                clients.probes = ProbeReader::Reading(BTreeSet::new());
                Ok(true)
            }
            ProbeReader::Reading(listening) => {
                let probes = clients.consumer.fetch(&place, PROBES_PER_FETCH)?.records;
                listening.retain(|(task, _)| self.slots.contains_key(task));
                for (task, slot) in &mut self.slots {
                    let SlotState::Running(epoch, running) = &mut slot.state else { continue };
                    if listening.insert((*task, *epoch)) {
                        running.task.listen();
                    }
                    running.task.receive(&probes);
                }
                Ok(!probes.is_empty())
            }
            _ => Ok(false),
        }
    }
}
