//! `run --input`: a coordinator and a worker in this process, on an embedded log that is thrown away.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rillway_coordinator::{Coordinator, CoordinatorConfig};
use rillway_engine::Observations;
use rillway_engine::runtime::Figures;
use rillway_log::{EmbeddedLog, Log, TopicSpec};
use rillway_plan::{Layout, TopicRole};
use rillway_proto::access::{Access, Credentials, Token, Tokens};
use rillway_proto::admin::AdminClient;
use rillway_record::{Offset, TopicPartition};
use rillway_worker::{LogSource, Worker, WorkerConfig};

use super::creating_log::CreatingLog;
use super::inputs::{self, Input, Inputs};
use super::progress::Progress;
use super::results;
use crate::cli::admin::submission;
use crate::cli::records::Printer;
use crate::cli::servers::{ANY_LOOPBACK_PORT, Resources, bind};
use crate::cli::signals::StopSignals;
use crate::cli::topologies::{Found, Origin};
use crate::cli::{in_background, progress};

/// The worker cannot be lost without the coordinator, so even a long stall must move nothing.
const LEASE: Duration = Duration::from_secs(600);

/// What the worker may use, and which functions it may call.
type Means<'a> = (&'a Resources, &'a rillway_functions::Settings);

pub async fn run(found: &Found, inputs: Inputs, means: Means<'_>, printer: Printer) -> Result<()> {
    crate::cli::servers::allow_many_files();
    let mut signals = StopSignals::listen()?;
    let folder = tempfile::Builder::new().prefix("rillway-run-").tempdir().context("cannot make a temporary folder")?;
    signals
        .interruptible(async {
            let runtime = Runtime::start(folder.path(), found, inputs.plan.layout(), means).await?;
            let plan = inputs.plan.clone();
            let outcome = runtime.process(inputs).await;
            let Runtime { log, coordinator, .. } = runtime;
            coordinator.shutdown().await;
            let Outcome { loaded, figures, observations } = outcome?;
            in_background(move || results::print_sinks(&*log, &plan, &loaded, printer)).await?;
            results::report_bad_records(&figures);
            results::warn_of(&observations);
            Ok(())
        })
        .await
}

struct Runtime<'a> {
    folder: &'a Path,
    found: &'a Found,
    means: Means<'a>,
    layout: Layout,
    log: Arc<EmbeddedLog>,
    coordinator: Coordinator,
    access: Access,
    client: AdminClient,
}

#[derive(Default)]
struct Outcome {
    loaded: BTreeMap<TopicPartition, Offset>,
    figures: Vec<Figures>,
    observations: Observations,
}

impl<'a> Runtime<'a> {
    /// Submits while the topics are empty, so that a source with `start: latest` reads its file too.
    async fn start(folder: &'a Path, found: &'a Found, layout: &Layout, means: Means<'a>) -> Result<Self> {
        let log = Arc::new(EmbeddedLog::open(folder.join("log"))?);
        for (name, partitions) in &layout.catalog {
            log.create_topic(&TopicSpec { name: name.clone(), partitions: *partitions, settings: Default::default() })?;
        }
        // Other users of this host can reach its ports.
        let tokens = Tokens { admin: vec![Token::random()], read: Vec::new(), cluster: vec![Token::random()] };
        let access = Access::new(Credentials { tokens, tls: None });
        let coordinator = Coordinator::start(CoordinatorConfig {
            listener: bind(ANY_LOOPBACK_PORT)?,
            advertise: None,
            access: access.clone(),
            data_dir: folder.join("coordinator"),
            join: Vec::new(),
            peers: Vec::new(),
            log: log.clone(),
            brokers: None,
            lease: LEASE,
        })
        .await?;
        let client = AdminClient::with([coordinator.address()], access.current().tokens.admin.first(), None)?;
        let submitted = client.submit(&submission(found, Default::default())).await?;
        let layout = client.application(&submitted.application).await?.layout;
        Ok(Self { folder, found, means, layout, log, coordinator, access, client })
    }

    fn progress(&self) -> Progress<'_> {
        Progress { log: &*self.log, layout: &self.layout, client: &self.client }
    }

    /// No worker runs while files load: it would take a half-loaded input for one that is idle.
    async fn process(&self, inputs: Inputs) -> Result<Outcome> {
        let progress = self.progress();
        let mut outcome = Outcome::default();
        self.load(inputs.first).await?;
        // Timestamps put a table first within a task, but not what it sends to other tasks.
        let has_hops = progress.read_topics().any(|topic| !matches!(topic.role, TopicRole::Input { .. }));
        if has_hops && !inputs.rest.is_empty() && !progress.is_quiet()? {
            self.work(progress.until(|| progress.is_quiet()), &mut outcome).await?;
        }
        self.load(inputs.rest).await?;
        outcome.loaded = progress.ends()?;
        for topic in self.layout.topics.iter().filter(|topic| matches!(topic.role, TopicRole::Input { .. })) {
            self.log.close_topic(&topic.name)?;
        }
        let to_the_end = async {
            // Topics that are written and read again end one by one, each after those that feed it.
            for topic in progress.read_topics() {
                if topic.role == TopicRole::Through {
                    for earlier in progress.topics_before(topic) {
                        progress.until(|| progress.has_ended(earlier)).await?;
                    }
                    progress.until(|| progress.is_quiet()).await?;
                    self.log.close_topic(&topic.name)?;
                }
                progress.until(|| progress.has_ended(topic)).await?;
            }
            Ok(())
        };
        self.work(to_the_end, &mut outcome).await?;
        Ok(outcome)
    }

    async fn load(&self, inputs: Vec<Input>) -> Result<()> {
        let log = self.log.clone();
        let loading = in_background(move || inputs::load(&*log, &inputs));
        progress::Progress::during("reading the files", loading).await
    }

    /// Runs a worker for as long as `goal` takes, and adds what it has seen to `outcome`.
    async fn work(&self, goal: impl Future<Output = Result<()>>, outcome: &mut Outcome) -> Result<()> {
        let worker = Worker::start(WorkerConfig {
            coordinators: vec![self.coordinator.address().to_string()],
            data_dir: self.folder.join("worker"),
            listener: bind(ANY_LOOPBACK_PORT)?,
            advertise: None,
            access: self.access.clone(),
            name: Some("run".into()),
            rack: None,
            threads: self.means.0.threads(1),
            memory: self.means.0.memory(1)?,
            topologies: if let Origin::Compiled(held) = &self.found.origin {
                vec![held.as_ref().clone()]
            } else {
                Vec::new()
            },
            functions: self.means.1.clone(),
            log: LogSource::Embedded {
                log: Arc::new(CreatingLog(self.log.clone())),
                key: self.coordinator.embedded_log_key().expect("it is on the embedded log"),
            },
        })
        .await?;
        let reached = tokio::select! {
            reached = goal => reached,
            error = worker.failed() => Err(error.into()),
        };
        outcome.figures.extend(worker.figures());
        worker.observations().iter().for_each(|seen| outcome.observations.merge(seen));
        worker.shutdown().await;
        reached
    }
}
