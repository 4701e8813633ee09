//! One operator per file: its logic, and the [`Builder`](crate::graph::Builder) methods that add it.

mod aggregate;
mod branch;
mod bundle;
mod filter;
mod flat_map;
mod group_by;
mod held;
mod join;
mod map;
mod merge;
mod peek;
pub mod processor;
mod project;
mod repartition;
mod sink;
mod suppress;
mod table;
mod table_transform;
mod window_expiry;

pub(crate) use self::aggregate::{Aggregating, deal_partials};
pub use self::aggregate::{Fold, WindowShape, Windows};
pub(crate) use self::bundle::bundling;
pub(crate) use self::filter::filter;
pub use self::join::{Join, JoinType, JoinWindow};
pub(crate) use self::merge::pass;
pub(crate) use self::project::project;
pub(crate) use self::repartition::{hash_as, repartition_sink};
pub use self::sink::{Sink, SinkTopic};
pub use self::suppress::{Suppress, Until};
pub(crate) use self::table::copy_table;
