//! `count(DISTINCT)` with more values than a row holds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use rillway_engine::query::StoreReader;
use rillway_engine::runtime::{Arrival, Resume, Task, TaskSetup};
use rillway_record::{Offset, Partition, RawRecord, Value, key, write_bytes, write_int};
use rillway_state::{Backend, Checkpoint, MemoryBackend, Row, Space, Store};

use crate::script::{compacted, driver, pipe, pipeline, program, shown};
use crate::simulator::{Simulator, seeds};
use crate::versions::deliver;

const CATALOG: [(&str, u32); 1] = [("in", 2)];
const DISTINCT: &str = "count(DISTINCT value.id)";

/// So long that a few of them leave the row.
fn id(number: usize) -> String {
    format!("{number:090}")
}

fn visit(page: u8, visitor: usize) -> String {
    format!(r#"{{"page": "p{page}", "id": "{}"}}"#, id(visitor))
}

fn counting(field: &str, options: &str) -> String {
    pipeline(&format!("group_by: value.page, aggregate: {{store: s, fields: {{n: {field}}}{options}}}"))
}

#[test]
fn each_kind_of_store_counts_as_a_list_does_and_frees_its_entries() {
    for options in [
        ", ttl: 150ms",
        ", max_entries: 1",
        ", window: {tumbling: 100ms, grace: 1s}",
        ", window: {hopping: 100ms, advance: 50ms, grace: 1s}, emit: final",
        ", window: {sliding: 60ms, grace: 1s}",
        ", window: {session: 12ms, grace: 1s}",
    ] {
        for seed in 0..seeds() / 2 {
            let [(found, most), (expected, rows)] = [DISTINCT, "list_unique(list(value.id))"].map(|field| {
                let (mut simulator, mut rng) =
                    (Simulator::new(&counting(field, options), &CATALOG, seed), Rng::with_seed(seed));
                // Runs with gaps between them, which records that come late then close.
                let runs = (0..120).map(|turn| turn * 2 + turn / 30 * 20);
                for time in runs.chain([70, 150, 230, 5, 101]) {
                    simulator.produce_to("in", 0, &visit(u8::from(time > 200 && time % 8 == 0), rng.usize(..40)), time);
                }
                simulator.produce_to("in", 1, &visit(0, 0), 0);
                let most = simulator.run().stored_entries();
                for time in [100_000, 200_000] {
                    (0..20).for_each(|turn| simulator.produce_to("in", turn % 2, &visit(2 + turn as u8 / 2, 0), time));
                    simulator.run();
                }
                ((shown(&compacted(simulator.read("out"))), simulator.stored_entries()), most)
            });
            assert_eq!(found.0, expected.0, "seed {seed}{options}");
            assert!(found.1 <= expected.1 + 2, "{} entries stay, not {}: seed {seed}{options}", found.1, expected.1);
            assert!(most > rows + 20 || options.contains("max_entries"), "no value left its row{options}");
        }
    }
}

#[test]
fn a_grouped_table_takes_values_out_again() {
    let steps =
        format!("group_by: value.page, aggregate: {{store: s, fields: {{n: {DISTINCT}, sum: sum(value.bad)}}}}");
    let file = format!("on_error: skip\n{}", pipeline(&steps).replace("stream", "table"));
    for seed in 0..seeds() {
        let (mut simulator, mut rng) = (Simulator::new(&file, &CATALOG, seed), Rng::with_seed(seed));
        let mut rows = BTreeMap::new();
        for time in 0..400 {
            let (key, page, visitor) = (rng.u8(..80).to_string(), rng.u8(..2), rng.usize(..30));
            if rng.u8(..6) == 0 {
                simulator.produce("in", &key, "null", time);
                rows.remove(&key);
            } else {
                simulator.produce("in", &key, &visit(page, visitor), time);
                rows.insert(key, (page, visitor));
            }
        }
        // Its id is written before its sum fails, and must not count.
        simulator.run().produce("in", "bad", &visit(0, 99).replace('}', r#", "bad": "x"}"#), 401);
        simulator.run().produce("in", "good", &visit(0, 99), 402);
        rows.insert("good".into(), (0, 99));
        let visitors = |page| rows.values().filter(|row| row.0 == page).collect::<BTreeSet<_>>().len();
        let expected = [0, 1].map(|page| format!(r#"p{page}={{"n":{},"sum":null}}"#, visitors(page)));
        assert_eq!(shown(&compacted(simulator.run().read("out"))), expected, "seed {seed}");

        rows.keys().for_each(|key| simulator.produce("in", key, "null", 500));
        assert_eq!(compacted(simulator.run().read("out")), []);
        assert!(simulator.stored_entries() < 6, "seed {seed}");
    }
}

#[test]
fn one_key_takes_any_number_of_values_and_frees_them_within_the_budget() {
    const BUDGET: usize = 256 << 10;
    for optimize in ["all", "none"] {
        let file = format!("optimize: {optimize}\n{}", counting(DISTINCT, ", window: {tumbling: 1s, grace: 0s}"));
        let mut simulator = Simulator::new(&file, &CATALOG, 1);
        simulator.budget = Some(BUDGET);
        for visitor in 0..30_000 {
            simulator.produce_to("in", visitor as u32 % 2, &visit(0, visitor % 25_000), 1);
            if visitor % 250 == 249 {
                simulator.run();
            }
        }
        let rows: Vec<_> = (0..2).flat_map(|partition| simulator.reader("s", partition).rows(None).unwrap()).collect();
        assert_eq!(shown(&rows), [r#"p0[0,1000]={"n":25000}"#]);
        (0..2).for_each(|partition| simulator.produce_to("in", partition, &visit(0, 0), 100_000));
        assert!(simulator.run().stored_entries() < 10);
        assert!(simulator.peak_bytes < 4 * BUDGET, "{} bytes", simulator.peak_bytes);
    }
}

#[test]
fn a_record_that_would_move_too_many_values_fails() {
    // Each entry repeats the key, so a long one reaches the limit soon.
    let key = "k".repeat(400_000);
    for (window, times, bad) in [("session", &[100, 120][..], 110), ("sliding", &[100], 105)] {
        let step = format!("aggregate: {{store: s, fields: {{n: {DISTINCT}}}, window: {{{window}: 10ms}}}}");
        let mut driver = driver(&pipeline(&format!("group_by_key, {step}, to_stream, filter: false")));
        let mut send = |visitor, time| pipe(&mut driver, "in", &key, &visit(0, visitor), time);
        times.iter().for_each(|time| (0..200).for_each(|visitor| send(visitor, *time).unwrap()));
        let error = send(0, bad).unwrap_err().to_string();
        assert!(error.contains("more than 64 MiB of values"), "{window}: {error}");
    }
}

#[test]
fn a_row_of_the_first_release_goes_on_and_later_updates_write_little() {
    // It held all values itself: a version, their count, and each canonical key with its copies.
    let (backend, mut values) = (Arc::new(MemoryBackend::default()), Vec::new());
    for visitor in 0..9_000 {
        write_bytes(&key::encode(&id(visitor).as_str().into()).unwrap(), &mut values);
        write_int(1, &mut values);
    }
    let mut store = Store::open(backend.clone(), Default::default()).unwrap();
    let state = vec![1.into(), 9_000.into(), Value::Bytes(values.into())];
    store.put(Space::Rows.key(&[&key::encode(&"a".into()).unwrap()]), Some(Row::new(state, 0)));
    backend.write(&store.seal().unwrap().1, &Checkpoint::default()).unwrap();

    let plan =
        program(&pipeline(&format!("group_by_key, aggregate: {{store: s, fields: {{n: {DISTINCT}}}}}")), &[("in", 1)]);
    let add = |visitor| {
        let (partition, resume, backends) = (Partition(0), vec![Resume::default()], &|_| backend.clone() as _);
        let setup =
            TaskSetup { plan: &plan, sub_topology: 0, partition, resume, backend: backends, cached: false, now: 0 };
        let (mut task, mut hosts) = Task::new(setup).unwrap();
        let mut arrival = Arrival { at_end: true, position: Offset(1), ..Arrival::default() };
        arrival.records.push(Offset(0), RawRecord::new(Some(b"a"), Some(visit(0, visitor).as_bytes()), 1));
        task.feed(0, arrival, 0);
        while let Some(batch) = task.begin(1, 0) {
            deliver(&mut hosts, batch);
            task.finish().unwrap();
        }
        deliver(&mut hosts, task.begin_flush(0));
        task.finish().unwrap();
        let (.., changes) = task.seal("test").unwrap().changes.remove(0);
        backend.write(&changes, &Checkpoint::default()).unwrap();
        let written: usize = changes.iter().map(|(_, change)| change.size()).sum();
        (shown(&StoreReader::new(&plan, 0, backend.clone()).rows(None).unwrap()).concat(), written < 300)
    };
    assert_eq!(add(17), (r#"a={"n":9000}"#.into(), false));
    assert_eq!(add(9_000), (r#"a={"n":9001}"#.into(), true));
    assert_eq!(add(8_999), (r#"a={"n":9001}"#.into(), true));
}
