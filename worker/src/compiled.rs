//! The Rust topologies that are compiled into a worker, and what it does with them for the coordinator.

use std::sync::Arc;

use actix_web::HttpResponse;
use actix_web::web::{self, Bytes, Data};
use rillway_plan::LogicalPlan;
use rillway_proto::cluster::HeldTopology;
use rillway_proto::release::{PlanReply, PlanRequest, RowsReply, RowsRequest};
use rillway_proto::wire;

use crate::listener::Listener;

/// A Rust topology with its closures. Workers that hold the same `version` run it alike.
#[derive(Clone)]
pub struct CompiledTopology {
    pub plan: LogicalPlan,
    pub version: String,
    pub listener: Option<Arc<dyn Listener>>,
}

impl CompiledTopology {
    pub fn name(&self) -> HeldTopology {
        HeldTopology { application: self.plan.settings.application.clone(), version: self.version.clone() }
    }
}

pub(crate) fn find<'a>(held: &'a [CompiledTopology], name: &HeldTopology) -> Result<&'a CompiledTopology, String> {
    held.iter()
        .find(|it| it.name() == *name)
        .ok_or_else(|| "this worker does not hold that version of the topology".into())
}

pub(crate) async fn plan(held: Data<Vec<CompiledTopology>>, body: Bytes) -> actix_web::Result<HttpResponse> {
    let PlanRequest(name) = wire::receive(&body)?;
    Ok(wire::reply(&body, &PlanReply(find(&held, &name).map(|it| it.plan.clone()))))
}

pub(crate) async fn rows(held: Data<Vec<CompiledTopology>>, body: Bytes) -> actix_web::Result<HttpResponse> {
    let RowsRequest { topology, place, records } = wire::receive(&body)?;
    let decode = move || {
        let changes = rillway_engine::table_changes(&find(&held, &topology)?.plan.graph, &place, &records.into());
        changes.map(|changes| (&changes).into()).map_err(|error| error.to_string())
    };
    Ok(wire::reply(&body, &RowsReply(web::block(decode).await?)))
}
