//! The one table of routes and rights. A route that is missing from it is closed to scoped tokens.

use actix_web::body::{BoxBody, MessageBody};
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::middleware::Next;
use actix_web::web::{Data, Path};
use rillway_proto::access::Caller;
use rillway_proto::access::Level::{self, Admin, Read};
use rillway_proto::admin::{ApiError, ErrorKind, PREFIX};
use rillway_proto::guard::Gate;
use rillway_record::did_you_mean;

use self::Reach::{Application, Body, Closed, Filtered, Public, Topic};
use crate::cluster::App;
use crate::node::{CALLER, Node};

/// What a route gives to a token that is for some applications and topics.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// Its answer has nothing of any application or topic.
    Public,
    /// Its handler leaves out what the token is not for.
    Filtered,
    /// The token must be for the application in the path.
    Application,
    /// The token must be for the topic in the path.
    Topic,
    /// Its handler checks the names in the request's body.
    Body,
    /// Nothing. It is for those who run the cluster.
    Closed,
}

/// A method, a path, the least role that may call it, and its reach.
pub type Right = (&'static str, &'static str, Level, Reach);

/// The routes below [`PREFIX`].
pub const API: &[Right] = &[
    ("GET", "/openapi.json", Read, Public),
    ("GET", "/leader", Read, Public),
    ("GET", "/members", Read, Public),
    ("GET", "/status", Read, Filtered),
    ("GET", "/live", Read, Filtered),
    ("GET", "/events", Read, Filtered),
    ("GET", "/workers", Read, Filtered),
    ("GET", "/applications", Read, Filtered),
    ("GET", "/topics", Read, Filtered),
    ("POST", "/plans", Read, Body),
    ("POST", "/applications", Admin, Body),
    ("POST", "/topics", Admin, Body),
    ("GET", "/applications/{name}", Read, Application),
    ("GET", "/applications/{name}/live", Read, Application),
    ("GET", "/applications/{name}/history", Read, Application),
    ("GET", "/applications/{name}/versions/{number}", Read, Application),
    ("GET", "/applications/{name}/why", Read, Application),
    ("GET", "/applications/{name}/stores/{store}", Read, Application),
    ("GET", "/applications/{name}/stores/{store}/changes", Read, Application),
    ("DELETE", "/applications/{name}", Admin, Application),
    ("POST", "/applications/{name}/rollback", Admin, Application),
    ("POST", "/applications/{name}/reset", Admin, Application),
    ("POST", "/applications/{name}/pause", Admin, Application),
    ("POST", "/applications/{name}/resume", Admin, Application),
    ("POST", "/applications/{name}/redrive", Admin, Application),
    ("POST", "/applications/{name}/skip", Admin, Application),
    ("GET", "/topics/{name}", Read, Topic),
    ("GET", "/topics/{name}/latest", Read, Topic),
    ("POST", "/topics/{name}/consume", Read, Topic),
    ("POST", "/topics/{name}/produce", Admin, Topic),
    ("DELETE", "/members/{member}", Admin, Closed),
    ("POST", "/workers/{worker}/drain", Admin, Closed),
    ("GET", "/tokens", Admin, Closed),
    ("POST", "/tokens", Admin, Closed),
    ("DELETE", "/tokens/{name}", Admin, Closed),
];

const OTHERS: &[Right] =
    &[("GET", "/", Read, Public), ("GET", "/assets/{path}*", Read, Public), ("GET", "/metrics", Read, Filtered)];

/// The rights of a route below [`PREFIX`].
pub fn of(method: &str, path: &str) -> (Level, Reach) {
    let found = API.iter().find(|right| (right.0, right.1) == (method, path));
    found.map_or((Admin, Closed), |(.., level, reach)| (*level, *reach))
}

pub fn declare(gate: &mut Gate) {
    for (prefix, rights) in [(PREFIX, API), ("", OTHERS)] {
        for (method, path, level, reach) in rights {
            let method = method.parse().expect("it is one of HTTP's");
            gate.declare(method, &format!("{prefix}{path}"), *level, *reach != Closed);
        }
    }
}

/// Checks the name in a request's path, and runs its handler on behalf of the caller.
pub async fn check(
    reach: Reach,
    mut request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> Result<ServiceResponse<BoxBody>, actix_web::Error> {
    let (caller, node) = (request.extract::<Caller>().await?, request.extract::<Data<Node>>().await?);
    // As the handler will get it, with all escapes undone.
    let parts = request.extract::<Path<Vec<String>>>().await?;
    let name = parts.first().map_or("", String::as_str);
    let allowed = match reach {
        Application => require_existing(&node, &caller, name),
        Topic => caller.require_topic(name),
        Public | Filtered | Body | Closed => Ok(()),
    };
    match allowed {
        Ok(()) => Ok(CALLER.scope(caller, next.call(request)).await?.map_into_boxed_body()),
        Err(refusal) => Ok(request.error_response(refusal)),
    }
}

/// Only this suggests another name, as only here is it known which the caller may see.
fn require_existing(node: &Node, caller: &Caller, name: &str) -> Result<(), ApiError> {
    caller.require_application(name)?;
    let cluster = node.raft.cluster();
    cluster.app_named(name).map(drop).ok_or_else(|| {
        let hint = did_you_mean(name, cluster.applications().map(App::name).filter(|it| caller.has_application(it)));
        ApiError::new(ErrorKind::NotFound, format_args!("there is no application `{}`{hint}", name.escape_debug()))
    })
}
