//! `delete` and `reset`, the two commands that ask first.

use std::io::{BufRead, Read, stdin};

use anyhow::{Result, ensure};
use clap::Args;
use rillway_plan::{Layout, Start};
use rillway_proto::admin;
use rillway_record::time::parse_timestamp;
use serde_json::json;

use super::Cluster;
use super::submit::Waiting;
use crate::cli::output;
use crate::cli::progress::Progress;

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
            let lost = list_losses(&client.application(&name).await?.layout);
            confirm(
                format!("This deletes `{name}` with its offsets.{lost}\nIts input and output topics stay."),
                "deleted",
            )?;
        }
        Progress::during("deleting", client.delete(&name)).await?;
        cluster.show(json!({"deleted": name}), |_| output::line(format_args!("{name} is deleted")))
    }
}

#[derive(Args)]
pub struct Reset {
    /// The application
    #[arg(value_name = "APP")]
    application: String,
    /// Where its streams begin: earliest, latest, or a time. Tables are always read whole
    #[arg(long, value_name = "WHERE", value_parser = start)]
    to: Start,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    waiting: Waiting,
}

fn start(text: &str) -> Result<Start> {
    Ok(match text {
        "earliest" => Start::Earliest,
        "latest" => Start::Latest,
        time => Start::At(parse_time(time)?),
    })
}

/// ISO 8601, or epoch milliseconds.
pub(super) fn parse_time(text: &str) -> Result<i64> {
    Ok(text.parse().or_else(|_| parse_timestamp(text))?)
}

impl Reset {
    pub async fn execute(self, cluster: &Cluster) -> Result<()> {
        let (client, name, to) = (cluster.client()?, &self.application, self.to);
        if !self.yes {
            let lost = list_losses(&client.application(name).await?.layout);
            let after = "Its output topics keep what they have, and get the new results too.";
            confirm(format!("This clears `{name}`, and reads its streams from {to}.{lost}\n{after}"), "reset")?;
        }
        let submitted = client.reset(name, &admin::Reset { to }).await?;
        self.waiting.wait_and_report(cluster, &client, submitted).await
    }
}

fn list_losses(layout: &Layout) -> String {
    let stores = layout.stores.iter().map(|store| format!("\n  store {}", store.name));
    let topics = layout.topics.iter().filter(|topic| topic.role.is_internal());
    stores.chain(topics.map(|topic| format!("\n  internal topic {}", topic.name))).collect()
}

fn confirm(what: String, done: &str) -> Result<()> {
    output::note(format_args!("{what} Go on? [y/N]"));
    let mut answer = String::new();
    stdin().lock().take(100).read_line(&mut answer)?;
    ensure!(
        matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"),
        "nothing was {done}; answer `y`, or pass --yes"
    );
    Ok(())
}
