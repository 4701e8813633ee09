//! Records, the value model, formats and the partitioner.
//!
//! This crate never knows about topologies.

mod buffer;
mod calendar;
mod compact;
mod decimal;
pub mod envelope;
mod error;
mod format;
mod java;
pub mod json;
pub mod key;
mod key_bytes;
mod line;
mod names;
mod object;
mod partitioner;
mod place;
mod record;
mod schema;
mod spelling;
pub mod time;
pub mod typed;
mod value;
mod verbatim;

pub use buffer::{Outbox, Page, RawRecord, RecordBuffer, Route};
pub use calendar::{Calendar, CalendarUnit};
pub use compact::{Reader, write_bytes, write_int, write_value};
pub use decimal::Decimal;
pub use error::DataError;
pub use format::{CustomFormat, Format, FormatReference, Formats};
pub use java::java_double;
pub use line::RecordLine;
pub use names::{check_name, check_topic, did_you_mean, is_internal_topic, nearest};
pub use object::{Encoding, FieldNames, FieldValues, Object, SharedNames, null_fields};
pub use partitioner::{Partitioner, key_hash, partition_for};
pub use place::{Offset, Partition, TopicPartition};
pub use record::{Header, Headers, Record};
pub use schema::{Outline, OutlinePart, SCHEMA_FORMATS, SchemaFormat};
pub use spelling::Spelling;
pub use value::{Text, Value, Window, WindowKind, Windowed};
pub use verbatim::Verbatim;

/// The deepest nesting of lists and objects that is read or written.
pub const MAX_NESTING: usize = 100;

/// The most partitions that a topic is created with.
pub const MAX_PARTITIONS: u32 = 10_000;

/// The most bytes of key, value and headers in one record: Kafka's default limit, less framing.
pub const MAX_RECORD_BYTES: usize = 999_000;
