//! How time passes for an input that is at its end while others go on.
//!
//! It may be about to get records of any time after its last, as when two topics are loaded one after
//! the other. So results wait for it as long as they would have live: its time follows the wall clock.
//! State is kept for it for all of `idle_after`, which also ends any wait.

use std::collections::VecDeque;
use std::ops::Range;

use super::input_wait::InputWait;
use super::probe::Probe;

/// A quiet input's time moves in steps of this size, as each costs a commit. All times here are in milliseconds.
const STEP: i64 = 500;
/// Producers send in batches, so a record may come this long after a later one on another partition.
pub(super) const JITTER: i64 = 1000;
/// An input that has been quiet for this long is taken to have no such record on its way. Old records
/// wait this long in any case, as nobody loads two topics at the very same time.
const SETTLED_AFTER: i64 = 10_000;
/// Timestamps this close to the wall clock are those of live input.
const LIVE: i64 = 60_000;
/// How many readings of the other inputs' time are kept over `idle_after`.
const SLICES: i64 = 32;

/// The event time of an input that is at its end.
pub(super) struct QuietClock {
    /// Results may close up to this time.
    pub closing: i64,
    /// State is needed from this time on.
    pub keeping: i64,
    /// The input's event time from which the wait began, and the wall clock then.
    start: Option<(i64, i64)>,
    /// Pairs of a wall-clock time, and how far the other inputs had come by then.
    history: VecDeque<(i64, i64)>,
    stepped_at: i64,
}

impl QuietClock {
    pub fn new() -> Self {
        Self { closing: -1, keeping: -1, start: None, history: VecDeque::new(), stepped_at: i64::MIN }
    }

    /// How far a record with this timestamp is behind the present, if it is live.
    pub fn live_lag(timestamp: i64, present: i64) -> Option<i64> {
        Some(present - timestamp).filter(|lag| timestamp >= 0 && *lag < LIVE)
    }

    /// Moves the clock on to `now`. `own` is the input's greatest timestamp, and `busy` its last unbroken run of
    /// records. `lag` is how far it is behind the present if it is live, which it becomes here once the others are.
    pub fn pass(
        &mut self,
        own: i64,
        busy: &Range<i64>,
        lag: &mut Option<i64>,
        others: Probe,
        wait: &InputWait,
        now: i64,
    ) {
        (self.closing, self.keeping) = (self.closing.max(own), self.keeping.max(own));
        self.note(others.newest, wait.idle_after, now);
        if others.newest <= self.closing {
            self.start = None;
            return;
        }
        // An input that has had no record begins where the others did.
        let (known, since) = self.start.unwrap_or((self.closing, now));
        let (from, present) =
            (if self.closing < 0 { others.earliest.min(others.newest) } else { known }, now + wait.offset);
        self.start = Some((from, since));
        if lag.is_none() {
            let has_waited = now - since >= wait.longest_window && Self::live_lag(others.newest, present).is_some();
            *lag = Self::live_lag(from, since + wait.offset).or(has_waited.then_some(0));
        }
        if now >= self.stepped_at.saturating_add(STEP) {
            // A steady flow that stops is more likely held up, as by a broker's failover, than over.
            let allowance = (busy.end - busy.start).clamp(JITTER, SETTLED_AFTER);
            let jitter = if now - busy.end < SETTLED_AFTER { allowance } else { 0 };
            let paced = if now - since < SETTLED_AFTER { from } else { (from + (now - since)).min(others.newest) };
            let time = lag.map_or(paced, |lag| paced.max(present - lag - jitter));
            if time > from {
                (self.closing, self.stepped_at) = (self.closing.max(time), now);
            }
        }
    }

    /// Records how far the other inputs are, and moves this one up to where they were `idle_after` ago.
    fn note(&mut self, newest: i64, idle_after: i64, now: i64) {
        match self.history.back_mut() {
            _ if newest <= self.keeping => {}
            Some((_, known)) if newest <= *known => {}
            Some((at, known)) if now - *at < idle_after / SLICES => *known = newest,
            _ => self.history.push_back((now, newest)),
        }
        while let Some((_, time)) = self.history.pop_front_if(|(at, _)| now - *at >= idle_after) {
            (self.closing, self.keeping) = (self.closing.max(time), self.keeping.max(time));
        }
    }
}
