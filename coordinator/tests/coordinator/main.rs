//! Coordinators in this process, called over HTTP.

mod applications;
mod assignor;
mod harness;
mod kafka;
mod members;
mod server;
mod stand_in;
mod topics;
mod workers;
