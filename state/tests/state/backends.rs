//! One contract for every backend.

use std::sync::Arc;

use rillway_record::{Offset, Partition, RawRecord};
use rillway_state::{Access, Backend, Changes, Checkpoint, Database, DiskBudget, MemoryBackend, Snapshot, Walk};

fn changes(pairs: &[(&str, Option<&str>)]) -> Changes {
    let mut changes = Changes::default();
    for (key, value) in pairs {
        changes.push(Offset(0), RawRecord::new(Some(key.as_bytes()), value.map(str::as_bytes), 0));
    }
    changes
}

fn at(offset: i64) -> Checkpoint {
    Checkpoint { offsets: vec![Offset(offset)], fresh_at: 7, ..Checkpoint::default() }
}

fn keys(backend: &dyn Backend, from: &str, to: &str, limit: usize) -> String {
    let found = backend.scan(from.as_bytes(), to.as_bytes(), limit).unwrap();
    found.iter().map(|(key, _)| str::from_utf8(key).unwrap()).collect()
}

/// Skips from `a` to `skip_to`, and stops at `e`.
fn walked(snapshot: &dyn Snapshot, to: &str, skip_to: &str) -> String {
    let mut seen = String::new();
    let mut visit = |key: &[u8], _: &[u8]| {
        seen += str::from_utf8(key).unwrap();
        Ok(match key {
            b"a" => Walk::SkipTo(skip_to.as_bytes().into()),
            b"e" => Walk::Stop,
            _ => Walk::Next,
        })
    };
    snapshot.walk(b"", to.as_bytes(), &mut visit).unwrap();
    seen
}

fn contract(backend: Arc<dyn Backend>) {
    assert_eq!(backend.checkpoint().unwrap(), None);
    backend.write(&changes(&[("c", Some("3")), ("a", Some("1")), ("b", Some("2")), ("d", Some(""))]), &at(4)).unwrap();
    backend.write(&changes(&[("b", None), ("a", Some("x")), ("a", Some("y"))]), &at(7)).unwrap();
    assert_eq!(backend.get(b"a").unwrap(), Some(b"y".to_vec()));
    assert_eq!(backend.get(b"b").unwrap(), None);
    let (wanted, mut found): (Vec<_>, Vec<_>) = ((0..=b'z').map(|byte| [byte][..].into()).collect(), Vec::new());
    let mut take = |key: &[u8], row: Option<&[u8]>| {
        found.push([key, row.unwrap_or(b"-")].concat());
        Ok(())
    };
    backend.get_many(&wanted, &mut take).unwrap();
    assert_eq!((found.len(), found[usize::from(b'a')..][..5].concat()), (wanted.len(), b"ayb-c3de-".to_vec()));
    assert_eq!(keys(&*backend, "", "z", 9), "acd");
    assert_eq!(keys(&*backend, "a", "d", 9), "ac");
    assert_eq!(keys(&*backend, "b", "z", 1), "c");
    assert_eq!(keys(&*backend, "z", "a", 9), "");

    let mut keyless = changes(&[("e", Some("5"))]);
    keyless.push(Offset(0), RawRecord::new(None, None, 0));
    assert!(backend.write(&keyless, &at(9)).is_err());
    assert_eq!((backend.get(b"e").unwrap(), backend.checkpoint().unwrap()), (None, Some(at(7))));

    let bulk = changes(&[("f", Some("old")), ("c", None), ("b", Some("2")), ("f", Some("new")), ("b", None)]);
    backend.load(&bulk, &at(12)).unwrap();
    assert_eq!((keys(&*backend, "", "z", 9), backend.checkpoint().unwrap()), ("adf".into(), Some(at(12))));
    assert_eq!(backend.get(b"f").unwrap(), Some(b"new".to_vec()));

    backend.write(&changes(&[("b", Some("")), ("c", Some("")), ("e", Some(""))]), &at(15)).unwrap();
    let snapshot = backend.snapshot(Access::Scan);
    let walks = [("z", "b"), ("z", "cc"), ("d", "c"), ("d", "y")].map(|(to, skip)| walked(&*snapshot, to, skip));
    assert_eq!(walks, ["abcde", "ade", "ac", "a"]);
    assert_eq!(snapshot.checkpoint().unwrap(), Some(at(15)));
    drop(snapshot);

    backend.wipe().unwrap();
    assert_eq!((keys(&*backend, "", "z", 9), backend.checkpoint().unwrap()), (String::new(), None));
}

#[test]
fn ranges_that_are_scanned_together_equal_those_scanned_alone() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let backend = Database::open(folder.path(), &DiskBudget::new(8 << 20)).unwrap().backend("s", Partition(0));
    let names = Vec::from_iter((0..400).map(|number| format!("{number:03}")));
    let kept = |index: usize| (!(100..300).contains(&index) && !index.is_multiple_of(3)).then_some("row");
    backend.write(&changes(&Vec::from_iter(names.iter().map(|name| (&**name, Some("old"))))), &at(1)).unwrap();
    backend.write(&changes(&Vec::from_iter((0..400).map(|index| (&*names[index], kept(index))))), &at(2)).unwrap();
    let (mut whole, mut cut_short) = (0, 0);
    for _ in 0..500 {
        let mut starts = Vec::from_iter((0..random.usize(..8)).map(|_| random.usize(2..390)));
        starts.sort_by_key(|start| start / 8);
        let range =
            |start: &usize| names[*start].as_bytes().into()..names[start + random.usize(..9) - 2].as_bytes().into();
        let (ranges, limit) = (Vec::from_iter(starts.iter().map(range)), random.usize(..20));
        let found = backend.scan_many(&ranges, limit).unwrap();
        assert!(found.iter().map(Vec::len).sum::<usize>() <= limit);
        for (range, rows) in ranges.iter().zip(&found) {
            assert_eq!(*rows, backend.scan(&range.start, &range.end, usize::MAX).unwrap());
        }
        (whole, cut_short) = (whole + found.len(), cut_short + ranges.len() - found.len());
    }
    assert!(whole > 300 && cut_short > 300, "{whole} {cut_short}");
}

#[test]
fn memory_keeps_the_contract() {
    contract(Arc::new(MemoryBackend::default()));
}

#[test]
fn rocksdb_keeps_the_contract_and_its_backends_apart_across_a_reopening() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Database::open(folder.path(), &DiskBudget::new(8 << 20)).unwrap();
    let neighbours =
        [("s", 254), ("s", 256), ("s2", 255)].map(|(store, partition)| (store.to_owned(), Partition(partition)));
    let database = open();
    for (store, partition) in &neighbours {
        database.backend(store, *partition).write(&changes(&[("b", Some("mine"))]), &at(1)).unwrap();
    }
    contract(database.backend("s", Partition(255)));
    drop(database);

    let database = open();
    assert_eq!(database.backends().unwrap(), neighbours);
    for (store, partition) in &neighbours {
        let backend = database.backend(store, *partition);
        assert_eq!((keys(&*backend, "", "z", 9), backend.checkpoint().unwrap()), ("b".into(), Some(at(1))));
    }
}

#[test]
fn a_crash_after_a_bulk_load_keeps_the_writes_before_it() {
    let (live, crashed) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let open = |folder| Database::open(folder, &DiskBudget::new(8 << 20)).unwrap().backend("s", Partition(0));
    let backend = open(live.path());
    backend.write(&changes(&[("a", Some("1"))]), &at(1)).unwrap();
    backend.load(&changes(&[("x", Some("2"))]), &at(2)).unwrap();
    backend.write(&changes(&[("y", Some("3"))]), &at(3)).unwrap();
    for file in std::fs::read_dir(live.path()).unwrap().map(Result::unwrap).filter(|file| file.path().is_file()) {
        std::fs::copy(file.path(), crashed.path().join(file.file_name())).unwrap();
    }

    let backend = open(crashed.path());
    assert_eq!((keys(&*backend, "", "z", 9), backend.checkpoint().unwrap()), ("ax".into(), Some(at(2))));
}

#[test]
fn a_snapshot_on_disk_holds_up_no_write_and_sees_none() {
    let folder = tempfile::tempdir().unwrap();
    let backend = Database::open(folder.path(), &DiskBudget::new(8 << 20)).unwrap().backend("s", Partition(0));
    backend.write(&changes(&[("a", Some("1"))]), &at(1)).unwrap();
    let snapshot = backend.snapshot(Access::Lookup);
    backend.write(&changes(&[("a", None), ("b", Some("2"))]), &at(2)).unwrap();
    backend.load(&changes(&[("c", Some("3"))]), &at(3)).unwrap();
    backend.wipe().unwrap();
    assert_eq!((walked(&*snapshot, "z", "b"), snapshot.checkpoint().unwrap()), ("a".into(), Some(at(1))));
    assert_eq!(snapshot.get(b"a").unwrap(), Some(b"1".to_vec()));
}
