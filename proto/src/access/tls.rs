//! Certificates: the one that a server shows, and the authorities that a caller believes.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use native_tls::{Certificate, TlsConnector};
use openssl::error::ErrorStack;
use openssl::pkey::{PKey, Private};
use openssl::ssl::{Ssl, SslAcceptor, SslAcceptorBuilder, SslMethod, SslRef};
use openssl::stack::Stack;
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::verify::X509VerifyParam;
use openssl::x509::{X509, X509StoreContext, X509VerifyResult};

use super::AccessError;
use crate::access::host_of;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// A server's certificate and key.
#[derive(Clone)]
pub struct Identity {
    path: PathBuf,
    /// The certificate chain, with the server's own first.
    chain: Vec<X509>,
    key: PKey<Private>,
}

/// The authorities whose certificates a caller accepts.
#[derive(Debug, Clone)]
pub struct Trust {
    /// The accepted authorities. An empty list stands for the system's.
    authorities: Vec<X509>,
    /// Making a connector takes 50 ms, so clients share it.
    pub(crate) connector: TlsConnector,
}

impl Identity {
    pub fn load(certificate: &Path, key: &Path) -> Result<Self, AccessError> {
        let chain = certificates(certificate)?;
        // Without a passphrase, OpenSSL would ask for one on the terminal.
        let private = PKey::private_key_from_pem_passphrase(&read(key)?, b"")
            .map_err(|_| unusable(key, "it holds no private key in PEM, or the key has a passphrase"))?;
        if !chain[0].public_key().is_ok_and(|public| public.public_eq(&private)) {
            return Err(unusable(key, format_args!("it is not the key of the certificate {}", certificate.display())));
        }
        let identity = Self { path: certificate.into(), chain, key: private };
        let trial = acceptor().and_then(|acceptor| Ssl::new(acceptor.build().context()));
        trial.and_then(|mut trial| identity.present(&mut trial)).map_err(|error| unusable(certificate, error))?;
        Ok(identity)
    }

    /// Makes this the certificate of a connection that is being accepted.
    pub(super) fn present(&self, connection: &mut SslRef) -> Result<(), ErrorStack> {
        connection.set_certificate(&self.chain[0])?;
        connection.set_private_key(&self.key)?;
        self.chain[1..].iter().try_for_each(|link| connection.add_chain_cert(link.clone()))
    }

    /// Verifies the certificate for `address` against `trust`. The system's authorities are not consulted, since other
    /// hosts' may differ.
    pub(super) fn check(&self, trust: &Trust, address: &str) -> Result<(), AccessError> {
        if trust.authorities.is_empty() {
            return Ok(());
        }
        let cause = match self.verify(&trust.authorities, host_of(address)) {
            Ok(X509VerifyResult::OK) => return Ok(()),
            Ok(result) => result.error_string().to_owned(),
            Err(error) => error.to_string(),
        };
        let advice = "it must be signed by --tls-ca, and name the advertised host";
        Err(unusable(&self.path, format_args!("callers of {address} would refuse it ({cause}); {advice}")))
    }

    fn verify(&self, authorities: &[X509], host: &str) -> Result<X509VerifyResult, ErrorStack> {
        let mut expected = X509VerifyParam::new()?;
        match host.parse() {
            Ok(ip) => expected.set_ip(ip)?,
            Err(_) => expected.set_host(host)?,
        }
        let (mut store, mut links) = (X509StoreBuilder::new()?, Stack::new()?);
        store.set_param(&expected)?;
        authorities.iter().try_for_each(|authority| store.add_cert(authority.clone()))?;
        self.chain[1..].iter().try_for_each(|link| links.push(link.clone()))?;
        let verdict = |context: &mut openssl::x509::X509StoreContextRef| context.verify_cert().map(|_| context.error());
        X509StoreContext::new()?.init(&store.build(), &self.chain[0], &links, verdict)
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Identity").field(&self.path).finish()
    }
}

impl Trust {
    pub fn system() -> Self {
        static CONNECTOR: LazyLock<TlsConnector> =
            LazyLock::new(|| TlsConnector::new().expect("OpenSSL's defaults are valid"));
        Self { authorities: Vec::new(), connector: CONNECTOR.clone() }
    }

    /// Trusts only the authorities in this PEM file.
    pub fn load(path: &Path) -> Result<Self, AccessError> {
        let authorities = certificates(path)?;
        let mut connector = TlsConnector::builder();
        connector.disable_built_in_roots(true);
        for authority in &authorities {
            let der = authority.to_der().map_err(|error| unusable(path, error))?;
            connector.add_root_certificate(Certificate::from_der(&der).map_err(|error| unusable(path, error))?);
        }
        Ok(Self { authorities, connector: connector.build().map_err(|error| unusable(path, error))? })
    }
}

/// Makes an acceptor for TLS 1.2 and later. It has no certificate; each connection is given its own.
pub(super) fn acceptor() -> Result<SslAcceptorBuilder, ErrorStack> {
    SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())
}

/// Reads the certificates in a PEM file, which must have at least one.
fn certificates(path: &Path) -> Result<Vec<X509>, AccessError> {
    let found = X509::stack_from_pem(&read(path)?).ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| unusable(path, "it holds no certificate in PEM"))
}

fn read(path: &Path) -> Result<Vec<u8>, AccessError> {
    let mut contents = Vec::new();
    let size = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut contents));
    if size.map_err(|error| unusable(path, error))? as u64 > MAX_FILE_BYTES {
        return Err(unusable(path, format_args!("it is over the limit of {MAX_FILE_BYTES} bytes")));
    }
    Ok(contents)
}

fn unusable(path: &Path, cause: impl fmt::Display) -> AccessError {
    let name = path.to_string_lossy();
    // A key that was pasted in place of its file's name must not be shown.
    let name = if name.contains("-----BEGIN") { "PEM text in place of a file's name".into() } else { name };
    AccessError(format!("cannot use {name}: {cause}"))
}
