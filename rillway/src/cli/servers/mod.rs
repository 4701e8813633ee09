//! The commands that run until they are stopped.
//!
//! Each binds its port and locks its folder before it changes anything else.

mod access;
mod coordinator;
mod dev;
mod folder;
mod worker;

use std::io::ErrorKind;
use std::net::{TcpListener, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use rillway_log::{KafkaConfig, KafkaLog, Log};
use rillway_proto::wire::is_address;

use super::in_background;
pub use access::tokens;
pub use coordinator::CoordinatorServer;
pub use dev::Dev;
pub use worker::{Resources, WorkerServer};

pub const DEFAULT_COORDINATOR: &str = "127.0.0.1:7400";
pub const ANY_LOOPBACK_PORT: &str = "127.0.0.1:0";

#[derive(Args)]
struct KafkaFlags {
    /// A file of librdkafka settings, `name=value` on each line: credentials and TLS
    #[arg(long, env = "RILLWAY_KAFKA_CONFIG", value_name = "FILE")]
    kafka_config: Option<PathBuf>,
}

impl KafkaFlags {
    fn config(&self) -> Result<KafkaConfig> {
        Ok(self.kafka_config.as_deref().map(KafkaConfig::from_file).transpose()?.unwrap_or_default())
    }
}

async fn connect(brokers: &str, config: &KafkaConfig) -> Result<Arc<dyn Log>> {
    let (brokers, config) = (brokers.to_owned(), config.clone());
    Ok(Arc::new(in_background(move || Ok(KafkaLog::connect(&brokers, &config)?)).await?))
}

pub fn bind(address: &str) -> Result<TcpListener> {
    bind_first(address, address)
}

/// `resolved` is what `address` stands for.
fn bind_first(address: &str, resolved: impl ToSocketAddrs) -> Result<TcpListener> {
    TcpListener::bind(resolved).map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => anyhow!("cannot listen on {address}: the port is in use; choose another with --listen"),
        _ => anyhow!("cannot listen on {address}: {error}"),
    })
}

fn address(text: &str) -> Result<String> {
    let bare = text.trim().trim_start_matches("http://").trim_end_matches('/');
    ensure!(!bare.starts_with("https://"), "write it as HOST:PORT; a server calls over TLS when it has --tls-cert");
    ensure!(is_address(bare), "write it as HOST:PORT, such as {DEFAULT_COORDINATOR}");
    Ok(bare.to_owned())
}
