//! A line on standard error that shows how long work is going. Only a terminal gets it.

use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressState, ProgressStyle};

use super::escape::printable;

const SPINNER: &str = "{spinner} {wide_msg} {elapsed}";
const BAR: &str = "{bar:24} {percent:>3}% {wide_msg} {elapsed}";
const TICK: Duration = Duration::from_millis(100);

static SHOWN: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Dropping it wipes the line.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn spinner(message: impl AsRef<str>) -> Self {
        let progress = Self(SHOWN.add(ProgressBar::no_length().with_style(style(SPINNER))));
        progress.say(message);
        if progress.is_shown() {
            progress.0.enable_steady_tick(TICK);
        }
        progress
    }

    /// Shows a spinner for as long as `work` takes.
    pub async fn during<T>(message: impl AsRef<str>, work: impl Future<Output = T>) -> T {
        let _shown = Self::spinner(message);
        work.await
    }

    pub fn say(&self, message: impl AsRef<str>) {
        self.0.set_message(printable(message.as_ref()));
    }

    /// Turns the spinner into a bar.
    pub fn advance(&self, done: u64, total: u64) {
        if self.0.length().is_none() {
            self.0.set_style(style(BAR));
        }
        self.0.update(|state: &mut ProgressState| {
            state.set_len(total);
            state.set_pos(done);
        });
    }

    pub fn is_shown(&self) -> bool {
        !SHOWN.is_hidden()
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
        SHOWN.remove(&self.0);
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid")
}

/// Standard error, for whole lines. They appear above the progress line, with no control that JSON lets pass.
pub struct Notes;

impl Write for Notes {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        static ON_TERMINAL: LazyLock<bool> = LazyLock::new(|| io::stderr().is_terminal());
        let text = String::from_utf8_lossy(lines);
        let write =
            || io::stderr().write_all(super::escape::escape_unicode_controls(&text).as_bytes()).map(|()| lines.len());
        if *ON_TERMINAL { SHOWN.suspend(write) } else { write() }
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}
