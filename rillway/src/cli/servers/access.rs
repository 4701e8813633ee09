//! The flags for tokens and TLS, and the rule on where a server may listen.

use std::fs::File;
use std::io::Read;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use clap::builder::BoolishValueParser;
use rillway_proto::access::{Access, Credentials, Identity, Token, Tokens, Trust};
use tracing::{info, warn};

use crate::files::secret;

/// How often the files of tokens and certificates are looked at.
const WATCH_PAUSE: Duration = Duration::from_secs(1);
/// Above the size of any such file that can be used.
const MAX_WATCHED_BYTES: u64 = 2 << 20;

#[derive(Args, Clone)]
#[command(next_help_heading = "Access")]
pub struct AccessFlags {
    /// Lets its holder read and change everything. `@FILE` reads a token from a file, and commas part several
    #[arg(long, env = "RILLWAY_ADMIN_TOKEN", value_name = "TOKEN", hide_env_values = true, allow_hyphen_values = true)]
    admin_token: Option<String>,
    /// Lets its holder see the dashboard, metrics, stores and topics
    #[arg(long, env = "RILLWAY_READ_TOKEN", value_name = "TOKEN", hide_env_values = true, allow_hyphen_values = true)]
    read_token: Option<String>,
    /// What coordinators and workers show each other
    #[arg(
        long,
        env = "RILLWAY_CLUSTER_TOKEN",
        value_name = "TOKEN",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    cluster_token: Option<String>,
    /// Its certificate chain in PEM. It then serves and calls only over TLS
    #[arg(long, env = "RILLWAY_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key in PEM
    #[arg(long, env = "RILLWAY_TLS_KEY", value_name = "FILE", hide_env_values = true, requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The authorities that sign the servers' certificates [default: the system's]
    #[arg(long, env = "RILLWAY_TLS_CA", value_name = "FILE", requires = "tls_cert")]
    tls_ca: Option<PathBuf>,
    /// Listen beyond loopback without tokens, so that whoever can connect may do anything
    #[arg(long, env = "RILLWAY_INSECURE", value_parser = BoolishValueParser::new())]
    insecure: bool,
}

/// Which tokens a server cannot work without, once it has any.
#[derive(Clone, Copy, PartialEq)]
pub enum Server {
    Coordinator,
    Worker,
    /// Its workers are in the same process, so it makes up their token.
    Dev,
}

impl AccessFlags {
    /// Binds `listen`, unless that would leave the server open to a network.
    pub fn open(&self, server: Server, listen: &str) -> Result<(TcpListener, Access)> {
        let (contents, credentials) = (self.contents(), self.credentials(server)?);
        let addresses: Vec<SocketAddr> =
            listen.to_socket_addrs().with_context(|| format!("cannot listen on {listen}"))?.collect();
        let is_exposed = addresses.iter().any(|address| !address.ip().to_canonical().is_loopback());
        ensure!(
            !is_exposed || !credentials.tokens.is_open() || self.insecure,
            "{listen} is not a loopback address, so listening there needs a token; give {}, or else --insecure",
            server.needs()
        );
        let listener = super::bind_first(listen, &addresses[..])?;
        if is_exposed && credentials.tokens.is_open() {
            warn!("there is no token, so whoever can reach {listen} may do anything");
        } else if is_exposed && credentials.tls.is_none() {
            warn!("tokens and records cross the network in the clear; give --tls-cert and --tls-key");
        }
        let access = Access::new(credentials);
        if !contents.is_empty() {
            let (flags, access) = (self.clone(), access.clone());
            std::thread::Builder::new().name("access".into()).spawn(move || flags.watch(server, &access, contents))?;
        }
        Ok((listener, access))
    }

    /// Reads the files again whenever they change. It compares their contents, since Kubernetes swaps a link to them.
    fn watch(&self, server: Server, access: &Access, mut tried: Vec<Vec<u8>>) {
        let mut last = tried.clone();
        loop {
            std::thread::sleep(WATCH_PAUSE);
            let now = self.contents();
            // A file that is still being written, or a certificate ahead of its key, is given time to settle.
            if now != tried && now == last {
                match self.credentials(server).and_then(|next| Ok(access.replace(next)?)) {
                    Ok(()) => info!("the changed tokens and certificates are in use"),
                    Err(error) => warn!("the earlier tokens and certificates stay in use: {error:#}"),
                }
                tried.clone_from(&now);
            }
            last = now;
        }
    }

    /// What each of the files that the flags name holds, or nothing if it cannot be read. The list is empty if one is a
    /// pipe, which can be read only once.
    fn contents(&self) -> Vec<Vec<u8>> {
        let tokens = [&self.admin_token, &self.read_token, &self.cluster_token].into_iter().flatten();
        let tls = [&self.tls_cert, &self.tls_key, &self.tls_ca].into_iter().flatten().map(PathBuf::as_path);
        let paths: Vec<_> = tokens.filter_map(|value| value.strip_prefix('@')).map(Path::new).chain(tls).collect();
        let read = |path: &Path| {
            let mut bytes = Vec::new();
            _ = File::open(path).and_then(|file| file.take(MAX_WATCHED_BYTES).read_to_end(&mut bytes));
            bytes
        };
        let is_pipe = |path: &&Path| *path == Path::new("-") || path.metadata().is_ok_and(|it| !it.is_file());
        if paths.iter().any(is_pipe) { Vec::new() } else { paths.into_iter().map(read).collect() }
    }

    fn credentials(&self, server: Server) -> Result<Credentials> {
        Ok(Credentials { tokens: self.tokens(server)?, tls: self.tls()? })
    }

    fn tokens(&self, server: Server) -> Result<Tokens> {
        let mut tokens = Tokens {
            admin: tokens("--admin-token", self.admin_token.as_deref())?,
            read: tokens("--read-token", self.read_token.as_deref())?,
            cluster: tokens("--cluster-token", self.cluster_token.as_deref())?,
        };
        if tokens.is_open() {
            return Ok(tokens);
        }
        if server == Server::Dev && tokens.cluster.is_empty() {
            static OWN: LazyLock<Token> = LazyLock::new(Token::random);
            tokens.cluster.push(OWN.clone());
        }
        let is_complete = !tokens.cluster.is_empty() && (server == Server::Worker || !tokens.admin.is_empty());
        ensure!(is_complete, "one token closes every route, so this server needs {}", server.needs());
        ensure!(tokens.are_distinct(), "the admin, read-only and cluster tokens must differ");
        Ok(tokens)
    }

    fn tls(&self) -> Result<Option<(Identity, Trust)>> {
        let Some((certificate, key)) = self.tls_cert.as_ref().zip(self.tls_key.as_ref()) else { return Ok(None) };
        let trust = self.tls_ca.as_deref().map(Trust::load).transpose()?.unwrap_or_else(Trust::system);
        Ok(Some((Identity::load(certificate, key)?, trust)))
    }
}

impl Server {
    fn needs(self) -> &'static str {
        match self {
            Self::Coordinator => "--admin-token and --cluster-token",
            Self::Worker => "--cluster-token",
            Self::Dev => "--admin-token",
        }
    }
}

/// Reads a flag's tokens. Clap must not, since its errors repeat the value.
pub fn tokens(flag: &str, value: Option<&str>) -> Result<Vec<Token>> {
    let Some(value) = value else { return Ok(Vec::new()) };
    secret(flag, value)?.split([',', '\n']).map(|token| Token::new(token.trim()).context(flag.to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use super::tokens;

    #[test]
    fn a_file_holds_a_token_on_each_line_and_an_empty_one_opens_nothing() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |text: &str| {
            std::fs::write(&file, text).unwrap();
            tokens("--admin-token", Some(&format!("@{}", file.path().display()))).map(|tokens| tokens.len()).ok()
        };
        assert_eq!(read("\u{feff}0123456789abcdef\r\nfedcba9876543210\r\n"), Some(2));
        assert_eq!(read("\n"), None);
        assert_eq!(read(&"0123456789abcdef\n".repeat(1000)), None);
        assert!(!format!("{:#}", tokens("--admin-token", Some("@hunter2")).unwrap_err()).contains("hunter2"));
        assert!(tokens("--admin-token", Some("")).is_err());
    }
}
