//! A processor's stores behind a repartition topic that several tasks write.

use std::sync::Arc;

use rillway::{ProcessorNode, Store, StreamsBuilder};
use rillway_engine::Program;
use rillway_engine::query::StoreReader;
use rillway_engine::runtime::{Arrival, Delivery, Host, ProgressReader, Resume, Task, TaskSetup, progress_records};
use rillway_record::{Offset, Outbox, Partition, RawRecord, RecordBuffer};
use rillway_state::{Backend, MemoryBackend};

use crate::fixture::{Cx, Item, config, ms, no_init, script};

struct Running(Task, Vec<Host>);

impl Running {
    fn start(plan: &Program, sub_topology: usize, partition: u32, backends: &[Arc<dyn Backend>]) -> Self {
        let (partition, resume, backend) =
            (Partition(partition), vec![Resume::default()], &|store: usize| backends[store].clone());
        let (task, hosts) =
            Task::new(TaskSetup { plan, sub_topology, partition, resume, backend, cached: false, now: 0 }).unwrap();
        Self(task, hosts)
    }

    /// Processes the records and flushes, and gives all that it wrote.
    fn take<'a>(&mut self, records: impl IntoIterator<Item = RawRecord<'a>>) -> Vec<Outbox> {
        let mut arrival = Arrival { position: self.0.position(0), at_end: true, ..Arrival::default() };
        for record in records {
            arrival.records.push(arrival.position, record);
            arrival.position = Offset::next(arrival.position);
        }
        self.0.feed(0, arrival, 0);
        let mut written = Vec::new();
        while let Some(deliveries) = self.0.begin(100, 0) {
            written.push(self.deliver(deliveries));
        }
        let flush = self.0.begin_flush(0);
        written.push(self.deliver(flush));
        written
    }

    fn deliver(&mut self, mut deliveries: Vec<(usize, Delivery)>) -> Outbox {
        while let Some((host, delivery)) = deliveries.pop() {
            let onward = self.1[host].receive(delivery).unwrap_or_default();
            deliveries.extend(self.1[host].children().zip(onward));
        }
        self.0.finish().unwrap()
    }
}

#[test]
fn records_wait_and_rows_expire_by_the_slowest_upstream_task() {
    let builder = StreamsBuilder::new();
    let plain = builder.key_value_store::<char, i64>("plain");
    let windows = builder.window_store::<char, i64>(Store::named("windows").retention(ms(20)), ms(1));
    let timed = builder.key_value_store::<char, i64>(Store::named("timed").ttl(ms(20)));
    let node = ProcessorNode::named("keeper").store(&plain).store(&windows).store(&timed);
    let process = move |Item { key, timestamp, .. }: Item, cx: Cx| {
        assert!(windows.put(cx, &key, timestamp, &1)?, "the window at {timestamp} has expired");
        Ok([&plain, &timed].iter().try_for_each(|store| store.put(cx, &key, &1))?)
    };
    script(&builder.stream("in").repartition(rillway::Repartition::named("all").partitions(1)), node, no_init, process)
        .to("out");
    let plan = Program::link(&builder.build(&config()).unwrap().internals().plan_offline(2, &[]).unwrap()).unwrap();
    let backends = [(); 3].map(|()| Arc::new(MemoryBackend::default()) as Arc<dyn Backend>);
    let mut upstream = [0, 1].map(|partition| Running::start(&plan, 0, partition, &backends));
    let mut keeper = Running::start(&plan, 1, 0, &backends);
    let mut progress = ProgressReader::new(&plan, [Offset(0)]);

    let mut keys_after = |task: usize, key: &str, time| {
        let written = upstream[task].take([RawRecord::new(Some(key.as_bytes()), Some(b"0"), time)]);
        let records = Vec::from_iter(written.iter().flat_map(Outbox::iter).map(|(.., record)| record));
        let ends = [(plan.marked_partitions().remove(0), Offset(keeper.0.position(0).0 + records.len() as i64))];
        let (announcement, mut heard) = (upstream[task].0.seal("test").unwrap().announcement, RecordBuffer::default());
        let announced = progress_records(&plan, &ends, [&announcement].into_iter(), 0);
        announced.iter().for_each(|(.., record)| heard.push(Offset(0), record));
        progress.receive(&heard);
        keeper.0.hear(&progress);
        keeper.take(records);
        for (store, generation, changes) in keeper.0.seal("test").unwrap().changes {
            backends[store].write(&changes, &Default::default()).unwrap();
            keeper.0.mark_committed(store, generation);
        }
        [0, 1, 2].map(|store| {
            let rows = StoreReader::new(&plan, store, backends[store].clone()).rows(None).unwrap();
            rows.iter().map(|row| row.record.key.to_string()).collect::<String>()
        })
    };
    assert_eq!(keys_after(0, "a", 1000), ["", "", ""]);
    assert_eq!(keys_after(1, "b", 10), ["b", "b", "b"]);
    assert_eq!(keys_after(1, "c", 29), ["bc", "bc", "bc"]);
    assert_eq!(keys_after(1, "d", 30), ["bcd", "bcd", "bcd"]);
    assert_eq!(keys_after(1, "e", 1001), ["abcd", "acd", "acd"]);
}
