//! When a processor's punctuators are due, by Kafka Streams' rules.

use std::collections::{BTreeMap, BTreeSet};

use rillway_record::DataError;

/// The most punctuators of one processor in one task.
const MAX_PUNCTUATORS: usize = 100_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Clock {
    Stream,
    Wall,
}

#[derive(Default)]
pub(super) struct Schedules {
    ticks: BTreeMap<u64, Punctuator>,
    /// For each clock, ids by the time at which they are due.
    queues: [BTreeSet<(i64, u64)>; 2],
    last_id: u64,
}

struct Punctuator {
    clock: Clock,
    due: i64,
    interval: i64,
}

/// The first tick later than `now` of a series that has one at `from`. Missed ticks collapse.
pub(super) fn tick_after(now: i64, from: i64, interval: i64) -> i64 {
    from + ((now - from).div_euclid(interval) + 1) * interval
}

impl Schedules {
    pub fn add(&mut self, clock: Clock, due: i64, interval: i64) -> Result<u64, DataError> {
        if self.ticks.len() >= MAX_PUNCTUATORS {
            return Err(DataError::new(format_args!("a processor may have at most {MAX_PUNCTUATORS} punctuators")));
        }
        self.last_id += 1;
        self.ticks.insert(self.last_id, Punctuator { clock, due, interval });
        self.queues[clock as usize].insert((due, self.last_id));
        Ok(self.last_id)
    }

    pub fn cancel(&mut self, id: u64) {
        if let Some(Punctuator { clock, due, .. }) = self.ticks.remove(&id) {
            self.queues[clock as usize].remove(&(due, id));
        }
    }

    pub fn has(&self, id: u64) -> bool {
        self.ticks.contains_key(&id)
    }

    #[inline]
    pub fn next_due(&self, clock: Clock) -> Option<i64> {
        self.queues[clock as usize].first().map(|(due, _)| *due)
    }

    /// Gives the punctuators that are due, earliest first, and schedules the next run of each.
    pub fn take_due(&mut self, clock: Clock, now: i64) -> Vec<u64> {
        let queue = &mut self.queues[clock as usize];
        let ids: Vec<u64> = queue.extract_if(..=(now, u64::MAX), |_| true).map(|(_, id)| id).collect();
        for id in &ids {
            let tick = self.ticks.get_mut(id).expect("what is queued is scheduled");
            tick.due = tick_after(now, tick.due, tick.interval);
            queue.insert((tick.due, *id));
        }
        ids
    }
}
