//! Turns a submitted topology into a layout. No other module knows how topologies are read.

use rillway_proto::admin::{ApiError, ErrorKind, MAX_TOPOLOGY_BYTES, TopologySource};
use rillway_proto::cluster::Definition;
use rillway_topology::layout::{Catalog, Layout};
use rillway_topology::{Plan, Topology};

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

    /// Refuses a field that none of the schemas in the registry has.
    pub fn check_fields(&self, catalog: &Catalog) -> Result<(), ApiError> {
        let Source::Yaml(topology) = &self.source else { return Ok(()) };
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

fn invalid(error: impl ToString) -> ApiError {
    ApiError::new(ErrorKind::Invalid, error)
}
