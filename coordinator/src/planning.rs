//! Turns a submitted topology into a plan. No other module knows how topologies are read.

use std::sync::Arc;
use std::time::Duration;

use rillway_plan::{Catalog, Globs, Graph, Layout, LogicalPlan, Plan, StoreLayout};
use rillway_proto::admin::{ApiError, ErrorKind, MAX_TOPOLOGY_BYTES, TopologySource};
use rillway_proto::cluster::{AppSpec, Definition, HeldTopology};
use rillway_proto::release::{
    FormatLevel, PLAN_ROUTE, PlanReply, PlanRequest, ROWS_ROUTE, RowsReply, RowsRequest, StoredPlan,
};
use rillway_record::envelope::Versioned;
use rillway_record::{RecordBuffer, TopicPartition};
use rillway_topology::Topology;
use tokio::runtime::Handle;

use crate::node::Node;

const CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// A topology that is valid, on its way to being a version.
#[derive(Clone)]
pub struct Draft {
    definition: Definition,
    topology: Topology,
    /// The plan, once [`Draft::following`] has fixed it.
    planned: Option<Plan>,
    rebuilds: bool,
}

/// How a version that nobody has edited follows the one that runs.
#[derive(Clone, Copy)]
pub enum Takeover {
    /// The new version reads on in the running one's repartition topics.
    Handover,
    /// The running version is drained first, so the new one needs nothing from its repartition topics.
    Drained,
}

impl Takeover {
    /// The takeover for the same steps over changed inputs. That may go without a drain, so inherited topics stay.
    pub fn of_same_steps(running: &Layout) -> Self {
        if running.has_inherited_topics { Self::Handover } else { Self::Drained }
    }
}

impl Draft {
    pub fn read(source: TopologySource) -> Result<Self, ApiError> {
        let (definition, topology) = match source {
            TopologySource::Yaml { text, file_name, files } => {
                let size = text.len() + files.values().map(String::len).sum::<usize>();
                if size > MAX_TOPOLOGY_BYTES {
                    let message = format!("the topology takes {size} bytes, and the limit is {MAX_TOPOLOGY_BYTES}");
                    return Err(ApiError::new(ErrorKind::TooLarge, message));
                }
                let topology = rillway_sql::read_files(&text, &file_name, &files);
                (Definition::Yaml { text, files }, topology)
            }
            TopologySource::Rust { version, plan } => (Definition::Rust { version }, Topology::from_logical(*plan)),
        };
        Ok(Self { definition, topology: topology.map_err(invalid)?, planned: None, rebuilds: false })
    }

    /// Reads a definition that has run before. A worker is asked for a Rust topology's plan, unless that is `known`.
    pub async fn again(
        node: &Node,
        application: &str,
        definition: &Definition,
        known: Option<&LogicalPlan>,
    ) -> Result<Self, ApiError> {
        let source = match (definition.clone(), known) {
            (Definition::Yaml { text, files }, _) => {
                TopologySource::Yaml { text, files, file_name: application.into() }
            }
            (Definition::Rust { version }, Some(plan)) => TopologySource::Rust { version, plan: plan.clone().into() },
            (Definition::Rust { version }, None) => {
                let held = HeldTopology { application: application.into(), version: version.clone() };
                let PlanReply(plan) = ask_a_worker(node, &held, PLAN_ROUTE, &PlanRequest(held.clone())).await?;
                TopologySource::Rust { version, plan: plan.map_err(invalid)?.into() }
            }
        };
        node.on_log(move |_| Self::read(source)).await
    }

    /// Fixes the draft's plan, as that of a version which follows `running` without an edit. Also gives that plan.
    pub async fn following(
        self,
        node: &Node,
        running: Layout,
        catalog: Catalog,
        takeover: Takeover,
    ) -> Result<(Self, Plan), ApiError> {
        node.on_log(move |_| {
            let plan = match takeover {
                Takeover::Handover => self.topology.plan_handover(&running, &catalog),
                Takeover::Drained => self.topology.plan_after(&running, &catalog, &[]),
            };
            plan.map(|plan| (Self { planned: Some(plan.clone()), ..self }, plan)).map_err(invalid)
        })
        .await
    }

    /// Says which version it is to replace, since a plan does not show whether a Rust closure has changed.
    pub fn replacing(self, running: &AppSpec) -> Self {
        let is_new_build = matches!(self.definition, Definition::Rust { .. }) && self.definition != running.definition;
        match running.plan.current().filter(|_| is_new_build) {
            Some(plan) => Self { topology: self.topology.with_new_closures(plan), ..self },
            None => self,
        }
    }

    pub fn with_topic_scope(self, scope: Option<Globs>) -> Self {
        Self { topology: self.topology.with_topic_scope(scope), ..self }
    }

    pub fn for_rebuild(self) -> Self {
        Self { rebuilds: true, ..self }
    }

    /// The plan if every topic that it names existed, and no other.
    pub fn plan_offline(&self) -> Result<Plan, ApiError> {
        self.topology.plan_offline(1, &[]).map_err(invalid)
    }

    pub fn application(&self) -> &str {
        self.topology.application()
    }

    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    /// Plans the draft. With `running`, stores that are not discarded keep their partition counts.
    pub fn plan(&self, running: Option<&StoredPlan>, catalog: &Catalog, discard: &[String]) -> Result<Plan, ApiError> {
        match (&self.planned, running) {
            (Some(plan), _) => Ok(plan.clone()),
            (_, Some(running)) if self.rebuilds => self.topology.plan_rebuild(running.layout(), catalog),
            (_, Some(StoredPlan::Current(running))) => self.topology.plan_edit(running, catalog, discard),
            (_, Some(earlier)) => self.topology.plan_after(earlier.layout(), catalog, discard),
            (_, None) => self.topology.plan(catalog),
        }
        .map_err(invalid)
    }

    /// Refuses a topic that is not, or would not be, set up as the definition says.
    pub fn check_topics(&self, catalog: &Catalog) -> Result<(), ApiError> {
        self.topology.check_topics(catalog).map_err(invalid)
    }

    /// Refuses a field that none of the schemas in the registry has, and a loop without end.
    pub fn check_fields(&self, catalog: &Catalog) -> Result<(), ApiError> {
        if self.planned.is_some() {
            return Ok(());
        }
        self.topology.review().map_err(invalid)?;
        self.topology.check_fields_with_registry(catalog).map_err(invalid)
    }
}

/// The plan that this release makes of a file which runs as `running`, if it can read the file.
fn plan_again(definition: &Definition, running: &Layout) -> Option<Plan> {
    let Definition::Yaml { text, files } = definition else { return None };
    rillway_sql::read_files(text, "", files).ok()?.plan_handover(running, &running.catalog).ok()
}

/// Turns the records of a table's topic into changelog records. For a Rust topology, only a worker has the code.
pub enum TableDecoder {
    Here(Arc<Graph>),
    OnAWorker(HeldTopology),
}

impl TableDecoder {
    pub fn new(definition: &Definition, application: &str) -> Result<Self, ApiError> {
        Ok(match definition.clone() {
            Definition::Yaml { text, files } => Self::Here(
                rillway_sql::read_files(&text, application, &files).map_err(invalid)?.logical().graph.clone(),
            ),
            Definition::Rust { version } => Self::OnAWorker(HeldTopology { application: application.into(), version }),
        })
    }

    /// Decodes records. This blocks, and belongs on a thread of [`Node::on_log`].
    pub fn decode(
        &self,
        node: &Node,
        place: &TopicPartition,
        records: &RecordBuffer,
    ) -> Result<RecordBuffer, ApiError> {
        let changes = match self {
            Self::Here(graph) => {
                rillway_engine::table_changes(graph, place, records).map_err(|error| error.to_string())
            }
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

/// The running version's plan. Release 0.1.0 stored none, so a file is planned again. Of a Rust topology the
/// code may be gone, and then `next` speaks for the stores that both describe alike.
pub fn plan_to_judge_by(running: &AppSpec, next: &Plan) -> Plan {
    let layout = running.layout();
    running.plan.current().cloned().unwrap_or_else(|| {
        let again = plan_again(&running.definition, layout);
        let is_alike = |old: &&StoreLayout| {
            let new = next.layout().store(&old.name).filter(|_| matches!(running.definition, Definition::Rust { .. }));
            again.is_some() || new.is_some_and(|new| (&new.meaning, &new.inputs) == (&old.meaning, &old.inputs))
        };
        let alike = layout.stores.iter().filter(is_alike).map(|store| store.name.clone()).collect();
        again.as_ref().unwrap_or(next).standing_in_for(layout.clone(), alike)
    })
}
