//! The typed surface. Every operator here only wraps its closures, and calls the builder method
//! that the YAML step of the same name calls.

mod branches;
mod builder;
mod closure;
mod config;
mod data;
mod draft;
mod error;
mod fields;
mod fold;
mod format;
mod grouped;
mod listener;
mod pattern;
mod processor;
mod record;
mod repartition;
mod roll_up;
mod schema;
mod sequences;
mod sink;
mod source;
mod store;
mod stream;
mod stream_joins;
mod suppress;
mod table;
mod table_joins;
mod test_driver;
mod topology;
mod windowed;
mod windows;

pub use rillway_plan::Expiry;
pub use rillway_record::CalendarUnit;

pub use self::branches::Branches;
pub use self::builder::StreamsBuilder;
pub use self::config::{Config, Guarantee, OnError};
pub use self::data::{Data, Key, Window, Windowed};
pub use self::error::{Error, Fallible};
pub use self::format::Format;
pub use self::grouped::{CogroupedStream, GroupedStream, GroupedTable};
pub use self::listener::{Listener, TaskState};
pub use self::pattern::{Matched, Pattern};
pub use self::processor::{
    Clock, Context, KeyValueStore, Processor, ProcessorNode, ProcessorStore, Schedule, SessionStore, VersionedStore,
    WindowStore,
};
pub use self::record::{FixedKeyRecord, Headers, Origin, RawRecord, Record};
pub use self::repartition::Repartition;
pub use self::roll_up::WindowedTable;
pub use self::schema::Schema;
pub use self::sequences::{Frame, Within};
pub use self::sink::Sink;
pub use self::source::Source;
pub use self::store::Store;
pub use self::stream::KStream;
pub use self::stream_joins::TableJoin;
pub use self::suppress::Suppress;
pub use self::table::{GlobalKTable, KTable};
pub use self::test_driver::TestDriver;
pub use self::topology::Topology;
pub use self::windowed::{WindowedCogroupedStream, WindowedStream};
pub use self::windows::{JoinWindow, SessionWindows, TimeWindows, Windows};
