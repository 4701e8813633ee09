//! Requests and frames that are too large, or are none at all.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::Duration;

use rillway_proto::admin::MAX_BODY_BYTES;

use super::*;

/// Well above the 5 s for which a server bears with a silent sender.
const TIMEOUT: Duration = Duration::from_secs(20);

/// Sends bytes and stays connected, so that only a refusal can end the wait.
fn send(address: &str, bytes: &[u8]) -> TcpStream {
    let mut connection = TcpStream::connect(address).unwrap();
    connection.set_read_timeout(Some(TIMEOUT)).unwrap();
    connection.set_write_timeout(Some(TIMEOUT)).unwrap();
    // A server may refuse before it has read everything.
    _ = connection.write_all(bytes);
    connection
}

#[track_caller]
fn answer(connection: TcpStream) -> u16 {
    let mut line = String::new();
    BufReader::new(connection).read_line(&mut line).expect("the server answers");
    line.split(' ').nth(1).and_then(|status| status.parse().ok()).unwrap_or_else(|| panic!("the answer is {line:?}"))
}

fn post(path: &str, token: &str, framing: &str, body: &[u8]) -> Vec<u8> {
    let kind = "content-type: application/json";
    let head = format!("POST {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {token}\r\n{kind}\r\n");
    [head.as_bytes(), framing.as_bytes(), b"\r\n\r\n", body].concat()
}

fn whole(path: &str, token: &str, body: &[u8]) -> Vec<u8> {
    post(path, token, &format!("content-length: {}", body.len()), body)
}

/// Each route that takes a body in a way of its own, with its token.
fn receivers(servers: &Servers) -> Vec<(&str, &'static str, &'static str)> {
    let Servers { coordinator, worker, .. } = servers;
    let mut all = Vec::from(COORDINATOR_INTERNALS.map(|path| (coordinator.as_str(), path, CLUSTER)));
    all.extend([(worker.as_str(), WORKER_INTERNAL, CLUSTER), (coordinator.as_str(), "/api/v1/applications", ADMIN)]);
    all
}

#[track_caller]
fn assert_unharmed(mut servers: Servers) {
    assert_eq!(servers.process.ended(), None);
    assert_eq!(servers.read("/status")["workers"][0]["address"], servers.worker);
    assert_eq!(status(servers.request(Method::GET, &servers.worker, "/healthz")), 200);
    let ended = servers.process.stop(libc::SIGTERM).ok();
    assert!(!ended.stderr.contains("panicked"), "{}", ended.stderr);
}

#[test]
fn what_is_oversized_is_refused_before_its_end() {
    let servers = Servers::start(&token_flags());
    for (address, path, token) in receivers(&servers) {
        // A server that waited for this body would give up on it with 400.
        let announce = |token| answer(send(address, &post(path, token, "content-length: 10000000000", b"")));
        assert_eq!((announce(token), announce(WRONG)), (413, 401), "{path}");
    }
    let endless = [b"fffffff\r\n".as_slice(), &vec![b' '; MAX_BODY_BYTES + 1]].concat();
    let chunked = post("/api/v1/applications", ADMIN, "transfer-encoding: chunked", &endless);
    assert_eq!(answer(send(&servers.coordinator, &chunked)), 413);
    for address in [&servers.coordinator, &servers.worker] {
        let long_header = format!("GET /healthz HTTP/1.1\r\nfiller: {}", "x".repeat(140_000));
        let many_headers = format!("GET /healthz HTTP/1.1\r\n{}\r\n", "filler: x\r\n".repeat(1_000));
        assert_eq!([long_header, many_headers].map(|request| answer(send(address, request.as_bytes()))), [431; 2]);
    }
    assert_unharmed(servers);
}

#[test]
fn what_is_malformed_or_stops_short_is_refused() {
    let servers = Servers::start(&token_flags());
    // These take seconds, so they wait beside the rest.
    let mut stalled = Vec::new();
    for (address, path, token) in receivers(&servers) {
        stalled.push((send(address, &post(path, token, "content-length: 100", b"{")), path, 400));
    }
    for address in [&servers.coordinator, &servers.worker] {
        stalled.push((send(address, b"GET /healthz HTT"), "half a request line", 408));
        for request in [&b"\x16\x03\x01\x02\x00\x01\x00"[..], b"hello\r\n\r\n", b"GET /\xff\x00 HTTP/9\r\n\r\n"] {
            assert_eq!(answer(send(address, request)), 400, "{}", request.escape_ascii());
        }
    }

    let huge_length = [[1, 0, 253].as_slice(), &(1u64 << 60).to_le_bytes()].concat();
    let nested = format!("{{\"topology\":{{\"rust\":{{\"layout\":{}", "[".repeat(100_000));
    let bodies: [&[u8]; 7] = [b"", b"\x01", b"\x07\x00", &[1; 2], &huge_length, b"{\"\xff\":1}", nested.as_bytes()];
    for (address, path, token) in receivers(&servers) {
        for (index, body) in bodies.iter().enumerate() {
            assert_eq!(answer(send(address, &whole(path, token, body))), 400, "body {index} to {path}");
        }
        for (framing, body, status) in [
            ("content-length: -1", "", 400),
            ("content-length: 1\r\ncontent-length: 2", "{}", 400),
            ("transfer-encoding: chunked", "zz\r\n", 400),
            ("content-length: 0\r\nrillway-protocol: 99", "", 426),
        ] {
            let request = post(path, token, framing, body.as_bytes());
            assert_eq!(answer(send(address, &request)), status, "{framing} to {path}");
        }
    }

    for (connection, what, status) in stalled {
        assert_eq!(answer(connection), status, "{what}");
    }
    assert_unharmed(servers);
}
