//! The HTTP server: the admin API, the calls of workers and other coordinators, and the probes.

mod api;
mod applications;
mod cluster;
mod consume;
mod dashboard;
mod definitions;
mod diagnosis;
mod metrics;
mod openapi;
mod query;
mod relay;
mod rights;
mod signature;
mod tokens;
mod topics;
mod versions;
mod workers;

use std::net::TcpListener;
use std::sync::Arc;

use actix_web::dev::ServerHandle;
use actix_web::error::JsonPayloadError;
use actix_web::http::StatusCode;
use actix_web::middleware::from_fn;
use actix_web::web::{self, Bytes, Data, Json, ServiceConfig, post};
use actix_web::{App, HttpRequest, HttpResponse, HttpServer, ResponseError};
use rillway_proto::admin::{ApiError, ErrorKind, MAX_BODY_BYTES, PREFIX};
use rillway_proto::cluster::WORKER_ROUTE;
use rillway_proto::guard::{self, Gate};
use rillway_proto::{probes, wire};

use self::api::{Api, Endpoint};
use crate::CoordinatorError;
use crate::members::{self, JOIN_ROUTE, MEMBERSHIP_ROUTE};
use crate::node::Node;
use crate::raft::{RAFT_ROUTE, RaftRequest};

type Answer<T> = Result<Json<T>, Refusal>;

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct Refusal(#[from] ApiError);

pub fn start(listener: TcpListener, node: Arc<Node>) -> Result<ServerHandle, CoordinatorError> {
    let registry = Arc::new(metrics::registry(node.clone()));
    let probed = node.clone();
    let is_ready = move || {
        let member_list = probed.raft.member_list();
        let knows_leader = member_list.leader.is_some_and(|leader| leader != probed.raft.id || probed.is_leading());
        knows_leader && member_list.voters().contains(&probed.raft.id)
    };
    let probes = probes::routes(Arc::new(is_ready), registry);
    let tls = node.settings.access.acceptor().map_err(CoordinatorError::internal)?;
    let app = move || {
        App::new()
            .wrap(from_fn(guard::check))
            .app_data(gate(&node))
            .app_data(Data::from(node.clone()))
            .app_data(Data::new(node.settings.access.peer()))
            .app_data(wire::payload_limit())
            .app_data(web::JsonConfig::default().limit(MAX_BODY_BYTES).error_handler(bad_body))
            .app_data(web::QueryConfig::default().error_handler(|error, _| refuse(ErrorKind::Invalid, error).into()))
            .configure(probes.clone())
            .configure(dashboard::routes)
            .route(WORKER_ROUTE, post().to(workers::answer))
            .route(RAFT_ROUTE, post().to(raft_call))
            .route(JOIN_ROUTE, post().to(join_call))
            .route(MEMBERSHIP_ROUTE, post().to(membership_call))
            .configure(mount)
            .default_service(web::to(no_such_route))
    };
    // Without half-closed connections, a handler is dropped as soon as its client is gone.
    let server = HttpServer::new(app).workers(2).disable_signals().tcp_nodelay(true).h1_allow_half_closed(false);
    let server = server.client_disconnect_timeout(guard::LINGER);
    let server = match tls {
        Some(tls) => server.listen_openssl(listener, tls),
        None => server.listen(listener),
    };
    let server = server.map_err(CoordinatorError::internal)?.run();
    let handle = server.handle();
    actix_web::rt::spawn(server);
    Ok(handle)
}

fn admin_routes() -> Api {
    let mut api = Api::default();
    api.get("/openapi.json", "Describe this API", openapi::serve).on_any_coordinator();
    api.get("/leader", "Find the leader", cluster::leadership).on_any_coordinator();
    api.get("/status", "Show the coordinators, workers and applications", cluster::status);
    api.get("/events", "List what happened, oldest first", cluster::events);
    api.get("/members", "List the coordinators", cluster::members);
    api.delete("/members/{member}", "Remove a coordinator, by its id or address", cluster::remove_member);
    api.get("/workers", "List the workers", cluster::workers);
    api.post("/workers/{worker}/drain", "Move all tasks off a worker", cluster::drain);
    applications::routes(&mut api);
    versions::routes(&mut api);
    diagnosis::routes(&mut api);
    query::routes(&mut api);
    tokens::routes(&mut api);
    api.get("/topics", "List the topics and their partition counts", topics::list);
    api.post("/topics", "Create a topic", topics::create);
    api.get("/topics/{name}", "Show a topic's offsets and formats", topics::describe);
    api.get("/topics/{name}/latest", "Show a topic's last committed records", consume::latest);
    api.post("/topics/{name}/produce", "Write records to a topic", topics::produce);
    api.post("/topics/{name}/consume", "Read a page of a topic's committed records", consume::page);
    api
}

fn mount(config: &mut ServiceConfig) {
    for Endpoint { method, path, needs_leader, route, .. } in admin_routes().endpoints {
        let (_, reach) = rights::of(method.as_str(), path);
        let route = route.wrap(from_fn(move |request, next| rights::check(reach, request, next)));
        let route = if needs_leader { route.wrap(from_fn(relay::to_the_leader)) } else { route };
        config.route(&format!("{PREFIX}{path}"), route);
    }
}

fn gate(node: &Arc<Node>) -> Gate {
    let (gate, node) = (Gate::new(&node.settings.access, &node.settings.address), node.clone());
    let mut gate = gate.with_scoped_tokens(Box::new(move |digest| {
        let (has_caught_up, token) = (node.raft.has_caught_up(), node.raft.cluster().token_with(digest));
        if token.is_some() || has_caught_up { Ok(token) } else { Err(node.not_leader()) }
    }));
    rights::declare(&mut gate);
    gate
}

async fn raft_call(node: Data<Node>, body: Bytes) -> actix_web::Result<HttpResponse> {
    Ok(wire::reply(&body, &node.raft.answer(wire::receive::<RaftRequest>(&body)?).await))
}

async fn join_call(node: Data<Node>, body: Bytes) -> actix_web::Result<HttpResponse> {
    Ok(wire::reply(&body, &members::admit(node.into_inner(), wire::receive(&body)?).await))
}

async fn membership_call(node: Data<Node>, body: Bytes) -> actix_web::Result<HttpResponse> {
    Ok(wire::reply(&body, &members::membership(&node, wire::receive(&body)?)))
}

async fn no_such_route(request: HttpRequest) -> Answer<()> {
    let (method, path) = (request.method(), request.path());
    Err(refuse(
        ErrorKind::NotFound,
        format_args!("there is no {method} {path}; {PREFIX}/openapi.json lists the routes"),
    ))
}

fn bad_body(error: JsonPayloadError, _: &HttpRequest) -> actix_web::Error {
    match error {
        JsonPayloadError::Overflow { .. } | JsonPayloadError::OverflowKnownLength { .. } => Refusal(too_large()),
        JsonPayloadError::ContentType => {
            refuse(ErrorKind::Invalid, "send the body as `Content-Type: application/json`")
        }
        JsonPayloadError::Deserialize(error) => refuse(ErrorKind::Invalid, format_args!("the body is wrong: {error}")),
        error => refuse(ErrorKind::Invalid, error),
    }
    .into()
}

fn too_large() -> ApiError {
    ApiError::new(ErrorKind::TooLarge, format_args!("a request's body may take at most {MAX_BODY_BYTES} bytes"))
}

fn refuse(kind: ErrorKind, message: impl ToString) -> Refusal {
    Refusal(ApiError::new(kind, message))
}

impl ResponseError for Refusal {
    fn status_code(&self) -> StatusCode {
        self.0.status_code()
    }

    fn error_response(&self) -> HttpResponse {
        self.0.error_response()
    }
}

#[cfg(test)]
mod tests {
    use super::rights::{API, Reach};

    #[test]
    fn the_table_of_rights_has_each_route_once_and_no_other() {
        let endpoints = super::admin_routes().endpoints;
        let mut routes = Vec::from_iter(endpoints.iter().map(|it| (it.method.as_str(), it.path)));
        let mut listed = Vec::from_iter(API.iter().map(|(method, path, ..)| (*method, *path)));
        routes.sort();
        listed.sort();
        assert_eq!(listed, routes);
        for (_, path, _, reach) in API {
            assert_eq!(path.starts_with("/applications/"), *reach == Reach::Application, "{path}");
            assert_eq!(path.starts_with("/topics/"), *reach == Reach::Topic, "{path}");
        }
    }
}
