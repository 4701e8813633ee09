//! openraft's storage traits over [`Disk`]. The state machine lives in memory; after a restart it
//! is the last snapshot, and Raft applies the entries that follow.

use std::fmt::Debug;
use std::io::{self, Cursor};
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use openraft::storage::{LogFlushed, RaftLogStorage, RaftStateMachine};
use openraft::{
    BasicNode, Entry, EntryPayload, ErrorSubject, ErrorVerb, LogId, LogState, RaftLogReader, RaftSnapshotBuilder,
    Snapshot, SnapshotMeta, StorageError, StoredMembership, Vote,
};
use parking_lot::RwLock;
use rillway_record::envelope;
use tokio::sync::watch;

use super::disk::{Disk, DiskError};
use super::stored::{self, Applied};
use super::{MemberId, Types};

/// Keeps a batch of entries small enough to be sent and synced within one heartbeat interval.
const MAX_BATCH_BYTES: usize = 512 << 10;

type Outcome<T> = Result<T, StorageError<MemberId>>;

#[derive(Clone)]
pub struct Storage {
    pub disk: Arc<Disk>,
    pub applied: Arc<RwLock<Applied>>,
    /// Signals each change of `applied`.
    pub changes: watch::Sender<()>,
}

impl Storage {
    pub fn new(disk: Disk) -> Result<Self, DiskError> {
        let applied: Applied = disk.snapshot()?.map(|sealed| envelope::open(&sealed)).transpose()?.unwrap_or_default();
        *disk.level.lock() = applied.cluster.level;
        Ok(Self { disk: Arc::new(disk), applied: Arc::new(RwLock::new(applied)), changes: watch::Sender::new(()) })
    }

    fn announce_change(&self) {
        *self.disk.level.lock() = self.applied.read().cluster.level;
        self.changes.send_replace(());
    }

    async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Disk) -> Result<T, DiskError> + Send + 'static,
    ) -> Result<T, DiskError> {
        let disk = self.disk.clone();
        tokio::task::spawn_blocking(move || work(&disk)).await.unwrap_or(Err(DiskError::Closed))
    }
}

impl From<DiskError> for StorageError<MemberId> {
    fn from(error: DiskError) -> Self {
        Self::from_io_error(ErrorSubject::Store, ErrorVerb::Write, io::Error::other(error))
    }
}

impl RaftLogReader<Types> for Storage {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> Outcome<Vec<Entry<Types>>> {
        let start = match range.start_bound() {
            Bound::Included(start) => *start,
            Bound::Excluded(start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(end) => end.saturating_add(1),
            Bound::Excluded(end) => *end,
            Bound::Unbounded => u64::MAX,
        };
        Ok(self.disk.entries(start..end, usize::MAX)?.into_iter().map(Into::into).collect())
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> Outcome<Vec<Entry<Types>>> {
        Ok(self.disk.entries(start..end, MAX_BATCH_BYTES)?.into_iter().map(Into::into).collect())
    }
}

impl RaftLogStorage<Types> for Storage {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> Outcome<LogState<Types>> {
        let last_purged_log_id = self.disk.purged().map(Into::into);
        let last_log_id = self.disk.last_entry()?.map(|entry| entry.id.into()).or(last_purged_log_id);
        Ok(LogState { last_purged_log_id, last_log_id })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote<MemberId>) -> Outcome<()> {
        let vote = stored::Vote::from(*vote);
        Ok(self.off_thread(move |disk| disk.save_vote(&vote)).await?)
    }

    async fn read_vote(&mut self) -> Outcome<Option<Vote<MemberId>>> {
        Ok(self.disk.vote()?.map(Into::into))
    }

    async fn append<I>(&mut self, entries: I, callback: LogFlushed<Types>) -> Outcome<()>
    where
        I: IntoIterator<Item = Entry<Types>, IntoIter: Send> + Send,
    {
        let entries: Vec<stored::Entry> = entries.into_iter().map(Into::into).collect();
        self.off_thread(move |disk| disk.append(&entries)).await?;
        callback.log_io_completed(Ok(()));
        Ok(())
    }

    async fn truncate(&mut self, first: LogId<MemberId>) -> Outcome<()> {
        Ok(self.off_thread(move |disk| disk.truncate(first.index)).await?)
    }

    async fn purge(&mut self, last: LogId<MemberId>) -> Outcome<()> {
        Ok(self.off_thread(move |disk| disk.purge(last.into())).await?)
    }
}

impl RaftStateMachine<Types> for Storage {
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> Outcome<(Option<LogId<MemberId>>, StoredMembership<MemberId, BasicNode>)> {
        let meta = self.applied.read().meta();
        Ok((meta.last_log_id, meta.last_membership))
    }

    async fn apply<I>(&mut self, entries: I) -> Outcome<Vec<()>>
    where
        I: IntoIterator<Item = Entry<Types>, IntoIter: Send> + Send,
    {
        let mut responses = Vec::new();
        for Entry { log_id, payload } in entries {
            let mut applied = self.applied.write();
            applied.last = Some(log_id.into());
            match payload {
                EntryPayload::Blank => {}
                EntryPayload::Normal(command) => applied.cluster.apply(log_id.index, command),
                EntryPayload::Membership(members) => {
                    (applied.members_entry, applied.members) = (applied.last, members.into());
                }
            }
            responses.push(());
        }
        self.announce_change();
        Ok(responses)
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn begin_receiving_snapshot(&mut self) -> Outcome<Box<Cursor<Vec<u8>>>> {
        Ok(Box::default())
    }

    async fn install_snapshot(
        &mut self,
        _: &SnapshotMeta<MemberId, BasicNode>,
        snapshot: Box<Cursor<Vec<u8>>>,
    ) -> Outcome<()> {
        let install = move |disk: &Disk| {
            let applied: Applied = envelope::open(snapshot.get_ref())?;
            disk.save_snapshot(applied.last, snapshot.get_ref()).map(|()| applied)
        };
        let applied = self.off_thread(install).await?;
        *self.applied.write() = applied;
        self.announce_change();
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> Outcome<Option<Snapshot<Types>>> {
        let read = |disk: &Disk| {
            let Some(sealed) = disk.snapshot()? else { return Ok(None) };
            let meta = envelope::open::<Applied>(&sealed)?.meta();
            Ok(Some(Snapshot { meta, snapshot: Box::new(Cursor::new(sealed)) }))
        };
        Ok(self.off_thread(read).await?)
    }
}

impl RaftSnapshotBuilder<Types> for Storage {
    async fn build_snapshot(&mut self) -> Outcome<Snapshot<Types>> {
        let applied = self.applied.read().clone();
        let build = move |disk: &Disk| {
            let sealed = disk.seal(&applied)?;
            disk.save_snapshot(applied.last, &sealed)?;
            Ok(Snapshot { meta: applied.meta(), snapshot: Box::new(Cursor::new(sealed)) })
        };
        Ok(self.off_thread(build).await?)
    }
}
