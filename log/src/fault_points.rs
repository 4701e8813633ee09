//! Lets tests stop a process at an exact step of a protocol, or break a safeguard on purpose.
//!
//! A build with debug assertions looks for files in the folder that `RILLWAY_FAULT_POINTS` names.
//! Any other build holds none of this.

#[cfg(debug_assertions)]
mod armed {
    use std::path::PathBuf;
    use std::sync::LazyLock;
    use std::time::{Duration, Instant};

    const LONGEST_HOLD: Duration = Duration::from_secs(300);

    static FOLDER: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| std::env::var_os("RILLWAY_FAULT_POINTS").map(Into::into));

    /// If the file `point` exists, the first thread to come renames it to `point.PID`, and waits
    /// until that is removed.
    pub fn reach(point: &str) {
        let Some(folder) = &*FOLDER else { return };
        let (held, since) = (folder.join(format!("{point}.{}", std::process::id())), Instant::now());
        if std::fs::rename(folder.join(point), &held).is_ok() {
            while held.exists() && since.elapsed() < LONGEST_HOLD {
                std::thread::sleep(Duration::from_millis(5));
            }
        }
    }

    /// Whether the file `switch` exists.
    pub fn is_set(switch: &str) -> bool {
        FOLDER.as_ref().is_some_and(|folder| folder.join(switch).exists())
    }
}

#[cfg(not(debug_assertions))]
mod armed {
    #[inline(always)]
    pub fn reach(_point: &str) {}

    #[inline(always)]
    pub fn is_set(_switch: &str) -> bool {
        false
    }
}

pub use armed::{is_set, reach};
