//! One partition that a task reads. It is read only while its topic is known to be the planned one.
//!
//! After a metadata refresh, Kafka's client may read on in a new topic of the same name. So records that come after one
//! are withheld until the topic's id and partition count have been checked again.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use actix_web::rt::task::spawn_blocking;
use rillway_log::{Consumer, Fetched};
use rillway_record::{Offset, RecordBuffer, TopicPartition};
use tokio::sync::Notify;

use crate::application::Application;
use crate::trail::Limit;

const REFETCH_DELAY: Duration = Duration::from_secs(1);
const SHARE_CHECK_FOR: Duration = Duration::from_millis(500);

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
    /// The consumer's count of metadata refreshes when the last check began.
    lookups: u64,
    /// Records that were fetched after a later refresh, and wait until the topic has been checked again.
    withheld: Option<Fetched>,
    /// Records that were fetched, but lie beyond a shadow's limit.
    beyond: Option<Fetched>,
    /// The input has stopped at a key that state would look for on another partition.
    pub has_misplaced_key: bool,
    checks: TopicChecks,
}

type Answer = Arc<OnceLock<Result<(), String>>>;

/// Asks the log about a runner's topics, once for all the partitions that need it at about the same time.
#[derive(Clone)]
pub(super) struct TopicChecks {
    latest: Rc<RefCell<BTreeMap<Arc<str>, Question>>>,
    pub wake: Arc<Notify>,
}

struct Question {
    /// The consumer's count of metadata refreshes when it was asked.
    lookups: u64,
    asked_at: Instant,
    answer: Answer,
}

impl TopicChecks {
    pub fn new(wake: Arc<Notify>) -> Self {
        Self { latest: Rc::default(), wake }
    }

    fn ask(&self, app: &Arc<Application>, topic: &Arc<str>, lookups: u64) -> Answer {
        let mut latest = self.latest.borrow_mut();
        let is_current = |it: &&Question| it.lookups == lookups && it.asked_at.elapsed() < SHARE_CHECK_FOR;
        if let Some(question) = latest.get(topic).filter(is_current) {
            self.wake.notify_one();
            return question.answer.clone();
        }
        let answer = Answer::default();
        latest.insert(topic.clone(), Question { lookups, asked_at: Instant::now(), answer: answer.clone() });
        let (slot, app, topic, wake) = (answer.clone(), app.clone(), topic.clone(), self.wake.clone());
        spawn_blocking(move || {
            let shape = app.log.topic_shape(&topic).map_err(|error| error.to_string());
            let mismatch = shape.map(|shape| app.spec.mismatch(&topic, shape.partitions, shape.id));
            _ = slot.set(mismatch.and_then(|mismatch| mismatch.map_or(Ok(()), Err)));
            wake.notify_one();
        });
        answer
    }

    /// Forgets the answers, which another consumer's lookups would not outdate.
    pub fn forget(&self) {
        self.latest.borrow_mut().clear();
    }
}

/// Whether the topic still has the planned id and partition count.
enum Check {
    Due,
    Asked(Answer),
    Passed,
}

impl Input {
    pub fn new(place: TopicPartition, app: &Application, checks: TopicChecks) -> Self {
        let is_users = app.layout().topic(&place.topic).is_some_and(|topic| !topic.role.is_internal());
        let (assigned, check, lookups) = (false, Check::Due, 0);
        let (end, end_heard_at, trouble, has_misplaced_key, withheld, beyond) = Default::default();
        Self {
            place,
            is_users,
            end,
            end_heard_at,
            trouble,
            assigned,
            check,
            lookups,
            withheld,
            beyond,
            has_misplaced_key,
            checks,
        }
    }

    /// How long ago the partition's end was last heard, or `None` unless it is being read.
    pub fn age_of_end(&self) -> Option<Duration> {
        self.end_heard_at.filter(|_| self.trouble.is_none()).map(|at| at.elapsed())
    }

    pub fn raise_end(&mut self, end: Option<Offset>) {
        self.end = self.end.max(end);
    }

    pub fn trouble(&self) -> Option<String> {
        Some(self.trouble.as_ref()?.0.clone())
    }

    /// Fetches up to `records` from the offset `from`, and none from `limit` on. Gives `None` while it waits for a check
    /// or a retry.
    pub fn fetch(
        &mut self,
        app: &Arc<Application>,
        consumer: &mut dyn Consumer,
        (from, limit): (Offset, Option<Limit>),
        records: usize,
    ) -> Result<Option<Fetched>, String> {
        let fetched = match self.beyond.take() {
            Some(beyond) => Some(beyond),
            None => self.fetch_checked(app, consumer, from, records)?,
        };
        let Some(Limit { offset, is_final, .. }) = limit else { return Ok(fetched) };
        let (position, Some(fetched)) = (offset.max(from), fetched) else { return Ok(None) };
        if fetched.position <= position {
            return Ok(Some(Fetched {
                at_end: fetched.at_end || (is_final && fetched.position == position),
                ..fetched
            }));
        }
        let (mut within, mut beyond) = (RecordBuffer::default(), RecordBuffer::default());
        if fetched.records.iter().next().is_some_and(|(first, _)| *first >= position) {
            beyond = fetched.records;
        } else {
            for (at, record) in fetched.records.iter() {
                if *at < position { &mut within } else { &mut beyond }.push(*at, record);
            }
        }
        let at_end = is_final || (beyond.is_empty() && fetched.at_end);
        self.beyond = (!beyond.is_empty()).then_some(Fetched { records: beyond, at_end: false, ..fetched });
        Ok(Some(Fetched { records: within, position, end: Some(position), at_end, closed: false }))
    }

    fn fetch_checked(
        &mut self,
        app: &Arc<Application>,
        consumer: &mut dyn Consumer,
        from: Offset,
        records: usize,
    ) -> Result<Option<Fetched>, String> {
        if self.trouble.as_ref().is_some_and(|(_, retry_at)| Instant::now() < *retry_at) {
            return Ok(None);
        }
        if !self.assigned {
            consumer.assign(&self.place, from).map_err(|error| error.to_string())?;
            self.assigned = true;
        }
        if !self.has_passed_check(app, consumer)? {
            return Ok(None);
        }
        let fetched = match self.withheld.take() {
            Some(withheld) => withheld,
            None => match consumer.fetch(&self.place, records).map_err(|error| error.to_string())? {
                fetched if fetched.position > from && consumer.lookups() != self.lookups => {
                    (self.withheld, self.check) = (Some(fetched), Check::Due);
                    self.checks.wake.notify_one();
                    return Ok(Some(Fetched::default()));
                }
                fetched => fetched,
            },
        };
        if fetched.at_end || fetched.end > self.end {
            self.end_heard_at = Some(Instant::now());
        }
        self.raise_end(fetched.end);
        if fetched.records.is_empty() && !fetched.at_end {
            return Ok(Some(fetched));
        }
        let misplaced = app.program.first_misplaced(&self.place, &fetched.records);
        self.has_misplaced_key = misplaced.is_some();
        if let Some(offset) = misplaced {
            return Err(format!(
                "the key at offset {offset} of {} is not where its state would be sought, so the task waits for a \
                 version that repartitions the topic",
                self.place
            ));
        }
        self.trouble = None;
        Ok(Some(fetched))
    }

    fn has_passed_check(&mut self, app: &Arc<Application>, consumer: &dyn Consumer) -> Result<bool, String> {
        match &self.check {
            Check::Passed => return Ok(true),
            Check::Asked(answer) => {
                if answer.get().cloned().transpose()?.is_some() {
                    self.check = Check::Passed;
                }
            }
            Check::Due => {
                self.lookups = consumer.lookups();
                self.check = Check::Asked(self.checks.ask(app, &self.place.topic, self.lookups));
            }
        }
        Ok(matches!(self.check, Check::Passed))
    }

    /// Notes a trouble, and has the input read afresh after a pause. Says whether the trouble is a new one.
    pub fn stall(&mut self, trouble: String) -> bool {
        let is_new = self.trouble.as_ref().is_none_or(|(known, _)| *known != trouble);
        self.rewind();
        self.trouble = Some((trouble, Instant::now() + REFETCH_DELAY));
        is_new
    }

    /// Has the next fetch start again at the task's offset.
    pub fn rewind(&mut self) {
        (self.assigned, self.withheld, self.beyond, self.check) = (false, None, None, Check::Due);
    }
}
