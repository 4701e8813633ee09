//! Writes the input, and remembers how often it wrote each key.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::mpsc::{self, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::broker::KeyedWriter;

const TICK: Duration = Duration::from_millis(5);

pub struct Input {
    writer: KeyedWriter,
    counts: Vec<AtomicU32>,
    sent: AtomicU64,
}

/// The prefix scatters the keys, since sorted ones would flatter any store.
pub fn key(index: u32) -> String {
    format!("{:08x}-{index:09}", index.wrapping_mul(0x9e37_79b1))
}

pub fn index_of(key: &[u8]) -> Option<usize> {
    str::from_utf8(key).ok()?.split_once('-')?.1.parse().ok()
}

impl Input {
    pub fn new(writer: KeyedWriter, keys: u32) -> Self {
        Self { writer, counts: (0..keys).map(|_| AtomicU32::new(0)).collect(), sent: AtomicU64::new(0) }
    }

    pub fn sent(&self) -> u64 {
        self.sent.load(Relaxed)
    }

    pub fn into_counts(self) -> Vec<u32> {
        self.counts.into_iter().map(AtomicU32::into_inner).collect()
    }

    pub fn send_all(&self, mut indexes: impl Iterator<Item = u32>) -> Result<()> {
        indexes.try_for_each(|index| self.send(index))?;
        self.writer.flush()
    }

    /// Sends `rate` random keys a second for as long as `work` takes, however the engine fares.
    pub fn steadily<T>(&self, rate: u32, work: impl FnOnce() -> Result<T>) -> Result<T> {
        thread::scope(|scope| {
            let (working, work_ended) = mpsc::channel::<()>();
            let sender = scope.spawn(move || {
                let (mut random, began, mut sent) = (fastrand::Rng::with_seed(1), Instant::now(), 0);
                while work_ended.try_recv() == Err(TryRecvError::Empty) {
                    let due = (began.elapsed().as_secs_f64() * f64::from(rate)) as u64;
                    (sent..due).try_for_each(|_| self.send(random.u32(..self.counts.len() as u32)))?;
                    sent = due;
                    self.writer.pause(TICK);
                }
                self.writer.flush()
            });
            let outcome = work();
            drop(working);
            sender.join().expect("the sender does not panic").and(outcome)
        })
    }

    fn send(&self, index: u32) -> Result<()> {
        self.writer.send(key(index).as_bytes(), b"1")?;
        self.counts[index as usize].fetch_add(1, Relaxed);
        self.sent.fetch_add(1, Relaxed);
        Ok(())
    }
}
