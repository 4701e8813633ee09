//! Keeps reported lags true, by asking the log for the ends of inputs. A consumer hears of a partition's end only when
//! it fetches, and it stops fetching while a slow or paused task leaves its queue full.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rillway_log::Log;
use rillway_record::{Offset, TopicPartition};

use super::input::Input;

const STALE_AFTER: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct EndWatch {
    question: Option<JoinHandle<BTreeMap<TopicPartition, Offset>>>,
    asked_at: Option<Instant>,
}

impl EndWatch {
    /// Asks the log, one question at a time, for the ends that nothing was heard of lately.
    pub fn refresh<'a>(&mut self, log: &Arc<dyn Log>, inputs: impl Iterator<Item = &'a mut Input>) {
        if let Some(answered) = self.question.take_if(|question| question.is_finished()) {
            let ends = answered.join().unwrap_or_default();
            inputs.for_each(|input| input.raise_end(ends.get(&input.place).copied()));
        } else if self.question.is_none() && self.asked_at.is_none_or(|at| at.elapsed() > STALE_AFTER) {
            let stale = inputs.filter(|input| input.age_of_end().is_some_and(|age| age > STALE_AFTER));
            let places: Vec<_> = stale.map(|input| input.place.clone()).collect();
            if !places.is_empty() {
                self.ask(log.clone(), places);
            }
        }
    }

    /// Asks on a thread of its own, so that an outage does not hold up the worker's exit.
    fn ask(&mut self, log: Arc<dyn Log>, places: Vec<TopicPartition>) {
        let ends = move || {
            // The consumer reports an outage.
            let bounds = log.bounds(&places).unwrap_or_default();
            places.into_iter().zip(bounds.iter().map(|bounds| bounds.end)).collect()
        };
        self.question = thread::Builder::new().name("ends".into()).spawn(ends).ok();
        self.asked_at = Some(Instant::now());
    }
}
