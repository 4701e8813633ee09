//! Real processes on a real broker, which `RILLWAY_TEST_BROKERS` names.

mod bad_input;
mod chaos;
mod examples;
mod failover;
mod faults;
mod guards;
mod harness;
mod internal_topics;
mod joins;
mod lifecycle;
mod offline;
mod on_error;
mod oracle;
mod rust_application;
mod windows;
