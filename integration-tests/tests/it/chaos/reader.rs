//! Reads what is committed, straight from the brokers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rillway_log::{Consumer, ConsumerOptions, Log, LogError};
use rillway_record::{Offset, Partition, RawRecord, TopicPartition};

use crate::harness::eventually;

pub struct Reader {
    consumer: Box<dyn Consumer>,
    positions: BTreeMap<TopicPartition, Offset>,
}

pub fn places(topics: impl IntoIterator<Item = (String, u32)>) -> Vec<TopicPartition> {
    let of_topic = |(name, count): (String, u32)| (0..count).map(move |at| TopicPartition::new(&*name, Partition(at)));
    topics.into_iter().flat_map(of_topic).collect()
}

fn consumer(log: &dyn Log) -> Box<dyn Consumer> {
    log.consumer(ConsumerOptions {
        name: "checker".into(),
        prefetch_bytes: 16 << 20,
        partitions: 1,
        waker: Arc::new(|| {}),
    })
    .unwrap()
}

impl Reader {
    pub fn new(log: &dyn Log, places: Vec<TopicPartition>) -> Self {
        let mut consumer = consumer(log);
        places.iter().for_each(|place| consumer.assign(place, Offset(0)).unwrap());
        Self { consumer, positions: places.into_iter().map(|place| (place, Offset(0))).collect() }
    }

    pub fn read_what_arrived(&mut self, mut take: impl FnMut(&TopicPartition, Offset, RawRecord<'_>)) {
        for (place, position) in &mut self.positions {
            loop {
                let fetched = self.consumer.fetch(place, 10_000).unwrap();
                fetched.records.iter().for_each(|(offset, record)| take(place, *offset, record));
                *position = fetched.position;
                if fetched.records.is_empty() {
                    break;
                }
            }
        }
    }

    pub fn read_to_the_end(&mut self, log: &dyn Log, mut take: impl FnMut(&TopicPartition, Offset, RawRecord<'_>)) {
        let bounds = log.bounds(&Vec::from_iter(self.positions.keys().cloned())).unwrap();
        let unread = || {
            self.read_what_arrived(&mut take);
            let behind = self.positions.iter().zip(&bounds).filter(|((_, position), bounds)| **position < bounds.end);
            behind.map(|((place, _), _)| place.clone()).collect::<Vec<_>>()
        };
        eventually("the topics are read to their ends", unread, Vec::is_empty);
    }
}

/// The places where an open transaction still hides the last record, after `max_wait`.
pub fn open_transactions(log: &dyn Log, places: &[TopicPartition], max_wait: Duration) -> Vec<TopicPartition> {
    let (mut consumer, deadline) = (consumer(log), Instant::now() + max_wait);
    let mut hidden: Vec<_> = places.iter().zip(log.bounds(places).unwrap()).collect();
    hidden.retain(|(_, bounds)| bounds.start < bounds.end);
    hidden.iter().for_each(|(place, bounds)| consumer.assign(place, Offset(bounds.end.0 - 1)).unwrap());
    while !hidden.is_empty() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(20));
        hidden.retain(|(place, bounds)| match consumer.fetch(place, 10) {
            // It was consumed, and then trimmed.
            Err(LogError::OutOfRange { .. }) => false,
            fetched => fetched.unwrap().position < bounds.end,
        });
    }
    hidden.into_iter().map(|(place, _)| place.clone()).collect()
}
