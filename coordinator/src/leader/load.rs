//! Measures how busy tasks are, slowly enough that noise moves nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use rillway_proto::Epoch;
use rillway_proto::cluster::Phase;

use super::Leader;
use crate::cluster::{Change, Cluster, Millis};

/// The length of one measurement, in leases.
const WINDOW: Millis = 10;
/// A whole thread, in the tenths that loads are counted in.
const FULL: f64 = 10.0;
/// How far the measured load must be from the recorded one to replace it.
const HYSTERESIS: f64 = 1.5;

#[derive(Clone, Copy)]
pub(super) struct Meter {
    epoch: Epoch,
    since: Millis,
    busy: Duration,
    smoothed: f64,
}

impl Leader {
    pub(super) fn weigh(&mut self, cluster: &Cluster, now: Millis, changes: &mut Vec<Change>) {
        let mut meters = BTreeMap::new();
        // A shadow takes whatever time is spare, which must not push the running version's tasks elsewhere.
        for (id, task) in cluster.applications().flat_map(|app| cluster.tasks_of(app.spec.id)) {
            let Some((epoch, producer)) = task.grant() else { continue };
            let report = self.task_report(producer.incarnation, *id);
            let Some(report) = report.filter(|report| report.phase == Phase::Running { epoch }) else { continue };
            let (busy, recorded) = (Duration::from_millis(report.figures.busy_ms), f64::from(task.load));
            let earlier = self.meters.get(id).copied().filter(|meter| meter.epoch == epoch);
            let mut meter = earlier.unwrap_or(Meter { epoch, since: now, busy, smoothed: recorded });
            if now - meter.since >= WINDOW * self.lease {
                let share = busy.saturating_sub(meter.busy).as_millis() as f64 / (now - meter.since) as f64;
                meter = Meter { epoch, since: now, busy, smoothed: meter.smoothed.midpoint(FULL * share.min(1.0)) };
                if (meter.smoothed - recorded).abs() >= HYSTERESIS {
                    changes.push(Change::Weigh { task: *id, load: meter.smoothed.round() as u8 });
                }
            }
            meters.insert(*id, meter);
        }
        self.meters = meters;
    }
}
