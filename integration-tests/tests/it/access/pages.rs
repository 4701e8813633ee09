//! What a web page of another origin can make its visitor's browser send to a server without tokens.

use serde_json::json;

use super::*;

#[test]
fn a_page_of_another_origin_cannot_drive_a_loopback_server() {
    let servers = Servers::start("");
    let own = &servers.coordinator;
    let rebound = own.replace("127.0.0.1", "shop.example");
    let create = || servers.request(Method::POST, own, "/api/v1/topics").json(&json!({"name": "t", "partitions": 1}));

    for origin in ["https://shop.example", "null", &format!("http://{}", servers.worker)] {
        assert_eq!(status(create().header("origin", origin)), 403, "{origin}");
        let preflight = servers.request(Method::OPTIONS, own, "/api/v1/topics").header("origin", origin);
        assert!(!preflight.send().unwrap().headers().contains_key("access-control-allow-origin"));
    }
    // A page whose own name has been pointed at loopback.
    assert_eq!(status(create().header("host", &rebound).header("origin", format!("http://{rebound}"))), 403);
    for (address, path) in [(own, "/"), (own, "/api/v1/status"), (&servers.worker, "/metrics")] {
        let get = || servers.request(Method::GET, address, path);
        assert_eq!(status(get().header("host", &rebound)), 403, "{path}");
        assert_eq!(status(get().header("origin", "https://shop.example")), 403, "{path}");
        assert_eq!(status(get().header("host", address.replace("127.0.0.1", "localhost"))), 200, "{path}");
    }

    let before = servers.read("/topics");
    assert!(!before.to_string().contains("\"t\""), "{before}");
    assert_eq!(status(create().header("origin", format!("http://{own}"))), 200);
    assert!(servers.read("/topics").to_string().contains("\"t\""));
}
