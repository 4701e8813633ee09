//! Does for the coordinator what takes the code of a Rust topology that this worker holds.

use actix_web::HttpResponse;
use actix_web::web::{self, Bytes, Data};
use rillway_proto::release::{PlanReply, PlanRequest, RowsReply, RowsRequest};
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

pub(crate) async fn rows(held: Data<Vec<Topology>>, body: Bytes) -> actix_web::Result<HttpResponse> {
    let RowsRequest { topology, place, records } = wire::receive(&body)?;
    let decode = move || {
        let plan = find(&held, &topology.application, &topology.version)?.plan_offline(1, &[]);
        let changes = plan.map_err(|error| error.to_string())?.table_changes(&place, &records.into());
        changes.map(|changes| (&changes).into()).map_err(|error| error.to_string())
    };
    Ok(wire::reply(&RowsReply(web::block(decode).await?)))
}

pub(crate) fn find<'a>(held: &'a [Topology], application: &str, version: &str) -> Result<&'a Topology, String> {
    let is_it = |topology: &&Topology| topology.application() == application && topology.version() == Some(version);
    held.iter().find(is_it).ok_or_else(|| "this worker does not hold that version of the topology".into())
}
