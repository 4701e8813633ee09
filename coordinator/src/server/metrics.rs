//! `/metrics`, computed at each scrape. Only the leader reports on workers and applications.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use rillway_proto::admin::{AppState, AppSummary};

use crate::node::Node;

/// A name, its help, and how to read it from an application.
type AppGauge = (&'static str, &'static str, fn(&AppSummary) -> Option<u64>);

const APP_GAUGES: [AppGauge; 5] = [
    ("rillway_application_tasks", "Its tasks.", |app| Some(app.tasks.into())),
    ("rillway_application_running_tasks", "Its tasks that run.", |app| Some(app.running.into())),
    ("rillway_application_moving_tasks", "Its tasks with a planned move under way.", |app| Some(app.moving.into())),
    ("rillway_application_lag", "Input offsets that it has not processed.", |app| app.lag),
    ("rillway_application_healthy", "1 while every task runs without trouble.", |app| {
        Some((app.state == AppState::Running).into())
    }),
];

struct Scrape(Arc<Node>);

pub fn registry(node: Arc<Node>) -> Registry {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(Scrape(node)));
    registry
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let roster = self.0.raft.roster();
        let led = self
            .0
            .lead(|leader, cluster, _| (cluster.workers.len(), cluster.revoking.len(), leader.app_summaries(cluster)));
        let mut gauge = |name: &str, help: &str, value: u64| {
            encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&signed(value))
        };
        gauge("rillway_coordinator_leading", "1 on the leader.", led.is_ok().into())?;
        gauge("rillway_coordinator_voters", "Coordinators with a vote.", roster.voters().len() as u64)?;
        gauge("rillway_raft_last_index", "The last entry of this coordinator's Raft log.", roster.last_index)?;
        gauge("rillway_raft_trimmed_index", "The last entry that a snapshot has replaced.", roster.trimmed_index)?;
        let Ok((workers, revoking, apps)) = led else { return Ok(()) };
        let reachable = roster.seats.values().filter(|seat| seat.voter && seat.reachable).count();
        gauge("rillway_coordinator_reachable_voters", "Voters that answer the leader.", reachable as u64)?;
        gauge("rillway_workers", "Registered workers.", workers as u64)?;
        gauge("rillway_unfenced_producers", "Revoked producers that are yet to be fenced.", revoking as u64)?;
        for (name, help, read) in APP_GAUGES {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (app, value) in apps.iter().filter_map(|app| Some((app, read(app)?))) {
                // An application's name has no character that needs escaping.
                family.encode_family(&[("application", app.name.as_str())])?.encode_gauge(&signed(value))?;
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
