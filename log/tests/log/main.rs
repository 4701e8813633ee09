//! One contract for both logs, and then what is particular to each.

mod embedded;
mod fixture;
mod kafka;
mod records;
mod settings_file;
mod topics;
mod transactions;

/// Runs each of the named functions of the calling module against both logs.
macro_rules! contract {
    ($($case:ident),* $(,)?) => {
        mod on_kafka {
            $(#[test] fn $case() { super::$case(&crate::fixture::Fixture::kafka()) })*
        }
        mod on_embedded {
            $(#[test] fn $case() { super::$case(&crate::fixture::Fixture::embedded()) })*
        }
    };
}
pub(crate) use contract;
