//! A store against a plain map, through commits in flight, evictions, rollbacks and crashes.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use rillway_record::key::KeyBytes;
use rillway_record::{FieldNames, MAX_RECORD_BYTES};
use rillway_state::{Backend, Cell, Checkpoint, MemoryBackend, Row, Space, StateError, Store, after_prefix};

#[derive(Clone, Default)]
struct Model {
    rows: BTreeMap<KeyBytes, Row>,
    clock: Option<i64>,
}

fn key(number: u8) -> KeyBytes {
    Space::Rows.key(&[&[number / 8, number]])
}

fn check(store: &mut Store, model: &Model, random: &mut fastrand::Rng) {
    let (from, to, limit) = (key(random.u8(..40)), key(random.u8(..60)), random.usize(1..30));
    store.read_ahead((0..random.u8(..4)).map(|_| key(random.u8(..40)))).unwrap();
    assert_eq!(store.get(&from).unwrap().as_ref(), model.rows.get(&from));
    assert_eq!(store.cell(Cell::CLOCK), model.clock.unwrap_or(-1));
    let until = |to: &KeyBytes| -> Vec<_> {
        let expected = model.rows.iter().filter(|(key, _)| (&from..to).contains(key)).take(limit);
        expected.map(|(key, row)| (key.clone(), row.clone())).collect()
    };
    if random.bool() {
        assert_eq!(store.scan(&from, &to, limit).unwrap(), until(&to));
    }
    if random.bool() {
        assert_eq!(store.scan_queue(&from[..1], &from, &to, limit).unwrap(), until(&to));
    }
    if random.bool() {
        let to = to.min(after_prefix(&from[..2]));
        assert_eq!(store.scan_tail(&from[..2], &from, &to, limit).unwrap(), until(&to));
        assert_eq!(store.scan_under(&from[..2], &from, &to, limit).unwrap(), until(&to));
    }
}

fn run_batch(store: &mut Store, model: &mut Model, random: &mut fastrand::Rng) {
    let mut history = vec![(store.savepoint(), model.clone())];
    for _ in 0..random.usize(..12) {
        let (key, row) = (key(random.u8(..40)), Row::new(random.i64(..), random.i64(0..99)));
        match random.u8(..11) {
            10 => {
                let to = self::key(key[2] + random.u8(..5));
                model.rows.retain(|known, _| !(&key..&to).contains(&known));
                for (key, ()) in store.scan_keys(&key, &to, usize::MAX).unwrap() {
                    store.put(key, None);
                }
            }
            0..3 => {
                model.rows.remove(&key);
                store.put(key, None);
            }
            3 => {
                model.clock = Some(row.timestamp);
                store.set_cell(Cell::CLOCK, row.timestamp);
            }
            4 => {
                history.truncate(random.usize(1..=history.len()));
                let (savepoint, earlier) = history.last().unwrap();
                store.roll_back(*savepoint);
                *model = earlier.clone();
            }
            _ => match model.rows.insert(key.clone(), row.clone()) {
                None if random.bool() => store.insert(key, row),
                _ => store.put(key, Some(row)),
            },
        }
        history.push((store.savepoint(), model.clone()));
        check(store, model, random);
    }
    for _ in 0..3 {
        let (savepoint, earlier) = &history[random.usize(..history.len())];
        store.seek(*savepoint);
        check(store, earlier, random);
    }
    store.end_batch();
}

#[test]
fn reads_equal_a_map_and_a_crash_returns_to_the_last_commit() {
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let backend: Arc<dyn Backend> = Arc::new(MemoryBackend::default());
        let open = || Store::open(backend.clone(), FieldNames::default()).unwrap();
        let (mut store, mut model, mut committed) = (open(), Model::default(), Model::default());
        let mut in_flight = VecDeque::new();
        let mut unsettled = None;
        for _ in 0..80 {
            run_batch(&mut store, &mut model, &mut random);
            match random.u8(..20) {
                0..5 => in_flight.push_back((store.seal().unwrap(), model.clone())),
                5..10 => {
                    let Some(((generation, changes), sealed)) = in_flight.pop_front() else { continue };
                    backend.write(&changes, &Checkpoint::default()).unwrap();
                    (committed, unsettled) = (sealed, Some(generation));
                }
                10..15 => unsettled.take().into_iter().for_each(|generation| store.mark_committed(generation)),
                15..19 => store.trim(random.usize(..6000)),
                _ => (store, model, in_flight, unsettled) = (open(), committed.clone(), VecDeque::new(), None),
            }
        }
    }
}

#[test]
fn a_commit_holds_the_last_row_of_each_key_and_nothing_for_a_key_that_came_and_went() {
    let mut store = Store::open(Arc::new(MemoryBackend::default()), FieldNames::default()).unwrap();
    (0..5).for_each(|count| store.put(key(1), Some(Row::new(count, 9))));
    store.put(key(2), Some(Row::new(1, 1)));
    store.put(key(2), None);
    let (_, changes) = store.seal().unwrap();
    assert_eq!(changes.len(), 1);
    assert_eq!(Row::decode(changes.get(0).1.value.unwrap(), &FieldNames::default()).unwrap(), Row::new(4, 9));
}

#[test]
fn a_prefix_is_read_whole_however_many_rows_it_has() {
    for rows in [0, 1, 64, 65, 200] {
        let backend: Arc<dyn Backend> = Arc::new(MemoryBackend::default());
        let mut store = Store::open(backend.clone(), FieldNames::default()).unwrap();
        (0..rows).for_each(|number| store.put(key(number), Some(Row::default())));
        backend.write(&store.seal().unwrap().1, &Checkpoint::default()).unwrap();
        let (mut store, prefix) = (Store::reader(backend, FieldNames::default()), Space::Rows.key(&[]));
        for _ in 0..2 {
            let found = store.scan_under(&prefix, &prefix, &after_prefix(&prefix), usize::MAX).unwrap();
            assert_eq!(found.len(), usize::from(rows));
        }
    }
}

#[test]
fn trimming_keeps_to_the_budget() {
    let mut store = Store::open(Arc::new(MemoryBackend::default()), FieldNames::default()).unwrap();
    (0..200).for_each(|number| store.put(key(number), Some(Row::new("x".repeat(1000), 0))));
    let (generation, _) = store.seal().unwrap();
    store.trim(20_000);
    assert!(store.footprint() > 200_000, "uncommitted rows stay");
    store.mark_committed(generation);
    store.trim(20_000);
    assert!((10_000..=20_000).contains(&store.footprint()), "{}", store.footprint());
}

#[test]
fn rows_too_large_or_from_a_later_release_are_refused() {
    let mut store = Store::open(Arc::new(MemoryBackend::default()), FieldNames::default()).unwrap();
    store.put(key(1), Some(Row::new("x".repeat(MAX_RECORD_BYTES), 0)));
    assert!(matches!(store.seal(), Err(StateError::Unstorable(_))));
    assert!(matches!(Row::decode(&[2, 0, 0], &FieldNames::default()), Err(StateError::UnknownVersion(2))));
}
