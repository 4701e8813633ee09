//! The Kafka consumer. It keeps its own positions, so it can replace its client at any time.
//!
//! It does so to [resize its fetches](super::fetch_size). And when it has been at its ends for a while, it closes its
//! client, and leaves the waiting to the process's [watcher](super::watcher).

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use rillway_record::{Offset, TopicPartition};

use super::client::Cluster;
use super::fetch_size::FetchSizer;
use super::fetcher::{BYTES_PER_MESSAGE, Fetcher};
use super::watcher::{Alarm, FETCH_WAIT, SharedWatcher};
use crate::{Consumer, ConsumerOptions, Fetched, LogError, REST_AFTER, Waker, rules};

/// What the last fetch said of a partition.
#[derive(Clone, Copy)]
struct Reading {
    position: Offset,
    end: Option<Offset>,
    at_end: bool,
}

pub struct KafkaConsumer {
    cluster: Arc<Cluster>,
    watcher: SharedWatcher,
    name: String,
    waker: Waker,
    readings: BTreeMap<TopicPartition, Reading>,
    /// It has none while it rests.
    fetcher: Option<Fetcher>,
    sizer: FetchSizer,
    /// The lookups of its earlier clients.
    earlier_lookups: u64,
    /// When a partition was last assigned, or moved on.
    moved_at: Instant,
    /// Since when the watcher has its partitions.
    watch: Option<(Instant, Arc<Alarm>)>,
}

impl KafkaConsumer {
    pub fn new(cluster: &Arc<Cluster>, watcher: SharedWatcher, options: ConsumerOptions) -> Result<Self, LogError> {
        let ConsumerOptions { name, prefetch_bytes, partitions, waker } = options;
        let mut consumer = Self {
            cluster: cluster.clone(),
            watcher,
            name,
            waker,
            readings: BTreeMap::new(),
            fetcher: None,
            sizer: FetchSizer::new(prefetch_bytes, partitions),
            earlier_lookups: 0,
            moved_at: Instant::now(),
            watch: None,
        };
        consumer.open().map(drop).map(|()| consumer)
    }

    /// Its client, which is started at its positions if it has none.
    fn open(&mut self) -> Result<&mut Fetcher, LogError> {
        let fetcher = match self.fetcher.take() {
            Some(fetcher) => fetcher,
            None => {
                let mut fetcher = Fetcher::new(&self.cluster, &self.name, self.sizer.current, self.waker.clone())?;
                fetcher.client.health.count_answers_from(self.sizer.least());
                self.readings.iter().try_for_each(|(place, reading)| fetcher.assign(place, reading.position))?;
                self.sizer.restart();
                fetcher
            }
        };
        Ok(self.fetcher.insert(fetcher))
    }

    fn close(&mut self) {
        if let Some(fetcher) = self.fetcher.take() {
            self.earlier_lookups += fetcher.client.health.lookups();
            fetcher.close();
        }
    }

    fn stir(&mut self) {
        (self.moved_at, self.watch) = (Instant::now(), None);
    }

    /// Takes the next step towards resting, or wakes up. Says whether it rests.
    fn rests(&mut self) -> bool {
        match &self.watch {
            Some((_, alarm)) if alarm.has_rung() => self.stir(),
            // By then the watcher has fetched, so no record can wait unnoticed.
            Some((since, _)) if since.elapsed() > 3 * FETCH_WAIT => self.close(),
            None if self.moved_at.elapsed() > REST_AFTER => {
                let watcher =
                    self.readings.values().all(|reading| reading.at_end).then(|| self.watcher.get(&self.cluster));
                let ends = || self.readings.iter().map(|(place, reading)| (place.clone(), reading.position)).collect();
                self.watch = watcher.flatten().map(|it| (Instant::now(), it.watch(ends(), self.waker.clone())));
                self.moved_at = Instant::now();
            }
            _ => {}
        }
        self.watch.is_some() && self.fetcher.is_none()
    }

    /// Replaces the client if these records show that its fetches have the wrong size.
    fn measure(&mut self, fetched: &Fetched) {
        let (Some(fetcher), count) = (&self.fetcher, fetched.records.len()) else { return };
        let bytes = fetched.records.footprint() + count * BYTES_PER_MESSAGE;
        self.sizer.delivered += bytes;
        if self.sizer.review(fetcher.client.health.full_answers(), || fetcher.queued() * (bytes / count)) {
            self.close();
            (self.waker)();
        }
    }
}

impl Consumer for KafkaConsumer {
    fn assign(&mut self, place: &TopicPartition, from: Offset) -> Result<(), LogError> {
        self.unassign(place)?;
        rules::check_offset(place, from)?;
        self.stir();
        self.open()?.assign(place, from)?;
        self.readings.insert(place.clone(), Reading { position: from, end: None, at_end: false });
        Ok(())
    }

    fn unassign(&mut self, place: &TopicPartition) -> Result<(), LogError> {
        self.readings.remove(place);
        self.fetcher.iter_mut().for_each(|fetcher| fetcher.unassign(place));
        Ok(())
    }

    fn fetch(&mut self, place: &TopicPartition, max_records: usize) -> Result<Fetched, LogError> {
        let known = *self.readings.get(place).ok_or_else(|| rules::not_assigned(place))?;
        if self.rests() {
            return Ok(Fetched { position: known.position, end: known.end, at_end: true, ..Fetched::default() });
        }
        if self.fetcher.as_ref().is_some_and(|fetcher| fetcher.client.health.is_outdated()) {
            self.close();
        }
        let mut fetched = self.open()?.fetch(place, max_records).inspect_err(|_| self.stir())?;
        fetched.end = fetched.end.or(known.end);
        if fetched.position != known.position || !fetched.at_end {
            self.stir();
        }
        let reading = self.readings.get_mut(place).expect("it was just found");
        *reading = Reading { position: fetched.position, end: fetched.end, at_end: fetched.at_end };
        if !fetched.records.is_empty() {
            self.measure(&fetched);
        }
        Ok(fetched)
    }

    fn limit_prefetch(&mut self, bytes: usize, partitions: usize) {
        (self.sizer.prefetch_bytes, self.sizer.partitions) = (bytes, partitions.max(1));
    }

    fn trouble(&mut self) -> Option<String> {
        let health = match &self.fetcher {
            Some(fetcher) => fetcher.client.health.clone(),
            None => self.watch.as_ref().and_then(|_| self.watcher.get(&self.cluster))?.health.lock().clone(),
        };
        let connection_error = health.connection_error().filter(|_| !self.readings.is_empty())?;
        Some(format!("cannot read from Kafka: {connection_error}"))
    }

    fn lookups(&self) -> u64 {
        self.earlier_lookups + self.fetcher.as_ref().map_or(0, |fetcher| fetcher.client.health.lookups())
    }
}
