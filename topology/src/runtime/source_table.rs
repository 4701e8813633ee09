//! Rebuilds a source table's rows from its own topic.

use std::sync::Arc;

use rillway_expr::Origin;
use rillway_record::{DataError, Partition, RecordBuffer, key};
use rillway_state::{Changes, KeyValue, MemoryShelf, Row, Store};

use super::decode::decode;
use super::input::Head;
use super::{Change, guarded};
use crate::plan::Plan;

impl Plan {
    /// What a task made of these records of a store's `source_topic`. It has committed an offset
    /// past them, so one that fails here was passed over then, and is neither reported nor kept.
    pub fn source_table_changes(
        &self,
        store: usize,
        partition: Partition,
        records: &RecordBuffer,
    ) -> Result<Changes, DataError> {
        let source = self.0.stores[store].restores_from.as_ref().expect("the store restores from its source");
        let topic = &source.topics.names()[0];
        // A reader assumes rows on the shelf that it has not seen, so it keeps every tombstone.
        let mut rows = Store::reader(Arc::new(MemoryShelf::default()), self.0.fields.clone());
        for (offset, raw) in records.iter() {
            let origin = Origin { topic, partition, offset: *offset };
            // The input's time only stamps tombstones, which leave no row.
            let head = DataError::patiently(|| guarded(|| decode(source, origin, raw, &self.0.fields, 0, |_| Ok(()))));
            let record = match head {
                Ok(Head::Change(Change { record, .. }, _)) => record,
                Err(error) if error.is_unavailable() => return Err(error),
                _ => continue,
            };
            let Some(key) = key::encode(&record.key).ok().filter(|_| !record.key.is_null()) else { continue };
            let row = (!record.value.is_null()).then(|| Row::new(record.value, record.timestamp));
            let before = rows.savepoint();
            KeyValue::default().put(&mut rows, &key, row).map_err(DataError::new)?;
            if rows.take_unstorable().is_some() {
                rows.roll_back(before);
            }
            rows.end_batch();
        }
        Ok(rows.seal().map_err(DataError::new)?.1)
    }
}
