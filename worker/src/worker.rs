use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;

use actix::{Arbiter, ArbiterHandle};
use actix_web::dev::ServerHandle;
use rillway_engine::Observations;
use rillway_engine::runtime::Figures;
use rillway_proto::WorkerId;
use rillway_proto::access::Access;
use rillway_proto::allowed;
use rillway_proto::cluster::Registration;
use rillway_proto::release::FormatLevel;
use tokio::sync::{oneshot, watch};
use tracing::Instrument;

use crate::compiled::CompiledTopology;
use crate::control::{Control, Folder, LogSource, Setup, WorkerShared};
use crate::{WorkerError, server};

pub struct WorkerConfig {
    /// The addresses of any of the cluster's coordinators.
    pub coordinators: Vec<String>,
    /// The folder for local state. The caller keeps other processes out of it.
    pub data_dir: PathBuf,
    pub listener: TcpListener,
    pub advertise: Option<String>,
    pub access: Access,
    pub name: Option<String>,
    pub rack: Option<String>,
    pub threads: usize,
    /// The budget in bytes for all caches, buffers and queues.
    pub memory: u64,
    /// The Rust topologies that it can run.
    pub topologies: Vec<CompiledTopology>,
    /// Which of the topologies' own functions it may call.
    pub functions: rillway_functions::Settings,
    pub log: LogSource,
}

/// A running worker. Dropping it stops the worker without a commit.
pub struct Worker {
    id: WorkerId,
    shared: Arc<WorkerShared>,
    server: ServerHandle,
    ended: watch::Receiver<Option<WorkerError>>,
    _threads: Threads,
}

struct Threads(Vec<ArbiterHandle>);

impl Drop for Threads {
    fn drop(&mut self) {
        self.0.iter().for_each(|thread| _ = thread.stop());
    }
}

impl Worker {
    /// Starts a worker, and returns when it is registered. It must be called inside an actix system.
    pub async fn start(config: WorkerConfig) -> Result<Self, WorkerError> {
        let WorkerConfig {
            coordinators,
            data_dir,
            listener,
            advertise,
            access,
            name,
            rack,
            threads,
            memory,
            topologies,
            functions,
            log,
        } = config;
        let folder = Folder(data_dir);
        let id = folder.id(name)?;
        let bound = listener.local_addr().map_err(WorkerError::internal)?;
        if advertise.is_none() && bound.ip().is_unspecified() {
            let message = format!("others cannot reach a worker at {bound}; give its address with --advertise");
            return Err(WorkerError::Invalid(message));
        }
        let address = advertise.unwrap_or_else(|| bound.to_string());
        access.check_certificate(&address).map_err(|error| WorkerError::Invalid(error.to_string()))?;
        let registration = Registration {
            worker: id.clone(),
            address: address.clone(),
            threads: threads.try_into().unwrap_or(u32::MAX),
            rack,
            holds: topologies
                .iter()
                .map(CompiledTopology::name)
                .chain([FormatLevel::CURRENT.as_held()])
                .chain(allowed::as_held(&functions.allowed()))
                .collect(),
            embedded_log_key: if let LogSource::Embedded { key, .. } = &log { Some(*key) } else { None },
        };
        let all_threads = Threads((0..=threads).map(|_| Arbiter::new().handle()).collect());
        let (control_thread, task_threads) = all_threads.0.split_first().expect("there is at least one");
        let shared = Arc::<WorkerShared>::default();
        shared.metrics.threads.set(threads as i64);
        shared.metrics.memory_budget.set(memory.try_into().unwrap_or(i64::MAX));
        let setup = Setup {
            coordinators,
            peer: access.peer(),
            registration,
            folder,
            log,
            memory,
            threads: task_threads.into(),
            topologies: topologies.clone(),
            functions,
            shared: shared.clone(),
        };
        let ((joined, has_joined), (ending, ended)) = (oneshot::channel(), watch::channel(None));
        let span = tracing::error_span!("worker", worker = %id);
        control_thread.spawn_fn(move || {
            let run = async move {
                match Control::join(setup).await {
                    Ok(control) if joined.send(()).is_ok() => ending.send_replace(control.run().await.err()),
                    other => ending.send_replace(other.err()),
                };
            };
            actix::spawn(run.instrument(span));
        });
        if has_joined.await.is_err() {
            return Err(failure(ended).await);
        }
        let server =
            server::start(listener, address, access, shared.clone(), topologies).map_err(WorkerError::internal)?;
        Ok(Self { id, shared, server, ended, _threads: all_threads })
    }

    pub fn id(&self) -> &WorkerId {
        &self.id
    }

    /// The counts of each task that has run here, as of its last commit, and of each application's global tables.
    pub fn figures(&self) -> Vec<Figures> {
        let mut figures = Vec::new();
        for app in self.shared.applications.lock().values() {
            figures.extend(app.figures.lock().values().cloned().chain([app.globals.figures.lock().clone()]));
        }
        figures
    }

    /// What the field and join watches of each application that runs here have seen.
    pub fn observations(&self) -> Vec<Observations> {
        self.shared.applications.lock().values().map(|app| app.program.observations()).collect()
    }

    /// Returns only if the worker cannot go on.
    pub async fn failed(&self) -> WorkerError {
        failure(self.ended.clone()).await
    }

    /// Hands the tasks over, commits those that nobody takes in time, and leaves the cluster.
    pub async fn shutdown(mut self) {
        self.shared.leave();
        while self.ended.changed().await.is_ok() {}
        self.server.stop(false).await;
    }
}

async fn failure(mut ended: watch::Receiver<Option<WorkerError>>) -> WorkerError {
    let error = ended.wait_for(Option::is_some).await.ok().and_then(|error| error.clone());
    error.unwrap_or_else(|| WorkerError::internal("its control thread has stopped"))
}
