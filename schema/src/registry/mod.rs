//! Where schemas are kept. A process has one registry, since it is part of its surroundings.

mod http;
mod local;
mod memo;

use std::sync::OnceLock;

pub use http::RegistryConfig;
pub(crate) use memo::Memo;
use rillway_record::DataError;

use crate::codec::Sources;

pub(crate) type SchemaId = u32;

/// Every call may block. An error is an outage, unless the registry is sure that a record is wrong.
pub(crate) trait Registry: Send + Sync {
    fn by_id(&self, id: SchemaId) -> Result<Sources, DataError>;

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

pub(crate) fn registry() -> &'static dyn Registry {
    &**REGISTRY.get_or_init(|| Box::<local::Local>::default())
}
