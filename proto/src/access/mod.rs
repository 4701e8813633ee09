//! Who may call a server, and how a process proves itself to others.

mod tls;
mod tokens;

use openssl::error::ErrorStack;
use openssl::ssl::SslAcceptorBuilder;
pub use tls::{Identity, Trust};
pub use tokens::{Level, Token, Tokens};

/// A token or a certificate cannot be used. The message is whole, and holds no secret.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct AccessError(String);

/// A server's tokens and certificates. The default has neither, and lets anybody in.
#[derive(Debug, Clone, Default)]
pub struct Access {
    pub tokens: Tokens,
    /// With these it serves only TLS, and calls others only over TLS.
    pub tls: Option<(Identity, Trust)>,
}

impl Access {
    pub fn acceptor(&self) -> Result<Option<SslAcceptorBuilder>, ErrorStack> {
        self.tls.as_ref().map(|(identity, _)| identity.acceptor()).transpose()
    }

    pub(crate) fn trust(&self) -> Option<&Trust> {
        self.tls.as_ref().map(|(_, trust)| trust)
    }

    /// Checks that callers of `address` would accept the certificate, which would otherwise fail at each call.
    pub fn check_certificate(&self, address: &str) -> Result<(), AccessError> {
        self.tls.as_ref().map_or(Ok(()), |(identity, trust)| identity.check(trust, address))
    }
}

/// The host of `HOST:PORT`, without the brackets of IPv6.
pub(crate) fn host_of(authority: &str) -> &str {
    match authority.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']').map_or(authority, |(address, _)| address),
        None => authority.rsplit_once(':').map_or(authority, |(name, _)| name),
    }
}
