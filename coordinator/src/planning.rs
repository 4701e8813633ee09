//! Turns a submitted topology into a layout. No other module knows how topologies are read.

use std::time::Duration;

use rillway_proto::admin::{ApiError, ErrorKind, MAX_TOPOLOGY_BYTES, TopologySource};
use rillway_proto::cluster::Definition;
use rillway_proto::release::{FormatLevel, PLAN_ROUTE, PlanReply, PlanRequest, Succession};
use rillway_topology::layout::{Catalog, Layout};
use rillway_topology::{Plan, Topology};

use crate::node::Node;

const PLAN_TIMEOUT: Duration = Duration::from_secs(10);

/// A topology that is valid, but not yet planned for the cluster's topics.
pub struct Draft {
    definition: Definition,
    source: Source,
}

enum Source {
    Yaml(Box<Topology>),
    Planned(Box<Layout>),
}

impl Draft {
    pub fn read(source: TopologySource) -> Result<Self, ApiError> {
        match source {
            TopologySource::Yaml { text, file_name, files } => {
                let size = text.len() + files.values().map(String::len).sum::<usize>();
                if size > MAX_TOPOLOGY_BYTES {
                    let message = format!("the topology takes {size} bytes, and the limit is {MAX_TOPOLOGY_BYTES}");
                    return Err(ApiError::new(ErrorKind::TooLarge, message));
                }
                let topology = Topology::from_files(&text, &file_name, &files).map_err(invalid)?;
                Ok(Self { definition: Definition::Yaml { text, files }, source: Source::Yaml(Box::new(topology)) })
            }
            TopologySource::Rust { version, layout } => {
                Ok(Self { definition: Definition::Rust { version }, source: Source::Planned(layout) })
            }
        }
    }

    /// Of a definition that has run before. `layout` counts only for a Rust topology.
    pub fn again(definition: &Definition, layout: &Layout) -> Result<Self, ApiError> {
        Self::read(match definition.clone() {
            Definition::Yaml { text, files } => {
                TopologySource::Yaml { text, files, file_name: layout.settings.application.clone() }
            }
            Definition::Rust { version } => TopologySource::Rust { version, layout: Box::new(layout.clone()) },
        })
    }

    /// Plans a definition as this release does, whatever was stored with it. Also gives that plan.
    pub async fn planned_anew(
        node: &Node,
        definition: &Definition,
        succession: Succession,
    ) -> Result<(Self, Layout), ApiError> {
        let layout = match definition.clone() {
            Definition::Yaml { text, files } => {
                let name = succession.running.settings.application.clone();
                let plan = move || succession.plan(&Topology::from_files(&text, &name, &files)?);
                node.on_log(move |_| plan().map_err(invalid)).await?
            }
            Definition::Rust { version } => ask_a_worker(node, definition, PlanRequest { version, succession }).await?,
        };
        Ok((Self { definition: definition.clone(), source: Source::Planned(Box::new(layout.clone())) }, layout))
    }

    pub fn application(&self) -> &str {
        match &self.source {
            Source::Yaml(topology) => &topology.settings().application,
            Source::Planned(layout) => &layout.settings.application,
        }
    }

    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    /// With `running`, stores that are not discarded keep their partition counts.
    pub fn plan(&self, running: Option<&Layout>, catalog: &Catalog, discard: &[String]) -> Result<Layout, ApiError> {
        let layout = match (&self.source, running) {
            (Source::Yaml(topology), Some(running)) => topology.plan_after(running, catalog, discard),
            (Source::Yaml(topology), None) => topology.plan(catalog).map(|plan| plan.layout().clone()),
            (Source::Planned(layout), _) => return Ok((**layout).clone()),
        };
        Ok(layout.map_err(invalid)?.as_sent())
    }

    /// Refuses a field that none of the schemas in the registry has, and a loop without end.
    pub fn check_fields(&self, catalog: &Catalog) -> Result<(), ApiError> {
        let Source::Yaml(topology) = &self.source else { return Ok(()) };
        topology.review().map_err(invalid)?;
        topology.check_fields_with_registry(catalog).map_err(invalid)
    }

    /// The plan that workers make of it.
    pub fn as_submitted(&self, layout: &Layout) -> Result<Plan, ApiError> {
        let Source::Yaml(topology) = &self.source else {
            return Err(invalid("only workers hold a Rust topology's code"));
        };
        topology.plan_as_submitted(layout).map_err(invalid)
    }
}

async fn ask_a_worker(node: &Node, definition: &Definition, request: PlanRequest) -> Result<Layout, ApiError> {
    let name = &request.succession.running.settings.application;
    let holders: Vec<_> = (node.raft.cluster().workers.values())
        .filter(|worker| worker.level() == FormatLevel::CURRENT && worker.can_plan(name, definition))
        .map(|worker| worker.address.clone())
        .collect();
    let mut failure = "no worker of this release holds it; start one".to_owned();
    for address in holders {
        match node.settings.peer.call(&address, PLAN_ROUTE, &request, PLAN_TIMEOUT).await {
            Ok(PlanReply(planned)) => return planned.map_err(invalid),
            Err(error) => failure = error.to_string(),
        }
    }
    let message = format!("a worker has to plan version {:?} of `{name}` again, but {failure}", request.version);
    Err(ApiError::new(ErrorKind::Conflict, message))
}

fn invalid(error: impl ToString) -> ApiError {
    ApiError::new(ErrorKind::Invalid, error)
}
