//! `submit`, and what the other commands that start a version share with it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::Args;
use rillway_proto::admin::{AdminClient, AppState, AppStatus, Consent, Submission, Submitted, TopologySource};
use rillway_record::time::{format_duration, parse_duration};

use super::Cluster;
use crate::cli::output::{self, counted};
use crate::cli::parameter_flags::ParameterFlags;
use crate::cli::progress::Progress;
use crate::cli::topologies::{Found, Origin, Topologies, TopologyFile, print_notes};

const POLL_PAUSE: Duration = Duration::from_millis(50);
/// Between notes where no progress line is shown.
const NOTE_PAUSE: Duration = Duration::from_secs(2);
/// How long it may have no worker, or be in trouble, before that is the answer.
const TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Args)]
pub struct Submit {
    /// The topology file
    file: PathBuf,
    #[command(flatten)]
    parameters: ParameterFlags,
    /// Go on from the offsets and internal topics that a lost cluster's application of this name left
    #[arg(long)]
    adopt: bool,
    /// Start a new application's streams where this consumer group stopped
    #[arg(long, value_name = "GROUP", conflicts_with = "adopt")]
    from_group: Option<String>,
    #[command(flatten)]
    consent: ConsentFlags,
    #[command(flatten)]
    waiting: Waiting,
}

#[derive(Args, Clone)]
pub struct ConsentFlags {
    /// A store whose contents may be lost
    #[arg(long, value_name = "STORE", value_delimiter = ',')]
    discard: Vec<String>,
    /// A store whose rows are right although its key, accumulator or input is written differently
    #[arg(long, value_name = "STORE", value_delimiter = ',')]
    keep: Vec<String>,
    /// Leave what is in repartition topics to the new version, if the old one cannot process it
    #[arg(long)]
    no_drain: bool,
    /// An output topic that holds a table, and that another application may write to as well
    #[arg(long, value_name = "TOPIC", value_delimiter = ',')]
    share_output: Vec<String>,
    /// Compute every store from the input's start beside the running version, and then swap
    #[arg(long, conflicts_with_all = ["discard", "keep", "no_drain"])]
    rebuild: bool,
    /// With --rebuild, go ahead although the inputs no longer have all that the stores have counted
    #[arg(long, requires = "rebuild")]
    partial_history: bool,
}

impl From<ConsentFlags> for Consent {
    fn from(ConsentFlags { discard, keep, no_drain, share_output, rebuild, partial_history }: ConsentFlags) -> Self {
        Self { discard, keep, no_drain, share_output, rebuild, partial_history }
    }
}

#[derive(Args)]
pub struct Waiting {
    /// Return once it is recorded, before its tasks run
    #[arg(long)]
    no_wait: bool,
    /// How long to wait for its tasks
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_duration)]
    timeout: Duration,
}

impl Submit {
    pub async fn execute(self, cluster: &Cluster, topologies: &Topologies) -> Result<()> {
        let (found, client) = (topologies.find(&self.file, &self.parameters.values()?)?, cluster.client()?);
        let notes = found.topology.review()?;
        let plain = submission(&found, self.consent.into());
        let submission = Submission { adopt: self.adopt, from_group: self.from_group, ..plain };
        let submitted = Progress::during("submitting", client.submit(&submission)).await?;
        print_notes(&notes);
        self.waiting.wait_and_report(cluster, &client, submitted).await
    }
}

pub fn submission(found: &Found, consent: Consent) -> Submission {
    let topology = match &found.origin {
        Origin::File(TopologyFile { name, text, files }) => {
            TopologySource::Yaml { text: text.clone(), file_name: name.clone(), files: files.clone() }
        }
        Origin::Compiled(held) => {
            TopologySource::Rust { version: held.version.clone(), plan: held.plan.clone().into() }
        }
    };
    Submission { consent, ..Submission::of(topology) }
}

impl Waiting {
    pub async fn wait_and_report(&self, cluster: &Cluster, client: &AdminClient, submitted: Submitted) -> Result<()> {
        submitted.created_topics.iter().for_each(|topic| output::note(format_args!("created the topic {topic}")));
        submitted.cautions.iter().for_each(|caution| output::note(format_args!("note: {caution}")));
        let state =
            if self.no_wait { "submitted".into() } else { self.until_it_runs(client, &submitted).await?.to_string() };
        cluster.show(submitted, |Submitted { application, created, version, tasks, .. }| {
            let state = if created { &state } else { "unchanged" };
            output::line(format_args!(
                "{application} is {state}, at version {version}, with {}",
                counted(tasks, "task")
            ))
        })
    }

    async fn until_it_runs(&self, client: &AdminClient, submitted: &Submitted) -> Result<AppState> {
        let (name, mut started, line) = (&submitted.application, Instant::now(), Progress::spinner("starting"));
        let (mut last_well, mut last_noted, mut filled) = (started, started, 0);
        loop {
            let AppStatus { summary, rollout, abandoned, versions, .. } = client.application(name).await?;
            let reason = |trouble: Option<String>| trouble.map_or_else(String::new, |trouble| format!(": {trouble}"));
            let progress = match rollout.filter(|rollout| rollout.id == submitted.id) {
                Some(rollout) => {
                    // A rebuild takes as long as its input needs, so only the time without progress counts.
                    let done = rollout.progress.map_or(filled, |progress| progress.done);
                    if std::mem::replace(&mut filled, done) < done {
                        (started, last_well) = (Instant::now(), Instant::now());
                    }
                    if !rollout.stage.fills_stores() || rollout.waits_for.is_none() {
                        last_well = Instant::now();
                    }
                    format!("its rollout is {rollout}")
                }
                None if summary.id != submitted.id
                    && (summary.version <= submitted.version
                        || versions.iter().all(|it| it.version != submitted.version)) =>
                {
                    bail!("version {} of `{name}` has not taken over{}", submitted.version, reason(abandoned))
                }
                None => {
                    match (summary.state, &summary.trouble) {
                        (AppState::Running | AppState::Paused, None) => return Ok(summary.state),
                        (AppState::Starting | AppState::Upgrading, _) => last_well = Instant::now(),
                        (AppState::Failed, _) => {
                            bail!("`{name}` is submitted, but a task has failed{}", reason(summary.trouble))
                        }
                        (AppState::Paused, _) => bail!("`{name}` takes no input{}", reason(summary.trouble)),
                        (AppState::Deleting, _) => bail!("`{name}` is being deleted"),
                        _ => {}
                    }
                    line.advance(summary.running.into(), summary.tasks.into());
                    format!("{} of {} tasks run{}", summary.running, summary.tasks, reason(summary.trouble))
                }
            };
            if last_well.elapsed() >= TIMEOUT || started.elapsed() >= self.timeout {
                let waited = format_duration(Duration::from_secs(started.elapsed().as_secs()));
                bail!("`{name}` is submitted and keeps trying, but after {waited} {progress}");
            }
            line.say(&progress);
            if !line.is_shown() && last_noted.elapsed() >= NOTE_PAUSE {
                last_noted = Instant::now();
                output::note(progress);
            }
            tokio::time::sleep(POLL_PAUSE).await;
        }
    }
}
