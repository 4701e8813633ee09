//! Compares the stores that stopped workers have on disk with their changelogs, byte for byte.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use rillway_proto::admin::AppStatus;
use rillway_record::{Offset, TopicPartition};
use rillway_state::{Database, DiskBudget};

use super::reader::{Reader, places};
use super::rig::Rig;

pub type Rows = BTreeMap<Vec<u8>, Vec<u8>>;
pub type Change = (Offset, Vec<u8>, Option<Vec<u8>>);

/// One worker's copy of one partition of a store.
#[derive(Clone)]
pub struct Replica {
    pub worker: String,
    pub rows: Rows,
    pub checkpoint: Offset,
}

pub fn database_folder(rig: &Rig, worker: &str, application: &AppStatus) -> PathBuf {
    rig.sandbox.path(&format!("{worker}/stores-1/{}", application.summary.life.0))
}

pub fn open_database(rig: &Rig, worker: &str, application: &AppStatus) -> Database {
    Database::open(&database_folder(rig, worker, application), &DiskBudget::new(8 << 20)).unwrap()
}

/// Gives what is wrong.
pub fn check_stores(rig: &Rig, workers: &[&str], application: &AppStatus) -> Vec<String> {
    let layout = &application.layout;
    // A backend `STORE@N` is of a store that version N began. Workers may still have those that it replaced.
    let changelog_of = |backend: &str| {
        let (store, begun_in) = backend.split_once('@').map_or((backend, None), |(store, it)| (store, it.parse().ok()));
        let generation = layout.settings.generations.get(&format!("{store}.changelog")).copied();
        layout.store(store).filter(|_| generation.is_none() || generation == begun_in)?.changelog.clone()
    };
    let mut topics = rig.topics();
    topics.retain(|topic, _| layout.stores.iter().any(|store| store.changelog.as_ref() == Some(topic)));
    let mut changelogs: BTreeMap<_, Vec<Change>> = places(topics).into_iter().map(|at| (at, Vec::new())).collect();
    assert!(!changelogs.is_empty(), "the application has no changelog");
    Reader::new(&rig.log, changelogs.keys().cloned().collect()).read_to_the_end(&rig.log, |place, offset, record| {
        changelogs.get_mut(place).unwrap().push((offset, record.key.unwrap().into(), record.value.map(Vec::from)))
    });
    let mut replicas = BTreeMap::<_, Vec<Replica>>::new();
    for worker in workers {
        let database = open_database(rig, worker, application);
        for (store, partition) in database.backends().unwrap() {
            let Some(changelog) = changelog_of(&store) else { continue };
            let backend = database.backend(&store, partition);
            let rows = backend.scan(&[], &[u8::MAX], usize::MAX).unwrap();
            replicas.entry(TopicPartition::new(changelog, partition)).or_default().push(Replica {
                worker: worker.to_string(),
                rows: rows.into_iter().map(|(key, row)| (key.to_vec(), row)).collect(),
                checkpoint: backend.checkpoint().unwrap().unwrap().offsets[0],
            });
        }
    }
    let judge = |(place, changelog): (&TopicPartition, &Vec<Change>)| {
        let flaw = compare(changelog, replicas.get(place).map_or(&[], Vec::as_slice)).err()?;
        Some(format!("{place}: {flaw}"))
    };
    changelogs.iter().filter_map(judge).collect()
}

/// Every replica must be the changelog up to its checkpoint, and the last owner's all of it.
pub fn compare(changelog: &[Change], replicas: &[Replica]) -> Result<(), String> {
    for Replica { worker, rows, checkpoint } in replicas {
        let (before, after) = changelog.split_at(changelog.partition_point(|(offset, ..)| offset < checkpoint));
        // A checkpoint may be too low, which only replays more.
        let (expected, later) =
            (replay(before), BTreeSet::from_iter(after.iter().map(|(_, key, row)| (key, row.as_ref()))));
        let is_wrong =
            |key: &&Vec<u8>| rows.get(*key) != expected.get(*key) && !later.contains(&(*key, rows.get(*key)));
        if let Some(key) = rows.keys().chain(expected.keys()).find(is_wrong) {
            return Err(format!(
                "at {checkpoint}, {worker} has {:?} for {key:?}, not {:?}",
                rows.get(key),
                expected.get(key)
            ));
        }
    }
    let whole = replay(changelog);
    let is_held = whole.is_empty() || replicas.iter().any(|replica| replica.rows == whole);
    if is_held { Ok(()) } else { Err("no worker's store equals it".into()) }
}

fn replay(changes: &[Change]) -> Rows {
    let last: BTreeMap<_, _> = changes.iter().map(|(_, key, row)| (key, row)).collect();
    last.into_iter().filter_map(|(key, row)| Some((key.clone(), row.clone()?))).collect()
}
