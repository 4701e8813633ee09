//! The error that every HTTP route gives.

use actix_web::http::StatusCode;
use actix_web::{HttpResponse, ResponseError};
use serde::{Deserialize, Serialize};

/// The body of every answer that is not a success.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error, utoipa::ToSchema)]
#[error("{message}")]
pub struct ApiError {
    pub kind: ErrorKind,
    /// The whole message for the user.
    pub message: String,
    /// With [`ErrorKind::NotLeader`], whom to ask, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leader: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    Invalid,
    /// The request has no token, or a wrong one.
    Unauthorized,
    /// The token is too weak, or a web page of another origin sent the request.
    Forbidden,
    NotFound,
    /// The request is well formed, but the cluster's state forbids it.
    Conflict,
    TooLarge,
    /// The two processes have no protocol version in common.
    Incompatible,
    NotLeader,
    /// The log or a worker is out of reach; the same request may succeed later.
    Unavailable,
    /// The edit can be made only when the rows of a rebuild have all been written to their topics.
    Publishing,
    #[serde(other)]
    Internal,
}

impl ApiError {
    pub fn new(kind: ErrorKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string(), leader: None }
    }
}

impl ResponseError for ApiError {
    fn status_code(&self) -> StatusCode {
        match self.kind {
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::Unauthorized => StatusCode::UNAUTHORIZED,
            ErrorKind::Forbidden => StatusCode::FORBIDDEN,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Conflict | ErrorKind::Publishing => StatusCode::CONFLICT,
            ErrorKind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            ErrorKind::Incompatible => StatusCode::UPGRADE_REQUIRED,
            ErrorKind::NotLeader | ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }

    fn error_response(&self) -> HttpResponse {
        HttpResponse::build(self.status_code()).json(self)
    }
}
