//! What every request passes before it is routed. A route that nothing here knows of is closed too.
//!
//! Give an app a [`Gate`] as data, and wrap it in `actix_web::middleware::from_fn(guard::check)`.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use actix_web::body::{BoxBody, MessageBody};
use actix_web::dev::{Payload, ResourceDef, ServiceRequest, ServiceResponse};
use actix_web::error::PayloadError;
use actix_web::http::header::{ACCEPT, AUTHORIZATION, HOST, HeaderName, HeaderValue, ORIGIN, WWW_AUTHENTICATE};
use actix_web::http::{Method, StatusCode};
use actix_web::middleware::Next;
use actix_web::{HttpMessage, HttpResponse, ResponseError};
use futures_util::{StreamExt, stream};

use crate::access::{Access, Caller, Digest, Level, ScopedToken, host_of};
use crate::error::{ApiError, ErrorKind};
use crate::protocol;

/// The routes between the cluster's own processes start with this.
const INTERNAL: &str = "/internal/";
/// The routes that need no token. Supervisors and load balancers call them, and they tell only yes or no.
const OPEN: [&str; 2] = ["/healthz", "/readyz"];
/// Makes a browser ask for the token, as a password.
const CHALLENGE: &str = "Basic realm=\"Rillway\"";
const WRONG_TOKEN: &str = "The token is wrong, or was revoked";
/// The longest silence within a request's body.
const BODY_TIMEOUT: Duration = Duration::from_secs(5);

/// How long a server goes on reading a refused body. A closed socket would cost its sender the answer.
pub const LINGER: Duration = Duration::from_secs(1);

/// Finds a token that was created for some applications and topics. It fails if it cannot tell yet.
type Lookup = dyn Fn(&Digest) -> Result<Option<Arc<ScopedToken>>, ApiError>;

pub struct Gate {
    scoped: Box<Lookup>,
    access: Access,
    /// The `HOST:PORT` by which others reach the server.
    advertised: String,
    declared: Vec<(Method, ResourceDef, (Level, bool))>,
}

impl Gate {
    pub fn new(access: &Access, advertised: &str) -> Self {
        Self {
            scoped: Box::new(|_| Ok(None)),
            access: access.clone(),
            advertised: advertised.into(),
            declared: Vec::new(),
        }
    }

    pub fn with_scoped_tokens(self, scoped: Box<Lookup>) -> Self {
        Self { scoped, ..self }
    }

    /// Says what a route needs. Declare routes in the order of routing. An undeclared `GET` needs the read-only token,
    /// and all else the admin token. Neither takes a scoped token.
    pub fn declare(&mut self, method: Method, pattern: &str, level: Level, takes_scoped: bool) {
        self.declared.push((method, ResourceDef::new(pattern), (level, takes_scoped)));
    }

    /// The level that a route needs, and whether it takes scoped tokens.
    fn needs(&self, method: &Method, path: &str) -> (Level, bool) {
        if path.starts_with(INTERNAL) {
            return (Level::Cluster, false);
        }
        match self.declared.iter().find(|(declared, pattern, _)| declared == method && pattern.is_match(path)) {
            Some((.., needs)) => *needs,
            None if !matches!(*method, Method::GET | Method::HEAD) => (Level::Admin, false),
            None if OPEN.contains(&path) => (Level::Anybody, false),
            None => (Level::Read, false),
        }
    }

    fn admit(&self, request: &ServiceRequest) -> Result<Caller, ApiError> {
        let header = |name: &str| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let on_loopback = request.app_config().local_addr().ip().to_canonical().is_loopback();
        check_page(header(HOST.as_str()), header(ORIGIN.as_str()), on_loopback, &self.advertised)
            .map_err(|reason| ApiError::new(ErrorKind::Forbidden, reason))?;
        // The path as the router sees it, with `%69` read as `i`.
        let (level, takes_scoped) = self.needs(request.method(), request.match_info().as_str());
        let authorization = request.headers().get(AUTHORIZATION).map(HeaderValue::as_bytes);
        let caller = self.access.current().tokens.admit(level, authorization, &self.scoped)?;
        if let Some(token) = caller.scope().filter(|_| !takes_scoped) {
            return Err(token.refusal("is for some applications and topics, and this needs one for the whole cluster"));
        }
        protocol::check(header(protocol::HEADER)).map(|()| caller)
    }
}

pub async fn check(
    mut request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> Result<ServiceResponse<BoxBody>, actix_web::Error> {
    let mut response = match request.app_data::<Gate>().expect("the app has a gate").admit(&request) {
        Ok(caller) => {
            request.extensions_mut().insert(caller);
            let body = request.take_payload();
            request.set_payload(with_idle_timeout(body));
            next.call(request).await?.map_into_boxed_body()
        }
        Err(refusal) => {
            let mut response = sign_in_page(&request, &refusal).unwrap_or_else(|| refusal.error_response());
            if response.status() == StatusCode::UNAUTHORIZED {
                response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static(CHALLENGE));
            }
            request.into_response(response)
        }
    };
    let spoken = HeaderValue::try_from(protocol::spoken()).expect("it is digits and a dash");
    // The last two keep another origin's page from loading an answer as a script or a picture.
    for (name, value) in [
        (protocol::HEADER, spoken),
        ("x-content-type-options", HeaderValue::from_static("nosniff")),
        ("cross-origin-resource-policy", HeaderValue::from_static("same-origin")),
    ] {
        response.headers_mut().insert(HeaderName::from_static(name), value);
    }
    Ok(response)
}

/// For a person whose browser asks for the dashboard without a valid token.
fn sign_in_page(request: &ServiceRequest, refusal: &ApiError) -> Option<HttpResponse> {
    let is_a_page = request.headers().get(ACCEPT)?.to_str().ok()?.starts_with("text/html");
    if !is_a_page || refusal.kind != ErrorKind::Unauthorized {
        return None;
    }
    // A browser answers 401 by asking again, and would never say why. So it gets that only from the page's link.
    let (status, headline) = match request.headers().contains_key(AUTHORIZATION) {
        true if request.query_string() == "sign-in" => (StatusCode::UNAUTHORIZED, WRONG_TOKEN),
        true => (StatusCode::FORBIDDEN, WRONG_TOKEN),
        false => (StatusCode::UNAUTHORIZED, "This cluster needs a token"),
    };
    let page = include_str!("refused.html").replace("{headline}", headline);
    Some(HttpResponse::build(status).content_type("text/html; charset=utf-8").body(page))
}

/// Fails a body that stops short of its length, which would otherwise hold its connection for ever.
fn with_idle_timeout(body: Payload) -> Payload {
    if matches!(body, Payload::None) {
        return body;
    }
    let chunks = stream::unfold(Some(body), |body| async {
        let mut body = body?;
        match tokio::time::timeout(BODY_TIMEOUT, body.next()).await {
            Ok(chunk) => Some((chunk?, Some(body))),
            Err(_) => {
                let stalled = io::Error::new(io::ErrorKind::TimedOut, "the request's body stopped arriving");
                Some((Err(PayloadError::Io(stalled)), None))
            }
        }
    });
    Payload::Stream { payload: Box::pin(chunks.fuse()) }
}

/// Keeps web pages of other origins from driving a server through their visitor's browser.
fn check_page(
    host: Option<&str>,
    origin: Option<&str>,
    on_loopback: bool,
    advertised: &str,
) -> Result<(), &'static str> {
    if let Some(origin) = origin {
        let authority = origin.strip_prefix("http://").or_else(|| origin.strip_prefix("https://"));
        if !authority.zip(host).is_some_and(|(authority, host)| authority.eq_ignore_ascii_case(host)) {
            return Err("requests from web pages of another origin are refused");
        }
    }
    // A page can point its own domain name at loopback, and is then of the same origin.
    if on_loopback && let Some(name) = host.map(host_of) {
        let is = |known: &str| name.eq_ignore_ascii_case(known);
        if !(name.parse::<IpAddr>().is_ok() || is("localhost") || is(host_of(advertised))) {
            return Err(
                "this server listens on loopback; call it by its IP address, `localhost` or its advertised name",
            );
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::check_page;

    #[test]
    fn only_a_page_of_the_same_origin_may_call() {
        let from = |origin| check_page(Some("127.0.0.1:7400"), origin, true, "127.0.0.1:7400").is_ok();
        assert!(from(None) && from(Some("http://127.0.0.1:7400")));
        assert!(!from(Some("http://127.0.0.1:8080")) && !from(Some("https://shop.example")) && !from(Some("null")));
    }

    #[test]
    fn a_loopback_server_knows_its_names() {
        let named = |host| check_page(Some(host), None, true, "rillway.example:80").is_ok();
        assert!(named("localhost:7400") && named("[::1]:7400") && named("127.0.0.1") && named("Rillway.example"));
        assert!(!named("shop.example:7400") && !named("localhost.shop.example") && !named(""));
        assert!(check_page(Some("shop.example:7400"), None, false, "rillway.example:80").is_ok());
    }
}
