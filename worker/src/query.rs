//! Answers store queries.

use actix_web::HttpResponse;
use actix_web::web::{self, Bytes, Data};
use rillway_proto::query::{MAX_ROWS, StoreAnswer, StoreQuery};
use rillway_proto::{TaskId, wire};
use rillway_record::{DataError, Partition, RecordLine};
use rillway_topology::runtime::StoreReader;

use crate::control::Board;

pub(crate) async fn query(board: Data<Board>, body: Bytes) -> actix_web::Result<HttpResponse> {
    let query: StoreQuery = wire::receive(&body)?;
    let answer = web::block(move || {
        read(&board, &query).unwrap_or_else(|error| StoreAnswer::Failed { reason: error.to_string() })
    })
    .await?;
    Ok(wire::reply(&answer))
}

/// Reads the shelf, which holds only what is committed, beside the task and never through it.
fn read(board: &Board, query: &StoreQuery) -> Result<StoreAnswer, DataError> {
    // Without its lease, the worker may have lost the task and not yet heard.
    let Some(app) = board.applications.lock().get(&query.app).cloned().filter(|_| board.holds_lease()) else {
        return Ok(StoreAnswer::NotHere);
    };
    let stores = &app.layout().stores;
    let store = stores
        .iter()
        .position(|store| store.name == query.store)
        .ok_or_else(|| DataError::new("there is no such store"))?;
    let (partition, _claim) = match stores[store].sub_topology {
        Some(index) => {
            match app.serving(TaskId { app: query.app, sub_topology: index as u32, partition: query.partition }) {
                Some(claim) => (query.partition, Some(claim)),
                None => return Ok(StoreAnswer::NotHere),
            }
        }
        None if app.globals.revision().is_some() => (Partition(0), None),
        None => return Ok(StoreAnswer::NotHere),
    };
    let reader = StoreReader::new(&app.plan, store, app.shelf(store, partition).map_err(DataError::new)?);
    let keys = query.key.as_deref().map(|text| reader.keys_spelt(text));
    let page = reader.page(keys.as_deref(), query.after.as_deref(), query.limit.clamp(1, MAX_ROWS) as usize)?;
    Ok(StoreAnswer::Rows {
        lines: page.lines.iter().map(RecordLine::to_json).collect::<Result<_, _>>()?,
        next: page.next,
    })
}
