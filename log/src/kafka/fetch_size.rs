//! Sizes a consumer's fetches by the memory that they unpack to.
//!
//! librdkafka unpacks a whole answer at once, and a kilobyte of it may hold ten megabytes. So a consumer starts with the
//! smallest fetches, and measures how much they grow. Then it takes the size that fits its budget.

use super::fetcher::Fetching;
use super::health::Answers;

/// The least that librdkafka lets a consumer fetch.
pub const LEAST_ANSWER_BYTES: usize = 1000;
const MOST_ANSWER_BYTES: usize = 16 << 20;
/// More than an answer takes for each partition that has no records.
const BYTES_PER_PARTITION: usize = 64;
/// How many answers a measurement takes. The last of them may not be unpacked yet.
const ANSWERS_MEASURED: u64 = 3;

pub struct FetchSizer {
    /// The memory for each partition's queue, and their number, as last told.
    pub prefetch_bytes: usize,
    pub partitions: usize,
    /// What the running client was started with.
    pub current: Fetching,
    /// When the measurement began: the answers so far, and the memory in the queues.
    began: (Answers, usize),
    /// The memory that the records took which have been handed out since.
    pub delivered: usize,
}

fn clamped(prefetch_bytes: usize) -> usize {
    prefetch_bytes.clamp(32 << 10, 256 << 20)
}

impl FetchSizer {
    pub fn new(prefetch_bytes: usize, partitions: usize) -> Self {
        // A broker has one fetch outstanding. A partition that was just assigned, or whose queue was full, waits this
        // long behind the idle ones. But each fetch names every partition, so asking often for many is costly.
        let wait_ms = partitions.clamp(10, 30);
        let current = Fetching { prefetch_bytes: clamped(prefetch_bytes), answer_bytes: 0, wait_ms };
        let mut sizer =
            Self { prefetch_bytes, partitions: partitions.max(1), current, began: Default::default(), delivered: 0 };
        sizer.current.answer_bytes = sizer.least();
        sizer
    }

    /// The smallest fetch. An answer of this size holds mostly records.
    pub fn least(&self) -> usize {
        (self.partitions * BYTES_PER_PARTITION).clamp(LEAST_ANSWER_BYTES, MOST_ANSWER_BYTES)
    }

    /// Begins to measure a new client.
    pub fn restart(&mut self) {
        (self.began, self.delivered) = Default::default();
    }

    /// Says whether [`FetchSizer::current`] has changed, so that the client must be replaced. `queued` gives the memory
    /// in its queues.
    pub fn review(&mut self, answers: Answers, queued: impl FnOnce() -> usize) -> bool {
        let (before, queued_before) = self.began;
        if answers.count < before.count + ANSWERS_MEASURED {
            return false;
        }
        let (queued, prefetch_bytes) = (queued(), clamped(self.prefetch_bytes));
        let unpacked = (self.delivered + queued).saturating_sub(queued_before) as f64;
        let (growth, budget) =
            ((unpacked / (answers.bytes - before.bytes) as f64).max(1.0), prefetch_bytes * self.partitions);
        let answer_bytes = ((budget as f64 / growth) as usize).clamp(self.least(), MOST_ANSWER_BYTES);
        (self.began, self.delivered) = ((answers, queued), 0);
        // Small answers are not counted though their records are, so only full queues prove that fetches are too large.
        let current = self.current;
        let shrinks = queued > 2 * budget
            && (answer_bytes <= current.answer_bytes / 4 || prefetch_bytes <= current.prefetch_bytes / 2);
        let changes =
            shrinks || answer_bytes >= 8 * current.answer_bytes || prefetch_bytes >= 4 * current.prefetch_bytes;
        if changes {
            self.current = Fetching { prefetch_bytes, answer_bytes, ..current };
        }
        changes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lets three full answers arrive that unpack to `growth` times their size, and stay in the queues.
    fn measure(sizer: &mut FetchSizer, growth: usize) -> bool {
        let bytes = 3 * sizer.current.answer_bytes;
        sizer.restart();
        sizer.review(Answers { count: 3, bytes: bytes as u64 }, || bytes * growth)
    }

    #[test]
    fn fetches_start_small_and_follow_how_much_they_grow() {
        let mut sizer = FetchSizer::new(1 << 20, 8);
        assert!(!measure(&mut sizer, 9000));
        assert_eq!(sizer.current.answer_bytes, LEAST_ANSWER_BYTES);
        assert!(measure(&mut sizer, 8));
        assert_eq!(sizer.current.answer_bytes, 1 << 20);
        assert!(!measure(&mut sizer, 4) && !measure(&mut sizer, 16));
        assert!(measure(&mut sizer, 1024));
        assert_eq!(sizer.current.answer_bytes, 8 << 10);
    }
}
