//! `delete`.

use std::io::{BufRead, Read, stdin};

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;

use super::Cluster;
use crate::cli::output::{self, counted};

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
