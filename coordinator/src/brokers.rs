//! Notices when no broker answers. Tasks do so too, but only while there are any.

use std::time::Duration;

use tokio::time::sleep;

use crate::node::{Node, log_failure};

const PAUSE: Duration = Duration::from_secs(1);

pub async fn keep_watching(node: &Node) {
    let Some(brokers) = &node.settings.brokers else { return };
    loop {
        let outcome = node.on_log(|log| log.reach().map_err(log_failure)).await;
        let outage =
            outcome.err().map(|error| format!("Kafka at `{brokers}` does not answer the coordinator: {error}."));
        node.inform(|leader, _| leader.outage = outage);
        sleep(PAUSE).await;
    }
}
