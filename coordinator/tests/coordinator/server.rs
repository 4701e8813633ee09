use std::net::TcpListener;
use std::sync::Arc;

use reqwest::{Client, RequestBuilder};
use rillway_coordinator::{Coordinator, CoordinatorConfig};
use rillway_proto::admin::{Consume, EventsQuery};

use crate::harness::{LONG_LEASE, Site, run, submit_counting, until};

pub fn client() -> Client {
    Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build().unwrap()
}

pub async fn send(request: RequestBuilder) -> (u16, String) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

#[test]
fn it_answers_probes_and_turns_away_foreign_pages_and_wrong_requests() {
    run(async {
        let site = Site::new(LONG_LEASE);
        let (coordinator, admin) = site.start("c", &[]).await;
        submit_counting(&admin, "app").await;
        let url = |path: &str| format!("http://{}{path}", coordinator.address());
        let (get, post) = (|path| client().get(url(path)), |path| client().post(url(path)));
        let json = |path, body: &'static str| post(path).header("content-type", "application/json").body(body);
        for (request, status, words) in [
            (get("/healthz"), 200, "ok"),
            (get("/readyz"), 200, "ok"),
            (get("/metrics"), 200, "rillway_application_tasks{application=\"app\"} 4\n"),
            (client().delete(url("/api/v1/applications/app")).header("origin", "http://shop.example"), 403, "origin"),
            (get("/api/v1/status").header("host", "shop.example"), 403, "loopback"),
            (get("/api/v1/nothing"), 404, "\"kind\":\"not_found\""),
            (get("/api/v1/events?limit=many"), 400, "\"kind\":\"invalid\""),
            (json("/api/v1/topics", "{\"name\": 1}"), 400, "line 1 column 10"),
            (post("/api/v1/topics").body("{}"), 400, "application/json"),
            (post("/internal/v1/worker").body("\x07"), 400, "format version 7"),
            (post("/internal/v1/raft").body("\x01\x01\x09"), 400, "is damaged"),
        ] {
            let answer = send(request).await;
            assert!(answer.0 == status && answer.1.contains(words), "{answer:?} lacks {words:?}");
        }
        assert_eq!(admin.list().await.unwrap().len(), 1);
    });
}

#[test]
fn a_restart_on_another_port_keeps_everything() {
    run(async {
        let site = Site::new(LONG_LEASE);
        let (coordinator, admin) = site.start("c", &[]).await;
        submit_counting(&admin, "app").await;
        let (before, events) = (admin.status().await.unwrap(), admin.events(&EventsQuery::default()).await.unwrap());
        coordinator.shutdown().await;

        let (coordinator, admin) = site.start("c", &[]).await;
        let after = admin.status().await.unwrap();
        assert_eq!((after.cluster, after.applications), (before.cluster, before.applications));
        assert_eq!((&after.members[0].id, &*after.members[0].address), (&before.members[0].id, coordinator.address()));
        assert!(admin.events(&EventsQuery::default()).await.unwrap().starts_with(&events));
    });
}

#[test]
fn a_wrong_start_is_one_clear_message() {
    run(async {
        let site = Site::new(LONG_LEASE);
        let (_running, admin) = site.start("busy", &[]).await;
        site.start("on-kafka", &[]).await.0.shutdown().await;
        let embedded =
            Coordinator::start(CoordinatorConfig { brokers: None, ..site.config("embedded", &[]) }).await.unwrap();
        // It accepts connections and closes them, as no coordinator does.
        let mute = TcpListener::bind("127.0.0.1:0").unwrap();
        let mute_address = mute.local_addr().unwrap().to_string();
        std::thread::spawn(move || mute.incoming().take(200).for_each(drop));
        let leader = admin.members().await.unwrap().remove(0).address;
        let refusal = async |config, words: &str| {
            let message = Coordinator::start(config).await.err().unwrap().to_string();
            assert!(message.contains(words), "{message}");
        };
        tokio::join!(
            refusal(site.config("busy", &[]), "is in use by another coordinator"),
            refusal(CoordinatorConfig { brokers: None, ..site.config("on-kafka", &[]) }, "runs on Kafka"),
            refusal(site.config("a", &["no port"]), "write it as HOST:PORT"),
            refusal(site.config("b", &[&mute_address]), "did not answer"),
            refusal(site.config("c", &[embedded.address()]), "embedded log"),
            refusal(
                CoordinatorConfig { advertise: Some(mute_address.clone()), ..site.config("d", &[&leader]) },
                "--advertise"
            ),
        );
        assert_eq!(admin.members().await.unwrap().len(), 1);
    });
}

#[test]
fn shutting_down_lets_go_of_the_log_even_under_a_waiting_request() {
    run(async {
        let site = Site::new(LONG_LEASE);
        let (coordinator, admin) = site.start("c", &[]).await;
        submit_counting(&admin, "app").await;
        let url = format!("http://{}/api/v1/topics/app-in/consume", coordinator.address());
        let waiting =
            actix_web::rt::spawn(client().post(url).json(&Consume { wait_ms: 10_000, ..Consume::default() }).send());
        until(async || Arc::strong_count(&site.log), |holders| *holders > 2).await;
        coordinator.shutdown().await;
        assert_eq!(Arc::strong_count(&site.log), 1);
        waiting.abort();
    });
}
