//! Who may call a server, and how a process proves itself to others.

mod scoped;
mod tls;
mod tokens;

use std::sync::Arc;

use openssl::error::ErrorStack;
use openssl::ssl::{SniError, SslAcceptorBuilder};
use parking_lot::{Mutex, RwLock};
pub use scoped::{Caller, Digest, ScopedToken, TokenRole};
pub use tls::{Identity, Trust};
pub use tokens::{Level, Token, Tokens, new_secret};

/// A token or a certificate cannot be used. The message is whole, and holds no secret.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct AccessError(String);

/// A server's tokens and certificates. The default has neither, and lets anybody in.
#[derive(Debug, Default)]
pub struct Credentials {
    pub tokens: Tokens,
    /// With these it serves only TLS, and calls others only over TLS.
    pub tls: Option<(Identity, Trust)>,
}

/// The [`Credentials`] that a server has now. Clones share them, so all its listeners and clients follow a change.
#[derive(Debug, Clone, Default)]
pub struct Access {
    current: Arc<RwLock<Arc<Credentials>>>,
    /// The addresses for which a certificate must be valid.
    addresses: Arc<Mutex<Vec<String>>>,
}

impl Credentials {
    fn check_certificate(&self, address: &str) -> Result<(), AccessError> {
        self.tls.as_ref().map_or(Ok(()), |(identity, trust)| identity.check(trust, address))
    }
}

impl Access {
    pub fn new(credentials: Credentials) -> Self {
        Self { current: Arc::new(RwLock::new(credentials.into())), addresses: Arc::default() }
    }

    pub fn current(&self) -> Arc<Credentials> {
        self.current.read().clone()
    }

    /// Uses other credentials for each request and connection from now on, unless callers would refuse their certificate.
    pub fn replace(&self, next: Credentials) -> Result<(), AccessError> {
        self.addresses.lock().iter().try_for_each(|address| next.check_certificate(address))?;
        *self.current.write() = next.into();
        Ok(())
    }

    pub fn acceptor(&self) -> Result<Option<SslAcceptorBuilder>, ErrorStack> {
        if self.current().tls.is_none() {
            return Ok(None);
        }
        let (mut acceptor, access) = (tls::acceptor()?, self.clone());
        // OpenSSL calls this in each handshake, whether or not the client names a server.
        acceptor.set_servername_callback(move |connection, _| match &access.current().tls {
            Some((identity, _)) => identity.present(connection).map_err(|_| SniError::ALERT_FATAL),
            None => Err(SniError::ALERT_FATAL),
        });
        Ok(Some(acceptor))
    }

    /// Checks that callers of `address` would accept the certificate, which would otherwise fail at each call. Later
    /// certificates must pass the same check.
    pub fn check_certificate(&self, address: &str) -> Result<(), AccessError> {
        self.addresses.lock().push(address.into());
        self.current().check_certificate(address)
    }
}

/// The host of `HOST:PORT`, without the brackets of IPv6.
pub(crate) fn host_of(authority: &str) -> &str {
    match authority.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']').map_or(authority, |(address, _)| address),
        None => authority.rsplit_once(':').map_or(authority, |(name, _)| name),
    }
}
