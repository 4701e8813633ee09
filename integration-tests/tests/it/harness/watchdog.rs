//! Ends the run when a test's thread is stuck in a call that has no deadline, and shows where.

use std::backtrace::Backtrace;
use std::io::{self, Write};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

/// Far longer than any test computes or waits without a sign of life.
const SILENCE: Duration = Duration::from_secs(600);

thread_local! {
    /// Each test has a thread of its own, so this is dropped when the test ends.
    static SIGNS: Sender<()> = watch();
}

/// A sign of life from this thread's test. The first one starts the watch.
pub fn feed() {
    SIGNS.with(|signs| _ = signs.send(()));
}

fn watch() -> Sender<()> {
    let (signs, heard) = mpsc::channel();
    // SAFETY: it only gives the thread's id.
    let watched = unsafe { libc::pthread_self() } as usize;
    thread::spawn(move || {
        if std::iter::repeat_with(|| heard.recv_timeout(SILENCE)).find_map(Result::err)
            == Some(RecvTimeoutError::Timeout)
        {
            // SAFETY: the thread still holds its sender, so it has not ended. The handler never returns to it.
            unsafe {
                libc::signal(libc::SIGUSR1, show_and_exit as *const () as libc::sighandler_t);
                libc::pthread_kill(watched as libc::pthread_t, libc::SIGUSR1);
            }
        }
    });
    signs
}

extern "C" fn show_and_exit(_signal: i32) {
    // Past the test runner's capture, which would keep it.
    _ = writeln!(io::stderr(), "{:?} is stuck in:\n{}", thread::current().name(), Backtrace::force_capture());
    // SAFETY: it ends the process, and with it the test's own processes.
    unsafe { libc::_exit(101) }
}
