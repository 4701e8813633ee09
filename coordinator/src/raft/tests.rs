use std::path::Path;

use openraft::storage::{RaftLogStorage, RaftLogStorageExt, RaftStateMachine};
use openraft::testing::{StoreBuilder, Suite, log_id};
use openraft::{Entry, EntryPayload, RaftLogReader, RaftSnapshotBuilder, StorageError, Vote};
use rillway_proto::cluster::Registration;
use rillway_record::envelope;
use tempfile::{TempDir, tempdir};

use super::disk::Disk;
use super::storage::Storage;
use super::{MemberId, Types, stored};
use crate::CoordinatorError;
use crate::cluster::{Change, Command};
use crate::fixtures::{application, registration};

struct Fresh;

impl StoreBuilder<Types, Storage, Storage, TempDir> for Fresh {
    async fn build(&self) -> Result<(TempDir, Storage, Storage), StorageError<MemberId>> {
        let folder = tempdir().unwrap();
        let storage = open(folder.path());
        Ok((folder, storage.clone(), storage))
    }
}

fn open(folder: &Path) -> Storage {
    Storage::new(Disk::open(folder).unwrap()).unwrap()
}

fn reopen(storage: Storage, folder: &TempDir) -> Storage {
    drop(storage);
    open(folder.path())
}

fn entries(indexes: std::ops::Range<u64>) -> Vec<Entry<Types>> {
    let entry = |index: u64| {
        let changes = vec![
            Change::Register(registration(&format!("w{index}"), 1)),
            Change::Submit(application(index.into(), &[2], 0)),
        ];
        Entry { log_id: log_id(1, 7, index), payload: EntryPayload::Normal(Command { at: 5, changes }) }
    };
    indexes.map(entry).collect()
}

async fn indexes(storage: &mut Storage) -> Vec<u64> {
    storage.try_get_log_entries(..).await.unwrap().iter().map(|entry| entry.log_id.index).collect()
}

#[test]
fn passes_openrafts_suite() {
    Suite::test_all(Fresh).unwrap();
}

#[tokio::test]
async fn the_identity_vote_and_entries_outlive_a_restart() {
    let folder = tempdir().unwrap();
    let mut storage = open(folder.path());
    let member = storage.disk.identity(false).unwrap().member;
    storage.save_vote(&Vote::new_committed(3, 7)).await.unwrap();
    storage.blocking_append(entries(0..6)).await.unwrap();
    storage.truncate(log_id(1, 7, 4)).await.unwrap();

    let mut storage = reopen(storage, &folder);
    assert_eq!(storage.disk.identity(false).unwrap().member, member);
    assert_eq!(storage.read_vote().await.unwrap(), Some(Vote::new_committed(3, 7)));
    assert_eq!(storage.try_get_log_entries(..).await.unwrap(), entries(0..4));
}

#[tokio::test]
async fn a_restart_begins_at_the_snapshot() {
    let folder = tempdir().unwrap();
    let mut storage = open(folder.path());
    storage.blocking_append(entries(0..6)).await.unwrap();
    storage.apply(entries(0..4)).await.unwrap();
    let then = storage.applied.read().cluster.clone();
    storage.build_snapshot().await.unwrap();
    storage.apply(entries(4..6)).await.unwrap();
    storage.purge(log_id(1, 7, 2)).await.unwrap();

    let mut storage = reopen(storage, &folder);
    assert_eq!((then.workers.len(), &storage.applied.read().cluster), (4, &then));
    assert_eq!(storage.applied_state().await.unwrap().0, Some(log_id(1, 7, 3)));
    assert_eq!(storage.get_log_state().await.unwrap().last_purged_log_id, Some(log_id(1, 7, 2)));
    assert_eq!(indexes(&mut storage).await, [3, 4, 5]);
}

#[tokio::test]
async fn entries_are_deleted_only_once_a_snapshot_replaces_them() {
    let (ahead, behind) = (tempdir().unwrap(), tempdir().unwrap());
    let mut leader = open(ahead.path());
    leader.apply(entries(0..9)).await.unwrap();
    let snapshot = leader.build_snapshot().await.unwrap();
    let mut storage = open(behind.path());
    storage.blocking_append(entries(0..3)).await.unwrap();
    storage.purge(log_id(1, 7, 8)).await.unwrap();

    let mut storage = reopen(storage, &behind);
    assert_eq!(indexes(&mut storage).await, [0, 1, 2]);
    storage.purge(log_id(1, 7, 8)).await.unwrap();
    storage.install_snapshot(&snapshot.meta, snapshot.snapshot).await.unwrap();
    // As from a build that began before the installation.
    storage.disk.save_snapshot(Some(log_id(1, 7, 1).into()), b"older").unwrap();

    let mut storage = reopen(storage, &behind);
    assert_eq!(storage.get_log_state().await.unwrap().last_log_id, Some(log_id(1, 7, 8)));
    assert_eq!(indexes(&mut storage).await, [0; 0]);
    assert_eq!(storage.applied.read().cluster, leader.applied.read().cluster);
}

#[test]
fn a_folder_in_use_or_of_a_later_format_is_refused() {
    let folder = tempdir().unwrap();
    let disk = Disk::open(folder.path()).unwrap();
    assert!(matches!(Disk::open(folder.path()), Err(CoordinatorError::FolderInUse(_))));
    disk.save_snapshot(None, &[200]).unwrap();
    disk.close();
    let message = Disk::open(folder.path()).err().unwrap().to_string();
    assert!(message.contains("the Raft snapshot has format version 200"), "{message}");
}

#[test]
fn an_entry_of_version_1_keeps_its_bytes() {
    let worker = Registration { holds: Vec::new(), ..registration("w", 2) };
    let changes = vec![Change::Register(worker), Change::Note { app: None, message: "hi".into() }];
    let entry = Entry::<Types> { log_id: log_id(3, 7, 9), payload: EntryPayload::Normal(Command { at: 5, changes }) };
    let expected = b"\x01\x03\x07\x09\x01\x0a\x02\x02\x01w\x0b127.0.0.1:1\x02\0\0\0\x01\0\x02hi";
    assert_eq!(envelope::seal_preferring(&stored::Entry::from(entry), 1).unwrap(), expected);
}

#[tokio::test]
async fn the_disk_keeps_to_version_1_until_the_level_is_raised() {
    let folder = tempdir().unwrap();
    let mut storage = open(folder.path());
    let vote = stored::Vote::from(openraft::Vote::new(1, 7));
    assert_eq!(storage.disk.seal(&vote).unwrap()[0], 1);
    assert_eq!(storage.build_snapshot().await.unwrap().snapshot.get_ref()[0], 1);

    let raise = Command { at: 5, changes: vec![Change::Raise(rillway_proto::release::FormatLevel::CURRENT)] };
    storage.apply([Entry::<Types> { log_id: log_id(1, 7, 0), payload: EntryPayload::Normal(raise) }]).await.unwrap();
    assert_eq!(storage.build_snapshot().await.unwrap().snapshot.get_ref()[0], 2);
    assert_eq!(reopen(storage, &folder).disk.seal(&vote).unwrap()[0], 2);
}
