//! `check` and `explain`, which need no cluster.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use rillway_proto::admin::MAX_PARTITIONS;
use rillway_topology::layout::{Layout, StoreLayout, SubTopologyLayout, TopicLayout, TopicRole};
use serde_json::json;

use super::output::{self, counted, or_dash, printable};
use super::topologies::Topologies;

#[derive(Args)]
pub struct Check {
    /// Topology files
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

impl Check {
    pub fn execute(self, topologies: &Topologies) -> Result<()> {
        let mut wrong = 0;
        for file in &self.files {
            match topologies.find(file).and_then(|found| Ok(found.topology.plan_offline(1, &[])?)) {
                Ok(_) => output::line(format_args!("{}: ok", file.display()))?,
                Err(error) if self.files.len() == 1 => return Err(error),
                Err(error) => {
                    wrong += 1;
                    output::note(format_args!("error: {error:#}"));
                }
            }
        }
        if wrong > 0 {
            bail!("{wrong} of {} files failed the check", self.files.len());
        }
        Ok(())
    }
}

#[derive(Args)]
pub struct Explain {
    /// The topology file
    file: PathBuf,
    /// The partition count to assume for every input
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=MAX_PARTITIONS.into()))]
    partitions: u32,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Explain {
    pub fn execute(self, topologies: &Topologies) -> Result<()> {
        let plan = topologies.find(&self.file)?.topology.plan_offline(self.partitions, &[])?;
        if self.json { output::json(&as_json(plan.layout())) } else { print(plan.layout()) }
    }
}

fn as_json(layout: &Layout) -> serde_json::Value {
    let (mut repartitions, mut changelogs, mut others) = (Vec::new(), Vec::new(), Vec::new());
    for topic @ TopicLayout { name, role, partitions, .. } in &layout.topics {
        match role {
            TopicRole::Repartition { reason } => {
                repartitions.push(json!({"name": name, "partitions": partitions, "reason": reason}))
            }
            TopicRole::Changelog { store } => {
                changelogs.push(json!({"name": name, "partitions": partitions, "store": store}))
            }
            _ => others.push(topic),
        }
    }
    json!({
        "application": layout.settings.application,
        "guarantee": layout.settings.guarantee,
        "optimize": layout.settings.optimize,
        "sub_topologies": layout.sub_topologies,
        "topics": others,
        "repartition_topics": repartitions,
        "changelog_topics": changelogs,
        "stores": layout.stores,
    })
}

fn print(layout: &Layout) -> Result<()> {
    let settings = &layout.settings;
    output::line(format_args!("Application {} ({})", settings.application, output::spelling(&settings.guarantee)))?;
    layout.sub_topologies.iter().try_for_each(print_sub_topology)?;
    output::line("")?;
    let row = |topic: &TopicLayout| [topic.name.clone(), topic.partitions.to_string(), purpose(&topic.role)];
    output::table(["TOPIC", "PARTITIONS", "USE"], layout.topics.iter().map(row))?;
    if layout.stores.is_empty() {
        return Ok(());
    }
    output::line("")?;
    let row = |store: &StoreLayout| {
        [store.name.clone(), store.kind.clone(), or_dash(store.changelog.as_ref()), store.meaning.clone()]
    };
    output::table(["STORE", "KIND", "CHANGELOG", "HOLDS"], layout.stores.iter().map(row))
}

fn print_sub_topology(sub_topology: &SubTopologyLayout) -> Result<()> {
    output::line(format_args!("\nSub-topology {} ({})", sub_topology.name, counted(sub_topology.tasks, "task")))?;
    for (index, node) in sub_topology.nodes.iter().enumerate() {
        // Most nodes follow the one above, which needs no saying.
        let follows = node.parents.iter().all(|parent| parent + 1 == index);
        let parents: Vec<String> = node.parents.iter().map(|parent| (parent + 1).to_string()).collect();
        let from = if follows { String::new() } else { format!(" (from {})", parents.join(", ")) };
        let text = format!("{:>3}. {}{from} {}", index + 1, node.operator, node.detail);
        output::line(printable(text.trim_end()))?;
    }
    Ok(())
}

fn purpose(role: &TopicRole) -> String {
    match role {
        TopicRole::Input { kind, .. } => format!("input, as a {}", output::spelling(kind).replace('_', " ")),
        TopicRole::Output => "output".into(),
        TopicRole::Through => "written and read again".into(),
        TopicRole::DeadLetter => "dead letters".into(),
        TopicRole::Repartition { reason } => format!("repartition: {reason}"),
        TopicRole::Changelog { store } => format!("changelog of {store}"),
    }
}
