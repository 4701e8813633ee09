use std::time::Instant;

use rillway_expr::Scope;
use rillway_plan::OnError;
use rillway_record::{DataError, FieldNames, Offset, RawRecord, RecordBuffer, TopicPartition, key};
use rillway_state::{Changes, Row, Space};

use super::Program;
use crate::func::guarded;
use crate::source::Source;

/// Decodes the records of global tables' topics into changes to their backends.
pub struct GlobalTables(pub Program);

/// A record of a global table's topic that cannot be read: its offset, and why.
pub type Unreadable = (Offset, DataError);

impl GlobalTables {
    /// Each table's index among the layout's stores, with its topic.
    pub fn topics(&self) -> impl Iterator<Item = (usize, &str)> {
        let stores = self.0.0.stores.iter().enumerate();
        stores.filter_map(|(index, store)| Some((index, store.global.as_ref()?.topic.as_str())))
    }

    /// Words the failure of a record with its place.
    pub fn explain(place: &TopicPartition, (offset, cause): Unreadable) -> DataError {
        let TopicPartition { topic, partition } = place;
        cause.within(format_args!(
            "the record at offset {offset} of partition {partition} of the global table's topic `{topic}`"
        ))
    }

    /// Gives the changes, and the records that were skipped. Under `on_error: fail` a bad record is an error.
    /// None is dead-lettered, as every worker reads it, and again on each start.
    pub fn changes(&self, store: usize, records: &RecordBuffer) -> Result<(Changes, Vec<Unreadable>), Unreadable> {
        let source = self.0.0.stores[store].global.as_ref().expect("the store is a global table");
        let (mut changes, mut skipped, mut scratch) = (Changes::default(), Vec::new(), Vec::new());
        // An envelope looks at the fields in use, and at records without a key, which is how a truncate comes.
        let (has_envelope, none) = (source.envelope.is_some(), Default::default());
        let (wanted, fetched) = (if has_envelope { &self.0.0.fields } else { &none }, Some(Instant::now()));
        for (offset, raw) in records.iter().filter(|(_, raw)| raw.key.is_some() || has_envelope) {
            let Err(cause) =
                DataError::blocking(|| guarded(|| push(source, raw, wanted, fetched, &mut scratch, &mut changes)))
            else {
                continue;
            };
            if self.0.layout().settings.on_error == OnError::Fail || cause.is_unavailable() {
                return Err((*offset, cause));
            }
            skipped.push((*offset, cause));
        }
        Ok((changes, skipped))
    }
}

fn push(
    source: &Source,
    raw: RawRecord<'_>,
    wanted: &FieldNames,
    fetched: Option<Instant>,
    scratch: &mut Vec<u8>,
    changes: &mut Changes,
) -> Result<(), DataError> {
    let key = source.key_of(raw, wanted, fetched)?;
    // No time of a global table is checked, and a store takes an impossible one for damage.
    let timestamp = raw.timestamp.clamp(-1, super::MAX_TIMESTAMP);
    let row = Row::new(source.value_of(raw, wanted, fetched)?, timestamp);
    if raw.key.is_none() {
        return Ok(());
    }
    let check =
        source.check.as_ref().map(|check| check.call(&Scope { key: &key, value: &row.value, ..Scope::empty() }));
    let key = check.transpose()?.flatten().unwrap_or(key);
    let (row, key) = (row.spelled(&key, None), Space::Rows.key(&[&key::encode(&key)?]));
    scratch.clear();
    row.encode(scratch)?;
    changes.push(Offset::default(), RawRecord::new(Some(&key), (!row.value.is_null()).then_some(scratch), 0));
    Ok(())
}
