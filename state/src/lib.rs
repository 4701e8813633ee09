//! State stores on RocksDB: the commit buffer, the read cache, and what goes to the changelog.
//!
//! A [`Backend`] holds the committed bytes of one partition of one store, on disk or in memory. A [`Store`] is one
//! task's view of it, with decoded rows and the writes that are not yet committed. [`KeyValue`], [`Timeline`],
//! [`Versioned`], [`Multisets`] and [`Timers`] are ways to lay keys out in a store, so they all share its changelog,
//! rollback and cache.
//!
//! This crate never knows about Kafka, plans or actors.

mod backend;
mod checkpoint;
mod error;
mod ingest;
mod key_value;
mod keys;
mod memory;
mod multisets;
mod rocks;
mod row;
mod snapshot;
mod store;
mod timeline;
mod timers;
mod versioned;

pub use backend::{Backend, Changes, KeyRange, RowCallback, StoredRows};
pub use checkpoint::{Checkpoint, Fingerprint, Origin};
pub use error::StateError;
pub use key_value::KeyValue;
pub use keys::{Cell, Space, after_prefix};
pub use memory::MemoryBackend;
pub use multisets::Multisets;
pub use rocks::{Database, DiskBudget};
pub use row::Row;
pub use snapshot::{Access, Snapshot, Visitor, Walk};
pub use store::{Generation, Savepoint, Store, Undo};
pub use timeline::{Slot, Timeline};
pub use timers::{Timer, Timers};
pub use versioned::{Put, Versioned};
