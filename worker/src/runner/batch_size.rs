//! Sizes a task's batches, so that what one batch writes fits its part of the memory budget.

/// Large enough that actors cost nothing per record, and small enough to stay in the processor's cache.
const MOST_RECORDS: usize = 512;
/// The size of a batch until the bytes that a record causes are known.
const FIRST_RECORDS: usize = 16;

#[derive(Default)]
pub(super) struct BatchSizer {
    /// The bytes of rows and output that each input record causes. The estimate rises at once, and falls slowly.
    bytes_per_record: Option<usize>,
}

impl BatchSizer {
    pub fn records_within(&self, bytes: usize) -> usize {
        self.bytes_per_record.map_or(FIRST_RECORDS, |each| (bytes / each.max(1)).clamp(1, MOST_RECORDS))
    }

    pub fn observe(&mut self, records: usize, bytes: usize) {
        if let Some(each) = bytes.checked_div(records) {
            self.bytes_per_record = Some(each.max(self.bytes_per_record.unwrap_or(0) / 8 * 7));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heavy_records_shrink_batches_at_once_and_light_ones_restore_them() {
        let mut batch_size = BatchSizer::default();
        batch_size.observe(0, 0);
        assert_eq!(batch_size.records_within(1 << 20), FIRST_RECORDS);
        batch_size.observe(16, 16 << 17);
        assert_eq!((batch_size.records_within(1 << 20), batch_size.records_within(1)), (8, 1));
        (0..40).for_each(|_| batch_size.observe(8, 800));
        assert_eq!(batch_size.records_within(1 << 20), MOST_RECORDS);
    }
}
