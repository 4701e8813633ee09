//! Real processes on a real broker, which `RILLWAY_TEST_BROKERS` names.

mod bad_input;
mod examples;
mod failover;
mod harness;
mod joins;
mod lifecycle;
mod offline;
mod on_error;
mod oracle;
mod windows;
