//! `coordinator`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use rillway_coordinator::{Coordinator, CoordinatorConfig};
use rillway_record::time::parse_duration;
use tracing::info;

use super::access::{AccessFlags, Server};
use super::folder::DataFolder;
use super::{DEFAULT_COORDINATOR, KafkaFlags, address, connect};
use crate::cli::registry::RegistryFlags;
use crate::cli::signals::StopSignals;

#[derive(Args)]
pub struct CoordinatorServer {
    /// Kafka's bootstrap addresses
    #[arg(long, env = "RILLWAY_BROKERS", value_name = "ADDR,...")]
    brokers: String,
    /// Where it keeps the cluster's state
    #[arg(long, env = "RILLWAY_DATA_DIR", value_name = "FOLDER")]
    data_dir: PathBuf,
    /// Where it answers workers, commands, probes and metrics
    #[arg(long, env = "RILLWAY_LISTEN", value_name = "ADDR", default_value = DEFAULT_COORDINATOR, value_parser = address)]
    listen: String,
    /// The address that others reach it by [default: the one it listens on]
    #[arg(long, env = "RILLWAY_ADVERTISE", value_name = "ADDR", value_parser = address)]
    advertise: Option<String>,
    /// Coordinators of the cluster to join. Without it or --peers, the first start founds a cluster
    #[arg(long, env = "RILLWAY_JOIN", value_name = "ADDR,...", value_delimiter = ',', value_parser = address)]
    join: Vec<String>,
    /// All the coordinators' advertised addresses, the same on each. They may then start in any order, and form one cluster
    #[arg(long, env = "RILLWAY_PEERS", value_name = "ADDR,...", value_delimiter = ',', value_parser = address)]
    #[arg(conflicts_with = "join")]
    peers: Vec<String>,
    /// How long a worker may be silent before it loses its tasks
    #[arg(long, env = "RILLWAY_LEASE", value_name = "DURATION", default_value = "3s", value_parser = lease)]
    lease: Duration,
    #[command(flatten)]
    kafka: KafkaFlags,
    #[command(flatten)]
    access: AccessFlags,
    #[command(flatten)]
    registry: RegistryFlags,
}

pub(super) fn lease(text: &str) -> Result<Duration> {
    let lease = parse_duration(text)?;
    ensure!((Duration::from_millis(500)..=Duration::from_secs(600)).contains(&lease), "a lease is from 500ms to 10m");
    Ok(lease)
}

impl CoordinatorServer {
    pub async fn serve(self) -> Result<()> {
        super::allow_many_files();
        let mut signals = StopSignals::listen()?;
        let kafka = self.kafka.config()?;
        self.registry.install()?;
        let (listener, access) = self.access.open(Server::Coordinator, &self.listen)?;
        let mut folder = DataFolder::lock(&self.data_dir, "coordinator")?;
        let start = async {
            let config = CoordinatorConfig {
                listener,
                advertise: self.advertise,
                access,
                data_dir: folder.path().to_owned(),
                join: self.join,
                peers: self.peers,
                log: connect(&self.brokers, &kafka).await?,
                brokers: Some(self.brokers),
                lease: self.lease,
            };
            Ok(Coordinator::start(config).await?)
        };
        let coordinator = signals.interruptible(start).await?;
        folder.keep()?;
        info!(address = %coordinator.address(), "the coordinator is ready");

        tokio::select! {
            error = coordinator.failure() => return Err(error.into()),
            () = signals.next() => {}
        }
        info!("stopping");
        signals
            .interruptible(async {
                coordinator.shutdown().await;
                Ok(())
            })
            .await
    }
}
