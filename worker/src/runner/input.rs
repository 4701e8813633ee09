//! One partition that a task reads. It is read only while its topic is known to be the planned one.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use actix_web::rt::task::spawn_blocking;
use rillway_log::{Consumer, Fetched};
use rillway_record::{Offset, TopicPartition};
use tokio::sync::Notify;

use crate::application::Application;

const REFETCH_DELAY: Duration = Duration::from_secs(1);

pub(super) struct Input {
    pub place: TopicPartition,
    pub is_users: bool,
    pub end: Option<Offset>,
    /// When the consumer last showed that `end` is current.
    end_heard_at: Option<Instant>,
    /// Why it cannot be read, and when to try again.
    trouble: Option<(String, Instant)>,
    assigned: bool,
    check: Check,
    /// Fetched, and kept until the topic has been checked.
    withheld: Option<Fetched>,
    wake: Arc<Notify>,
}

/// Whether the topic still has the planned id and partition count.
enum Check {
    Due,
    Asked(Arc<OnceLock<Result<(), String>>>),
    Passed,
}

pub(super) enum Delivery {
    Nothing,
    Fresh(Fetched),
    /// What was [withheld](Input::withhold).
    Cleared(Fetched),
}

impl Input {
    pub fn new(place: TopicPartition, app: &Application, wake: Arc<Notify>) -> Self {
        let is_users = app.layout().topic(&place.topic).is_some_and(|topic| !topic.role.is_internal());
        let check = if is_users { Check::Due } else { Check::Passed };
        let (end, end_heard_at, trouble, withheld) = Default::default();
        Self { place, is_users, end, end_heard_at, trouble, assigned: false, check, withheld, wake }
    }

    /// Nothing, unless it is being read.
    pub fn age_of_end(&self) -> Option<Duration> {
        self.end_heard_at.filter(|_| self.trouble.is_none()).map(|at| at.elapsed())
    }

    pub fn raise_end(&mut self, end: Option<Offset>) {
        self.end = self.end.max(end);
    }

    pub fn trouble(&self) -> Option<String> {
        Some(self.trouble.as_ref()?.0.clone())
    }

    /// `from` is the offset of the next record to process.
    pub fn fetch(
        &mut self,
        app: &Arc<Application>,
        consumer: &mut dyn Consumer,
        from: Offset,
        records: usize,
    ) -> Result<Delivery, String> {
        if self.trouble.as_ref().is_some_and(|(_, retry_at)| Instant::now() < *retry_at) {
            return Ok(Delivery::Nothing);
        }
        if !self.assigned {
            consumer.assign(&self.place, from).map_err(|error| error.to_string())?;
            self.assigned = true;
        }
        if !self.has_passed_check(app)? {
            return Ok(Delivery::Nothing);
        }
        if let Some(withheld) = self.withheld.take() {
            return Ok(Delivery::Cleared(withheld));
        }
        let fetched = consumer.fetch(&self.place, records).map_err(|error| error.to_string())?;
        if fetched.at_end || fetched.end > self.end {
            self.end_heard_at = Some(Instant::now());
        }
        self.raise_end(fetched.end);
        self.trouble.take_if(|_| !fetched.records.is_empty() || fetched.at_end);
        Ok(Delivery::Fresh(fetched))
    }

    fn has_passed_check(&mut self, app: &Arc<Application>) -> Result<bool, String> {
        match &self.check {
            Check::Passed => return Ok(true),
            Check::Asked(answer) => {
                if answer.get().cloned().transpose()?.is_some() {
                    self.check = Check::Passed;
                }
            }
            Check::Due => {
                let (answer, app, topic, wake) =
                    (Arc::new(OnceLock::new()), app.clone(), self.place.topic.clone(), self.wake.clone());
                self.check = Check::Asked(answer.clone());
                spawn_blocking(move || {
                    let shape = app.log.topic_shape(&topic).map_err(|error| error.to_string());
                    let mismatch = shape.map(|shape| app.spec.mismatch(&topic, shape.partitions, shape.id));
                    _ = answer.set(mismatch.and_then(|mismatch| mismatch.map_or(Ok(()), Err)));
                    wake.notify_one();
                });
            }
        }
        Ok(matches!(self.check, Check::Passed))
    }

    /// Keeps records back until the topic has been checked again.
    pub fn withhold(&mut self, fetched: Fetched) {
        (self.withheld, self.check) = (Some(fetched), Check::Due);
        self.wake.notify_one();
    }

    /// Reads it afresh after a while. Says whether the trouble is a new one.
    pub fn stall(&mut self, trouble: String) -> bool {
        let is_new = self.trouble.as_ref().is_none_or(|(known, _)| *known != trouble);
        self.rewind();
        self.trouble = Some((trouble, Instant::now() + REFETCH_DELAY));
        is_new
    }

    /// Reads it afresh from the task's offset.
    pub fn rewind(&mut self) {
        (self.assigned, self.withheld) = (false, None);
        if self.is_users {
            self.check = Check::Due;
        }
    }
}
