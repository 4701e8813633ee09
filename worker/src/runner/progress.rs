//! Reads the application's progress topic once for all of a runner's tasks.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use actix_web::rt::task::spawn_blocking;
use rillway_engine::runtime::ProgressReader;
use rillway_log::{Bounds, LogError};
use rillway_proto::{Epoch, TaskId};
use rillway_record::Offset;

use super::Runner;
use super::slot::SlotState;

const RECORDS_PER_FETCH: usize = 1024;
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// The end of the progress topic, and then the bounds of the partitions that marks are for.
type Ends = Result<(Offset, Vec<Bounds>), LogError>;

/// The state of reading the progress topic. Only new records matter, so it starts at the topic's end, and again after
/// any error. It waits for a task to run, since an earlier version may be writing until then.
pub(super) enum Listening {
    Due(Instant),
    FindingEnds(Arc<OnceLock<Ends>>),
    /// The topic is being read. The set has the tasks that were told that they now hear everything.
    Reading(ProgressReader, BTreeSet<(TaskId, Epoch)>),
}

impl Runner {
    /// Hands new marks and probes to the running tasks, and says whether there were any.
    pub(super) fn poll_progress(&mut self) -> bool {
        self.try_poll_progress().unwrap_or_else(|error| {
            tracing::warn!("cannot read the progress topic: {error}");
            self.clients.iter_mut().for_each(|it| it.listening = Listening::Due(Instant::now() + RETRY_DELAY));
            false
        })
    }

    fn try_poll_progress(&mut self) -> Result<bool, LogError> {
        let has_tasks = self.running().next().is_some();
        let (Some(place), Some(clients)) = (self.app.program.progress_topic(), &mut self.clients) else {
            return Ok(false);
        };
        match &mut clients.listening {
            Listening::Due(at) if has_tasks && Instant::now() >= *at => {
                let (answer, app, wake) = (Arc::new(OnceLock::new()), self.app.clone(), self.wake.clone());
                clients.listening = Listening::FindingEnds(answer.clone());
                spawn_blocking(move || {
                    let start = app.log.bounds(&[place]).map(|bounds| bounds[0].end);
                    _ = answer.set(start.and_then(|at| Ok((at, app.log.bounds(&app.program.marked_partitions())?))));
                    wake.notify_one();
                });
                Ok(false)
            }
            Listening::FindingEnds(answer) if let Some(ends) = answer.get() => {
                let (start, marked) = ends.as_ref().map_err(LogError::clone)?;
                clients.consumer.assign(&place, *start)?;
                let reader = ProgressReader::new(&self.app.program, marked.iter().map(|bounds| bounds.end));
                clients.listening = Listening::Reading(reader, BTreeSet::new());
                Ok(true)
            }
            Listening::Reading(reader, listeners) => {
                let records = clients.consumer.fetch(&place, RECORDS_PER_FETCH)?.records;
                reader.receive(&records);
                listeners.retain(|(task, _)| self.slots.contains_key(task));
                for (task, slot) in &mut self.slots {
                    let SlotState::Running(epoch, running) = &mut slot.state else { continue };
                    if listeners.insert((*task, *epoch)) {
                        running.task.listen(reader);
                    } else if !records.is_empty() {
                        running.task.hear(reader);
                    }
                }
                Ok(!records.is_empty())
            }
            _ => Ok(false),
        }
    }
}
