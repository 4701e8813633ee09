//! Answers store queries, probes and metrics.

use std::net::TcpListener;
use std::sync::Arc;

use actix_web::dev::ServerHandle;
use actix_web::middleware::from_fn;
use actix_web::web::{self, Data};
use actix_web::{App, HttpServer};
use rillway_proto::access::Access;
use rillway_proto::query::QUERY_ROUTE;
use rillway_proto::release::{PLAN_ROUTE, ROWS_ROUTE};
use rillway_proto::{guard, probes, wire};

use crate::compiled::CompiledTopology;
use crate::compiled::{plan, rows};
use crate::control::WorkerShared;
use crate::query::query;

pub(crate) fn start(
    listener: TcpListener,
    address: String,
    access: Access,
    shared: Arc<WorkerShared>,
    held: Vec<CompiledTopology>,
) -> std::io::Result<ServerHandle> {
    let probed = shared.clone();
    let probes = probes::routes(Arc::new(move || probed.is_ready()), Arc::new(shared.metrics.registry()));
    let tls = access.acceptor()?;
    let held = Data::new(held);
    let app = move || {
        App::new()
            .app_data(Data::from(shared.clone()))
            .app_data(guard::Gate::new(&access, &address))
            .wrap(from_fn(guard::check))
            .configure(probes.clone())
            .service(web::resource(QUERY_ROUTE).app_data(wire::payload_limit()).post(query))
            .service(web::resource(PLAN_ROUTE).app_data(held.clone()).app_data(wire::payload_limit()).post(plan))
            .service(web::resource(ROWS_ROUTE).app_data(held.clone()).app_data(wire::payload_limit()).post(rows))
    };
    let server = HttpServer::new(app).workers(1).worker_max_blocking_threads(4).disable_signals().tcp_nodelay(true);
    let server = server.client_disconnect_timeout(guard::LINGER);
    let server = match tls {
        Some(tls) => server.listen_openssl(listener, tls)?.run(),
        None => server.listen(listener)?.run(),
    };
    let handle = server.handle();
    actix::spawn(server);
    Ok(handle)
}
