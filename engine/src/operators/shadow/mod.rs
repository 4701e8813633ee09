//! The operators by which a shadow prepares the next version's stores, and by which that version publishes its tables.
//!
//! [`Scatter`] and [`Gather`] copy a topic into a store: a changelog in a reshard, and the digests of an output topic in
//! a rebuild. A rebuild's table sinks [`Withhold`] their rows, and after the swap [`Publish`] those that differ.

mod gather;
mod owner;
mod parcels;
mod scatter;
mod unpublished;

pub(super) use self::gather::Gather;
pub(super) use self::scatter::Scatter;
pub(super) use self::unpublished::{Publish, Withhold};
