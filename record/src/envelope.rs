//! Versioned postcard, for what Rillway stores or sends between its own processes.
//!
//! Fields and variants are positional: a released type only ever gains variants at its end, and
//! any other change takes a new version.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The largest envelope that is written or read.
pub const MAX_BYTES: usize = 64 << 20;

/// A type that travels in an envelope. It must avoid serde's `flatten`, `untagged`, `tag` and
/// `skip_serializing_if`, which postcard cannot read back.
pub trait Versioned: Serialize + DeserializeOwned {
    /// What error messages call it.
    const NAME: &'static str;
    const VERSION: u8;
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum EnvelopeError {
    #[error(
        "{name} has format version {found}, and this Rillway reads version {known}; use the release that wrote it, or a later one"
    )]
    UnknownVersion { name: &'static str, found: u8, known: u8 },
    #[error("{name} is damaged: {cause}")]
    Damaged { name: &'static str, cause: String },
    #[error("{name} takes {size} bytes, and the limit is {MAX_BYTES}")]
    TooLarge { name: &'static str, size: usize },
}

pub fn seal<T: Versioned>(contents: &T) -> Result<Vec<u8>, EnvelopeError> {
    let out = postcard::to_extend(contents, vec![T::VERSION]).map_err(damaged::<T>)?;
    check_size::<T>(&out)?;
    Ok(out)
}

pub fn open<T: Versioned>(bytes: &[u8]) -> Result<T, EnvelopeError> {
    check_size::<T>(bytes)?;
    let (&found, body) = bytes.split_first().ok_or_else(|| damaged::<T>("it is empty"))?;
    if found != T::VERSION {
        return Err(EnvelopeError::UnknownVersion { name: T::NAME, found, known: T::VERSION });
    }
    // It checks a length against the input before it allocates for it.
    match postcard::take_from_bytes(body).map_err(damaged::<T>)? {
        (contents, []) => Ok(contents),
        _ => Err(damaged::<T>("bytes follow its end")),
    }
}

fn check_size<T: Versioned>(bytes: &[u8]) -> Result<(), EnvelopeError> {
    if bytes.len() > MAX_BYTES { Err(EnvelopeError::TooLarge { name: T::NAME, size: bytes.len() }) } else { Ok(()) }
}

fn damaged<T: Versioned>(cause: impl ToString) -> EnvelopeError {
    EnvelopeError::Damaged { name: T::NAME, cause: cause.to_string() }
}
