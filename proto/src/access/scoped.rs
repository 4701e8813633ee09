//! Tokens for some applications and topics, and who sent a request.

use std::fmt;
use std::future::{Ready, ready};
use std::sync::Arc;

use actix_web::dev::Payload;
use actix_web::{FromRequest, HttpMessage, HttpRequest};
use rillway_plan::Globs;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::{ApiError, ErrorKind};

/// The SHA-256 of a token.
pub type Digest = [u8; 32];

/// A token's name, and what its holder may do. It has nothing secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ScopedToken {
    pub name: String,
    pub role: TokenRole,
    /// The applications that it may see or change, and the consumer groups that they may start from.
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    pub applications: Globs,
    /// The topics that it may use, directly or in a topology.
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    pub topics: Globs,
    /// Its topologies may have Python functions.
    #[serde(default)]
    pub allow_python: bool,
    /// The starts of the addresses that its topologies' functions may call.
    #[serde(default)]
    pub allow_http: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TokenRole {
    Read,
    Admin,
}

/// Who sent a request that was let in. A handler gets it as an argument.
#[derive(Debug, Clone)]
pub enum Caller {
    /// The server has no tokens, or the route needs none.
    Anybody,
    /// The holder of one of the tokens that the server was started with, by that token's kind.
    Unscoped(&'static str),
    /// The digest tells the token from a later one with the same name and rights.
    Scoped(Arc<ScopedToken>, Digest),
}

impl Caller {
    /// The name of its token.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Anybody => None,
            Self::Unscoped(kind) => Some(kind),
            Self::Scoped(token, _) => Some(&token.name),
        }
    }

    pub fn scope(&self) -> Option<&ScopedToken> {
        if let Self::Scoped(token, _) = self { Some(token) } else { None }
    }

    pub fn has_application(&self, name: &str) -> bool {
        self.scope().is_none_or(|token| token.applications.covers(name))
    }

    pub fn has_topic(&self, name: &str) -> bool {
        self.scope().is_none_or(|token| token.topics.covers(name))
    }

    /// The refusal is the same whether or not the application exists.
    pub fn require_application(&self, name: &str) -> Result<(), ApiError> {
        self.scope().map_or(Ok(()), |token| token.require("application", &token.applications, name))
    }

    /// The refusal is the same whether or not the topic exists.
    pub fn require_topic(&self, name: &str) -> Result<(), ApiError> {
        self.scope().map_or(Ok(()), |token| token.require("topic", &token.topics, name))
    }
}

impl ScopedToken {
    /// Refuses a name that `globs` do not cover. `what` says what it names.
    pub fn require(&self, what: &str, globs: &Globs, name: &str) -> Result<(), ApiError> {
        let refusal =
            || self.refusal(format_args!("is not for the {what} `{}`; it is for: {globs}", name.escape_debug()));
        if globs.covers(name) { Ok(()) } else { Err(refusal()) }
    }

    /// `rest` ends a sentence about the token.
    pub fn refusal(&self, rest: impl fmt::Display) -> ApiError {
        ApiError::new(ErrorKind::Forbidden, format_args!("the token `{}` {rest}", self.name))
    }
}

impl FromRequest for Caller {
    type Error = ApiError;
    type Future = Ready<Result<Self, ApiError>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let unchecked = || ApiError::new(ErrorKind::Internal, "the request did not pass the gate");
        ready(request.extensions().get::<Self>().cloned().ok_or_else(unchecked))
    }
}

impl fmt::Display for TokenRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
