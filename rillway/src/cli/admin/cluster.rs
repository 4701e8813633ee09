//! `workers`, `drain`, `members` and `events`.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Subcommand};
use rillway_proto::admin::{AdminClient, Event, EventsQuery, Member, WorkerStatus};
use rillway_record::time::format_timestamp;

use super::Cluster;
use crate::cli::escape::printable;
use crate::cli::output::{self, or_dash};
use crate::cli::progress::Progress;

const FOLLOW_PAUSE: Duration = Duration::from_millis(250);

pub fn print_workers(workers: &[WorkerStatus]) -> Result<()> {
    let row = |worker: &WorkerStatus| {
        let holds: Vec<_> = worker.holds.iter().map(|held| format!("{} {}", held.application, held.version)).collect();
        [
            worker.id.to_string(),
            worker.state.to_string(),
            worker.address.clone(),
            or_dash(worker.rack.as_ref()),
            worker.threads.to_string(),
            worker.tasks.to_string(),
            worker.standbys.to_string(),
            or_dash((!holds.is_empty()).then(|| holds.join(", "))),
        ]
    };
    let header = ["WORKER", "STATE", "ADDRESS", "RACK", "THREADS", "TASKS", "STANDBYS", "HOLDS"];
    output::table(header, workers.iter().map(row))
}

pub fn print_members(members: &[Member]) -> Result<()> {
    let row = |member: &Member| {
        let role = match (member.leader, member.voter) {
            (true, _) => "leader",
            (false, true) => "voter",
            (false, false) => "learner",
        };
        let reachable = if member.reachable { "yes" } else { "no" };
        [member.id.clone(), role.into(), member.address.clone(), reachable.into(), member.behind.to_string()]
    };
    output::table(["COORDINATOR", "ROLE", "ADDRESS", "REACHABLE", "BEHIND"], members.iter().map(row))
}

#[derive(Args)]
pub struct Drain {
    /// Its name, as `workers` shows it
    worker: String,
}

impl Drain {
    pub async fn execute(self, cluster: &Cluster) -> Result<()> {
        let client = cluster.client()?;
        let drained = tokio::select! {
            drained = client.drain(&self.worker) => drained?,
            never = show_drain(&client, &self.worker) => match never {},
        };
        cluster.show(drained, |worker| output::line(format_args!("{} has no tasks, and can be stopped", worker.id)))
    }
}

async fn show_drain(client: &AdminClient, name: &str) -> Infallible {
    let (progress, mut most) = (Progress::spinner(format!("draining {name}")), 0);
    loop {
        // The drain itself reports any failure.
        if progress.is_shown()
            && let Ok(workers) = client.workers().await
            && let Some(worker) = workers.iter().find(|worker| worker.id.0 == name)
        {
            most = most.max(worker.tasks);
            progress.say(format!("{} left on {name}", output::counted(worker.tasks, "task")));
            progress.advance((most - worker.tasks).into(), most.into());
        }
        tokio::time::sleep(FOLLOW_PAUSE).await;
    }
}

#[derive(Args)]
pub struct Members {
    #[command(subcommand)]
    action: Option<MemberAction>,
}

#[derive(Subcommand)]
enum MemberAction {
    /// List the coordinators
    List,
    /// Take a coordinator out of the cluster for good
    Remove {
        /// Its id or address
        member: String,
    },
}

impl Members {
    pub async fn execute(self, cluster: &Cluster) -> Result<()> {
        let client = cluster.client()?;
        if let Some(MemberAction::Remove { member }) = &self.action {
            client.remove_member(member).await?;
        }
        cluster.show(client.members().await?, |members| print_members(&members))
    }
}

#[derive(Args)]
pub struct Events {
    /// Only this application's events, and those of workers
    #[arg(value_name = "APP")]
    application: Option<String>,
    /// Only the latest so many
    #[arg(long, value_name = "N")]
    limit: Option<u32>,
    /// Only those before the event with this sequence, which --json shows
    #[arg(long, value_name = "SEQUENCE", conflicts_with = "follow")]
    before: Option<u64>,
    /// Keep printing new events; with --json, one object on each line
    #[arg(long, short)]
    follow: bool,
}

impl Events {
    pub async fn execute(self, cluster: &Cluster) -> Result<()> {
        let client = cluster.client()?;
        let mut query =
            EventsQuery { application: self.application, after: None, before: self.before, limit: self.limit };
        if !self.follow {
            return cluster.show(client.events(&query).await?, |events| events.iter().try_for_each(print_event));
        }
        loop {
            for event in client.events(&query).await? {
                if cluster.json { output::line(serde_json::to_string(&event)?) } else { print_event(&event) }?;
                query.after = Some(event.sequence);
            }
            query.limit = None;
            tokio::time::sleep(FOLLOW_PAUSE).await;
        }
    }
}

fn print_event(event: &Event) -> Result<()> {
    let by = event.token.as_ref().map(|token| format!(" (token {token})")).unwrap_or_default();
    output::line(format_args!("{:<24}  {}{by}", format_timestamp(event.at), printable(&event.message)))
}
