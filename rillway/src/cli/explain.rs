//! `check` and `explain`, which need no cluster.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use rillway_plan::{Layout, StoreLayout, SubTopologyLayout, TopicLayout, TopicRole};
use rillway_proto::admin::MAX_PARTITIONS;
use serde_json::json;

use super::escape::printable;
use super::mermaid;
use super::output::{self, counted, or_dash};
use super::parameter_flags::ParameterFlags;
use super::topologies::{Topologies, print_notes};
use super::wording::{assumptions, purpose};

#[derive(Args)]
pub struct Check {
    /// Topology files
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    parameters: ParameterFlags,
}

impl Check {
    pub fn execute(self, topologies: &Topologies) -> Result<()> {
        let (mut wrong, parameters) = (0, self.parameters.values()?);
        for file in &self.files {
            match topologies.find(file, &parameters).and_then(|found| Ok(found.topology.review()?)) {
                Ok(notes) => {
                    print_notes(&notes);
                    output::line(format_args!("{}: ok", file.display()))?;
                }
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
    #[command(flatten)]
    parameters: ParameterFlags,
    /// The partition count to assume for every input
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=MAX_PARTITIONS.into()))]
    partitions: u32,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print a Mermaid flowchart
    #[arg(long, conflicts_with = "json")]
    mermaid: bool,
}

impl Explain {
    pub fn execute(self, topologies: &Topologies) -> Result<()> {
        let plan =
            topologies.find(&self.file, &self.parameters.values()?)?.topology.plan_offline(self.partitions, &[])?;
        match (self.json, self.mermaid) {
            (true, _) => output::json(&as_json(plan.layout())),
            (_, true) => output::line(mermaid::chart(plan.layout())),
            _ => print(plan.layout()),
        }
    }
}

fn as_json(layout: &Layout) -> serde_json::Value {
    let (mut repartitions, mut changelogs, mut others) = (Vec::new(), Vec::new(), Vec::new());
    for topic @ TopicLayout { name, role, partitions, options, .. } in &layout.topics {
        let mut shown = json!({"name": name, "partitions": partitions});
        if let Some(replication) = options.replication {
            shown["replication"] = json!(replication);
        }
        if !options.config.is_empty() {
            shown["config"] = json!(options.config);
        }
        match role {
            TopicRole::Repartition { reason } => {
                shown["reason"] = json!(reason);
                repartitions.push(shown);
            }
            TopicRole::Changelog { store } => {
                shown["store"] = json!(store);
                changelogs.push(shown);
            }
            _ => {
                let role = if matches!(role, TopicRole::Input { .. }) { json!("input") } else { json!(role) };
                others.push(json!({"name": name, "role": role, "partitions": partitions, "formats": topic.formats}));
            }
        }
    }
    let store = |it: &StoreLayout| {
        json!({
            "name": it.name,
            "kind": it.kind,
            "sub_topology": it.sub_topology,
            "meaning": it.meaning,
            "changelog": it.changelog,
        })
    };
    json!({
        "application": layout.settings.application,
        "guarantee": layout.settings.guarantee,
        "optimize": layout.settings.optimize,
        "sub_topologies": layout.sub_topologies,
        "topics": others,
        "repartition_topics": repartitions,
        "changelog_topics": changelogs,
        "stores": Vec::from_iter(layout.stores.iter().map(store)),
        "rewrites": layout.rewrites,
        "assumptions": assumptions(layout),
    })
}

pub fn print(layout: &Layout) -> Result<()> {
    let settings = &layout.settings;
    output::line(format_args!("Application {} ({})", settings.application, output::spelling(&settings.guarantee)))?;
    layout.sub_topologies.iter().try_for_each(print_sub_topology)?;
    output::line("")?;
    let row = |topic: &TopicLayout| {
        let replication = topic.options.replication.map(|count| format!("; {}", counted(count, "replica")));
        let config = topic.options.config.iter().map(|(name, value)| format!("; {name}={value}"));
        let chosen: String = replication.into_iter().chain(config).collect();
        [topic.name.clone(), topic.partitions.to_string(), purpose(&topic.role) + &chosen]
    };
    output::table(["TOPIC", "PARTITIONS", "USE"], layout.topics.iter().map(row))?;
    output::line("")?;
    if !layout.stores.is_empty() {
        let row = |store: &StoreLayout| {
            let topic = or_dash(store.changelog.as_ref());
            [store.name.clone(), store.kind.clone(), topic, store.meaning.clone()]
        };
        output::table(["STORE", "KIND", "RESTORES FROM", "HOLDS"], layout.stores.iter().map(row))?;
        output::line("")?;
    }
    if layout.rewrites.is_empty() {
        output::line("No rule of the optimizer fired.")?;
    } else {
        let rewrites = layout.rewrites.iter().map(|rewrite| [rewrite.rule.clone(), rewrite.effect.clone()]);
        output::table(["RULE", "EFFECT"], rewrites)?;
    }
    assumptions(layout).iter().try_for_each(output::line)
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
