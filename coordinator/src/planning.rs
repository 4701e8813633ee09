//! Turns a submitted topology into a layout. No other module knows how topologies are read.

use rillway_proto::admin::{ApiError, ErrorKind, MAX_TOPOLOGY_BYTES, TopologySource};
use rillway_proto::cluster::Definition;
use rillway_topology::Topology;
use rillway_topology::layout::{Catalog, Layout};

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
            TopologySource::Yaml { text, .. } if text.len() > MAX_TOPOLOGY_BYTES => Err(ApiError::new(
                ErrorKind::TooLarge,
                format_args!("the topology takes {} bytes, and the limit is {MAX_TOPOLOGY_BYTES}", text.len()),
            )),
            TopologySource::Yaml { text, file_name } => {
                let topology = Topology::from_yaml(&text, &file_name).map_err(invalid)?;
                Ok(Self { definition: Definition::Yaml(text), source: Source::Yaml(Box::new(topology)) })
            }
            TopologySource::Rust { version, layout } => {
                Ok(Self { definition: Definition::Rust { version }, source: Source::Planned(layout) })
            }
        }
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

    pub fn plan(self, catalog: &Catalog) -> Result<(Definition, Layout), ApiError> {
        let layout = match self.source {
            Source::Yaml(topology) => topology.plan(catalog).map_err(invalid)?.layout().clone(),
            Source::Planned(layout) => *layout,
        };
        Ok((self.definition, layout))
    }
}

fn invalid(error: impl ToString) -> ApiError {
    ApiError::new(ErrorKind::Invalid, error)
}
