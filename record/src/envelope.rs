//! What Rillway stores, or sends between its own processes: a version byte, and then a serde type.
//!
//! Version 2 is bincode. Version 1, that of release 0.1.0, is postcard. It is still read, but written only
//! for servers of that release during a rolling upgrade.
//!
//! In both, fields and variants are positional, so a released type can change in two ways only:
//!
//! - An enum gains a variant at its end.
//! - A struct or variant gains a field with `#[serde(default, with = "envelope::since_2")]`.

use std::cell::Cell;

use bincode::Decode;
use bincode::config::{Configuration, Limit, LittleEndian, Varint};
use bincode::de::read::{Reader, SliceReader};
use bincode::de::{Decoder, DecoderImpl};
use bincode::error::DecodeError;
use bincode::serde::Compat;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The largest envelope that is written or read.
pub const MAX_BYTES: usize = 64 << 20;
/// The version that this release writes. All from 1 on are read.
pub const NEWEST: u8 = 2;

/// Bincode's limit counts bytes in memory, and one byte of input can stand for a `u128`.
const MAX_GROWTH: usize = size_of::<u128>();
const BINCODE: Configuration<LittleEndian, Varint, Limit<{ MAX_BYTES * MAX_GROWTH }>> =
    bincode::config::standard().with_limit();

/// A type that travels in an envelope. It must avoid serde's `flatten`, `untagged`, `tag` and
/// `skip_serializing_if`, which neither encoding can read back.
pub trait Versioned: Serialize + DeserializeOwned {
    /// What error messages call it.
    const NAME: &'static str;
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

/// For a field by which a type holds itself. It keeps damaged input from nesting until the stack overflows.
pub fn nested<'de, T: serde::Deserialize<'de>, D: serde::Deserializer<'de>>(from: D) -> Result<T, D::Error> {
    /// Above the nesting of a topology file, and far below what a thread's stack holds.
    const MAX_DEPTH: u32 = 64;
    thread_local!(static DEPTH: Cell<u32> = const { Cell::new(0) });
    let depth = DEPTH.get();
    if depth == MAX_DEPTH {
        return Err(serde::de::Error::custom(format_args!("a formula or a type has more than {MAX_DEPTH} levels")));
    }
    DEPTH.set(depth + 1);
    let inner = T::deserialize(from);
    DEPTH.set(depth);
    inner
}

/// For a type that has another form in version 1.
pub fn is_version_1() -> bool {
    VERSION.get() == 1
}

/// Says that version 1 cannot hold what is being written.
pub fn note_omission() {
    HAS_OMITTED.set(true);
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
    seal_as(contents, NEWEST)
}

/// In `version` if that holds all of `contents`, and otherwise in the newest, which an older reader refuses.
pub fn seal_preferring<T: Versioned>(contents: &T, version: u8) -> Result<Vec<u8>, EnvelopeError> {
    let sealed = seal_as(contents, version)?;
    if HAS_OMITTED.get() { seal(contents) } else { Ok(sealed) }
}

/// For a reader that knows no later version. Fields that were added since are left out.
pub fn seal_as<T: Versioned>(contents: &T, version: u8) -> Result<Vec<u8>, EnvelopeError> {
    let version = version.clamp(1, NEWEST);
    let _scope = InVersion::enter(version);
    HAS_OMITTED.set(false);
    let mut sealed = vec![version];
    if version == 1 {
        sealed = postcard::to_extend(contents, sealed).map_err(damaged::<T>)?;
    } else {
        bincode::serde::encode_into_std_write(contents, &mut sealed, BINCODE).map_err(damaged::<T>)?;
    }
    check_size::<T>(&sealed)?;
    Ok(sealed)
}

pub fn open<T: Versioned>(bytes: &[u8]) -> Result<T, EnvelopeError> {
    check_size::<T>(bytes)?;
    let (&found, body) = bytes.split_first().ok_or_else(|| damaged::<T>("it is empty"))?;
    let _scope = InVersion::enter(found);
    let (contents, is_all) = match found {
        // Postcard checks a length against the input before it allocates for it.
        1 => postcard::take_from_bytes(body).map(|(contents, rest)| (contents, rest.is_empty())).map_err(damaged::<T>),
        NEWEST => decode(body).map_err(|error| match error {
            DecodeError::LimitExceeded | DecodeError::UnexpectedEnd { .. } => damaged::<T>("it ends too soon"),
            DecodeError::OtherString(cause) => damaged::<T>(cause),
            other => damaged::<T>(other),
        }),
        _ => Err(EnvelopeError::UnknownVersion { name: T::NAME, found, known: NEWEST }),
    }?;
    if is_all { Ok(contents) } else { Err(damaged::<T>("bytes follow its end")) }
}

/// Also tells whether that was all of `body`.
fn decode<T: Versioned>(body: &[u8]) -> Result<(T, bool), DecodeError> {
    let mut decoder = DecoderImpl::new(SliceReader::new(body), BINCODE, ());
    // Bincode allocates for a length before it reads that much, up to its limit. That limit is a
    // constant, so the share of it that this input cannot need is spent first.
    decoder.claim_bytes_read((MAX_BYTES - body.len()) * MAX_GROWTH)?;
    let Compat(contents) = Compat::decode(&mut decoder)?;
    Ok((contents, decoder.reader().peek_read(1).is_none()))
}

fn check_size<T: Versioned>(bytes: &[u8]) -> Result<(), EnvelopeError> {
    if bytes.len() > MAX_BYTES { Err(EnvelopeError::TooLarge { name: T::NAME, size: bytes.len() }) } else { Ok(()) }
}

fn damaged<T: Versioned>(cause: impl ToString) -> EnvelopeError {
    EnvelopeError::Damaged { name: T::NAME, cause: cause.to_string() }
}
