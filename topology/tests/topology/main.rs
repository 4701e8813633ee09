//! The crate as its users see it: files, plans, and tasks over several partitions.

mod errors;
mod files;
mod joins;
mod manual;
mod mistakes;
mod model;
mod optimizer;
mod planner;
mod script;
mod simulator;
mod stores;
mod topics;
mod windows;
