//! `versions`, `rollback`, `pause`, `resume`, `skip` and `redrive`.

use anyhow::{Context, Result};
use clap::Args;
use rillway_proto::admin::{self, AppStatus, AppSummary, VersionSummary};
use rillway_record::time::format_timestamp;
use serde_json::json;

use super::Cluster;
use super::submit::{ConsentFlags, Waiting};
use crate::cli::escape::printable;
use crate::cli::output::{self, or_dash};
use crate::cli::progress::Progress;

#[derive(Args)]
pub struct Named {
    /// The application
    #[arg(value_name = "APP")]
    pub application: String,
}

impl Named {
    pub async fn versions(self, cluster: &Cluster) -> Result<()> {
        let AppStatus { versions, rollout, abandoned, .. } = cluster.client()?.application(&self.application).await?;
        cluster.show(json!({"versions": versions, "rollout": rollout, "abandoned": abandoned}), |_| {
            let row = |VersionSummary { version, at, origin, declared_version, parameters, .. }| {
                let values = Vec::from_iter(parameters.iter().map(|(name, value)| format!("{name}={value}"))).join(" ");
                let origin = if values.is_empty() { origin } else { format!("{origin}, with {}", printable(&values)) };
                [version.to_string(), format_timestamp(at), or_dash(declared_version), origin]
            };
            output::table(["VERSION", "SINCE", "DECLARED", "ORIGIN"], versions.into_iter().map(row))?;
            let next = rollout.map(|next| format!("Version {} is {next}.", next.version));
            let last = abandoned.map(|reason| format!("The last rollout was given up: {reason}."));
            next.or(last).iter().try_for_each(|line| output::line(printable(line)))
        })
    }

    pub async fn redrive(self, cluster: &Cluster) -> Result<()> {
        let outcome = Progress::during("redriving", cluster.client()?.redrive(&self.application)).await?;
        if outcome.left > 0 {
            output::note(
                "note: a letter cannot be fed if it changes a table's row, if part of its work stands, or if it lacks its \
                 record; `submit --rebuild` brings the stores up to date with such records",
            );
        }
        cluster.show(outcome, |outcome| output::line(format_args!("dead letters of {}: {outcome}", self.application)))
    }

    pub async fn set_paused(self, cluster: &Cluster, paused: bool) -> Result<()> {
        let (client, name) = (cluster.client()?, &self.application);
        let summary = if paused {
            Progress::during("committing", client.pause(name)).await?
        } else {
            client.resume(name).await?
        };
        cluster.show(summary, |AppSummary { name, state, .. }| output::line(format_args!("{name} is {state}")))
    }
}

#[derive(Args)]
pub struct Rollback {
    #[command(flatten)]
    named: Named,
    /// The version whose definition is to run again [default: the last that had another]
    #[arg(long, value_name = "VERSION")]
    to: Option<u32>,
    #[command(flatten)]
    consent: ConsentFlags,
    #[command(flatten)]
    waiting: Waiting,
}

impl Rollback {
    pub async fn execute(self, cluster: &Cluster) -> Result<()> {
        let (client, name) = (cluster.client()?, &self.named.application);
        let AppStatus { versions, rollout, .. } = client.application(name).await?;
        // While a rollout is under way, the version before it is the one that runs.
        let before = versions.iter().rev().find(|it| rollout.is_some() || !it.current).map(|before| before.version);
        let to = self.to.or(before).with_context(|| format!("`{name}` has had no other definition"))?;
        let submitted = client.rollback(name, &admin::Rollback { to, consent: self.consent.into() }).await?;
        self.waiting.wait_and_report(cluster, &client, submitted).await
    }
}

#[derive(Args)]
pub struct Skip {
    #[command(flatten)]
    named: Named,
    /// Its name, as `status` shows it [default: the only one that has stopped]
    #[arg(long)]
    task: Option<String>,
}

impl Skip {
    pub async fn execute(self, cluster: &Cluster) -> Result<()> {
        let skipped = cluster.client()?.skip(&self.named.application, &admin::Skip { task: self.task }).await?;
        cluster.show(skipped, |it| output::line(printable(&format!("task {} passes over {}", it.task, it.skipped))))
    }
}
