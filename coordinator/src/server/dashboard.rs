//! The dashboard's files, served from the binary.

use actix_web::HttpResponse;
use actix_web::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY};
use actix_web::web::{self, ServiceConfig};

/// The content security policy. Should users' text ever become markup, it could still run no script and call no other
/// host.
const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

macro_rules! assets {
    ($($path:literal,)*) => { &[$(($path, include_str!(concat!("../../dashboard/src/", $path)))),*] };
}

const PAGE: &str = include_str!("../../dashboard/src/index.html");
const ASSETS: &[(&str, &str)] = assets![
    "api.js",
    "chart.js",
    "format.js",
    "graph/cycles.js",
    "graph/drawing.js",
    "graph/inspector.js",
    "graph/layers.js",
    "graph/links.js",
    "graph/topology.js",
    "icon.svg",
    "live.js",
    "main.js",
    "pages/application.js",
    "pages/cluster.js",
    "pages/definition.js",
    "pages/errors.js",
    "pages/events.js",
    "pages/output.js",
    "pages/overview.js",
    "pages/servers.js",
    "pages/stores.js",
    "pages/tasks.js",
    "pages/versions.js",
    "pages/why.js",
    "records.js",
    "route.js",
    "styles/figures.css",
    "styles/page.css",
    "styles/tables.css",
    "styles/widgets.css",
    "theme.js",
    "view.js",
    "widgets.js",
];

pub fn routes(config: &mut ServiceConfig) {
    config.route("/", web::get().to(async || file("text/html; charset=utf-8", PAGE)));
    for (path, text) in ASSETS {
        let kind = match path.rsplit('.').next() {
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            _ => "image/svg+xml",
        };
        config.route(&format!("/assets/{path}"), web::get().to(move || std::future::ready(file(kind, text))));
    }
}

fn file(kind: &'static str, text: &'static str) -> HttpResponse {
    let mut response = HttpResponse::Ok();
    response.insert_header((CONTENT_SECURITY_POLICY, POLICY)).insert_header((CACHE_CONTROL, "no-cache"));
    response.content_type(kind).body(text)
}
