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

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use rillway_log::{KafkaConfig, KafkaLog, Log};
use rillway_proto::wire::is_address;

use super::in_background;
use crate::files::{MAX_SETTINGS_BYTES, Source};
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
        let Some(file) = self.kafka_config.clone().map(Source) else { return Ok(KafkaConfig::default()) };
        let text = file.read_to_string(MAX_SETTINGS_BYTES).context("--kafka-config")?;
        KafkaConfig::parse(&text).with_context(|| format!("Kafka settings in {file}"))
    }
}

/// Raises the soft limit of descriptors to the hard one. The usual 1,024 do not last for a few dozen applications.
pub fn allow_many_files() {
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "cannot raise the limit of open files");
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

#[cfg(test)]
mod tests {
    use super::KafkaFlags;

    #[test]
    fn kafkas_settings_are_read_however_they_were_saved() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |bytes: &[u8]| {
            std::fs::write(&file, bytes).unwrap();
            let config = KafkaFlags { kafka_config: Some(file.path().into()) }.config();
            config.map_or_else(|error| format!("{error:#}"), |config| format!("{config:?}"))
        };
        let text = "\u{feff}# Zürich\r\nsecurity.protocol=ssl\r\n";
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [text.as_bytes(), text.replace('\n', "").as_bytes(), &utf16] {
            assert_eq!(read(saved), r#"KafkaConfig { names: ["security.protocol"], .. }"#);
        }
        assert!(read(b"linger.ms=1\n# Z\xfcrich").contains("line 2 is not UTF-8"));
        assert!(read(b"\nacks=1").contains(&format!("{}: line 2: `acks`", file.path().display())));
        assert!(read(&[b'#'; 2 << 20]).contains("longer than the limit"));
    }
}
