//! The settings that compare an input with the wall clock.

use std::ops::Range;
use std::time::Duration;

use rillway_record::DataError;
use rillway_record::time::{format_duration, format_timestamp};

use super::mark::Silence;
use crate::layout::Settings;

/// A silent source says so again this often, in milliseconds.
const SILENCE_TICK: i64 = 1000;

/// All in milliseconds.
pub(super) struct Patience {
    /// Whether any step acts on the input's marks. None does for a table that is only looked up.
    pub marks_wanted: bool,
    pub idle_after: i64,
    pub close_after_silence: Option<i64>,
    max_future: Option<i64>,
    /// The present, which timestamps are compared with, is this far ahead of the task's wall clock.
    pub offset: i64,
    /// During this time, an input that seems to be at its end may only be out of date.
    doubt: Range<i64>,
}

impl Patience {
    pub fn new(settings: &Settings, marks_wanted: bool) -> Self {
        let millis = |duration: Duration| duration.as_millis() as i64;
        Self {
            marks_wanted,
            idle_after: millis(settings.idle_after),
            close_after_silence: settings.close_after_silence.filter(|_| marks_wanted).map(millis),
            max_future: settings.max_future.map(millis),
            offset: 0,
            doubt: 0..0,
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

    pub fn doubt(&mut self, during: &Range<i64>) {
        self.doubt = if self.doubt.contains(&during.start) { self.doubt.start..during.end } else { during.clone() };
    }

    /// For an input that has been at its end since `busy_at`. In doubt, it stays what it was.
    pub fn is_idle(&self, busy_at: i64, now: i64) -> bool {
        let known_at = if self.doubt.contains(&now) { self.doubt.start } else { now };
        known_at - busy_at >= self.idle_after
    }

    pub fn silence(&self, newest: i64, busy_at: i64, now: i64) -> Option<Silence> {
        let wait = self.close_after_silence.filter(|wait| now - busy_at >= *wait && now >= self.doubt.end)?;
        Some(Silence { newest, limit: now + self.offset - wait, as_of: now, heard_at: busy_at })
    }
}

impl Silence {
    /// Equal for the silences of one source that are too close in time to be worth a commit each.
    pub(super) fn rounded(self) -> Self {
        Self { as_of: self.as_of / SILENCE_TICK, limit: 0, ..self }
    }
}
