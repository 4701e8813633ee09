//! `dev`: a coordinator and its workers in one process.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use futures_util::future::{join_all, select_all};
use rillway_coordinator::{Coordinator, CoordinatorConfig};
use rillway_log::{EmbeddedLog, KafkaConfig, Log};
use rillway_proto::access::Access;
use rillway_record::time;
use rillway_worker::{LogSource, Worker, WorkerConfig};
use tracing::{info, warn};

use super::access::{AccessFlags, Server};
use super::coordinator::lease;
use super::folder::DataFolder;
use super::{ANY_LOOPBACK_PORT, DEFAULT_COORDINATOR, KafkaFlags, Resources, address, bind, connect};
use crate::cli::function_flags::ServerFunctionFlags;
use crate::cli::in_background;
use crate::cli::registry::RegistryFlags;
use crate::cli::signals::StopSignals;
use crate::cli::topologies::Topologies;

/// Between passes of the embedded log's retention and compaction.
const CLEANING_PAUSE: Duration = Duration::from_secs(60);

#[derive(Args)]
pub struct Dev {
    /// Where it keeps topics, stores and the cluster's state
    #[arg(long, env = "RILLWAY_DATA_DIR", value_name = "FOLDER", default_value = "rillway-data")]
    data_dir: PathBuf,
    /// Where it answers commands, probes and metrics
    #[arg(long, env = "RILLWAY_LISTEN", value_name = "ADDR", default_value = DEFAULT_COORDINATOR, value_parser = address)]
    listen: String,
    /// How many workers it runs
    #[arg(long, env = "RILLWAY_WORKERS", value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=32))]
    workers: u8,
    /// Kafka's bootstrap addresses [default: the embedded log]
    #[arg(long, env = "RILLWAY_BROKERS", value_name = "ADDR,...")]
    brokers: Option<String>,
    /// How long a worker may be silent before it loses its tasks
    #[arg(long, env = "RILLWAY_LEASE", value_name = "DURATION", default_value = "3s", value_parser = lease)]
    lease: Duration,
    #[command(flatten)]
    resources: Resources,
    #[command(flatten)]
    kafka: KafkaFlags,
    #[command(flatten)]
    access: AccessFlags,
    #[command(flatten)]
    registry: RegistryFlags,
    #[command(flatten)]
    functions: ServerFunctionFlags,
}

impl Dev {
    pub async fn serve(self, topologies: &Topologies) -> Result<()> {
        super::allow_many_files();
        let mut signals = StopSignals::listen()?;
        let kafka = self.kafka.config()?;
        self.registry.install()?;
        let (listener, access) = self.access.open(Server::Dev, &self.listen)?;
        let command = if self.brokers.is_some() { "dev --brokers" } else { "dev" };
        let mut folder = DataFolder::lock(&self.data_dir, command)?;
        let start = self.start(listener, &access, folder.path(), &kafka, topologies);
        let (coordinator, workers) = signals.interruptible(start).await?;
        folder.keep()?;
        info!(address = %coordinator.address(), "the cluster is ready");

        tokio::select! {
            (error, ..) = select_all(workers.iter().map(|worker| Box::pin(worker.failed()))) => return Err(error.into()),
            error = coordinator.failure() => return Err(error.into()),
            () = signals.next() => {}
        }
        info!("committing and stopping; a second signal stops at once");
        signals
            .interruptible(async {
                join_all(workers.into_iter().map(Worker::shutdown)).await;
                coordinator.shutdown().await;
                Ok(())
            })
            .await
    }

    async fn start(
        &self,
        listener: TcpListener,
        access: &Access,
        folder: &Path,
        kafka: &KafkaConfig,
        topologies: &Topologies,
    ) -> Result<(Coordinator, Vec<Worker>)> {
        let functions = self.functions.settings(self.resources.threads(self.workers.into()))?;
        let log: Arc<dyn Log> = match &self.brokers {
            Some(brokers) => connect(brokers, kafka).await?,
            None => {
                let log = Arc::new(EmbeddedLog::open(folder.join("log"))?);
                actix::spawn(keep_clean(log.clone()));
                log
            }
        };
        let coordinator = Coordinator::start(CoordinatorConfig {
            listener,
            advertise: None,
            access: access.clone(),
            data_dir: folder.join("coordinator"),
            join: Vec::new(),
            peers: Vec::new(),
            log: log.clone(),
            brokers: self.brokers.clone(),
            lease: self.lease,
        })
        .await?;
        let mut workers = Vec::new();
        for number in 1..=self.workers {
            let name = format!("worker-{number}");
            let config = WorkerConfig {
                coordinators: vec![coordinator.address().to_string()],
                data_dir: folder.join(&name),
                listener: bind(ANY_LOOPBACK_PORT)?,
                advertise: None,
                access: access.clone(),
                name: Some(name),
                rack: None,
                threads: self.resources.threads(self.workers.into()),
                memory: self.resources.memory(self.workers.into())?,
                topologies: topologies.held(),
                functions: functions.clone(),
                log: match coordinator.embedded_log_key() {
                    Some(key) => LogSource::Embedded { log: log.clone(), key },
                    None => LogSource::Kafka(kafka.clone()),
                },
            };
            workers.push(Worker::start(config).await?);
        }
        Ok((coordinator, workers))
    }
}

async fn keep_clean(log: Arc<EmbeddedLog>) {
    loop {
        tokio::time::sleep(CLEANING_PAUSE).await;
        let log = log.clone();
        if let Err(error) = in_background(move || Ok(log.clean(time::now())?)).await {
            warn!(%error, "the embedded log could not be cleaned");
        }
    }
}
