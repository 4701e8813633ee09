//! The coordinator: Raft, assignment, fencing and the admin API.
//!
//! `cluster` is the replicated state, `leader` decides how it changes, and `assignor` decides who runs what. All three
//! are pure: time and events in, effects out. The `driver` carries the effects out, through `raft` and the log.
//! `server` answers users and workers, `submit` admits versions, and `switch` prepares the log for them.
//!
//! This crate never knows how an operator works, and runs no task.

mod admin_producer;
pub mod assignor;
mod brokers;
mod cluster;
mod diagnosis;
mod driver;
mod error;
#[cfg(test)]
mod fixtures;
mod format_level;
mod inputs;
mod internal_topics;
mod leader;
mod maintenance;
mod members;
mod node;
mod offsets;
mod planning;
mod raft;
mod redrive;
mod refill;
mod releases;
mod server;
#[cfg(test)]
mod simulator;
mod submit;
mod switch;
mod topic_ids;

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use actix_web::dev::ServerHandle;
pub use error::CoordinatorError;
use node::Node;
use rillway_log::Log;
use rillway_proto::access::Access;
use tokio::runtime::Runtime;
use uuid::Uuid;

/// How long stopping waits for calls to the log that are under way.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);

pub struct CoordinatorConfig {
    pub listener: TcpListener,
    /// The `HOST:PORT` by which others reach it, if that is not the listener's address.
    pub advertise: Option<String>,
    pub access: Access,
    pub data_dir: PathBuf,
    /// Coordinators of the cluster to join. With none, an empty data folder founds a cluster.
    pub join: Vec<String>,
    /// In place of `join`: all the coordinators, this one included, in the same order on each. The first founds the
    /// cluster, unless one of the others is in a cluster already.
    pub peers: Vec<String>,
    pub log: Arc<dyn Log>,
    /// The brokers that workers are told to connect to, or `None` on the embedded log.
    pub brokers: Option<String>,
    /// How long a worker may stay silent before it loses its tasks; from 100 ms to 10 minutes.
    pub lease: Duration,
}

/// A running coordinator. Dropping it stops it, as a crash would.
pub struct Coordinator {
    node: Arc<Node>,
    server: ServerHandle,
    /// Raft has threads of its own, so that nothing else in the process can delay it.
    runtime: Option<Runtime>,
}

impl Coordinator {
    /// Starts a coordinator. Call it inside an actix `System`. A lone coordinator leads by the time this returns, and
    /// one that joins for the first time is a voter.
    pub async fn start(config: CoordinatorConfig) -> Result<Self, CoordinatorError> {
        let settings = node::Settings::check(&config)?;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .thread_name("coordinator")
            .enable_all()
            .build()
            .map_err(CoordinatorError::internal)?;
        let opened = runtime.spawn(Node::open(settings, config.log)).await.map_err(CoordinatorError::internal);
        let serving = opened.flatten().and_then(|node| Ok((server::start(config.listener, node.clone())?, node)));
        let (server, node) = match serving {
            Ok(serving) => serving,
            Err(error) => {
                runtime.shutdown_background();
                return Err(error);
            }
        };
        runtime.spawn(driver::follow_leadership(node.clone()));
        let entered = runtime.spawn(members::enter(node.clone(), config.peers));
        let coordinator = Self { node, server, runtime: Some(runtime) };
        match entered.await.map_err(CoordinatorError::internal).flatten() {
            Ok(()) => Ok(coordinator),
            Err(error) => {
                coordinator.shutdown().await;
                Err(error)
            }
        }
    }

    /// The `HOST:PORT` by which others reach it.
    pub fn address(&self) -> &str {
        &self.node.settings.address
    }

    /// The key with which a worker in this process registers, or `None` on Kafka.
    pub fn embedded_log_key(&self) -> Option<Uuid> {
        self.node.embedded_log_key
    }

    /// Resolves only if the coordinator can no longer work, as when its disk fails.
    pub async fn failure(&self) -> CoordinatorError {
        CoordinatorError::Stopped(self.node.raft.failure().await)
    }

    /// Stops, and returns when the data folder and the log are let go. Workers keep running their tasks.
    pub async fn shutdown(self) {
        self.node.end_term();
        self.node.raft.shutdown().await;
        self.server.stop(false).await;
    }
}

impl Drop for Coordinator {
    fn drop(&mut self) {
        self.node.end_term();
        // The call sends the command; its future only waits for the result.
        drop(self.server.stop(false));
        self.node.release_log();
        if let Some(runtime) = self.runtime.take() {
            // Tokio refuses to wait for a runtime on a thread of another.
            _ = std::thread::spawn(|| runtime.shutdown_timeout(STOP_TIMEOUT)).join();
        }
        self.node.raft.close_storage();
    }
}
