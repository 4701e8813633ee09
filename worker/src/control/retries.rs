//! Backoff for applications whose local database has failed. Each is closed, waits, and is then opened again.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rillway_proto::AppId;
use rillway_proto::cluster::{Phase, TaskReport};
use rillway_state::StateError;

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
/// After this long without a failure, the next backoff is a short one again.
const BACKOFF_RESET: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct DatabaseRetries(BTreeMap<AppId, Retry>);

struct Retry {
    /// The database's error, kept until the application's tasks are back.
    error: Option<StateError>,
    backoff: Duration,
    since: Instant,
}

impl DatabaseRetries {
    pub fn add(&mut self, app: AppId, error: StateError) {
        let last = self.0.get(&app).filter(|last| last.since.elapsed() < last.backoff + BACKOFF_RESET);
        let backoff = last.map_or(FIRST_BACKOFF, |last| LONGEST_BACKOFF.min(last.backoff * 2));
        self.0.insert(app, Retry { error: Some(error), backoff, since: Instant::now() });
    }

    pub fn keep_only(&mut self, apps: &[AppId]) {
        self.0.retain(|app, _| apps.contains(app));
    }

    pub fn is_backing_off(&self, app: AppId) -> bool {
        self.0.get(&app).is_some_and(|retry| retry.since.elapsed() < retry.backoff)
    }

    /// Gives the cause in the reports of tasks that are not back yet.
    pub fn explain(&mut self, reports: &mut [TaskReport], life_of: impl Fn(AppId) -> Option<AppId>) {
        for (app, retry) in &mut self.0 {
            let Some(error) = &retry.error else { continue };
            let (trouble, mut are_back) = (describe(error), true);
            for report in reports.iter_mut().filter(|report| life_of(report.task.app) == Some(*app)) {
                match (report.phase, error) {
                    // It offers to take a task only once its disk has proved to work, so that the
                    // coordinator otherwise tries another worker.
                    (Phase::Standby { warm: false, .. }, StateError::Disk(_)) => report.phase = Phase::Preparing,
                    (Phase::Preparing | Phase::Standby { warm: false, .. } | Phase::Restoring { .. }, _) => {}
                    _ => continue,
                }
                report.trouble.get_or_insert_with(|| trouble.clone());
                are_back = false;
            }
            retry.error.take_if(|_| are_back);
        }
    }
}

pub(super) fn describe(error: &StateError) -> String {
    match error {
        StateError::Damaged(_) => format!("{error}; the local stores are being rebuilt from their changelogs"),
        _ => format!("{error}; the local stores will be opened again"),
    }
}
