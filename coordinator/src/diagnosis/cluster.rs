//! What is wrong with the cluster itself, whether or not an application suffers from it yet.

use rillway_proto::admin::diagnosis::{Concern, Health};

use crate::cluster::{Cluster, Duty, MISSED_FOR, Millis};

/// `outage` says why Kafka is out of reach, if it is.
pub fn concerns(cluster: &Cluster, outage: Option<&str>, now: Millis) -> Vec<Concern> {
    let mut concerns = Vec::from_iter(outage.map(|message| (Health::Failing, message.to_owned())));
    let (present, missed) = (cluster.workers.len(), cluster.missed_workers(now));
    if missed > 0 {
        let (was, has) = if missed == 1 { ("was", "has") } else { ("were", "have") };
        let (all, minutes) = (super::words::counted((present + missed) as u64, "worker"), MISSED_FOR / 60_000);
        let message = format!("{missed} of {all} {was} lost in the last {minutes} minutes, and {has} not come back.");
        concerns.push((Health::Degraded, message));
    }
    if present == 0 {
        concerns.push((Health::Waiting, "There is no worker.".into()));
    } else if cluster.workers.values().all(|worker| worker.duty != Duty::Serving) {
        let message = "No worker takes tasks, as each is drained or leaving. Start one, or restart a drained one.";
        concerns.push((Health::Degraded, message.into()));
    }
    concerns.into_iter().map(|(health, message)| Concern { health, message }).collect()
}
