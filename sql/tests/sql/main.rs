//! Scripts on the test driver.

mod aggregates;
mod edits;
mod expressions;
mod formats;
mod functions;
mod joins;
mod mistakes;
mod queries;
mod shell;
mod topics;
mod trial;
