//! The crate as its users see it: files, plans, and tasks over several partitions.

mod errors;
mod files;
mod guards;
mod internal_topics;
mod joins;
mod late;
mod manual;
mod memory;
mod mistakes;
mod model;
mod optimizer;
mod order;
mod planner;
mod quiet;
mod random_topology;
mod reference;
mod script;
mod silence;
mod simulator;
mod source_table;
mod stores;
mod topics;
mod upgrade;
mod windows;
