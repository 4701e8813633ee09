//! Rillway runs Kafka Streams-style topologies as a standing cluster.
//!
//! This crate is what users install and depend on: the `rillway` binary, and [`main`], which gives
//! a binary of their own the same commands.
//!
//! A topology written in Rust starts at a [`StreamsBuilder`], goes through [`KStream`]s, [`KTable`]s
//! and [`Processor`]s, and is tested with the [`TestDriver`].
//!
//! ```
//! use rillway::{Config, StreamsBuilder, TestDriver};
//!
//! let builder = StreamsBuilder::new();
//! builder
//!     .stream::<Option<String>, String>("lines")
//!     .flat_map_values(|_, line| line.split_whitespace().map(str::to_lowercase).collect::<Vec<_>>())
//!     .group_by(|_, word| word.clone())
//!     .count("counts")
//!     .to("word-counts");
//! let topology = builder.build(&Config::new("word-count", "1"))?;
//!
//! // An application's `main` would now return `rillway::main([topology])`.
//! let mut driver = TestDriver::new(&topology)?;
//! driver.pipe("lines", (), "To be or not to", 0)?;
//! let counts: Vec<(String, i64)> = driver.store("counts")?;
//! assert_eq!(counts, [("be".into(), 1), ("not".into(), 1), ("or".into(), 1), ("to".into(), 2)]);
//! # rillway::Fallible::Ok(())
//! ```

#![warn(missing_docs)]

mod cli;
mod dsl;
mod files;

pub use cli::main;
pub use dsl::*;
pub use rillway_topology::TopologyError;
