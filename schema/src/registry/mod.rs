//! Where schemas are kept. A process has one registry, since it is part of its surroundings.

mod http;
mod local;
mod memo;

use std::fmt;
use std::sync::OnceLock;

pub use http::RegistryConfig;
pub(crate) use memo::Memo;
use rillway_record::DataError;
use uuid::Uuid;

use crate::sources::Sources;

pub(crate) type SchemaId = u32;

/// How a record names its schema.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Identifier {
    /// It means something only within a context of the registry.
    Id(SchemaId),
    Guid(Uuid),
}

impl fmt::Display for Identifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => id.fmt(f),
            Self::Guid(guid) => guid.fmt(f),
        }
    }
}

/// Every call may block. An error is an outage, unless the registry is sure that a record is wrong.
pub(crate) trait Registry: Send + Sync {
    /// By the record's `subject`, the registry finds the context of its id.
    fn by_id(&self, id: Identifier, subject: Option<&str>) -> Result<Sources, DataError>;

    fn latest(&self, subject: &str) -> Result<(SchemaId, Sources), DataError>;

    /// The most recent ones; none if there is no such subject, or if they cannot all be had.
    fn versions(&self, subject: &str) -> Result<Vec<Sources>, DataError>;

    fn id_of(&self, subject: &str, sources: &Sources, may_register: bool) -> Result<SchemaId, DataError>;

    /// Its calls return at once.
    fn is_local(&self) -> bool {
        false
    }
}

static REGISTRY: OnceLock<Box<dyn Registry>> = OnceLock::new();

/// For a process that works with a real log. Without this call, schemas are kept in memory, as
/// suits tests and runs on files.
pub fn use_registry(config: Option<RegistryConfig>) -> Result<(), DataError> {
    let client = http::Client::new(config)?;
    REGISTRY.set(Box::new(client)).map_err(|_| DataError::new("this process has chosen its schema registry already"))
}

pub(crate) fn latest_of(config: RegistryConfig, subject: &str) -> Result<Sources, DataError> {
    Ok(http::Client::new(Some(config))?.latest(subject)?.1)
}

pub(crate) fn registry() -> &'static dyn Registry {
    &**REGISTRY.get_or_init(|| Box::<local::Local>::default())
}
