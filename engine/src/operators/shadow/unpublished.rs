//! The store of a table's sink, which brings the topic from the old version's rows to those of a rebuild.
//!
//! For each key, the shadow notes the record that it would have written last, and a digest of the one that the topic
//! has. The new version then works the store off beside its input. It does so in the task that writes the key, so a row
//! from before the swap never follows a later one.

use std::sync::Arc;

use rillway_plan::{Entries, Op, Plan, StoreId};
use rillway_record::key::{self, KeyBytes};
use rillway_record::{DataError, Partition, RawRecord, Reader, Record, Route, Value};
use rillway_state::{Cell, Row, Space, after_prefix};
use sha2::{Digest, Sha256};

use super::owner::Placement;
use super::parcels::Parcels;
use crate::linker::Linker;
use crate::operators::held;
use crate::operators::sink::Writer;
use crate::runtime::{Change, Context, Failure, Operator};
use crate::source::Source;

/// The last byte of a key's entries. The first holds its value, its route's hash, and whether to write it in any case.
const WANTED: u8 = 0;
/// The digest of the topic's value. The row's timestamp is the partition that has it.
const PUBLISHED: u8 = 1;
/// Nothing is to be written for the key here: a later record has been, or another task has the key.
const SETTLED: u8 = 2;

/// A task works off this many entries, and then leaves this many milliseconds to its input.
const ENTRIES_AT_ONCE: usize = 4096;
const PAUSE: i64 = 40;
/// It then waits until no input is left, but for no more milliseconds than this.
const LONGEST_DELAY: i64 = 1000;

fn entry(key: &[u8], kind: u8) -> Result<KeyBytes, DataError> {
    Ok(Space::Rows.key(&[&key::encode(&Value::Bytes(key.into()))?, &[kind]]))
}

fn digest(value: &[u8]) -> Value {
    Value::Bytes(Sha256::digest(value)[..16].into())
}

fn encoded(row: Row) -> Result<Vec<u8>, DataError> {
    let mut bytes = Vec::new();
    row.encode(&mut bytes).map(|()| bytes)
}

/// The entry and encoded row that tell of a record in the topic. A tombstone deletes the entry.
pub(super) fn published_entry(
    key: &[u8],
    value: Option<&[u8]>,
    at: Partition,
) -> Result<(KeyBytes, Vec<u8>), DataError> {
    let row = value.map(|value| encoded(Row::new(digest(value), at.0.into()))).transpose()?;
    Ok((entry(key, PUBLISHED)?, row.unwrap_or_default()))
}

/// A table's sink in a shadow.
#[derive(Clone)]
pub(crate) struct Withhold {
    writer: Writer,
    /// Where the digests of the topic's rows are sent, if they are read.
    digests: Option<(Source, Placement, Parcels)>,
}

impl Withhold {
    pub fn new(writer: Writer, store: StoreId, plan: &Plan, link: &mut Linker<'_>) -> Self {
        let output = plan.unpublished().find(|(own, _)| own.name() == plan.stores[store.0].name()).map(|(_, it)| it);
        let digests = plan.nodes().find_map(|node| match node.step.op() {
            Op::Scatter { topic, format, partitions, entries: Entries::Published { source } }
                if source.topics.names().first() == output =>
            {
                let placement = Placement::new(link.format(format), *partitions);
                Some((link.source(source, &source.topics.to_string()), placement, Parcels::new(topic)))
            }
            _ => None,
        });
        Self { writer, digests }
    }
}

impl Operator for Withhold {
    fn process(&mut self, change: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        let mut wanted = None;
        self.writer.address(change, cx, |_, route, RawRecord { key, value, timestamp, headers }, _| {
            let value = value.map_or(Value::Null, |value| Value::Bytes(value.into()));
            let record = Record { value, timestamp, headers: headers.clone(), ..Record::default() };
            wanted = key.map(|key| (key.to_vec(), route.partition(u32::MAX), record));
            Ok(())
        })?;
        let Some((key, Partition(hash), record)) = wanted else { return Ok(()) };
        let mut has_digest = false;
        if let Some((source, placement, parcels)) = &mut self.digests {
            let guessed = placement.of_output(source, &key).map_err(|cause| cx.stop(cause))?;
            has_digest = guessed == cx.partition();
            if !has_digest {
                // That task would take the row for one that is gone, and delete it.
                parcels.add(guessed, &entry(&key, SETTLED)?, &encoded(Row::default())?, cx)?;
            }
        }
        let is_needless = has_digest && record.value.is_null();
        let value = vec![record.value, i64::from(hash).into(), (!has_digest).into()].into();
        cx.store().put(entry(&key, WANTED)?, (!is_needless).then(|| held::pack(&Record { value, ..record })));
        Ok(())
    }

    fn end_piece(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.digests.iter_mut().try_for_each(|(.., parcels)| parcels.send_all(cx))
    }
}

/// A table's sink in a version that has followed a rebuild.
#[derive(Clone)]
pub(crate) struct Publish {
    writer: Writer,
    topic: Arc<str>,
    /// The entries before this are worked off.
    next: KeyBytes,
    due_at: Option<i64>,
}

impl Publish {
    pub fn new(writer: Writer, topic: &str) -> Self {
        Self { writer, topic: topic.into(), next: Space::Rows.key(&[]), due_at: None }
    }

    /// Works off a page of keys, and gives how many entries they had.
    fn publish_page(&mut self, cx: &mut Context<'_>) -> Result<usize, Failure> {
        let limit = cx.store().page_rows().max(4);
        let page = cx.store().scan(&self.next, &after_prefix(&Space::Rows.key(&[])), limit)?;
        let mut keys: Vec<_> = page.chunk_by(|(a, _), (b, _)| a[..a.len() - 1] == b[..b.len() - 1]).collect();
        if page.len() < limit {
            cx.store().set_cell(Cell::PUBLISHED, 1);
        } else if let Some([(first, _), ..]) = keys.pop() {
            // The next page may have more entries of the last key.
            self.next = KeyBytes::from_slice(&first[..first.len() - 1]);
        }
        for entries in keys {
            self.publish_key(entries, cx).map_err(|cause| cx.stop(cause))?;
            entries.iter().for_each(|(entry, _)| cx.store().put(entry.clone(), None));
        }
        Ok(page.len())
    }

    fn publish_key(&self, entries: &[(KeyBytes, Row)], cx: &mut Context<'_>) -> Result<(), DataError> {
        let row_of = |kind| entries.iter().find(|(entry, _)| entry.last() == Some(&kind)).map(|(_, row)| row);
        let Value::Bytes(key) = key::read(&mut Reader(&entries[0].0[1..]))? else { return Err(Reader::damaged()) };
        match [WANTED, PUBLISHED, SETTLED].map(row_of) {
            [Some(wanted), published, None] => {
                let Record { value, timestamp, headers, .. } = held::unpack(Value::Null, wanted)?;
                let [value, Value::Int(hash), Value::Bool(is_forced)] = held::parts(&value)? else {
                    return Err(Reader::damaged());
                };
                let value = if let Value::Bytes(value) = value { Some(&value[..]) } else { None };
                if !is_forced && value.map(digest).as_ref() == published.map(|row| &row.value) {
                    return Ok(());
                }
                let record = RawRecord { key: Some(&key), value, timestamp, headers: &headers };
                cx.send(&self.topic, Route::Hash(*hash as u32), record)
            }
            [None, Some(published), None] => {
                let tombstone = RawRecord::new(Some(&key), None, cx.wall_time());
                cx.send(&self.topic, Route::To(Partition(published.timestamp as u32)), tombstone)
            }
            _ => Ok(()),
        }
    }
}

impl Operator for Publish {
    fn process(&mut self, change: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.writer.address(change, cx, |topic, route, record, cx| {
            if let Some(key) = record.key.filter(|_| cx.store().cell(Cell::PUBLISHED) < 0) {
                let settled = entry(key, SETTLED)?;
                if settled >= self.next {
                    cx.store().put(settled, Some(Row::default()));
                }
            }
            cx.send(topic, route, record)
        })
    }

    fn end_batch(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        // The first records of a version have waited for the swap, and go first.
        let due_at = *self.due_at.get_or_insert(cx.wall_time() + LONGEST_DELAY);
        if cx.wall_time() >= due_at + if cx.is_idle() { 0 } else { LONGEST_DELAY } {
            let mut done = 0;
            while cx.store().cell(Cell::PUBLISHED) < 0 && done < ENTRIES_AT_ONCE && (done == 0 || !cx.is_full()) {
                done += self.publish_page(cx)?;
            }
            self.due_at = Some(cx.wall_time() + PAUSE);
        }
        if cx.store().cell(Cell::PUBLISHED) < 0 {
            cx.wake_at_wall_time(self.due_at.unwrap_or(due_at));
        }
        Ok(())
    }
}
