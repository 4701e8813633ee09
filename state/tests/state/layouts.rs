use std::sync::Arc;

use rillway_record::{FieldNames, Offset, RawRecord, RecordBuffer, Value};
use rillway_state::{
    Backend, Checkpoint, KeyValue, MemoryBackend, Put, Row, Slot, Space, Store, Timeline, Timers, Versioned,
};

fn empty() -> Store {
    Store::open(Arc::new(MemoryBackend::default()), FieldNames::default()).unwrap()
}

fn size(store: &mut Store) -> usize {
    store.scan(&[1], &[255], usize::MAX).unwrap().len()
}

fn evicted(layout: KeyValue, store: &mut Store, now: i64) -> Vec<u8> {
    layout.evict(store, now).unwrap().into_iter().flat_map(|(key, _)| key.to_vec()).collect()
}

#[test]
fn timers_fire_once_by_time_then_id() {
    let (timers, store) = (Timers(Space::Pending), &mut empty());
    let fired = |store: &mut Store, until| -> Vec<u8> {
        timers.take_until(store, until).unwrap().into_iter().flat_map(|timer| timer.id.to_vec()).collect()
    };
    for (time, id) in [(5, b"b"), (9, b"c"), (5, b"a"), (7, b"x")] {
        timers.ensure(store, time, id).unwrap();
    }
    timers.cancel(store, 7, b"x");
    assert_eq!(fired(store, 4), b"");
    assert_eq!(fired(store, 8), b"ab");
    timers.ensure(store, 2, b"d").unwrap();
    assert_eq!(fired(store, 9), b"dc");
    assert_eq!(size(store), 0);
}

#[test]
fn a_row_expires_by_its_latest_timestamp() {
    let (layout, store) = (KeyValue { ttl: Some(10), max_entries: None }, &mut empty());
    for (key, timestamp) in [(b"a", 0), (b"b", 1), (b"a", 5), (b"c", 20), (b"c", 2)] {
        layout.put(store, key, Some(Row::new(1, timestamp))).unwrap();
    }
    assert_eq!(evicted(layout, store, 10), b"");
    assert_eq!(evicted(layout, store, 14), b"bc");
    assert_eq!(evicted(layout, store, 99), b"a");
    assert_eq!(size(store), 0);
}

#[test]
fn rows_that_were_written_without_a_ttl_expire_a_page_at_a_time_across_restarts() {
    let (timed, backend) = (KeyValue { ttl: Some(10), max_entries: None }, Arc::new(MemoryBackend::default()));
    let open = || Store::open(backend.clone(), FieldNames::default()).unwrap();
    let commit = |mut store: Store| backend.write(&store.seal().unwrap().1, &Checkpoint::default()).unwrap();
    // In the second round the table has lost its `ttl`, and gets it back.
    for round in 0..2 {
        let mut store = open();
        for key in 0..200 {
            KeyValue::default().put(&mut store, &[key], Some(Row::new(1, i64::from(key)))).unwrap();
        }
        commit(store);
        let (mut gone, mut pages, mut has_more) = (Vec::new(), 0, true);
        while has_more {
            let mut store = open();
            store.begin_timer_page();
            gone.extend(evicted(timed, &mut store, 159));
            (pages, has_more) = (pages + 1, store.end_timer_page());
            commit(store);
            assert!(pages <= 6, "round {round}");
        }
        assert_eq!((gone, pages), (Vec::from_iter(0..150), 6), "round {round}");
        let mut store = open();
        assert_eq!(evicted(timed, &mut store, 999), Vec::from_iter(150..200));
        assert_eq!(size(&mut store), 0);
        commit(store);
    }
}

#[test]
fn the_least_recently_used_row_goes() {
    let (layout, store) = (KeyValue { ttl: None, max_entries: Some(2) }, &mut empty());
    for key in [b"a", b"b", b"c", b"d"] {
        layout.put(store, key, Some(Row::new(1, 0))).unwrap();
    }
    layout.touch(store, b"a").unwrap();
    layout.put(store, b"d", None).unwrap();
    assert_eq!(evicted(layout, store, 0), b"b");
}

#[test]
fn a_use_that_no_row_knows_of_is_damage() {
    let (layout, store) = (KeyValue { ttl: None, max_entries: Some(1) }, &mut empty());
    for key in [b"a", b"b"] {
        layout.put(store, key, Some(Row::new(1, 0))).unwrap();
    }
    Timers(Space::OtherExpiry).set(store, 0, b"ghost", Row::default());
    assert!(layout.evict(store, 0).unwrap_err().to_string().contains("damaged"));
}

#[test]
fn a_timeline_expires_whole_segments() {
    let (timeline, store) = (Timeline::new(20), &mut empty());
    for (key, time) in [(b"a", 3), (b"a", 9), (b"a", 10), (b"b", 4), (b"a", 25)] {
        timeline.insert(store, key, Slot { time, tie: 0 }, Row::default()).unwrap();
    }
    let times = |store: &mut Store, range| -> Vec<i64> {
        timeline.range(store, b"a", range, 9).unwrap().iter().map(|(slot, _)| slot.time).collect()
    };
    assert_eq!(times(store, 3..=10), [3, 9, 10]);
    timeline.expire(store, 18).unwrap();
    assert_eq!(times(store, 0..=99), [10, 25]);
    timeline.expire(store, 29).unwrap();
    assert_eq!(size(store), 0);
}

#[test]
fn a_row_at_an_impossible_time_is_damage() {
    for time in [i64::MIN + 1, i64::MAX - 1] {
        let (timeline, store) = (Timeline::new(20), &mut empty());
        timeline.hold(store, b"a", Slot { time, tie: 0 }, Row::default());
        assert!(timeline.range(store, b"a", i64::MIN..=i64::MAX, 9).unwrap_err().to_string().contains("damaged"));
    }
}

#[test]
fn an_impossible_clock_is_damage() {
    let opens = |cells: [i64; 2]| {
        let (backend, mut changes, mut row) = (MemoryBackend::default(), RecordBuffer::default(), Vec::new());
        Row::new(cells.map(Value::Int).to_vec(), 0).encode(&mut row).unwrap();
        changes.push(Offset(0), RawRecord::new(Some(&[Space::Cells as u8]), Some(&row), 0));
        backend.write(&changes, &Checkpoint::default()).unwrap();
        Store::open(Arc::new(backend), FieldNames::default()).is_ok()
    };
    assert_eq!([[5, i64::MAX], [i64::MAX, 5], [i64::MIN, 5], [5, i64::MIN]].map(opens), [true, false, false, false]);
}

#[test]
fn versions_answer_as_of_a_time_and_old_ones_go() {
    let (layout, store) = (Versioned { history: 10 }, &mut empty());
    let value = |store: &mut Store, time| layout.as_of(store, b"k", time).unwrap().map_or(Value::Null, |row| row.value);
    assert_eq!(layout.put(store, b"k", Row::new("b", 15)).unwrap(), Put::Latest);
    assert_eq!(layout.put(store, b"k", Row::new("a", 5)).unwrap(), Put::Superseded);
    assert_eq!(layout.put(store, b"k", Row::new("x", 4)).unwrap(), Put::Rejected);
    assert_eq!([4, 5, 14, 15].map(|time| value(store, time)), [Value::Null, "a".into(), "a".into(), "b".into()]);
    layout.put(store, b"z", Row::new("z", 40)).unwrap();
    assert_eq!([14, 15].map(|time| value(store, time)), [Value::Null, "b".into()]);
    layout.put(store, b"k", Row::new(Value::Null, 41)).unwrap();
    layout.put(store, b"y", Row::new("y", 60)).unwrap();
    assert_eq!(size(store), 2, "only y and z are left");
}
