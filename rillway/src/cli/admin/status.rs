//! `list` and `status`.

use std::cmp::Reverse;
use std::io::{IsTerminal, stdout};
use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;
use clap::Args;
use rillway_proto::admin::diagnosis::{AppLive, ClusterLive, Diagnosis, Health, Rates, TaskLive};
use rillway_proto::admin::{AdminClient, AppSummary, ClusterStatus, StandbyStatus, TaskState, WorkerStatus};
use rillway_record::time::{self, format_timestamp};
use serde_json::Value;

use super::Cluster;
use super::cluster::print_members;
use super::why::print_diagnosis;
use crate::cli::escape::printable;
use crate::cli::output::{self, counted, or_dash, spelling};

const REFRESH: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";
/// More would push the verdict off the screen.
const WATCHED_TASKS: usize = 12;

#[derive(Args)]
pub struct Status {
    /// An application [default: the whole cluster]
    #[arg(value_name = "APP")]
    application: Option<String>,
    /// Show it again every second; with --json, one object on each line
    #[arg(long, short)]
    watch: bool,
}

enum View {
    Json(Value),
    Cluster(ClusterStatus, ClusterLive),
    Application(Box<AppLive>, Diagnosis),
}

impl Status {
    pub async fn execute(self, cluster: &Cluster) -> Result<()> {
        let client = cluster.client()?;
        let mut view = Ok(self.look(&client, cluster.json).await?);
        loop {
            if self.watch && !cluster.json {
                let clear = if stdout().is_terminal() { CLEAR_SCREEN } else { "" };
                output::line(format_args!("{clear}{}\n", format_timestamp(time::now() / 1000 * 1000)))?;
            }
            match view {
                Ok(View::Json(status)) if self.watch => output::line(status)?,
                Ok(View::Json(status)) => output::json(&status)?,
                Ok(View::Cluster(status, live)) => print_cluster(&status, &live)?,
                Ok(View::Application(live, diagnosis)) => print_application(&live, &diagnosis, self.watch)?,
                // Whoever watches a failover wants to see its end too.
                Err(error) => output::note(format_args!("{error:#}; trying again")),
            }
            if !self.watch {
                return Ok(());
            }
            tokio::time::sleep(REFRESH).await;
            view = self.look(&client, cluster.json).await;
        }
    }

    async fn look(&self, client: &AdminClient, json: bool) -> Result<View> {
        Ok(match (&self.application, json) {
            (Some(name), true) => View::Json(serde_json::to_value(client.application(name).await?)?),
            (None, true) => View::Json(serde_json::to_value(client.status().await?)?),
            (Some(name), false) => View::Application(client.live(name).await?.into(), client.why(name).await?),
            (None, false) => View::Cluster(client.status().await?, client.cluster_live().await?),
        })
    }
}

fn print_cluster(status: &ClusterStatus, live: &ClusterLive) -> Result<()> {
    let log =
        status.brokers.as_ref().map_or_else(|| "the embedded log".into(), |brokers| format!("Kafka at {brokers}"));
    output::line(format_args!("Cluster {}, on {log}\n", status.cluster))?;
    let mut applications: Vec<_> = live.applications.iter().collect();
    applications.sort_by_key(|application| Reverse(application.health));
    let rows = applications.iter().filter_map(|found| {
        let summary = status.applications.iter().find(|summary| summary.name == found.name)?;
        let [tasks, input, output, lag, commit] = figures(summary, found.rates);
        Some([
            found.name.clone(),
            found.health.to_string(),
            summary.state.to_string(),
            tasks,
            input,
            output,
            lag,
            commit,
        ])
    });
    output::table(["APPLICATION", "HEALTH", "STATE", "TASKS", "IN/S", "OUT/S", "LAG", "COMMIT"], rows)?;
    for found in applications.iter().filter(|found| found.health > Health::Healthy) {
        output::line(format_args!("{}: {}", found.name, printable(&found.headline)))?;
    }
    output::line("")?;
    let row = |worker: &WorkerStatus| {
        let live = live.workers.iter().find(|live| live.id == worker.id);
        let size = |bytes: Option<u64>| or_dash(bytes.map(ByteSize));
        [
            worker.id.to_string(),
            worker.state.to_string(),
            worker.address.clone(),
            worker.tasks.to_string(),
            worker.standbys.to_string(),
            or_dash(live.map(|live| format!("{} of {}", percent(live.load), counted(worker.threads, "thread")))),
            or_dash(live.map(|live| format!("{} of {}", size(live.memory_bytes), size(live.memory_budget_bytes)))),
        ]
    };
    output::table(
        ["WORKER", "STATE", "ADDRESS", "TASKS", "STANDBYS", "LOAD", "MEMORY"],
        status.workers.iter().map(row),
    )?;
    if !live.moves.is_empty() {
        output::line(format_args!("On the move: {}", counted(live.moves.len(), "task")))?;
    }
    output::line("")?;
    print_members(&status.members)
}

pub fn print_applications(applications: &[AppSummary]) -> Result<()> {
    let row = |application: &AppSummary| {
        [
            application.name.clone(),
            application.state.to_string(),
            spelling(&application.guarantee),
            format!("{}/{}", application.running, application.tasks),
            application.processed.to_string(),
            or_dash(application.lag),
        ]
    };
    output::table(["APPLICATION", "STATE", "GUARANTEE", "TASKS", "PROCESSED", "LAG"], applications.iter().map(row))?;
    let mut troubled = applications.iter().filter_map(|found| Some((&found.name, found.trouble.as_ref()?)));
    troubled.try_for_each(|(name, trouble)| output::line(format_args!("{name}: {}", printable(trouble))))?;
    applications.iter().try_for_each(print_filling)
}

fn print_filling(AppSummary { name, filling, .. }: &AppSummary) -> Result<()> {
    filling.iter().try_for_each(|next| output::line(printable(&format!("{name}: version {} is {next}", next.version))))
}

fn print_application(live: &AppLive, diagnosis: &Diagnosis, brief: bool) -> Result<()> {
    print_diagnosis(diagnosis, false)?;
    output::line("")?;
    let (summary, [tasks, input, output, lag, commit]) = (&live.summary, figures(&live.summary, live.rates));
    let row = [summary.state.to_string(), spelling(&summary.guarantee), tasks, input, output, lag, commit];
    output::table(["STATE", "GUARANTEE", "TASKS", "IN/S", "OUT/S", "LAG", "COMMIT"], [row])?;
    print_filling(summary)?;
    output::line("")?;
    let mut tasks: Vec<_> = live.tasks.iter().collect();
    if brief && tasks.len() > WATCHED_TASKS {
        tasks.sort_by_key(|TaskLive { status, .. }| {
            (status.trouble.is_none(), status.state == TaskState::Running, Reverse(status.figures.lag))
        });
        tasks.truncate(WATCHED_TASKS);
    }
    let header = ["TASK", "PHASE", "WORKER", "STANDBYS", "PROCESSED", "RATE", "BUSY", "LAG", "EVENT TIME"];
    output::table(header, tasks.iter().copied().map(task_row))?;
    match live.tasks.len() - tasks.len() {
        0 => Ok(()),
        more => output::line(format_args!("and {more} more, which fare no worse")),
    }
}

fn task_row(TaskLive { status, rate, busy, .. }: &TaskLive) -> [String; 9] {
    let figures = &status.figures;
    let moving = status.moving_to.as_ref().map_or_else(String::new, |next| format!(" -> {next}"));
    let standby = |standby: &StandbyStatus| match standby.lag {
        Some(lag @ 1..) => format!("{} ({lag} behind)", standby.worker),
        _ => standby.worker.to_string(),
    };
    let standbys: Vec<String> = status.standbys.iter().map(standby).collect();
    let restored = match (figures.restored as f64, figures.restore_lag) {
        (_, 0) => String::new(),
        (done, left) => format!(", {} restored", percent(done / (done + left as f64))),
    };
    [
        status.name.clone(),
        status.state.to_string() + &restored,
        or_dash(status.owner.as_ref()) + &moving,
        or_dash((!standbys.is_empty()).then(|| standbys.join(", "))),
        figures.processed.to_string(),
        per_second(*rate),
        percent(*busy),
        or_dash(figures.lag),
        or_dash(figures.event_time.map(format_timestamp)),
    ]
}

/// Tasks, records in and out, lag and commit latency.
fn figures(summary: &AppSummary, rates: Rates) -> [String; 5] {
    [
        format!("{}/{}", summary.running, summary.tasks),
        per_second(rates.input),
        per_second(rates.output),
        or_dash(summary.lag),
        or_dash(rates.commit_ms.map(|millis| format!("{millis:.0} ms"))),
    ]
}

fn per_second(rate: f64) -> String {
    if rate > 0.0 && rate < 10.0 { format!("{rate:.1}") } else { format!("{rate:.0}") }
}

fn percent(share: f64) -> String {
    format!("{}%", (share * 100.0).floor())
}
