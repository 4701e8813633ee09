//! The Rust API, through the test driver.

mod batches;
mod fixture;
mod formats;
mod internal_topics;
mod marks;
mod mistakes;
mod nulls;
mod plans;
mod punctuation;
mod stored_plans;
mod stores;
mod upgrades;
