//! Sends a follower its events, and cuts it off if it does not take them.

use std::convert::Infallible;
use std::time::Duration;

use actix_web::body::BoxBody;
use actix_web::http::header::{CacheControl, CacheDirective};
use actix_web::web::{Bytes, Data, Path, Query};
use actix_web::{HttpRequest, HttpResponse, Responder};
use futures_util::{StreamExt, stream};
use rillway_proto::access::Caller;
use rillway_proto::admin::{ApiError, ErrorKind, RowChanges, RowsQuery};
use rillway_proto::wire::Peer;
use serde_json::json;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::timeout;

use super::cursor::Cursor;
use super::follow::Follow;
use super::store::Store;
use super::{invalid, selection};
use crate::node::Node;
use crate::server::signature::{Described, Operation};
use crate::server::{Refusal, refuse};

/// Each has a consumer of its own.
const MAX_FOLLOWERS: usize = 64;
static FOLLOWERS: Semaphore = Semaphore::const_new(MAX_FOLLOWERS);
/// The events that wait for a follower, and one more to say why they end.
const QUEUED_EVENTS: usize = 3;
const SEND_TIMEOUT: Duration = Duration::from_secs(10);

type Event = Result<RowChanges, ApiError>;

pub struct Events {
    first: RowChanges,
    rest: mpsc::Receiver<Event>,
}

pub async fn serve(
    node: Data<Node>,
    peer: Data<Peer>,
    caller: Caller,
    path: Path<(String, String)>,
    query: Query<RowsQuery>,
    request: HttpRequest,
) -> Result<Events, Refusal> {
    if query.as_of.is_some() || query.standby || query.limit.is_some() {
        return Err(invalid("`as_of`, `standby` and `limit` do not apply to following a store"));
    }
    let selection = selection(&query)?;
    // A browser reconnects to the same address, with the newer place in this header.
    let after = request.headers().get("last-event-id").map(|id| id.to_str().unwrap_or_default());
    let after = after.or(query.after.as_deref()).map(Cursor::parse);
    let after =
        after.map(|cursor| cursor.ok_or_else(|| invalid("`after` must be the `next` of an event"))).transpose()?;
    let permit = FOLLOWERS.try_acquire().map_err(|_| {
        refuse(ErrorKind::Unavailable, format_args!("a coordinator serves at most {MAX_FOLLOWERS} followers"))
    })?;
    let (queue, mut rest) = mpsc::channel(QUEUED_EVENTS);
    node.runtime.clone().spawn(async move {
        let (_permit, Ok(last)) = (permit, queue.reserve().await) else { return };
        let (application, name) = (&path.0, &path.1);
        let store = Store { node: &node, peer: &peer, application, name, standby: false, needs_leader: false };
        match Follow::start(store, selection, after).await {
            Ok(mut follow) => {
                tokio::select! {
                    Err(refusal) = feed(&mut follow, &queue, || check_token(&node, &caller)) => last.send(Err(refusal.0)),
                    () = queue.closed() => {}
                }
                follow.end();
            }
            Err(refusal) => last.send(Err(refusal.0)),
        }
    });
    // Waiting for the first event lets a query that cannot be answered get an HTTP status.
    let first = rest.recv().await.ok_or_else(|| refuse(ErrorKind::Unavailable, "the coordinator is stopping"))??;
    Ok(Events { first, rest })
}

/// Refuses a scoped token that was revoked since the request began, or may have been without this coordinator's knowing.
fn check_token(node: &Node, caller: &Caller) -> Result<(), ApiError> {
    let Caller::Scoped(token, digest) = caller else { return Ok(()) };
    if node.raft.member_list().leader.is_none() {
        return Err(node.not_leader());
    }
    let is_valid = node.raft.cluster().tokens.get(&token.name).is_some_and(|stored| stored.digest == *digest);
    if is_valid { Ok(()) } else { Err(token.refusal("was revoked")) }
}

async fn feed(
    follow: &mut Follow<'_>,
    queue: &mpsc::Sender<Event>,
    may_go_on: impl Fn() -> Result<(), ApiError>,
) -> Result<Infallible, Refusal> {
    let mut first = follow.place();
    loop {
        let event = match first.take() {
            Some(event) => event,
            None => follow.next().await?,
        };
        may_go_on()?;
        if timeout(SEND_TIMEOUT, queue.send(Ok(event))).await.is_err() {
            tracing::info!("a follower of a store has fallen behind, and is cut off");
            let message =
                format!("the follower took nothing for {SEND_TIMEOUT:?}; resume `after` its last event's `next`");
            return Err(refuse(ErrorKind::Unavailable, message));
        }
    }
}

impl Responder for Events {
    type Body = BoxBody;

    fn respond_to(self, _: &HttpRequest) -> HttpResponse {
        let Self { first, mut rest } = self;
        let events = stream::iter([Ok(first)]).chain(stream::poll_fn(move |context| rest.poll_recv(context)));
        let text = |event: Event| event.map_or_else(|error| error.to_event(), |changes| changes.to_event());
        HttpResponse::Ok()
            .content_type("text/event-stream")
            .insert_header(CacheControl(vec![CacheDirective::NoStore]))
            .streaming(events.map(move |event| Ok::<_, Infallible>(Bytes::from(text(event)))))
    }
}

impl Described for Events {
    fn as_output(operation: &mut Operation) {
        let content = operation.content::<RowChanges>();
        operation.answer = Some(json!({"text/event-stream": content["application/json"]}));
    }
}
