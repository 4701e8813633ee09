//! Makes a table's rows from its topic, to fill the changelog that Rillway 0.1.0 did not give it.

use std::sync::Arc;
use std::time::Instant;

use rillway_expr::Origin;
use rillway_plan::Graph;
use rillway_record::{DataError, FieldNames, RecordBuffer, TopicPartition, key};
use rillway_state::{Changes, KeyValue, MemoryBackend, Row, Store};

use crate::func::guarded;
use crate::linker::Linker;

/// The changelog records that a task would have made of these records of a table's topic. It has committed an offset
/// past them, so one that fails here was skipped then, and is neither reported nor kept.
pub fn table_changes(graph: &Graph, place: &TopicPartition, records: &RecordBuffer) -> Result<Changes, DataError> {
    let (topic, partition) = (&*place.topic, place.partition);
    let reads_it = |source: &&rillway_plan::Source| source.topics.among([&topic.into()]).iter().any(|it| it == topic);
    let Some(source) = graph.sources().map(|(source, ..)| source).find(reads_it) else {
        return Err(DataError::new(format_args!("the topology does not read `{topic}`")));
    };
    let (mut link, fields) = (Linker::new(&graph.code, &[]), FieldNames::from(&graph.fields[..]));
    let source = link.source(source, topic);
    link.failure.map_or(Ok(()), |failure| Err(DataError::new(failure)))?;
    // A reader assumes rows on the backend that it has not seen, so it keeps every tombstone.
    let mut rows = Store::reader(Arc::new(MemoryBackend::default()), fields.clone());
    let (wanted, fetched) = (&fields, Some(Instant::now()));
    for (offset, raw) in records.iter() {
        let origin = Origin { topic, partition, offset: *offset };
        // The input's time only stamps tombstones, which leave no row.
        let head =
            DataError::blocking(|| guarded(|| source.decode(origin, (raw, None), wanted, fetched, 0, |_| Ok(()))));
        let record = match head {
            Ok(record) => record,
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
