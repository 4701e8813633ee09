//! Versioned envelopes over HTTP, for calls between Rillway's own processes.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use actix_web::error::{ErrorBadRequest, ErrorPayloadTooLarge};
use actix_web::http::StatusCode;
use actix_web::web::{self, Bytes};
use actix_web::{HttpRequest, HttpResponse};
use parking_lot::{Mutex, MutexGuard};
use reqwest::{Method, RequestBuilder, header};
use rillway_record::envelope::{self, EnvelopeError, MAX_BYTES, Versioned};

use crate::access::{Access, Credentials, Token, Trust};
use crate::error::ApiError;
use crate::protocol;
use crate::protocol::DIRECT_HEADER;
use crate::release::FormatLevel;

/// The timeout of an admin request. It is above the longest that a coordinator waits for a change to take effect.
pub(crate) const LONGEST_REQUEST: Duration = Duration::from_secs(330);
const TIMED_OUT: &str = "timed out";
const CONTENT_TYPE: &str = "application/octet-stream";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// How long an idle connection is kept. It is below the 5 s after which a server closes one, so that a call never races
/// that.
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

/// Calls other processes, with a token and over TLS if it has them. Clones share their connections.
#[derive(Debug, Clone)]
pub struct Peer {
    caller: Arc<Mutex<Caller>>,
    uses_tls: bool,
    /// The servers whose last answer showed an earlier release, by address.
    older: Arc<Mutex<HashMap<String, FormatLevel>>>,
}

/// What requests are sent with.
#[derive(Debug)]
struct Caller {
    http: reqwest::Client,
    token: Option<Token>,
    /// For a server's client: where its credentials come from, and those that it was made with.
    follows: Option<(Access, Arc<Credentials>)>,
}

pub(crate) struct Answer {
    pub status: u16,
    /// The format level of the server's release.
    pub level: Option<FormatLevel>,
    pub content_type: Option<Vec<u8>>,
    pub body: Vec<u8>,
}

impl Access {
    /// Makes a client for calls to the cluster's other servers. Each has connections of its own.
    pub fn peer(&self) -> Peer {
        Peer::of(Caller::following(self), self.current().tls.is_some())
    }
}

impl Caller {
    fn new(token: Option<&Token>, trust: Option<&Trust>) -> Self {
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(trust.cloned().unwrap_or_else(Trust::system).connector)
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .tcp_nodelay(true)
            .build()
            .expect("a client that is given its TLS, and uses no proxy, has nothing to load");
        Self { http, token: token.cloned(), follows: None }
    }

    fn following(access: &Access) -> Self {
        let credentials = access.current();
        let caller = Self::new(credentials.tokens.cluster.first(), credentials.tls.as_ref().map(|(_, trust)| trust));
        Self { follows: Some((access.clone(), credentials)), ..caller }
    }
}

impl Default for Peer {
    fn default() -> Self {
        Self::new()
    }
}

impl Peer {
    /// Makes a client for servers that have neither tokens nor TLS.
    pub fn new() -> Self {
        Self::with(None, None)
    }

    pub fn with(token: Option<&Token>, trust: Option<&Trust>) -> Self {
        Self::of(Caller::new(token, trust), trust.is_some())
    }

    fn of(caller: Caller, uses_tls: bool) -> Self {
        Self { caller: Arc::new(caller.into()), uses_tls, older: Arc::default() }
    }

    fn caller(&self) -> MutexGuard<'_, Caller> {
        let mut caller = self.caller.lock();
        if let Some((access, used)) = &caller.follows
            && !Arc::ptr_eq(used, &access.current())
        {
            *caller = Caller::following(access);
        }
        caller
    }

    /// Sends a request in the newest version that the server knows. `address` is `HOST:PORT`, and `timeout` covers the
    /// whole call.
    pub async fn call<Q: Versioned, A: Versioned>(
        &self,
        address: &str,
        route: &str,
        request: &Q,
        timeout: Duration,
    ) -> Result<A, WireError> {
        let send = async |level: FormatLevel| {
            let sealed = envelope::seal_preferring(request, level.0)?;
            let request = self
                .request(Method::POST, self.url(address, route))
                .header(header::CONTENT_TYPE, CONTENT_TYPE)
                .header(protocol::HEADER, u32::from(sealed[0]))
                .body(sealed)
                .timeout(timeout);
            let answer = exchange(address, request).await?;
            let mut older = self.older.lock();
            match answer.level.filter(|level| *level < FormatLevel::CURRENT) {
                Some(level) => older.insert(address.into(), level),
                None => older.remove(address),
            };
            Ok::<_, WireError>(answer)
        };
        let expected = self.older.lock().get(address).copied().unwrap_or(FormatLevel::CURRENT);
        let Answer { status, body, .. } = match send(expected).await? {
            // A server refuses a later version unread, so the call can be repeated.
            Answer { level: Some(level), status, .. } if status != 200 && level < expected => send(level).await?,
            answer => answer,
        };
        if status != 200 {
            return Err(refused(address, status, &body));
        }
        Ok(envelope::open(&body)?)
    }

    /// Asks a server for its release's format level. Gives `None` if it does not answer.
    pub async fn level_of(&self, address: &str, timeout: Duration) -> Option<FormatLevel> {
        exchange(address, self.request(Method::GET, self.url(address, "/healthz")).timeout(timeout)).await.ok()?.level
    }

    /// Repeats an admin request to another coordinator, with its sender's token and never this one's.
    pub async fn relay(&self, address: &str, request: &HttpRequest, body: Bytes) -> Result<HttpResponse, WireError> {
        let method = request.method().as_str().parse().expect("it was parsed once before");
        let target = request.uri().path_and_query().map_or("/", |target| target.as_str());
        let mut relayed = self.caller().http.request(method, self.url(address, target)).header(DIRECT_HEADER, "1");
        for name in [header::AUTHORIZATION, header::CONTENT_TYPE] {
            if let Some(value) = request.headers().get(name.as_str()) {
                relayed = relayed.header(name, value.as_bytes());
            }
        }
        let answer = exchange(address, relayed.body(body).timeout(LONGEST_REQUEST)).await?;
        let mut response = HttpResponse::build(StatusCode::from_u16(answer.status).unwrap_or(StatusCode::BAD_GATEWAY));
        if let Some(content_type) = answer.content_type {
            response.content_type(content_type);
        }
        Ok(response.body(answer.body))
    }

    /// Words the error of a first contact, with a hint: when only one side uses TLS, neither can tell the other so.
    pub fn explain(&self, error: &WireError) -> String {
        match error {
            WireError::NoAnswer { cause, .. } if !self.uses_tls && cause != TIMED_OUT => {
                format!("{error} (if it uses TLS, so must its callers; see the --tls flags)")
            }
            WireError::Unreachable { address, cause } if cause.contains("wrong version number") => {
                format!("{address} does not use TLS")
            }
            _ => error.to_string(),
        }
    }

    pub(crate) fn url(&self, address: &str, target: &str) -> String {
        format!("{}://{address}{target}", if self.uses_tls { "https" } else { "http" })
    }

    pub(crate) fn request(&self, method: Method, url: impl reqwest::IntoUrl) -> RequestBuilder {
        let caller = self.caller();
        let request = caller.http.request(method, url);
        match &caller.token {
            Some(token) => request.header(header::AUTHORIZATION, token.header()),
            None => request,
        }
    }
}

/// Whether `address` is `HOST:PORT` and nothing more.
pub fn is_address(address: &str) -> bool {
    address.len() <= 260
        && address.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:[]".contains(&byte))
        && address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok())
        && reqwest::Url::parse(&format!("http://{address}")).is_ok()
}

/// Sends a request, and reads at most [`MAX_BYTES`] of its answer.
pub(crate) async fn exchange(address: &str, request: RequestBuilder) -> Result<Answer, WireError> {
    let classify = |error: reqwest::Error| {
        let mut root: &dyn Error = &error;
        while let Some(source) = root.source() {
            // Below this, OpenSSL no longer says why it refused a certificate.
            if root.is::<native_tls::Error>() {
                break;
            }
            root = source;
        }
        let cause = if error.is_timeout() { TIMED_OUT.to_owned() } else { root.to_string() };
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
    let content_type = response.headers().get(header::CONTENT_TYPE).map(|value| value.as_bytes().into());
    let level = response.headers().get(protocol::HEADER).and_then(|spoken| protocol::newest_of(spoken.to_str().ok()?));
    Ok(Answer { status: response.status().as_u16(), level, content_type, body })
}

pub(crate) fn refused(address: &str, status: u16, body: &[u8]) -> WireError {
    let text =
        serde_json::from_slice(body).map_or(String::from_utf8_lossy(body), |error: ApiError| error.message.into());
    WireError::Refused { address: address.into(), status, reason: text.chars().take(MAX_REASON_CHARS).collect() }
}

/// Opens a request's body.
pub fn receive<Q: Versioned>(body: &[u8]) -> Result<Q, actix_web::Error> {
    envelope::open(body).map_err(|error| match error {
        EnvelopeError::TooLarge { .. } => ErrorPayloadTooLarge(error),
        _ => ErrorBadRequest(error),
    })
}

/// Answers in the version of the `request`'s body, if that holds the answer.
pub fn reply<A: Versioned>(request: &[u8], answer: &A) -> HttpResponse {
    respond(envelope::seal_preferring(answer, request.first().copied().unwrap_or(envelope::NEWEST)))
}

/// Leaves out the fields that a caller of this level does not know.
pub fn reply_at<A: Versioned>(level: FormatLevel, answer: &A) -> HttpResponse {
    respond(envelope::seal_as(answer, level.0))
}

fn respond(sealed: Result<Vec<u8>, EnvelopeError>) -> HttpResponse {
    match sealed {
        Ok(body) => HttpResponse::Ok().content_type(CONTENT_TYPE).body(body),
        Err(error) => HttpResponse::InternalServerError().content_type("text/plain").body(error.to_string()),
    }
}

/// App data that lets `web::Bytes` take the largest envelope, and no more.
pub fn payload_limit() -> web::PayloadConfig {
    web::PayloadConfig::new(MAX_BYTES)
}
