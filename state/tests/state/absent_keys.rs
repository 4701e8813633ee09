//! Reads of keys that a store does not have.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rillway_record::FieldNames;
use rillway_record::key::{self, KeyBytes};
use rillway_state::{
    Access, Backend, Changes, Checkpoint, MemoryBackend, Row, Slot, Snapshot, Space, StateError, Store, StoredRows,
    Timeline, Timers,
};

/// Counts lookups and scans.
#[derive(Default)]
struct Counting(MemoryBackend, AtomicUsize);

impl Backend for Counting {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StateError> {
        self.1.fetch_add(1, Relaxed);
        self.0.get(key)
    }

    fn scan(&self, from: &[u8], to: &[u8], limit: usize) -> Result<StoredRows, StateError> {
        self.1.fetch_add(1, Relaxed);
        self.0.scan(from, to, limit)
    }

    fn write(&self, changes: &Changes, checkpoint: &Checkpoint) -> Result<(), StateError> {
        self.0.write(changes, checkpoint)
    }

    fn checkpoint(&self) -> Result<Option<Checkpoint>, StateError> {
        self.0.checkpoint()
    }

    fn snapshot(&self, access: Access) -> Box<dyn Snapshot + '_> {
        self.0.snapshot(access)
    }

    fn wipe(&self) -> Result<(), StateError> {
        self.0.wipe()
    }
}

const KEYS: i64 = 20_000;
const SLOT: Slot = Slot { time: 5, tie: 0 };

fn key(number: i64) -> KeyBytes {
    key::encode(&(number * 7919 % 100_003).into()).unwrap()
}

/// Adds rows after looking for each, with a restart halfway. Gives how often the backend was read for absent keys.
fn reads_while_filling(budget: usize) -> usize {
    let (backend, timeline) = (Arc::new(Counting::default()), Timeline::new(1000));
    let open = || Store::open(backend.clone(), FieldNames::default()).unwrap();
    let (mut store, mut in_flight, mut reads, mut random) = (open(), None, 0, fastrand::Rng::with_seed(1));
    for number in 0..KEYS {
        let before = backend.1.load(Relaxed);
        assert_eq!(timeline.range(&mut store, &key(number), 0..=9, 9).unwrap(), []);
        timeline.insert(&mut store, &key(number), SLOT, Row::new(number, 0)).unwrap();
        reads += backend.1.load(Relaxed) - before;

        let earlier = random.i64(0..=number);
        let (row, rows) = (Row::new(earlier, 0), timeline.range(&mut store, &key(earlier), 0..=9, 9).unwrap());
        assert_eq!(rows, [(SLOT, row)]);
        assert_eq!(timeline.get(&mut store, &key(earlier / 2), SLOT).unwrap(), Some(Row::new(earlier / 2, 0)));
        assert_eq!(timeline.get(&mut store, &key(earlier), Slot { time: 6, tie: 0 }).unwrap(), None);
        if number % 50 == 49 {
            if let Some((generation, changes)) = in_flight.replace(store.seal().unwrap()) {
                backend.write(&changes, &Checkpoint::default()).unwrap();
                store.mark_committed(generation);
            }
            store.trim(budget);
            assert!(store.footprint() < budget + 200_000, "{}", store.footprint());
        }
        if number == KEYS / 2 - 1 {
            backend.write(&in_flight.take().unwrap().1, &Checkpoint::default()).unwrap();
            store = open();
        }
    }
    reads
}

#[test]
fn few_of_them_reach_the_backend_and_no_row_is_missed() {
    let reads = reads_while_filling(1 << 20);
    assert!(reads < 2 * KEYS as usize / 8, "{reads}");
}

#[test]
fn no_row_is_missed_when_the_keys_are_too_many_for_a_filter() {
    let reads = reads_while_filling(20_000);
    assert!(reads > KEYS as usize, "{reads}");
}

#[test]
fn timers_that_fire_at_once_leave_nothing_to_step_over() {
    let (backend, timers) = (Arc::new(Counting::default()), Timers(Space::Pending));
    let open = || Store::open(backend.clone(), FieldNames::default()).unwrap();
    let mut store = open();
    (0..KEYS).for_each(|number| timers.set(&mut store, 100 + number, &key(number), Row::default()));
    backend.write(&store.seal().unwrap().1, &Checkpoint::default()).unwrap();
    let (mut store, before) = (open(), backend.1.load(Relaxed));
    for number in 0..1000 {
        timers.add(&mut store, 5, &key(number), Row::default());
        assert_eq!(timers.take_until(&mut store, 5).unwrap().len(), 1);
        timers.cancel(&mut store, 100 + number, &key(number));
        assert_eq!(timers.peek(&mut store).unwrap(), Some(101 + number));
    }
    let reads = backend.1.load(Relaxed) - before;
    assert!(reads < 50, "{reads}");
    let (_, changes) = store.seal().unwrap();
    assert_eq!(changes.iter().filter(|(_, change)| change.value.is_none()).count(), 1000);
}
