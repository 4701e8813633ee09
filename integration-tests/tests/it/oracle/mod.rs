//! Rillway beside the real Kafka Streams, over the topologies in `integration-tests/oracle`.
//!
//! `RILLWAY_ORACLE_ONLY=session` keeps the topologies whose names hold that text, and
//! `RILLWAY_ORACLE_SEEDS=200` tries more inputs.

mod case;
mod differences;
mod differential;
mod input;
mod java;
mod properties;
mod rules;
