//! `/metrics`, computed at each scrape. Only the leader reports on workers and applications.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use rillway_proto::admin::TaskState;
use rillway_proto::admin::diagnosis::{AppLive, Health};
use rillway_proto::process_metrics;

use super::diagnosis::figures_of_all;
use crate::diagnosis::diagnose;
use crate::node::Node;

/// A name, its help, and how to read it from an application.
type AppGauge = (&'static str, &'static str, fn(&AppLive) -> Option<u64>);

const APP_GAUGES: [AppGauge; 8] = [
    ("rillway_application_tasks", "Its tasks.", |app| Some(app.summary.tasks.into())),
    ("rillway_application_running_tasks", "Its tasks that run.", |app| Some(app.summary.running.into())),
    ("rillway_application_failed_tasks", "Its tasks that have stopped at a record.", |app| {
        Some(app.tasks.iter().filter(|task| task.status.state == TaskState::Failed).count() as u64)
    }),
    ("rillway_application_moving_tasks", "Its tasks with a planned move under way.", |app| {
        Some(app.summary.moving.into())
    }),
    ("rillway_application_lag_offsets", "Input offsets that it has not processed.", |app| app.summary.lag),
    ("rillway_application_restore_lag_offsets", "Changelog offsets to read before all its tasks run.", |app| {
        Some(app.tasks.iter().map(|task| task.status.figures.restore_lag).fold(0, u64::saturating_add))
    }),
    ("rillway_application_standby_lag_offsets", "Changelog offsets that its furthest standby lacks.", |app| {
        app.tasks.iter().flat_map(|task| &task.status.standbys).filter_map(|standby| standby.lag).max()
    }),
    ("rillway_application_event_time_seconds", "The event time of its slowest task, since the epoch.", |app| {
        (app.tasks.iter().filter_map(|task| task.status.figures.event_time).min()? / 1000).try_into().ok()
    }),
];

struct Scrape(Arc<Node>);

pub fn registry(node: Arc<Node>) -> Registry {
    let mut registry = process_metrics::registry();
    registry.register_collector(Box::new(Scrape(node)));
    registry
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let member_list = self.0.raft.member_list();
        let led = self.0.lead(|leader, cluster, now| {
            (cluster.workers.len(), cluster.revoking.len(), figures_of_all(leader, cluster, now))
        });
        let mut gauge = |name: &str, help: &str, value: u64| {
            encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&signed(value))
        };
        gauge("rillway_coordinator_leading", "1 on the leader.", led.is_ok().into())?;
        gauge("rillway_coordinator_voters", "Coordinators with a vote.", member_list.voters().len() as u64)?;
        gauge(
            "rillway_coordinator_raft_last_index",
            "The last entry of this coordinator's Raft log.",
            member_list.last_index,
        )?;
        gauge(
            "rillway_coordinator_raft_trimmed_index",
            "The last entry that a snapshot has replaced.",
            member_list.trimmed_index,
        )?;
        let Ok((workers, revoking, apps)) = led else { return Ok(()) };
        let reachable = member_list.members.values().filter(|entry| entry.voter && entry.reachable).count();
        gauge("rillway_coordinator_reachable_voters", "Voters that answer the leader.", reachable as u64)?;
        gauge("rillway_coordinator_workers", "Registered workers.", workers as u64)?;
        gauge(
            "rillway_coordinator_unfenced_producers",
            "Revoked producers that are yet to be fenced.",
            revoking as u64,
        )?;
        for (name, help, read) in APP_GAUGES {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (app, value) in apps.iter().filter_map(|(app, _)| Some((&app.summary, read(app)?))) {
                // An application's name has no character that needs escaping.
                family.encode_family(&[("application", app.name.as_str())])?.encode_gauge(&signed(value))?;
            }
        }
        let help = "1 for the health that `rillway why` gives it, and 0 for the others.";
        let mut family = encoder.encode_descriptor("rillway_application_health", help, None, MetricType::Gauge)?;
        for diagnosis in apps.iter().map(|(live, spec)| diagnose(live, spec)) {
            for health in [Health::Healthy, Health::Waiting, Health::Degraded, Health::Failing] {
                let labels = [("application", diagnosis.application.clone()), ("health", health.to_string())];
                family.encode_family(&labels)?.encode_gauge(&i64::from(health == diagnosis.health))?;
            }
        }
        Ok(())
    }
}

fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

impl fmt::Debug for Scrape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scrape").field(&self.0.settings.address).finish()
    }
}
