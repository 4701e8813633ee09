//! `plan`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use rillway_plan::edit::{Comparison, Finding};
use rillway_proto::admin::Planned;

use super::Cluster;
use super::submit::{ConsentFlags, submission};
use crate::cli::escape::printable;
use crate::cli::output::{self};
use crate::cli::parameter_flags::ParameterFlags;
use crate::cli::topologies::{Topologies, print_notes};

#[derive(Args)]
pub struct Plan {
    /// The topology file
    file: PathBuf,
    #[command(flatten)]
    parameters: ParameterFlags,
    #[command(flatten)]
    consent: ConsentFlags,
}

impl Plan {
    pub async fn execute(self, cluster: &Cluster, topologies: &Topologies) -> Result<()> {
        let (found, client) = (topologies.find(&self.file, &self.parameters.values()?)?, cluster.client()?);
        let notes = found.topology.review()?;
        let planned = client.plan(&submission(&found, self.consent.into())).await?;
        cluster.show(&planned, print)?;
        match planned.refusal {
            Some(refusal) => bail!("{refusal}"),
            None => {
                print_notes(&notes);
                Ok(())
            }
        }
    }
}

fn print(Planned { application, running_version, next_version, unchanged, comparison, .. }: &Planned) -> Result<()> {
    match running_version {
        Some(version) if *unchanged => {
            return output::line(format_args!("{application} is unchanged, at version {version}"));
        }
        Some(version) => output::line(format_args!(
            "{application} would go from version {version} to {}\n",
            (version + 1).max(*next_version)
        ))?,
        None => output::line(format_args!("{application} would be created\n"))?,
    }
    let Comparison { stores, internal_topics, inputs, in_flight, cautions, .. } = comparison;
    let rows = [("store", stores), ("internal topic", internal_topics), ("input", inputs)].into_iter().flat_map(
        |(kind, all)| {
            all.iter().map(move |Finding { name, verdict, reason }| {
                [kind.into(), name.clone(), verdict.to_string(), reason.clone()]
            })
        },
    );
    output::table(["WHAT", "NAME", "VERDICT", "WHY"], rows)?;
    output::line(format_args!("\nRecords in flight: {in_flight}"))?;
    cautions.iter().try_for_each(|caution| output::line(format_args!("Note: {}.", printable(caution))))
}
