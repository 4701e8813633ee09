//! Sizes a task's batches, so that one takes a short turn, and what it writes fits its part of the memory budget.

use std::time::Duration;

/// Large enough that actors cost nothing per record, and small enough to stay in the processor's cache.
const MOST_RECORDS: usize = 512;
/// The size of a batch until what a record costs is known.
const FIRST_RECORDS: usize = 16;
/// How long a batch should take.
const TURN: Duration = Duration::from_millis(10);

/// What a batch has cost, in all its pieces.
#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    /// The bytes of rows and output.
    pub bytes: usize,
    pub time: Duration,
}

#[derive(Default)]
pub(super) struct BatchSizer {
    /// What each input record costs. The estimate rises at once, and falls slowly.
    per_record: Option<Cost>,
}

impl BatchSizer {
    pub fn records_within(&self, bytes: usize) -> usize {
        let Some(each) = self.per_record else { return FIRST_RECORDS };
        let by_time = TURN.as_nanos() / each.time.as_nanos().max(1);
        (bytes / each.bytes.max(1)).min(by_time as usize).clamp(1, MOST_RECORDS)
    }

    pub fn observe(&mut self, records: usize, Cost { bytes, time }: Cost) {
        if let Some(bytes) = bytes.checked_div(records) {
            let known = self.per_record.unwrap_or_default();
            let (bytes, time) = (bytes.max(known.bytes / 8 * 7), (time / records as u32).max(known.time / 4 * 3));
            self.per_record = Some(Cost { bytes, time });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heavy_records_shrink_batches_at_once_and_light_ones_restore_them() {
        let mut batch_size = BatchSizer::default();
        batch_size.observe(0, Cost::default());
        assert_eq!(batch_size.records_within(1 << 20), FIRST_RECORDS);
        batch_size.observe(16, Cost { bytes: 16 << 17, ..Cost::default() });
        assert_eq!((batch_size.records_within(1 << 20), batch_size.records_within(1)), (8, 1));
        (0..40).for_each(|_| batch_size.observe(8, Cost { bytes: 800, ..Cost::default() }));
        assert_eq!(batch_size.records_within(1 << 20), MOST_RECORDS);
    }

    #[test]
    fn a_batch_of_costly_records_fits_a_turn() {
        let mut batch_size = BatchSizer::default();
        batch_size.observe(16, Cost { bytes: 1600, time: Duration::from_millis(32) });
        assert_eq!(batch_size.records_within(1 << 20), 5);
        batch_size.observe(5, Cost { bytes: 500, time: Duration::from_secs(1) });
        assert_eq!(batch_size.records_within(1 << 20), 1);
    }
}
