//! Turns a submitted topology into a layout. No other module knows how topologies are read.

use std::time::Duration;

use rillway_proto::admin::{ApiError, ErrorKind, MAX_TOPOLOGY_BYTES, TopologySource};
use rillway_proto::cluster::{Definition, HeldTopology};
use rillway_proto::release::{
    FormatLevel, PLAN_ROUTE, PlanReply, PlanRequest, ROWS_ROUTE, RowsReply, RowsRequest, Succession,
};
use rillway_record::envelope::Versioned;
use rillway_record::{RecordBuffer, TopicPartition};
use rillway_topology::layout::{Catalog, Layout};
use rillway_topology::{Plan, Topology};
use tokio::runtime::Handle;

use crate::node::Node;

const CALL_TIMEOUT: Duration = Duration::from_secs(10);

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
            Definition::Rust { version } => {
                let application = succession.running.settings.application.clone();
                let topology = HeldTopology { application, version: version.clone() };
                let request = PlanRequest { version, succession };
                let PlanReply(planned) = ask_a_worker(node, &topology, PLAN_ROUTE, &request).await?;
                planned.map_err(invalid)?
            }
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
}

/// What makes changelog records of the records of a table's topic.
pub enum TableDecoder {
    Here(Plan),
    OnAWorker(HeldTopology),
}

impl TableDecoder {
    pub fn new(definition: &Definition, application: &str) -> Result<Self, ApiError> {
        Ok(match definition.clone() {
            Definition::Yaml { text, files } => {
                let plan = Topology::from_files(&text, application, &files).and_then(|it| it.plan_offline(1, &[]));
                Self::Here(plan.map_err(invalid)?)
            }
            Definition::Rust { version } => Self::OnAWorker(HeldTopology { application: application.into(), version }),
        })
    }

    /// It blocks, and belongs on a thread of [`Node::on_log`].
    pub fn decode(
        &self,
        node: &Node,
        place: &TopicPartition,
        records: &RecordBuffer,
    ) -> Result<RecordBuffer, ApiError> {
        let changes = match self {
            Self::Here(plan) => plan.table_changes(place, records).map_err(|error| error.to_string()),
            Self::OnAWorker(topology) => {
                let request = RowsRequest { topology: topology.clone(), place: place.clone(), records: records.into() };
                let RowsReply(changes) =
                    Handle::current().block_on(ask_a_worker(node, topology, ROWS_ROUTE, &request))?;
                changes.map(Into::into)
            }
        };
        changes.map_err(|cause| ApiError::new(ErrorKind::Unavailable, cause))
    }
}

async fn ask_a_worker<Q: Versioned, A: Versioned>(
    node: &Node,
    topology: &HeldTopology,
    route: &str,
    request: &Q,
) -> Result<A, ApiError> {
    let holders: Vec<_> = (node.raft.cluster().workers.values())
        .filter(|worker| worker.level() == FormatLevel::CURRENT && worker.holds.contains(topology))
        .map(|worker| worker.address.clone())
        .collect();
    let mut failure = "no worker of this release holds it; start one".to_owned();
    for address in holders {
        match node.settings.peer.call(&address, route, request, CALL_TIMEOUT).await {
            Ok(answer) => return Ok(answer),
            Err(error) => failure = error.to_string(),
        }
    }
    let HeldTopology { application, version } = topology;
    let message = format!("this takes the code of version {version:?} of `{application}`, but {failure}");
    Err(ApiError::new(ErrorKind::Unavailable, message))
}

fn invalid(error: impl ToString) -> ApiError {
    ApiError::new(ErrorKind::Invalid, error)
}
