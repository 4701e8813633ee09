//! `/healthz`, `/readyz` and `/metrics`, which every server answers.

use std::future::ready as immediately;
use std::sync::Arc;

use actix_web::HttpResponse;
use actix_web::web::{self, ServiceConfig};
use prometheus_client::encoding::text::encode;
use prometheus_client::registry::Registry;

use crate::access::Caller;

const TEXT: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Adds the three routes, in `App::configure`.
pub fn routes(
    ready: Arc<dyn Fn() -> bool + Send + Sync>,
    registry: Arc<Registry>,
) -> impl Fn(&mut ServiceConfig) + Clone + Send {
    move |config| {
        let (ready, registry) = (ready.clone(), registry.clone());
        config
            .route("/healthz", web::get().to(|| immediately(readiness(true))))
            .route("/readyz", web::get().to(move || immediately(readiness(ready()))))
            .route("/metrics", web::get().to(move |caller: Caller| immediately(metrics(&registry, &caller))));
    }
}

fn readiness(ready: bool) -> HttpResponse {
    if ready {
        HttpResponse::Ok().content_type(TEXT).body("ok\n")
    } else {
        HttpResponse::ServiceUnavailable().content_type(TEXT).body("not ready\n")
    }
}

/// The samples of an application are only for those who may see it.
fn metrics(registry: &Registry, caller: &Caller) -> HttpResponse {
    let is_visible = |line: &&str| {
        let application = line.split_once("application=\"").and_then(|(_, rest)| rest.split('"').next());
        application.is_none_or(|name| caller.has_application(name))
    };
    let mut text = String::new();
    match encode(&mut text, registry) {
        Ok(()) => HttpResponse::Ok()
            .content_type(OPEN_METRICS)
            .body(String::from_iter(text.split_inclusive('\n').filter(is_visible))),
        Err(error) => HttpResponse::InternalServerError().content_type(TEXT).body(error.to_string()),
    }
}
