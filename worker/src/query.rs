//! Answers store queries.

use actix_web::HttpResponse;
use actix_web::web::{self, Bytes, Data};
use rillway_engine::query::StoreReader;
use rillway_proto::query::{MAX_ROWS, Paging, QueryError, StoreAnswer, StoreQuery};
use rillway_proto::{TaskId, wire};
use rillway_record::Partition;

use crate::application::Freshness;
use crate::control::WorkerShared;

pub(crate) async fn query(shared: Data<WorkerShared>, body: Bytes) -> actix_web::Result<HttpResponse> {
    let query: StoreQuery = wire::receive(&body)?;
    Ok(wire::reply(&body, &web::block(move || read(&shared, query).unwrap_or_else(StoreAnswer::Refused)).await?))
}

/// Reads a page from the backend, which holds only what is committed. The task itself is not involved.
fn read(shared: &WorkerShared, query: StoreQuery) -> Result<StoreAnswer, QueryError> {
    // Without its lease, the worker may have lost the task and not yet heard.
    let Some(app) = shared.applications.lock().get(&query.app).cloned().filter(|_| shared.holds_lease()) else {
        return Ok(StoreAnswer::NotHere);
    };
    let stores = &app.layout().stores;
    let store = stores.iter().position(|store| store.name == query.store);
    let store = store.ok_or_else(|| QueryError::Invalid("there is no such store".into()))?;
    let task = |index: usize| TaskId { app: query.app, sub_topology: index as u32, partition: query.partition };
    let claim = stores[store].sub_topology.map(|index| app.claim_on(task(index)));
    let lag = || match claim.as_ref().map(|claim| claim.as_ref().map(|claim| *claim.freshness.lock())) {
        None => app.globals.revision().map(|_| None),
        Some(Some(Freshness::Current)) => Some(None),
        Some(Some(Freshness::Behind(lag))) if query.standby => Some(Some(lag)),
        Some(_) => None,
    };
    if lag().is_none() {
        return Ok(StoreAnswer::NotHere);
    }
    let backend = app.backend(store, if claim.is_some() { query.partition } else { Partition(0) })?;
    let paging = Paging { max_rows: query.paging.max_rows.min(MAX_ROWS), ..query.paging };
    let reader = StoreReader::new(&app.program, store, backend);
    let page = match query.changes {
        Some(records) => reader.changes(&query.selection, &records.into())?,
        None => Some(reader.page(&query.selection, &paging)?),
    };
    // The lag is read again, since a backend that is rebuilt is wiped first.
    Ok(page.zip(lag()).map_or(StoreAnswer::NotHere, |(page, lag)| StoreAnswer::Rows { page, lag }))
}
