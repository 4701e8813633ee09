//! Plans the Rust topologies that this worker holds, for the coordinator.

use actix_web::HttpResponse;
use actix_web::web::{self, Bytes, Data};
use rillway_proto::release::{PlanReply, PlanRequest};
use rillway_proto::wire;
use rillway_topology::Topology;

pub(crate) async fn plan(held: Data<Vec<Topology>>, body: Bytes) -> actix_web::Result<HttpResponse> {
    let PlanRequest { version, succession } = wire::receive(&body)?;
    let plan = move || {
        let topology = find(&held, &succession.running.settings.application, &version)?;
        succession.plan(topology).map_err(|error| error.to_string())
    };
    Ok(wire::reply(&PlanReply(web::block(plan).await?)))
}

pub(crate) fn find<'a>(held: &'a [Topology], application: &str, version: &str) -> Result<&'a Topology, String> {
    let is_it = |topology: &&Topology| topology.application() == application && topology.version() == Some(version);
    held.iter().find(is_it).ok_or_else(|| "this worker does not hold that version of the topology".into())
}
