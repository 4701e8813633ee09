//! `list` and `status`.

use anyhow::Result;
use clap::Args;
use rillway_proto::admin::{AppStatus, AppSummary, ClusterStatus, TaskStatus};
use rillway_record::time::format_timestamp;

use super::Cluster;
use super::cluster::{print_members, print_workers};
use crate::cli::output::{self, counted, or_dash, printable, spelling};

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
