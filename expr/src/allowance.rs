//! Bounds what all the expressions of one file may keep, and take to compile: their patterns and their constants.

use std::cell::Cell;

use rillway_record::DataError;

const MAX_FILE_BYTES: usize = 32 << 20;

thread_local! {
    static BYTES_LEFT: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// Restores [`BYTES_LEFT`], also after a panic.
struct Outer(usize);

impl Drop for Outer {
    fn drop(&mut self) {
        BYTES_LEFT.set(self.0);
    }
}

/// Runs `read`, which compiles the expressions of one file.
pub fn as_one_file<T>(read: impl FnOnce() -> T) -> T {
    let _outer = Outer(BYTES_LEFT.replace(MAX_FILE_BYTES));
    read()
}

pub fn spend(bytes: usize) {
    BYTES_LEFT.set(BYTES_LEFT.get().saturating_sub(bytes));
}

pub fn check() -> Result<(), DataError> {
    if BYTES_LEFT.get() > 0 {
        return Ok(());
    }
    Err(DataError::new(format_args!(
        "the file's patterns and constants take more than {} MiB when compiled; shorten repetitions such as {{1000}}",
        MAX_FILE_BYTES >> 20
    )))
}
