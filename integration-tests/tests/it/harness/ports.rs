//! Loopback ports for tests.

use std::sync::atomic::{AtomicU32, Ordering};

use tokio::net::TcpSocket;

/// An address that refuses connections, and is nobody else's for as long as the socket lives.
pub fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

/// A loopback address that stays free while a server restarts: the kernel gives out higher ports,
/// and `scripts/kafka` takes those from 20000.
pub fn free_address() -> String {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || 10_000 + (std::process::id() % 100 * 100 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 10_000;
    let mut addresses = std::iter::repeat_with(|| format!("127.0.0.1:{}", next())).take(100);
    addresses.find(|address| is_free(address)).expect("a port is free")
}

/// The probe does not listen. A child that another thread is starting holds a copy of it for a while, and a copy that
/// listened would keep the server from the port.
fn is_free(address: &str) -> bool {
    let probe = TcpSocket::new_v4().unwrap();
    probe.set_reuseaddr(true).unwrap();
    probe.bind(address.parse().unwrap()).is_ok()
}
