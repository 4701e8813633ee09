//! Versioned envelopes over HTTP, for calls between Rillway's own processes.

use std::error::Error;
use std::time::Duration;

use actix_web::error::{ErrorBadRequest, ErrorPayloadTooLarge};
use actix_web::{HttpResponse, web};
use rillway_record::envelope::{self, EnvelopeError, MAX_BYTES, Versioned};

const CONTENT_TYPE: &str = "application/octet-stream";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Below the 5 s after which a server closes an idle connection, so that a call never races that.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_REASON_CHARS: usize = 500;

#[derive(Debug, Clone, thiserror::Error)]
pub enum WireError {
    /// The request was not delivered.
    #[error("cannot reach {address}: {cause}")]
    Unreachable { address: String, cause: String },
    /// The request may have taken effect.
    #[error("{address} did not answer: {cause}")]
    NoAnswer { address: String, cause: String },
    /// Something answered, but not with what was asked for.
    #[error("{address} refused the request with HTTP status {status}: {reason:?}")]
    Refused { address: String, status: u16, reason: String },
    #[error(transparent)]
    Envelope(#[from] EnvelopeError),
}

/// Calls other processes. Clones share their connections.
#[derive(Debug, Clone)]
pub struct Peer {
    http: reqwest::Client,
}

impl Default for Peer {
    fn default() -> Self {
        Self::new()
    }
}

impl Peer {
    pub fn new() -> Self {
        Self { http: http_client() }
    }

    /// `address` is `HOST:PORT`. `timeout` covers the whole call.
    pub async fn call<Q: Versioned, A: Versioned>(
        &self,
        address: &str,
        route: &str,
        request: &Q,
        timeout: Duration,
    ) -> Result<A, WireError> {
        let request = self
            .http
            .post(format!("http://{address}{route}"))
            .header(reqwest::header::CONTENT_TYPE, CONTENT_TYPE)
            .body(envelope::seal(request)?)
            .timeout(timeout);
        let (status, body) = exchange(address, request).await?;
        if status != 200 {
            return Err(refused(address, status, &body));
        }
        Ok(envelope::open(&body)?)
    }
}

/// Whether `address` is `HOST:PORT` and nothing more.
pub fn is_address(address: &str) -> bool {
    address.len() <= 260
        && address.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:[]".contains(&byte))
        && address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok())
        && reqwest::Url::parse(&format!("http://{address}")).is_ok()
}

pub(crate) fn http_client() -> reqwest::Client {
    reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(IDLE_TIMEOUT)
        .tcp_nodelay(true)
        .build()
        .expect("a client without TLS or proxies has nothing to load")
}

/// Sends a request, and reads its status and at most [`MAX_BYTES`] of body.
pub(crate) async fn exchange(address: &str, request: reqwest::RequestBuilder) -> Result<(u16, Vec<u8>), WireError> {
    let classify = |error: reqwest::Error| {
        let mut root: &dyn Error = &error;
        while let Some(source) = root.source() {
            root = source;
        }
        let cause = if error.is_timeout() { "timed out".to_owned() } else { root.to_string() };
        if error.is_connect() || error.is_builder() {
            WireError::Unreachable { address: address.into(), cause }
        } else {
            WireError::NoAnswer { address: address.into(), cause }
        }
    };
    let mut response = request.send().await.map_err(classify)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(classify)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_BYTES {
            return Err(EnvelopeError::TooLarge { name: "an answer", size: body.len() }.into());
        }
    }
    Ok((response.status().as_u16(), body))
}

pub(crate) fn refused(address: &str, status: u16, body: &[u8]) -> WireError {
    let reason = String::from_utf8_lossy(body).chars().take(MAX_REASON_CHARS).collect();
    WireError::Refused { address: address.into(), status, reason }
}

/// Opens a request's body.
pub fn receive<Q: Versioned>(body: &[u8]) -> Result<Q, actix_web::Error> {
    envelope::open(body).map_err(|error| match error {
        EnvelopeError::TooLarge { .. } => ErrorPayloadTooLarge(error),
        _ => ErrorBadRequest(error),
    })
}

pub fn reply<A: Versioned>(answer: &A) -> HttpResponse {
    match envelope::seal(answer) {
        Ok(body) => HttpResponse::Ok().content_type(CONTENT_TYPE).body(body),
        Err(error) => HttpResponse::InternalServerError().content_type("text/plain").body(error.to_string()),
    }
}

/// App data that lets `web::Bytes` take the largest envelope, and no more.
pub fn payload_limit() -> web::PayloadConfig {
    web::PayloadConfig::new(MAX_BYTES)
}
