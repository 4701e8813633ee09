//! `why`.

use anyhow::Result;
use clap::Args;
use rillway_proto::admin::diagnosis::{Diagnosis, Finding, Health};

use super::Cluster;
use crate::cli::escape::printable;
use crate::cli::output::{self};

#[derive(Args)]
pub struct Why {
    /// The application
    #[arg(value_name = "APP")]
    application: String,
}

impl Why {
    pub async fn execute(self, cluster: &Cluster) -> Result<()> {
        cluster.show(cluster.client()?.why(&self.application).await?, |diagnosis| print_diagnosis(&diagnosis, true))
    }
}

pub fn print_diagnosis(diagnosis: &Diagnosis, with_advice: bool) -> Result<()> {
    let Diagnosis { application, health, headline, findings } = diagnosis;
    // Otherwise the headline is the first finding.
    let remark = if *health == Health::Healthy { format!(" {}", printable(headline)) } else { String::new() };
    output::line(format_args!("{application} is {health}.{remark}"))?;
    for Finding { health, message, advice, .. } in findings {
        let label = if *health == Health::Healthy { "note".into() } else { health.to_string() };
        output::line(format_args!("{}  {label:<8}  {}", if with_advice { "\n" } else { "" }, printable(message)))?;
        if let Some(advice) = advice.as_ref().filter(|_| with_advice) {
            output::line(format_args!("  {:<8}  {}", "", printable(advice)))?;
        }
    }
    Ok(())
}
