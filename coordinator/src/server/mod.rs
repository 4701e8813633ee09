//! The HTTP server: the admin API, the calls of workers and other coordinators, and the probes.

mod api;
mod applications;
mod cluster;
mod consume;
mod dashboard;
mod diagnosis;
mod metrics;
mod openapi;
mod query;
mod topics;
mod workers;

use std::net::TcpListener;
use std::sync::Arc;

use actix_web::body::{BoxBody, MessageBody};
use actix_web::dev::{ServerHandle, ServiceRequest, ServiceResponse};
use actix_web::error::JsonPayloadError;
use actix_web::http::StatusCode;
use actix_web::http::header::{HeaderValue, LOCATION};
use actix_web::middleware::{Next, from_fn};
use actix_web::web::{self, Bytes, Data, Json, ServiceConfig, post};
use actix_web::{App, HttpRequest, HttpResponse, HttpServer, ResponseError};
use rillway_proto::admin::{ApiError, ErrorKind, MAX_BODY_BYTES, PREFIX};
use rillway_proto::cluster::WORKER_ROUTE;
use rillway_proto::wire::{self, Peer};
use rillway_proto::{guard, probes};

use self::api::{Api, Endpoint};
use crate::CoordinatorError;
use crate::members::{self, JOIN_ROUTE};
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
        let roster = probed.raft.roster();
        let knows_leader = roster.leader.is_some_and(|leader| leader != probed.raft.id || probed.is_leading());
        knows_leader && roster.voters().contains(&probed.raft.id)
    };
    let probes = probes::routes(Arc::new(is_ready), registry);
    let app = move || {
        App::new()
            .wrap(from_fn(guard::refuse_foreign_pages))
            .app_data(guard::Advertised(node.settings.address.clone()))
            .app_data(Data::from(node.clone()))
            .app_data(Data::new(Peer::new()))
            .app_data(wire::payload_limit())
            .app_data(web::JsonConfig::default().limit(MAX_BODY_BYTES).error_handler(bad_body))
            .app_data(web::QueryConfig::default().error_handler(|error, _| refuse(ErrorKind::Invalid, error).into()))
            .configure(probes.clone())
            .configure(dashboard::routes)
            .route(WORKER_ROUTE, post().to(workers::answer))
            .route(RAFT_ROUTE, post().to(raft_call))
            .route(JOIN_ROUTE, post().to(join_call))
            .configure(mount)
            .default_service(web::to(no_such_route))
    };
    // Without half-closed connections, a handler is dropped as soon as its client is gone.
    let server = HttpServer::new(app).workers(2).disable_signals().tcp_nodelay(true).h1_allow_half_closed(false);
    let server = server.listen(listener).map_err(CoordinatorError::internal)?.run();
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
    diagnosis::routes(&mut api);
    query::routes(&mut api);
    api.get("/topics", "List the topics and their partition counts", topics::list);
    api.post("/topics", "Create a topic", topics::create);
    api.get("/topics/{name}", "Show a topic's offsets and formats", topics::describe);
    api.post("/topics/{name}/produce", "Write records to a topic", topics::produce);
    api.read_by_post("/topics/{name}/consume", "Read a page of a topic's committed records", consume::page);
    api
}

fn mount(config: &mut ServiceConfig) {
    for Endpoint { path, needs_leader, route, .. } in admin_routes().endpoints {
        let route = if needs_leader { route.wrap(from_fn(only_as_leader)) } else { route };
        config.route(&format!("{PREFIX}{path}"), route);
    }
}

/// Any other coordinator redirects to the leader.
async fn only_as_leader(
    node: Data<Node>,
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> Result<ServiceResponse<BoxBody>, actix_web::Error> {
    if node.is_leading() {
        return Ok(next.call(request).await?.map_into_boxed_body());
    }
    let refusal = Refusal(node.not_leader());
    let mut response = refusal.error_response();
    let target = request.uri().path_and_query().map_or(PREFIX, |target| target.as_str());
    if let Some(Ok(location)) = refusal.0.leader.map(|leader| HeaderValue::try_from(format!("http://{leader}{target}")))
    {
        *response.status_mut() = StatusCode::TEMPORARY_REDIRECT;
        response.headers_mut().insert(LOCATION, location);
    }
    Ok(request.into_response(response))
}

async fn raft_call(node: Data<Node>, body: Bytes) -> actix_web::Result<HttpResponse> {
    Ok(wire::reply(&node.raft.answer(wire::receive::<RaftRequest>(&body)?).await))
}

async fn join_call(node: Data<Node>, body: Bytes) -> actix_web::Result<HttpResponse> {
    Ok(wire::reply(&members::admit(node.into_inner(), wire::receive(&body)?).await))
}

async fn no_such_route(request: HttpRequest) -> Answer<()> {
    let (method, path) = (request.method(), request.path());
    Err(refuse(ErrorKind::NotFound, format_args!("there is no {method} {path}; the admin API is under {PREFIX}")))
}

fn bad_body(error: JsonPayloadError, _: &HttpRequest) -> actix_web::Error {
    match error {
        JsonPayloadError::Overflow { .. } | JsonPayloadError::OverflowKnownLength { .. } => {
            refuse(ErrorKind::TooLarge, format_args!("a request's body may take at most {MAX_BODY_BYTES} bytes"))
        }
        JsonPayloadError::ContentType => {
            refuse(ErrorKind::Invalid, "send the body as `Content-Type: application/json`")
        }
        JsonPayloadError::Deserialize(error) => refuse(ErrorKind::Invalid, format_args!("the body is wrong: {error}")),
        error => refuse(ErrorKind::Invalid, error),
    }
    .into()
}

fn refuse(kind: ErrorKind, message: impl ToString) -> Refusal {
    Refusal(ApiError::new(kind, message))
}

impl ResponseError for Refusal {
    fn status_code(&self) -> StatusCode {
        match self.0.kind {
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::Unauthorized => StatusCode::UNAUTHORIZED,
            ErrorKind::Forbidden => StatusCode::FORBIDDEN,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Conflict => StatusCode::CONFLICT,
            ErrorKind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            ErrorKind::NotLeader | ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }

    fn error_response(&self) -> HttpResponse {
        HttpResponse::build(self.status_code()).json(&self.0)
    }
}
