//! Finds what to send a follower next: pages of a store's rows from its workers, and then changes from its changelog.
//!
//! Each page says how far in the changelog it reaches. Before a page is sent, the rows of the earlier pages are brought
//! up to that offset. So all that was sent of a partition is the store at one offset, from which the changes go on. No
//! task takes part, so a follower holds none up.

use std::ops::Bound;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rillway_log::{Consumer, ConsumerOptions, Log, LogError};
use rillway_plan::{MIN_TOMBSTONE_RETENTION_MS, Shape};
use rillway_proto::admin::{ErrorKind, RowChanges};
use rillway_proto::query::{Page, Paging, Selection};
use rillway_record::{Offset, Partition, RecordBuffer, TopicPartition, key_hash, time};
use serde_json::value::RawValue;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::cursor::{Changelog, Cursor};
use super::invalid;
use super::store::Store;
use crate::node::log_failure;
use crate::server::{Refusal, refuse};

/// The most rows in an event, and roughly the most bytes.
const EVENT_ROWS: u32 = 1_000;
const EVENT_BYTES: u32 = 1 << 20;
/// The memory for changes fetched ahead, which the partitions share.
const PREFETCH_BYTES: usize = 4 << 20;
const HEARTBEAT: Duration = Duration::from_secs(5);
const CHECK_INTERVAL: Duration = Duration::from_secs(2);
const LONGEST_NAP: Duration = Duration::from_millis(250);
/// Compaction forgets deletions after a day, so an older cursor could keep rows that are gone.
const MAX_AGE_MS: i64 = MIN_TOMBSTONE_RETENTION_MS - 3_600_000;

pub struct Follow<'a> {
    store: Store<'a>,
    selection: Selection,
    cursor: Cursor,
    /// Whether the next event must say that the rows begin again.
    is_reset: bool,
    checked: Instant,
    consumer: Box<dyn Consumer>,
    arrivals: Arc<Notify>,
    /// One for each of the cursor's offsets.
    tails: Vec<Tail>,
    /// A page that waits for the changes before it.
    page: Option<Page>,
    /// The partition that gave the last changes. They take turns.
    turn: usize,
}

/// What was last fetched from a partition of the changelog.
struct Tail {
    place: TopicPartition,
    records: RecordBuffer,
    /// The offset after `records`.
    position: Offset,
    at_end: bool,
}

type Rows = Vec<(Vec<u8>, String)>;

enum Step {
    Send(Rows),
    Wait,
    /// Changes that the cursor needs are gone.
    Lost,
}

impl<'a> Follow<'a> {
    pub async fn start(store: Store<'a>, selection: Selection, after: Option<Cursor>) -> Result<Self, Refusal> {
        let (changelog, arrivals) = (changelog(&store).await?, Arc::new(Notify::new()));
        let (waker, partitions) = (arrivals.clone(), changelog.partitions as usize);
        let options = ConsumerOptions {
            name: "rillway-follow".into(),
            prefetch_bytes: PREFETCH_BYTES / partitions,
            partitions,
            waker: Arc::new(move || waker.notify_one()),
        };
        let consumer = store.node.on_log(|log| log.consumer(options).map_err(log_failure)).await?;
        let hash = key_hash(&serde_json::to_vec(&selection).expect("it is plain data"));
        let fresh = Cursor { changelog, selection: hash, offsets: Vec::new(), unsent: None, fresh_at: time::now() };
        let was_given = after.is_some();
        let resumed = after.filter(|after| (&after.changelog, after.selection) == (&fresh.changelog, hash));
        let (is_reset, cursor) = (was_given && resumed.is_none(), resumed.unwrap_or(fresh));
        let (tails, checked) = (Vec::new(), Instant::now());
        let mut follow =
            Self { store, selection, cursor, is_reset, checked, consumer, arrivals, tails, page: None, turn: 0 };
        for offset in follow.cursor.offsets.clone() {
            follow.add_tail(offset)?;
        }
        Ok(follow)
    }

    /// Dropping a consumer may wait for the network.
    pub fn end(self) {
        let consumer = self.consumer;
        tokio::task::spawn_blocking(move || drop(consumer));
    }

    /// Waits for the next event, which has no rows if none changes for a while.
    pub async fn next(&mut self) -> Result<RowChanges, Refusal> {
        let (started, was_complete) = (Instant::now(), self.cursor.is_complete());
        let rows = loop {
            let is_stale = time::now().saturating_sub(self.cursor.fresh_at) > MAX_AGE_MS;
            let step = match is_stale {
                true => Ok(Step::Lost),
                false if self.cursor.is_complete() => self.next_changes().await,
                false => self.next_page().await,
            };
            // This comes after the step, since what that read may be of a new version's store.
            if let Some(changelog) = self.replacement(!matches!(step, Ok(Step::Send(_) | Step::Wait))).await? {
                self.begin_again(changelog)?;
                continue;
            }
            match step? {
                Step::Send(rows) if !rows.is_empty() || self.cursor.is_complete() != was_complete => break rows,
                Step::Send(_) => {}
                Step::Wait => _ = timeout(LONGEST_NAP, self.arrivals.notified()).await,
                Step::Lost => self.begin_again(self.cursor.changelog.clone())?,
            }
            if started.elapsed() >= HEARTBEAT {
                match self.consumer.trouble() {
                    Some(trouble) => return Err(refuse(ErrorKind::Unavailable, trouble)),
                    None => break Vec::new(),
                }
            }
        };
        let rows = rows.into_iter().map(|(_, line)| RawValue::from_string(line)).collect::<Result<_, _>>();
        let rows = rows.map_err(|error| refuse(ErrorKind::Internal, error))?;
        let (reset, complete) = (std::mem::take(&mut self.is_reset), self.cursor.is_complete());
        Ok(RowChanges { reset, rows, complete, next: self.cursor.to_text() })
    }

    /// An event that only gives the place, to begin a resumed stream with.
    pub fn place(&self) -> Option<RowChanges> {
        let event =
            RowChanges { complete: self.cursor.is_complete(), next: self.cursor.to_text(), ..Default::default() };
        (!self.cursor.offsets.is_empty()).then_some(event)
    }

    async fn next_page(&mut self) -> Result<Step, Refusal> {
        let index = self.cursor.offsets.len() - usize::from(self.cursor.unsent.is_some());
        let page = match self.page.take() {
            Some(page) => page,
            None => self.read(index, None).await?,
        };
        let reach = page.position.first().copied().unwrap_or_default();
        match self.cursor.offsets.get(index).copied() {
            None => {
                // Retention may have removed all the records that made the page.
                let place = [self.place_of(index)];
                let bounds = self.store.node.on_log(move |log| log.bounds(&place).map_err(log_failure)).await?;
                self.cursor.offsets.push(reach.max(bounds[0].start));
                self.add_tail(self.cursor.offsets[index])?;
            }
            Some(offset) if offset < reach => {
                self.page = Some(page);
                let mut step = self.changes(index, reach).await?;
                if let (Step::Send(rows), Some(unsent)) = (&mut step, &self.cursor.unsent) {
                    rows.retain(|(place, _)| place < unsent);
                }
                return Ok(step);
            }
            Some(_) => {}
        }
        self.cursor.unsent = page.next;
        Ok(Step::Send(page.rows))
    }

    async fn next_changes(&mut self) -> Result<Step, Refusal> {
        for _ in 0..self.tails.len() {
            self.turn = (self.turn + 1) % self.tails.len();
            match self.changes(self.turn, Offset(i64::MAX)).await? {
                Step::Wait => {}
                step => return Ok(step),
            }
        }
        Ok(Step::Wait)
    }

    /// Takes some of a partition's changes between the cursor and `end`, and moves the cursor past them.
    async fn changes(&mut self, index: usize, end: Offset) -> Result<Step, Refusal> {
        let (tail, from) = (&mut self.tails[index], self.cursor.offsets[index]);
        if tail.position <= from {
            let fetched = match self.consumer.fetch(&tail.place, EVENT_ROWS as usize) {
                Err(LogError::OutOfRange { .. }) => return Ok(Step::Lost),
                fetched => fetched.map_err(log_failure)?,
            };
            (tail.records, tail.at_end) = (fetched.records, fetched.at_end);
            tail.position = tail.position.max(fetched.position);
        }
        let (to, mut records) = (tail.position.min(end), RecordBuffer::default());
        for (offset, record) in tail.records.iter().filter(|(offset, _)| (from..to).contains(*offset)) {
            records.push(*offset, record);
        }
        let rows = if records.is_empty() { Vec::new() } else { self.read(index, Some(&records)).await?.rows };
        self.cursor.offsets[index] = to;
        if self.cursor.is_complete() && self.tails.iter().all(|tail| tail.at_end) {
            self.cursor.fresh_at = time::now();
        }
        Ok(if to > from { Step::Send(rows) } else { Step::Wait })
    }

    async fn read(&mut self, index: usize, changes: Option<&RecordBuffer>) -> Result<Page, Refusal> {
        let start = self.cursor.unsent.clone().map_or(Bound::Unbounded, Bound::Included);
        let paging = Paging { start, max_rows: EVENT_ROWS, max_bytes: EVENT_BYTES };
        Ok(self.store.read(Partition(index as u32), &self.selection, &paging, changes.map(Into::into)).await?.0)
    }

    fn place_of(&self, index: usize) -> TopicPartition {
        TopicPartition::new(self.cursor.changelog.topic.as_str(), Partition(index as u32))
    }

    fn add_tail(&mut self, position: Offset) -> Result<(), Refusal> {
        let place = self.place_of(self.tails.len());
        self.consumer.assign(&place, position).map_err(log_failure)?;
        self.tails.push(Tail { place, records: RecordBuffer::default(), position, at_end: false });
        Ok(())
    }

    /// The store's changelog, if it is no longer the cursor's. The log is asked only now and then, or if there is
    /// `doubt`, so a topic that was made anew under the same name may be noticed a little late.
    async fn replacement(&mut self, doubt: bool) -> Result<Option<Changelog>, Refusal> {
        let (topic, partitions) = planned_changelog(&self.store)?;
        let is_alike = (&topic, partitions) == (&self.cursor.changelog.topic, self.cursor.changelog.partitions);
        if is_alike && !doubt && self.checked.elapsed() < CHECK_INTERVAL {
            return Ok(None);
        }
        self.checked = Instant::now();
        Ok(Some(changelog(&self.store).await?).filter(|changelog| *changelog != self.cursor.changelog))
    }

    fn begin_again(&mut self, changelog: Changelog) -> Result<(), Refusal> {
        self.tails.drain(..).try_for_each(|tail| self.consumer.unassign(&tail.place)).map_err(log_failure)?;
        self.cursor = Cursor { changelog, offsets: Vec::new(), unsent: None, fresh_at: time::now(), ..self.cursor };
        (self.is_reset, self.page) = (true, None);
        Ok(())
    }
}

/// The name and the partition count of the store's changelog in the running version.
fn planned_changelog(store: &Store<'_>) -> Result<(String, u32), Refusal> {
    let (cluster, name) = (store.node.raft.cluster(), store.name);
    let (app, layout) = store.find(&cluster)?;
    match (&layout.changelog, layout.sub_topology, &layout.source_topic) {
        _ if app.spec.is_outdated() => Err(invalid("a store cannot be followed while an earlier release runs it")),
        _ if layout.kind == Shape::Records.name() => {
            Err(invalid(format_args!("`{name}` holds records and not rows, so it cannot be followed")))
        }
        (Some(topic), Some(part), _) => Ok((topic.clone(), app.spec.layout().sub_topologies[part].tasks)),
        (.., Some(topic)) => Err(invalid(format_args!("`{name}` has no changelog; follow its topic, `{topic}`"))),
        _ => Err(invalid(format_args!("`{name}` has no changelog, so it cannot be followed"))),
    }
}

async fn changelog(store: &Store<'_>) -> Result<Changelog, Refusal> {
    let (topic, partitions) = planned_changelog(store)?;
    let find = move |log: &dyn Log| {
        // While a version clears the store, its changelog is missing for a moment.
        let shape = log.topic_shape(&topic).map_err(|error| refuse(ErrorKind::Unavailable, error).0)?;
        Ok(Changelog { topic, partitions, id: shape.id })
    };
    Ok(store.node.on_log(find).await?)
}
