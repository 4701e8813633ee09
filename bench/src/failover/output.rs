//! Reads committed output on a thread of its own, noting when each partition's records arrive.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::TASKS;
use super::input::{index_of, key};
use crate::broker::Reader;

/// Arrivals closer than this are noted as one.
const RESOLUTION: Duration = Duration::from_millis(1);

pub struct Output {
    seen: Arc<Mutex<Seen>>,
    thread: JoinHandle<Reader>,
}

#[derive(Default)]
struct Seen {
    counts: Counts,
    arrivals: [Vec<Instant>; TASKS],
    failure: Option<String>,
    stopping: bool,
}

impl Output {
    pub fn watch(reader: Reader, keys: u32) -> Self {
        let seen = Arc::new(Mutex::new(Seen { counts: Counts::new(keys), ..Seen::default() }));
        let shared = Arc::downgrade(&seen);
        Self { seen, thread: thread::spawn(move || read(reader, &shared)) }
    }

    /// How many input records the output accounts for.
    pub fn total(&self) -> Result<u64> {
        Ok(healthy(&self.seen)?.counts.total)
    }

    /// By partition. Absent until each has had output after the window.
    pub fn longest_gaps(&self, window: &Range<Instant>) -> Result<Option<Vec<Duration>>> {
        Ok(healthy(&self.seen)?.arrivals.iter().map(|arrivals| longest_gap(arrivals, window)).collect())
    }

    pub fn verify(self, expected: &[u32]) -> Result<()> {
        lock(&self.seen).stopping = true;
        let mut reader = self.thread.join().expect("the reader does not panic");
        let counts = &mut healthy(&self.seen)?.counts;
        reader.read_to_end(|key, value| counts.observe(key, value))?;
        counts.verify(expected)
    }
}

fn lock(seen: &Mutex<Seen>) -> MutexGuard<'_, Seen> {
    seen.lock().expect("nothing panics under the lock")
}

fn healthy(seen: &Mutex<Seen>) -> Result<MutexGuard<'_, Seen>> {
    let seen = lock(seen);
    match &seen.failure {
        Some(failure) => bail!("{failure}"),
        None => Ok(seen),
    }
}

fn read(reader: Reader, seen: &Weak<Mutex<Seen>>) -> Reader {
    while let Some(seen) = seen.upgrade().filter(|seen| healthy(seen).is_ok_and(|seen| !seen.stopping)) {
        let outcome = reader.read_one(Duration::from_millis(50), |partition, key, value| {
            let (now, mut seen) = (Instant::now(), lock(&seen));
            let arrivals = &mut seen.arrivals[partition];
            if arrivals.last().is_none_or(|last| now - *last >= RESOLUTION) {
                arrivals.push(now);
            }
            seen.counts.observe(key, value)
        });
        if let Err(error) = outcome {
            lock(&seen).failure = Some(format!("{error:#}"));
        }
    }
    reader
}

/// A gap that reaches into the window counts in full, so both its ends must be known.
fn longest_gap(arrivals: &[Instant], window: &Range<Instant>) -> Option<Duration> {
    let first = arrivals.partition_point(|at| *at <= window.start).checked_sub(1)?;
    let last = arrivals.partition_point(|at| *at < window.end);
    arrivals.get(first..=last)?.windows(2).map(|pair| pair[1] - pair[0]).max()
}

#[derive(Default)]
struct Counts {
    latest: Vec<u32>,
    total: u64,
}

impl Counts {
    fn new(keys: u32) -> Self {
        Self { latest: vec![0; keys as usize], total: 0 }
    }

    /// A cache may skip counts, but only repeated work or lost state makes one fail to rise.
    fn observe(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let shown = || String::from_utf8_lossy(key);
        let latest = index_of(key).and_then(|index| self.latest.get_mut(index));
        let latest = latest.with_context(|| format!("the key `{}` was never sent", shown()))?;
        let count = value.try_into().ok().and_then(|bytes| u32::try_from(u64::from_be_bytes(bytes)).ok());
        let count = count.with_context(|| format!("the value of `{}` is no count: {value:?}", shown()))?;
        ensure!(count > *latest, "the count of `{}` went from {latest} to {count}", shown());
        self.total += u64::from(count - *latest);
        *latest = count;
        Ok(())
    }

    fn verify(&self, expected: &[u32]) -> Result<()> {
        for (index, (found, expected)) in (0..).zip(self.latest.iter().zip(expected)) {
            ensure!(found == expected, "the count of `{}` is {found}, and should be {expected}", key(index));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_counts_in_full_if_it_reaches_into_the_window_and_only_once_it_has_ended() {
        let zero = Instant::now();
        let at = |milliseconds| zero + Duration::from_millis(milliseconds);
        let arrivals = [10, 900, 1000, 1100, 1500, 1600, 5000].map(at);
        let gap = |start, end| longest_gap(&arrivals, &(at(start)..at(end))).map(|gap| gap.as_millis());
        assert_eq!(gap(950, 1050), Some(100));
        assert_eq!(gap(950, 1550), Some(400));
        assert_eq!(gap(1200, 1300), Some(400));
        assert_eq!(gap(899, 1550), Some(890));
        assert_eq!(gap(950, 1601), Some(3400));
        assert_eq!(gap(950, 5001), None);
        assert_eq!(gap(0, 1000), None);
    }

    #[test]
    fn lost_repeated_and_foreign_output_is_refused() {
        let passes = |output: &[(u32, u64)]| {
            let mut counts = Counts::new(2);
            output.iter().all(|(index, count)| counts.observe(key(*index).as_bytes(), &count.to_be_bytes()).is_ok())
                && counts.verify(&[3, 1]).is_ok()
        };
        assert!(passes(&[(0, 1), (1, 1), (0, 3)]));
        assert!(!passes(&[(0, 2), (1, 1)]));
        assert!(!passes(&[(0, 2), (1, 2)]));
        assert!(!passes(&[(0, 3), (1, 1), (1, 1)]));
        assert!(!passes(&[(0, 2), (0, 1), (0, 3), (1, 1)]));
        assert!(!passes(&[(0, 3), (1, 1), (2, 1)]));
    }
}
