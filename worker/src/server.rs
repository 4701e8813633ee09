//! Answers store queries, probes and metrics.

use std::net::TcpListener;
use std::sync::Arc;

use actix_web::dev::ServerHandle;
use actix_web::middleware::from_fn;
use actix_web::web::{self, Data};
use actix_web::{App, HttpServer};
use rillway_proto::query::QUERY_ROUTE;
use rillway_proto::{guard, probes};

use crate::control::Board;
use crate::query::query;

pub(crate) fn start(listener: TcpListener, address: String, board: Arc<Board>) -> std::io::Result<ServerHandle> {
    let probed = board.clone();
    let probes = probes::routes(Arc::new(move || probed.is_ready()), Arc::new(board.metrics.registry()));
    let app = move || {
        App::new()
            .app_data(Data::from(board.clone()))
            .app_data(guard::Advertised(address.clone()))
            .wrap(from_fn(guard::refuse_foreign_pages))
            .configure(probes.clone())
            .route(QUERY_ROUTE, web::post().to(query))
    };
    let server =
        HttpServer::new(app).workers(1).worker_max_blocking_threads(4).disable_signals().listen(listener)?.run();
    let handle = server.handle();
    actix::spawn(server);
    Ok(handle)
}
