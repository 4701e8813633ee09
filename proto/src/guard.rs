//! Keeps web pages of other origins from driving a server through their visitor's browser.
//!
//! Wrap an app in `actix_web::middleware::from_fn(guard::refuse_foreign_pages)`.

use std::net::IpAddr;

use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::error::ErrorForbidden;
use actix_web::http::header::{HOST, ORIGIN};
use actix_web::middleware::Next;

/// App data: the `HOST:PORT` by which others reach a server that listens on loopback.
#[derive(Debug, Clone)]
pub struct Advertised(pub String);

pub async fn refuse_foreign_pages(
    request: ServiceRequest,
    next: Next<impl MessageBody>,
) -> Result<ServiceResponse<impl MessageBody>, actix_web::Error> {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let on_loopback = request.app_config().local_addr().ip().is_loopback();
    let advertised = request.app_data::<Advertised>().map(|advertised| advertised.0.as_str());
    check(header(HOST), header(ORIGIN), on_loopback, advertised).map_err(ErrorForbidden)?;
    next.call(request).await
}

fn check(
    host: Option<&str>,
    origin: Option<&str>,
    on_loopback: bool,
    advertised: Option<&str>,
) -> Result<(), &'static str> {
    if let Some(origin) = origin {
        let authority = origin.strip_prefix("http://").or_else(|| origin.strip_prefix("https://"));
        if !authority.zip(host).is_some_and(|(authority, host)| authority.eq_ignore_ascii_case(host)) {
            return Err("requests from web pages of another origin are refused");
        }
    }
    // A page can point its own domain name at loopback, and is then of the same origin.
    if on_loopback && let Some(name) = host.map(without_port) {
        let is = |known: &str| name.eq_ignore_ascii_case(known);
        if !(name.parse::<IpAddr>().is_ok() || is("localhost") || advertised.map(without_port).is_some_and(is)) {
            return Err(
                "this server listens on loopback; call it by its IP address, `localhost` or its advertised name",
            );
        }
    }
    Ok(())
}

fn without_port(authority: &str) -> &str {
    match authority.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']').map_or(authority, |(address, _)| address),
        None => authority.rsplit_once(':').map_or(authority, |(name, _)| name),
    }
}

#[cfg(test)]
mod tests {
    use super::check;

    #[test]
    fn only_a_page_of_the_same_origin_may_call() {
        let from = |origin| check(Some("127.0.0.1:7400"), origin, true, None).is_ok();
        assert!(from(None) && from(Some("http://127.0.0.1:7400")));
        assert!(!from(Some("http://127.0.0.1:8080")) && !from(Some("https://shop.example")) && !from(Some("null")));
    }

    #[test]
    fn a_loopback_server_knows_its_names() {
        let named = |host| check(Some(host), None, true, Some("rillway.example:80")).is_ok();
        assert!(named("localhost:7400") && named("[::1]:7400") && named("127.0.0.1") && named("Rillway.example"));
        assert!(!named("shop.example:7400") && !named("localhost.shop.example") && !named(""));
        assert!(check(Some("shop.example:7400"), None, false, None).is_ok());
    }
}
