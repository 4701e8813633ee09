//! The settings that compare an input with the wall clock: how long to wait for it, and `max_future`.

use std::time::Duration;

use rillway_plan::Settings;
use rillway_record::DataError;
use rillway_record::time::{format_duration, format_timestamp};

use super::watermark::Silence;

/// A silent source says so again this often, in milliseconds.
const SILENCE_TICK: i64 = 1000;

/// How long a task waits for an input that is at its end before event time moves on without it. All in milliseconds.
pub(super) struct InputWait {
    /// Whether any step acts on the input's marks. None does for a table that is only looked up.
    pub marks_wanted: bool,
    /// The longest that the input holds others back while it is at its end.
    pub idle_after: i64,
    /// The longest that any step of the plan keeps a result waiting.
    pub longest_window: i64,
    pub close_after_silence: Option<i64>,
    max_future: Option<i64>,
    /// The present, which timestamps are compared with, is this far ahead of the task's wall clock.
    pub offset: i64,
    /// Until this time, an input that seems to be at its end may only be out of date, as after a stall.
    pub doubted_until: i64,
}

impl InputWait {
    pub fn new(settings: &Settings, marks_wanted: bool, longest_window: i64) -> Self {
        let millis = |duration: Duration| duration.as_millis() as i64;
        Self {
            marks_wanted,
            idle_after: millis(settings.idle_after.min(settings.close_after_silence.unwrap_or(Duration::MAX))),
            longest_window,
            close_after_silence: settings.close_after_silence.filter(|_| marks_wanted).map(millis),
            max_future: settings.max_future.map(millis),
            offset: 0,
            doubted_until: i64::MIN,
        }
    }

    #[inline]
    pub fn check(&self, timestamp: i64, now: i64) -> Result<(), DataError> {
        let present = now + self.offset;
        let Some(limit) = self.max_future.filter(|limit| timestamp > present + limit) else { return Ok(()) };
        Err(DataError::new(format_args!(
            "its timestamp, {}, is more than {} ahead of the clock, {}; the limit is `max_future`",
            format_timestamp(timestamp),
            format_duration(Duration::from_millis(limit as u64)),
            format_timestamp(present),
        )))
    }

    /// Whether an input that seems to be at its end is known to be.
    pub fn trusts_end(&self, now: i64) -> bool {
        now >= self.doubted_until
    }

    pub fn silence(&self, newest: i64, busy_at: i64, now: i64) -> Option<Silence> {
        let wait = self.close_after_silence.filter(|wait| now - busy_at >= *wait && self.trusts_end(now))?;
        Some(Silence { newest, limit: now + self.offset - wait, as_of: now, heard_at: busy_at })
    }
}

impl Silence {
    /// Rounds the times, so that a source that stays silent causes a commit only once in each [`SILENCE_TICK`].
    pub(super) fn rounded(self) -> Self {
        Self { as_of: self.as_of / SILENCE_TICK, limit: 0, ..self }
    }
}
