//! The admin API: JSON over HTTP under [`PREFIX`], and a client for it.

mod applications;
mod client;
mod cluster;
pub mod diagnosis;
mod follow;
mod query;
mod tokens;
mod topics;
mod versions;

pub use applications::*;
pub use client::{AdminClient, AdminError};
pub use cluster::*;
pub use follow::*;
pub use query::*;
pub use tokens::*;
pub use topics::*;
pub use versions::*;

pub use crate::error::{ApiError, ErrorKind};
pub use crate::protocol::DIRECT_HEADER;

pub const PREFIX: &str = "/api/v1";

/// The largest request body.
pub const MAX_BODY_BYTES: usize = 16 << 20;
