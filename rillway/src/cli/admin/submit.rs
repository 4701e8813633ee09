//! `submit`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::Args;
use rillway_proto::admin::{AdminClient, AppState, Submission, TopologySource};
use rillway_record::time::{format_duration, parse_duration};

use super::Cluster;
use crate::cli::output::{self, counted};
use crate::cli::topologies::{Found, Topologies};

const POLL_PAUSE: Duration = Duration::from_millis(50);
const PROGRESS_PAUSE: Duration = Duration::from_secs(2);
/// How long it may have no worker, or be in trouble, before that is the answer.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Args)]
pub struct Submit {
    /// The topology file
    file: PathBuf,
    /// Go on from the offsets and internal topics that an earlier application of this name left
    #[arg(long)]
    adopt: bool,
    /// Return once it is recorded, before its tasks run
    #[arg(long)]
    no_wait: bool,
    /// How long to wait for its tasks
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_duration)]
    timeout: Duration,
}

impl Submit {
    pub async fn execute(self, cluster: &Cluster, topologies: &Topologies) -> Result<()> {
        let found = topologies.find(&self.file)?;
        let client = cluster.client()?;
        let submitted = client.submit(&submission(&found, &client, self.adopt).await?).await?;
        for topic in &submitted.created_topics {
            output::note(format_args!("created the topic {topic}"));
        }
        if !self.no_wait {
            wait_until_running(&client, &submitted.application, self.timeout).await?;
        }
        cluster.show(submitted, |submitted| {
            let state = match (submitted.created, self.no_wait) {
                (false, _) => "is unchanged",
                (true, true) => "is submitted",
                (true, false) => "is running",
            };
            output::line(format_args!("{} {state}, with {}", submitted.application, counted(submitted.tasks, "task")))
        })
    }
}

/// A coordinator plans a file itself. Code is planned here, where it is.
pub async fn submission(found: &Found, client: &AdminClient, adopt: bool) -> Result<Submission> {
    let topology = match &found.file {
        Some(file) => TopologySource::Yaml { text: file.text.clone(), file_name: file.name.clone() },
        None => TopologySource::Rust {
            version: found.topology.version().expect("a compiled topology has a version").to_owned(),
            layout: Box::new(found.topology.plan(&client.topics().await?)?.layout().clone()),
        },
    };
    Ok(Submission { topology, adopt })
}

async fn wait_until_running(client: &AdminClient, name: &str, timeout: Duration) -> Result<()> {
    let started = Instant::now();
    let (mut last_well, mut last_shown) = (started, started);
    loop {
        let summary = client.application(name).await?.summary;
        let reason = summary.trouble.map_or_else(String::new, |trouble| format!(": {trouble}"));
        let progress = format!("{} of {} tasks run{reason}", summary.running, summary.tasks);
        match summary.state {
            AppState::Running => return Ok(()),
            AppState::Starting => last_well = Instant::now(),
            AppState::Failed => bail!("`{name}` is submitted, but a task has failed{reason}"),
            AppState::Deleting => bail!("`{name}` is being deleted"),
            AppState::Waiting | AppState::Troubled => {}
        }
        if last_well.elapsed() >= PATIENCE || started.elapsed() >= timeout {
            let waited = format_duration(Duration::from_secs(started.elapsed().as_secs()));
            bail!("`{name}` is submitted and keeps trying, but after {waited} only {progress}");
        }
        if last_shown.elapsed() >= PROGRESS_PAUSE {
            last_shown = Instant::now();
            output::note(progress);
        }
        tokio::time::sleep(POLL_PAUSE).await;
    }
}
