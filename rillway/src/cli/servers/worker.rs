//! `worker`.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use bytesize::ByteSize;
use clap::Args;
use rillway_worker::{LogSource, Worker, WorkerConfig};
use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate, System};
use tracing::info;

use super::access::{AccessFlags, Server};
use super::folder::DataFolder;
use super::{ANY_LOOPBACK_PORT, DEFAULT_COORDINATOR, KafkaFlags, address};
use crate::cli::function_flags::ServerFunctionFlags;
use crate::cli::registry::RegistryFlags;
use crate::cli::signals::StopSignals;
use crate::cli::topologies::Topologies;

const MOST_DEFAULT_MEMORY: ByteSize = ByteSize::gib(4);
const LEAST_MEMORY: ByteSize = ByteSize::mib(32);

#[derive(Args)]
pub struct WorkerServer {
    /// Any of the cluster's coordinators
    #[arg(long, env = "RILLWAY_COORDINATOR", value_name = "ADDR,...", default_value = DEFAULT_COORDINATOR)]
    #[arg(value_delimiter = ',', value_parser = address)]
    coordinator: Vec<String>,
    /// Where it keeps its stores
    #[arg(long, env = "RILLWAY_DATA_DIR", value_name = "FOLDER")]
    data_dir: PathBuf,
    /// Where it answers store queries, probes and metrics
    #[arg(long, env = "RILLWAY_LISTEN", value_name = "ADDR", default_value = ANY_LOOPBACK_PORT, value_parser = address)]
    listen: String,
    /// The address that coordinators reach it by [default: the one it listens on]
    #[arg(long, env = "RILLWAY_ADVERTISE", value_name = "ADDR", value_parser = address)]
    advertise: Option<String>,
    /// Its name in the cluster [default: the one in its folder, or a new one]
    #[arg(long, env = "RILLWAY_NAME")]
    name: Option<String>,
    /// Its rack or zone; a task's standbys are kept in others
    #[arg(long, env = "RILLWAY_RACK")]
    rack: Option<String>,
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

#[derive(Args)]
pub struct Resources {
    /// Threads that run tasks, per worker [default: the cores]
    #[arg(long, env = "RILLWAY_THREADS", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// The budget for caches, buffers and queues, per worker [default: a quarter of the machine's or container's memory, up to 4GiB]
    #[arg(long, env = "RILLWAY_MEMORY", value_name = "SIZE", value_parser = memory)]
    memory: Option<u64>,
}

impl Resources {
    /// For each of so many workers in this process.
    pub fn threads(&self, workers: usize) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        self.threads.map_or(cores.div_ceil(workers), usize::from)
    }

    /// For each of so many workers in this process.
    pub fn memory(&self, workers: usize) -> Result<u64> {
        let default = || available_memory().map(|available| default_memory(available, workers));
        self.memory.map_or_else(default, Ok).context("cannot tell how much memory there is; pass --memory")
    }
}

/// The machine's memory, or the limit of the process's control group, as a container or a systemd unit sets it.
fn available_memory() -> Result<u64> {
    let (mut system, pid) = (System::new()?, sysinfo::get_current_pid()?);
    system.refresh_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, ProcessRefreshKind::nothing());
    let limits = system.process(pid).and_then(Process::cgroup_limits);
    Ok(limits.map_or(system.total_memory(), |limits| limits.total_memory))
}

/// The rest is left to the page cache, which RocksDB reads through, and to other processes.
fn default_memory(available: u64, workers: usize) -> u64 {
    ((available / 4).min(MOST_DEFAULT_MEMORY.as_u64()) / workers as u64).max(LEAST_MEMORY.as_u64())
}

fn memory(text: &str) -> Result<u64> {
    let size: ByteSize = text.parse().map_err(|_| anyhow!("write a size such as 512MiB or 2GiB"))?;
    ensure!(size >= LEAST_MEMORY, "a worker needs at least {LEAST_MEMORY}");
    Ok(size.as_u64())
}

impl WorkerServer {
    pub async fn serve(self, topologies: &Topologies) -> Result<()> {
        super::allow_many_files();
        let mut signals = StopSignals::listen()?;
        let kafka = self.kafka.config()?;
        self.registry.install()?;
        let functions = self.functions.settings(self.resources.threads(1))?;
        let (listener, access) = self.access.open(Server::Worker, &self.listen)?;
        let address = listener.local_addr()?;
        let mut folder = DataFolder::lock(&self.data_dir, "worker")?;
        let config = WorkerConfig {
            coordinators: self.coordinator,
            data_dir: folder.path().to_owned(),
            listener,
            advertise: self.advertise,
            access,
            name: self.name,
            rack: self.rack,
            threads: self.resources.threads(1),
            memory: self.resources.memory(1)?,
            topologies: topologies.held(),
            functions,
            log: LogSource::Kafka(kafka),
        };
        let worker = signals.interruptible(async { Ok(Worker::start(config).await?) }).await?;
        folder.keep()?;
        info!(worker = %worker.id(), %address, "the worker is ready");

        tokio::select! {
            error = worker.failed() => return Err(error.into()),
            () = signals.next() => {}
        }
        info!("handing the tasks over; a second signal stops at once");
        signals
            .interruptible(async {
                worker.shutdown().await;
                Ok(())
            })
            .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_budget_is_a_bounded_share_of_what_there_is() {
        let mebibytes = |available: u64, workers| default_memory(available << 20, workers) >> 20;
        assert_eq!(
            [mebibytes(2048, 1), mebibytes(2048, 4), mebibytes(100, 1), mebibytes(1 << 20, 1)],
            [512, 128, 32, 4096]
        );
    }
}
