//! Runs `rillway` as real processes, which never outlive their test.

mod broker;
mod certificates;
mod cluster;
mod feed;
mod java;
mod ports;
mod process;
mod records;
mod registry;
mod watchdog;

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use broker::Broker;
pub use certificates::certify;
pub use cluster::{Cluster, brokers};
pub use feed::Feed;
pub use java::{JavaRecord, java, read_with_java};
pub use ports::{closed_port, free_address};
pub use process::{Finished, Process, Sandbox};
pub use records::{Table, expected_table, last_values};
pub use registry::{registry_script, start_registry};

/// Far above any wait on a busy machine; only a failing test reaches it.
const DEADLINE: Duration = Duration::from_secs(120);
const POLL_PAUSE: Duration = Duration::from_millis(100);

/// A path from the repository's root.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate is in the repository").join(path)
}

pub fn example(name: &str) -> String {
    repository("examples").join(name).display().to_string()
}

/// Looks again and again until `accept` takes what `look` sees.
#[track_caller]
pub fn eventually<T: Debug>(what: &str, mut look: impl FnMut() -> T, accept: impl Fn(&T) -> bool) -> T {
    let started = Instant::now();
    loop {
        watchdog::feed();
        let seen = look();
        if accept(&seen) {
            return seen;
        }
        assert!(started.elapsed() < DEADLINE, "gave up waiting until {what}; the last seen was {seen:?}");
        std::thread::sleep(POLL_PAUSE);
    }
}
