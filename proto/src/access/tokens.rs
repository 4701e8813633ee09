//! Tokens, and what each kind allows.

use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use openssl::{memcmp, sha::sha256};
use reqwest::header::HeaderValue;
use uuid::Uuid;

use super::AccessError;
use super::scoped::{Caller, Digest, ScopedToken, TokenRole};
use crate::error::{ApiError, ErrorKind};

const LENGTHS: std::ops::RangeInclusive<usize> = 16..=512;

/// Makes the text of a new token, and its digest. Its start lets scanners for leaked secrets know it.
pub fn new_secret() -> (String, Digest) {
    let secret = format!("rillway_{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
    let digest = sha256(secret.as_bytes());
    (secret, digest)
}

/// What a route asks of its caller.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Anybody,
    /// The read-only token, or the admin token.
    Read,
    Admin,
    Cluster,
}

/// A bearer token. It is a secret, so nothing prints it.
#[derive(Clone)]
pub struct Token {
    digest: Digest,
    header: HeaderValue,
}

impl Token {
    pub fn new(text: &str) -> Result<Self, AccessError> {
        if !LENGTHS.contains(&text.len()) || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            let (least, most) = LENGTHS.into_inner();
            return Err(AccessError(format!(
                "a token has from {least} to {most} ASCII characters, and no spaces; make one with `openssl rand -hex 32`"
            )));
        }
        let mut header = HeaderValue::try_from(format!("Bearer {text}")).expect("it is visible ASCII");
        header.set_sensitive(true);
        Ok(Self { digest: sha256(text.as_bytes()), header })
    }

    /// Makes a token for servers that live in one process, and share it with nobody.
    pub fn random() -> Self {
        Self::new(&Uuid::new_v4().to_string()).expect("a UUID is long enough")
    }

    pub(crate) fn header(&self) -> HeaderValue {
        self.header.clone()
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[secret]")
    }
}

/// The tokens that a server takes. A kind has several while one replaces another.
#[derive(Debug, Clone, Default)]
pub struct Tokens {
    pub admin: Vec<Token>,
    pub read: Vec<Token>,
    /// The tokens of the cluster's own processes. The first is the one that this server sends.
    pub cluster: Vec<Token>,
}

impl Tokens {
    /// Whether anybody may call, which is so only if the server has no token of any kind.
    pub fn is_open(&self) -> bool {
        self.admin.is_empty() && self.read.is_empty() && self.cluster.is_empty()
    }

    /// Whether no token is of two kinds, which would give the weaker one's holders the other's rights.
    pub fn are_distinct(&self) -> bool {
        let share = |some: &[Token], others| some.iter().any(|token| holds(others, &token.digest));
        !(share(&self.admin, &self.read) || share(&self.admin, &self.cluster) || share(&self.read, &self.cluster))
    }

    /// Checks a request's `Authorization` header against what its route needs. `scoped` looks other tokens up.
    pub(crate) fn admit(
        &self,
        level: Level,
        authorization: Option<&[u8]>,
        scoped: impl FnOnce(&Digest) -> Result<Option<Arc<ScopedToken>>, ApiError>,
    ) -> Result<Caller, ApiError> {
        let (wanted, admitted): (_, &[&str]) = match level {
            _ if self.is_open() => return Ok(Caller::Anybody),
            Level::Anybody => return Ok(Caller::Anybody),
            Level::Read => ("the read-only or the admin token", &["read", "admin"]),
            Level::Admin => ("the admin token", &["admin"]),
            Level::Cluster => ("the cluster token", &["cluster"]),
        };
        let refuse = |kind, fault| Err(ApiError::new(kind, format_args!("{fault}; this needs {wanted}")));
        let Some(digest) = authorization.and_then(presented) else {
            return refuse(ErrorKind::Unauthorized, "no token was given");
        };
        let kinds = [("admin", &self.admin), ("read", &self.read), ("cluster", &self.cluster)];
        match kinds.iter().find(|(_, tokens)| holds(tokens, &digest)) {
            Some((kind, _)) if admitted.contains(kind) => Ok(Caller::Unscoped(kind)),
            Some(_) => refuse(ErrorKind::Forbidden, "the token is of another kind"),
            None => match scoped(&digest)? {
                Some(_) if level == Level::Cluster => refuse(ErrorKind::Forbidden, "the token is of another kind"),
                Some(token) if level == Level::Admin && token.role != TokenRole::Admin => {
                    Err(token.refusal("may only read"))
                }
                Some(token) => Ok(Caller::Scoped(token, digest)),
                None => refuse(ErrorKind::Unauthorized, "the token is wrong"),
            },
        }
    }
}

/// Whether one of the tokens has this digest. Digests are compared, so that the time taken tells nothing of a token,
/// not even its length.
fn holds(tokens: &[Token], digest: &Digest) -> bool {
    tokens.iter().any(|token| memcmp::eq(&token.digest, digest))
}

/// The digest of a bearer token, or of the password that a browser sends.
fn presented(authorization: &[u8]) -> Option<Digest> {
    let (scheme, credentials) = str::from_utf8(authorization).ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        Some(sha256(credentials.trim().as_bytes()))
    } else if scheme.eq_ignore_ascii_case("basic") {
        let pair = BASE64_STANDARD.decode(credentials.trim()).ok()?;
        pair.splitn(2, |byte| *byte == b':').nth(1).map(sha256)
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "the-old:admin-token";
    const NEW: &str = "the-new-admin-token";

    fn admins() -> Tokens {
        Tokens { admin: [NEW, OLD].map(|text| Token::new(text).unwrap()).into(), ..Tokens::default() }
    }

    #[test]
    fn a_token_is_taken_as_a_bearer_or_a_password_and_only_whole() {
        let admits = |header: &str| admins().admit(Level::Admin, Some(header.as_bytes()), |_| Ok(None)).is_ok();
        let basic = |pair: String| format!("Basic {}", BASE64_STANDARD.encode(pair));
        for header in [format!("Bearer {OLD}"), format!("bearer  {NEW}"), basic(format!("anyone:{OLD}"))] {
            assert!(admits(&header), "{header}");
        }
        let cut = format!("Bearer {}", &NEW[1..]);
        for header in [NEW, "Bearer ", "Basic !", &cut, &format!("Bearer {NEW}x"), &basic(format!("{NEW}:"))] {
            assert!(!admits(header), "{header}");
        }
    }

    #[test]
    fn a_kind_without_a_token_is_closed_unless_all_are() {
        assert!(Tokens::default().admit(Level::Cluster, None, |_| Ok(None)).is_ok());
        assert!(admins().admit(Level::Cluster, None, |_| Ok(None)).is_err());
        assert!(admins().admit(Level::Read, Some(b"Bearer "), |_| Ok(None)).is_err());
    }

    #[test]
    fn nothing_shows_a_token() {
        let peer = crate::wire::Peer::with(admins().admin.first(), None);
        let shown = format!("{:?} {peer:?} {}", admins(), Token::new("admin-token").unwrap_err());
        assert!(!shown.contains("admin-token"), "{shown}");
    }
}
