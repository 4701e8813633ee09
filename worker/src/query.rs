//! Answers store queries.

use actix_web::HttpResponse;
use actix_web::web::{self, Bytes, Data};
use rillway_engine::query::StoreReader;
use rillway_proto::query::{MAX_ROWS, Paging, QueryError, StoreAnswer, StoreQuery};
use rillway_proto::{TaskId, wire};
use rillway_record::Partition;

use crate::application::Currency;
use crate::control::Board;

pub(crate) async fn query(board: Data<Board>, body: Bytes) -> actix_web::Result<HttpResponse> {
    let query: StoreQuery = wire::receive(&body)?;
    Ok(wire::reply(&body, &web::block(move || read(&board, query).unwrap_or_else(StoreAnswer::Refused)).await?))
}

/// Reads the shelf, which holds only what is committed, beside the task and never through it.
fn read(board: &Board, query: StoreQuery) -> Result<StoreAnswer, QueryError> {
    // Without its lease, the worker may have lost the task and not yet heard.
    let Some(app) = board.applications.lock().get(&query.app).cloned().filter(|_| board.holds_lease()) else {
        return Ok(StoreAnswer::NotHere);
    };
    let stores = &app.layout().stores;
    let store = stores.iter().position(|store| store.name == query.store);
    let store = store.ok_or_else(|| QueryError::Invalid("there is no such store".into()))?;
    let task = |index: usize| TaskId { app: query.app, sub_topology: index as u32, partition: query.partition };
    let claim = stores[store].sub_topology.map(|index| app.claim_on(task(index)));
    let lag = || match claim.as_ref().map(|claim| claim.as_ref().map(|claim| *claim.currency.lock())) {
        None => app.globals.revision().map(|_| None),
        Some(Some(Currency::Current)) => Some(None),
        Some(Some(Currency::Behind(lag))) if query.standby => Some(Some(lag)),
        Some(_) => None,
    };
    if lag().is_none() {
        return Ok(StoreAnswer::NotHere);
    }
    let shelf = app.shelf(store, if claim.is_some() { query.partition } else { Partition(0) })?;
    let paging = Paging { max_rows: query.paging.max_rows.min(MAX_ROWS), ..query.paging };
    let page = StoreReader::new(&app.program, store, shelf).page(&query.selection, &paging)?;
    // Asked again, since a shelf that is rebuilt is wiped first.
    Ok(lag().map_or(StoreAnswer::NotHere, |lag| StoreAnswer::Rows { page, lag }))
}
