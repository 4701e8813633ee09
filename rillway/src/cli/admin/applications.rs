//! `list`, `status`, `delete` and `query`.

use std::io::{BufRead, Read, stdin};

use anyhow::{Result, ensure};
use clap::Args;
use rillway_proto::admin::{AppStatus, AppSummary, ClusterStatus, RowsQuery, TaskStatus};
use rillway_proto::query::MAX_ROWS;
use rillway_record::time::format_timestamp;
use serde_json::json;

use super::Cluster;
use super::cluster::{print_members, print_workers};
use crate::cli::output::{self, counted, or_dash, printable, spelling};
use crate::cli::records::Printer;

#[derive(Args)]
pub struct Status {
    /// An application [default: the whole cluster]
    #[arg(value_name = "APP")]
    application: Option<String>,
}

impl Status {
    pub async fn execute(self, cluster: &Cluster) -> Result<()> {
        match self.application {
            Some(name) => cluster.show(cluster.client()?.application(&name).await?, print_application),
            None => cluster.show(cluster.client()?.status().await?, print_cluster),
        }
    }
}

fn print_cluster(status: ClusterStatus) -> Result<()> {
    let log = status.brokers.map_or_else(|| "the embedded log".into(), |brokers| format!("Kafka at {brokers}"));
    output::line(format_args!("Cluster {}, on {log}\n", status.cluster))?;
    print_members(&status.members)?;
    output::line("")?;
    print_workers(&status.workers)?;
    output::line("")?;
    print_applications(&status.applications)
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
    troubled.try_for_each(|(name, trouble)| output::line(format_args!("{name}: {}", printable(trouble))))
}

fn print_application(status: AppStatus) -> Result<()> {
    print_applications(&[status.summary])?;
    output::line("")?;
    let row = |task: &TaskStatus| {
        let moving = task.moving_to.as_ref().map_or_else(String::new, |next| format!(" -> {next}"));
        let standbys: Vec<String> = task.standbys.iter().map(|standby| standby.worker.to_string()).collect();
        [
            task.name.clone(),
            task.phase.to_string(),
            or_dash(task.owner.as_ref()) + &moving,
            or_dash((!standbys.is_empty()).then(|| standbys.join(", "))),
            task.figures.processed.to_string(),
            or_dash(task.figures.lag),
            or_dash(task.figures.event_time.map(format_timestamp)),
        ]
    };
    let header = ["TASK", "PHASE", "WORKER", "STANDBYS", "PROCESSED", "LAG", "EVENT TIME"];
    output::table(header, status.tasks.iter().map(row))?;
    for task in &status.tasks {
        remarks(task)
            .iter()
            .try_for_each(|remark| output::line(format_args!("{}: {}", task.name, printable(remark))))?;
    }
    Ok(())
}

fn remarks(task: &TaskStatus) -> Vec<String> {
    let figures = &task.figures;
    let mut remarks = Vec::from_iter(task.trouble.clone());
    remarks.extend(figures.warnings.iter().map(|warning| format!("warning: {warning}")));
    if figures.restore_lag > 0 {
        remarks.push(format!("restored {} changelog offsets, with {} to go", figures.restored, figures.restore_lag));
    }
    let counts = [("skipped", figures.skipped), ("dead-lettered", figures.dead_lettered)];
    let counts = counts.into_iter().filter(|(_, count)| *count > 0);
    remarks.extend(counts.map(|(fate, count)| format!("{fate} {}", counted(count, "record"))));
    remarks.extend(figures.last_error.as_ref().map(|error| format!("the last bad record: {error}")));
    remarks.extend(
        figures.dropped.iter().map(|(reason, count)| format!("dropped {}: {reason}", counted(*count, "record"))),
    );
    remarks
}

#[derive(Args)]
pub struct Delete {
    /// The application
    #[arg(value_name = "APP")]
    application: String,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

impl Delete {
    pub async fn execute(self, cluster: &Cluster) -> Result<()> {
        let (client, name) = (cluster.client()?, self.application);
        if !self.yes {
            let layout = client.application(&name).await?.layout;
            let internal = layout.topics.iter().filter(|topic| topic.role.is_internal()).count();
            output::note(format_args!(
                "Delete `{name}` with its offsets, {} and {}? Its input and output topics stay. [y/N]",
                counted(layout.stores.len(), "store"),
                counted(internal, "internal topic")
            ));
            let mut answer = String::new();
            stdin().lock().take(100).read_line(&mut answer)?;
            let agreed = matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
            ensure!(agreed, "nothing was deleted; answer `y`, or pass --yes");
        }
        client.delete(&name).await?;
        cluster.show(json!({"deleted": name}), |_| output::line(format_args!("{name} is deleted")))
    }
}

#[derive(Args)]
pub struct Query {
    /// The application
    #[arg(value_name = "APP")]
    application: String,
    /// One of its stores
    store: String,
    /// Text, or JSON for other keys [default: every key]
    #[arg(allow_negative_numbers = true)]
    key: Option<String>,
    /// Stop after so many rows
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
}

impl Query {
    pub async fn execute(self, cluster: &Cluster) -> Result<()> {
        let client = cluster.client()?;
        let mut printer = Printer::new(cluster.json, false);
        let mut query = RowsQuery { key: self.key, after: None, limit: None };
        let (limit, mut printed) = (self.limit.unwrap_or(u64::MAX), 0);
        loop {
            query.limit = Some((limit - printed).min(MAX_ROWS.into()) as u32);
            let rows = client.query(&self.application, &self.store, &query).await?;
            rows.lines.iter().try_for_each(|line| printer.print_json(line))?;
            printed += rows.lines.len() as u64;
            query.after = rows.next;
            if query.after.is_none() || printed >= limit {
                break;
            }
        }
        if printed == 0 {
            output::note("no rows");
        }
        printer.finish()
    }
}
