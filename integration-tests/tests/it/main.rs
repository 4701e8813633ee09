//! Real processes on a real broker, which `RILLWAY_TEST_BROKERS` names.

mod access;
mod bad_input;
mod chaos;
mod coordinators;
mod dashboard;
mod diagnosis;
mod examples;
mod failover;
mod faults;
mod formats;
mod guards;
mod harness;
mod internal_topics;
mod joins;
mod lifecycle;
mod manual;
mod offline;
mod on_error;
mod oracle;
mod order;
mod queries;
mod releases;
mod rust_application;
mod starter;
mod upgrades;
mod windows;
