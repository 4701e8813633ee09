//! Versioned postcard, for what Rillway stores or sends between its own processes.
//!
//! Fields and variants are positional, so a released type can change in two ways only:
//!
//! - An enum gains a variant at its end.
//! - A struct or variant gains a field with `#[serde(default, with = "envelope::since_2")]`. The type
//!   of each envelope that can hold it then needs a `VERSION` of 2.
//!
//! An envelope is written in the lowest version that holds its contents. So the release before can
//! read it for as long as every added field has its default, and no added variant is used.

use std::cell::Cell;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The largest envelope that is written or read.
pub const MAX_BYTES: usize = 64 << 20;

/// A type that travels in an envelope. It must avoid serde's `flatten`, `untagged`, `tag` and
/// `skip_serializing_if`, which postcard cannot read back.
pub trait Versioned: Serialize + DeserializeOwned {
    /// What error messages call it.
    const NAME: &'static str;
    /// The newest. All from 1 on are read.
    const VERSION: u8;
}

thread_local! {
    /// The version of the envelope that this thread reads or writes. Serde cannot pass it to a field.
    static VERSION: Cell<u8> = const { Cell::new(u8::MAX) };
    /// A field was left out of that envelope although it did not have its default.
    static HAS_OMITTED: Cell<bool> = const { Cell::new(false) };
}

/// For a field that version 1 lacks, and reads as its default. Outside an envelope, as in JSON, it is ordinary.
pub mod since_2 {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{HAS_OMITTED, VERSION};

    pub fn serialize<T: Serialize + Default + PartialEq, S: Serializer>(field: &T, to: S) -> Result<S::Ok, S::Error> {
        if VERSION.get() >= 2 {
            return field.serialize(to);
        }
        HAS_OMITTED.set(HAS_OMITTED.get() || *field != T::default());
        to.serialize_unit()
    }

    pub fn deserialize<'de, T: Deserialize<'de> + Default, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
        if VERSION.get() >= 2 { T::deserialize(from) } else { Ok(T::default()) }
    }
}

/// Sets [`VERSION`] until it is dropped.
struct InVersion(u8);

impl InVersion {
    fn enter(version: u8) -> Self {
        Self(VERSION.replace(version))
    }
}

impl Drop for InVersion {
    fn drop(&mut self) {
        VERSION.set(self.0);
    }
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
    match write(contents, T::VERSION)? {
        (sealed, false) => Ok(sealed),
        (_, true) => Err(damaged::<T>("it has a field that its newest version lacks")),
    }
}

/// For a reader that knows no version after `newest`. Later fields are left out.
pub fn seal_up_to<T: Versioned>(contents: &T, newest: u8) -> Result<Vec<u8>, EnvelopeError> {
    Ok(write(contents, newest.min(T::VERSION))?.0)
}

/// Also tells whether something was left out.
fn write<T: Versioned>(contents: &T, newest: u8) -> Result<(Vec<u8>, bool), EnvelopeError> {
    let mut version = 1;
    loop {
        let _scope = InVersion::enter(version);
        HAS_OMITTED.set(false);
        let sealed = postcard::to_extend(contents, vec![version]).map_err(damaged::<T>)?;
        check_size::<T>(&sealed)?;
        if !HAS_OMITTED.get() || version >= newest {
            return Ok((sealed, HAS_OMITTED.get()));
        }
        version += 1;
    }
}

pub fn open<T: Versioned>(bytes: &[u8]) -> Result<T, EnvelopeError> {
    check_size::<T>(bytes)?;
    let (&found, body) = bytes.split_first().ok_or_else(|| damaged::<T>("it is empty"))?;
    if !(1..=T::VERSION).contains(&found) {
        return Err(EnvelopeError::UnknownVersion { name: T::NAME, found, known: T::VERSION });
    }
    let _scope = InVersion::enter(found);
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
