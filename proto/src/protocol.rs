//! The version of the protocol between processes.
//!
//! Each call names the version that it is written in, and each reply names those that the server speaks. A later
//! release can thus tell what its peers understand, and keep to that until all are upgraded. A call in any other
//! version is refused unread.

use std::ops::RangeInclusive;

use crate::error::{ApiError, ErrorKind};
use crate::release::FormatLevel;

pub const HEADER: &str = "rillway-protocol";

/// The versions that this release speaks. A call's version is that of its envelope.
pub const SPOKEN: RangeInclusive<u32> = FormatLevel::FIRST.0 as u32..=FormatLevel::CURRENT.0 as u32;

/// [`SPOKEN`] as replies give it: `OLDEST-NEWEST`.
pub(crate) fn spoken() -> String {
    format!("{}-{}", SPOKEN.start(), SPOKEN.end())
}

/// The newest version that a reply's header names.
pub(crate) fn newest_of(spoken: &str) -> Option<FormatLevel> {
    spoken.split_once('-')?.1.parse().ok().map(FormatLevel)
}

/// Refuses a call in an unknown version. One that names none, as from `curl`, is taken as it comes.
pub(crate) fn check(named: Option<&str>) -> Result<(), ApiError> {
    let Some(named) = named else { return Ok(()) };
    let Ok(version) = named.parse::<u32>() else {
        return Err(ApiError::new(ErrorKind::Invalid, format_args!("the header `{HEADER}` must be a number")));
    };
    if SPOKEN.contains(&version) {
        return Ok(());
    }
    let behind = if version > *SPOKEN.end() { "this server" } else { "the caller" };
    let (release, oldest, newest) = (env!("CARGO_PKG_VERSION"), SPOKEN.start(), SPOKEN.end());
    let message = format!(
        "the caller speaks protocol version {version}, and this server, Rillway {release}, speaks {oldest} to {newest}; upgrade {behind}"
    );
    Err(ApiError::new(ErrorKind::Incompatible, message))
}

/// A request with this header is never passed on to the leader, but refused with its address.
pub const DIRECT_HEADER: &str = "rillway-direct";
