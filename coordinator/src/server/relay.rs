//! Passes admin requests on to the leader, so that any coordinator answers them.
//!
//! A redirect would not do: browsers and `curl` keep their tokens from another host.

use std::time::Duration;

use actix_web::body::{BoxBody, MessageBody};
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::middleware::Next;
use actix_web::web::{Data, Payload};
use actix_web::{HttpResponse, ResponseError};
use rillway_proto::admin::{ApiError, DIRECT_HEADER, ErrorKind, MAX_BODY_BYTES};
use rillway_proto::wire::{Peer, WireError};
use tokio::time::sleep;

use crate::node::Node;

const LEADER_CHECK_PAUSE: Duration = Duration::from_millis(250);
/// How long to wait on after the leader has changed: one that removes itself answers after it has ceased to lead.
const LAST_ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

pub async fn to_the_leader(
    node: Data<Node>,
    peer: Data<Peer>,
    mut request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> Result<ServiceResponse<BoxBody>, actix_web::Error> {
    if node.is_leading() {
        return Ok(next.call(request).await?.map_into_boxed_body());
    }
    let response = relay(&node, &peer, &mut request).await.unwrap_or_else(|refusal| refusal.error_response());
    Ok(request.into_response(response))
}

async fn relay(node: &Node, peer: &Peer, request: &mut ServiceRequest) -> Result<HttpResponse, ApiError> {
    let not_leader = node.not_leader();
    let Some(leader) = not_leader.leader.clone().filter(|_| !request.headers().contains_key(DIRECT_HEADER)) else {
        return Err(not_leader);
    };
    let invalid = |error| ApiError::new(ErrorKind::Invalid, error);
    let body = request.extract::<Payload>().await.map_err(invalid)?.to_bytes_limited(MAX_BODY_BYTES).await;
    let body = body.map_err(|_| super::too_large())?.map_err(invalid)?;
    // A frozen leader never answers, but it is replaced.
    let replaced = async {
        while node.not_leader().leader.as_ref() == Some(&leader) {
            sleep(LEADER_CHECK_PAUSE).await;
        }
        sleep(LAST_ANSWER_TIMEOUT).await;
        Err(WireError::NoAnswer { address: leader.clone(), cause: "it no longer leads".into() })
    };
    let outcome = tokio::select! {
        outcome = peer.relay(&leader, request.request(), body) => outcome,
        outcome = replaced => outcome,
    };
    outcome.map_err(|error| match error {
        WireError::Unreachable { .. } => {
            ApiError::new(ErrorKind::NotLeader, format_args!("the leader is lost: {error}"))
        }
        _ => ApiError::new(
            ErrorKind::Unavailable,
            format_args!("{error}; it is unknown whether the request took effect"),
        ),
    })
}
