//! The commands that call a running cluster.

mod clear;
mod cluster;
mod consume;
mod plan;
mod produce;
mod query;
mod sql;
mod status;
mod submit;
mod tokens;
mod topics;
mod versions;
mod why;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use rillway_proto::access::Trust;
use rillway_proto::admin::AdminClient;
use serde::Serialize;

use super::output;
use super::servers::{DEFAULT_COORDINATOR, tokens};
use super::topologies::Topologies;
pub use submit::submission;

#[derive(Subcommand)]
pub enum Command {
    /// Show what submitting a topology would do to the running version's state
    Plan(On<plan::Plan>),
    /// Start an application or its next version, and wait until its tasks run
    Submit(On<submit::Submit>),
    /// List the applications
    List(Cluster),
    /// Show the cluster, or one application's tasks
    Status(On<status::Status>),
    /// Explain why an application has no output, or less than it should
    Why(On<why::Why>),
    /// Show what happened in the cluster, and why
    Events(On<cluster::Events>),
    /// List an application's versions
    Versions(On<versions::Named>),
    /// Run an earlier version's definition again, with the present state and offsets
    Rollback(On<versions::Rollback>),
    /// Stop taking input. Stores can still be queried
    Pause(On<versions::Named>),
    /// Take input again
    Resume(On<versions::Named>),
    /// Pass over the record at which a task has stopped, or what Kafka has lost
    Skip(On<versions::Skip>),
    /// Feed the dead letters that have not been fed yet to the steps where they failed
    Redrive(On<versions::Named>),
    /// Clear an application's state, and process its input again
    Reset(On<clear::Reset>),
    /// Stop an application, and delete its state, internal topics and offsets
    Delete(On<clear::Delete>),
    /// Print a store's committed rows
    Query(On<query::Query>),
    /// Run SQL statements on the cluster, or open a shell for them
    Sql(Box<On<sql::Sql>>),
    /// List the workers
    Workers(Cluster),
    /// Move all tasks off a worker
    Drain(On<cluster::Drain>),
    /// List the coordinators, or remove one
    Members(On<cluster::Members>),
    /// Create, list and revoke tokens for some applications and topics
    Tokens(On<tokens::Tokens>),
    /// Create and list topics
    Topics(On<topics::Topics>),
    /// Write a file's records to a topic
    Produce(Box<On<produce::Produce>>),
    /// Print a topic's committed records
    Consume(On<consume::Consume>),
}

/// A command's own arguments, and the cluster that it is for.
#[derive(Args)]
pub struct On<T: Args> {
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    command: T,
}

#[derive(Args)]
pub struct Cluster {
    /// Any of the cluster's coordinators
    #[arg(long, global = true, env = "RILLWAY_COORDINATOR", value_name = "ADDR,...", default_value = DEFAULT_COORDINATOR)]
    coordinator: String,
    /// The admin token, the read-only one, or one from `tokens create`. `@FILE` reads it from a file
    #[arg(long, global = true, env = "RILLWAY_TOKEN", hide_env_values = true, allow_hyphen_values = true)]
    token: Option<String>,
    /// Use TLS, and trust these authorities. For the system's, start the address with https://
    #[arg(long, global = true, env = "RILLWAY_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

impl Cluster {
    fn client(&self) -> Result<AdminClient> {
        let trust = self.tls_ca.as_deref().map(Trust::load).transpose()?;
        Ok(AdminClient::with([&self.coordinator], tokens("--token", self.token.as_deref())?.first(), trust)?)
    }

    fn show<T: Serialize>(&self, answer: T, for_people: impl FnOnce(T) -> Result<()>) -> Result<()> {
        if self.json { output::json(&answer) } else { for_people(answer) }
    }
}

impl Command {
    pub async fn execute(self, topologies: &Topologies) -> Result<()> {
        match self {
            Self::Submit(on) => on.command.execute(&on.cluster, topologies).await,
            Self::Plan(on) => on.command.execute(&on.cluster, topologies).await,
            Self::List(on) => on.show(on.client()?.list().await?, |all| status::print_applications(&all)),
            Self::Status(on) => on.command.execute(&on.cluster).await,
            Self::Why(on) => on.command.execute(&on.cluster).await,
            Self::Events(on) => on.command.execute(&on.cluster).await,
            Self::Versions(on) => on.command.versions(&on.cluster).await,
            Self::Rollback(on) => on.command.execute(&on.cluster).await,
            Self::Pause(on) => on.command.set_paused(&on.cluster, true).await,
            Self::Resume(on) => on.command.set_paused(&on.cluster, false).await,
            Self::Skip(on) => on.command.execute(&on.cluster).await,
            Self::Redrive(on) => on.command.redrive(&on.cluster).await,
            Self::Reset(on) => on.command.execute(&on.cluster).await,
            Self::Delete(on) => on.command.execute(&on.cluster).await,
            Self::Query(on) => on.command.execute(&on.cluster).await,
            Self::Sql(on) => on.command.execute(&on.cluster).await,
            Self::Workers(on) => on.show(on.client()?.workers().await?, |all| cluster::print_workers(&all)),
            Self::Drain(on) => on.command.execute(&on.cluster).await,
            Self::Members(on) => on.command.execute(&on.cluster).await,
            Self::Tokens(on) => on.command.execute(&on.cluster).await,
            Self::Topics(on) => on.command.execute(&on.cluster).await,
            Self::Produce(on) => on.command.execute(&on.cluster).await,
            Self::Consume(on) => on.command.execute(&on.cluster).await,
        }
    }
}
