//! One batch of calls to one function: how far it has come, and what its sender sees of that.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rillway_expr::{Answer, Call, Calls};
use rillway_record::{DataError, Value};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const MAX_PAUSE: Duration = Duration::from_secs(5);
/// After this long, those that cannot wait for ever give an outage up.
const PATIENCE: Duration = Duration::from_secs(5);
/// Once its answers take this much memory, a job makes no further calls for the records behind the one that waits.
const ENOUGH_BYTES: usize = 8 << 20;
/// The most that the answers for one record may take.
const MAX_BYTES: usize = 64 << 20;

/// Tells a thread that it has something to look at. The default tells nobody.
#[derive(Clone, Default)]
pub struct Waker(pub Option<Arc<dyn Fn() + Send + Sync>>);

/// Why a job makes no progress.
#[derive(Debug, Clone)]
pub struct Trouble {
    pub cause: String,
    /// The record whose call fails, once that is sent alone.
    pub record: Option<i64>,
    /// From when it is unlikely to pass by itself.
    lasts_from: Instant,
}

impl Trouble {
    pub fn is_lasting(&self) -> bool {
        Instant::now() >= self.lasts_from
    }
}

#[derive(Default)]
struct Outcome {
    answers: Option<Vec<(Call, Option<Answer>)>>,
    trouble: Option<Trouble>,
}

#[derive(Default)]
struct Shared {
    outcome: Mutex<Outcome>,
    changed: Condvar,
}

/// The sender's side of a job. Dropping it gives the job up.
pub struct Ticket(Arc<Shared>);

impl Ticket {
    /// A ticket that no answer will ever come for.
    pub(crate) fn refused(cause: String) -> Self {
        let trouble = Some(Trouble { cause, record: None, lasts_from: Instant::now() });
        Self(Arc::new(Shared { outcome: Outcome { answers: None, trouble }.into(), changed: Condvar::new() }))
    }

    /// Hands the answers over if all have come, and says whether they have.
    pub fn deliver(&self, calls: &mut Calls) -> bool {
        let Some(answers) = self.0.outcome.lock().answers.take() else { return false };
        answers.into_iter().for_each(|(call, answer)| calls.learn(&call, answer));
        true
    }

    pub fn trouble(&self) -> Option<Trouble> {
        self.0.outcome.lock().trouble.clone()
    }

    /// Blocks until all answers have come, or the trouble [lasts](Trouble::is_lasting).
    pub fn wait(&self) -> Result<(), Trouble> {
        let mut outcome = self.0.outcome.lock();
        while outcome.answers.is_none() {
            if let Some(trouble) = outcome.trouble.clone().filter(Trouble::is_lasting) {
                return Err(trouble);
            }
            self.0.changed.wait(&mut outcome);
        }
        Ok(())
    }
}

/// The pool's side of a job.
pub(crate) struct Job {
    pub open: VecDeque<Call>,
    /// A call without an answer has been put off.
    answered: Vec<(Call, Option<Answer>)>,
    answered_bytes: usize,
    /// The record that waits. The calls of those behind it are guesses.
    needed: i64,
    /// The most calls in its next request. It falls after a failure, which so narrows down to the call that causes it.
    pub most_calls: usize,
    pub not_before: Instant,
    /// How many requests in a row have failed.
    failures: u32,
    /// The last request killed its process.
    pub has_killed: bool,
    /// How many processes in a row, which had answered another call, were killed by the first open call alone.
    pub kills: u32,
    shared: Arc<Shared>,
    waker: Waker,
}

impl Job {
    pub fn new(calls: Vec<Call>, needed: i64, waker: Waker) -> (Self, Ticket) {
        let (shared, answered) = (Arc::<Shared>::default(), Vec::with_capacity(calls.len()));
        let (open, ticket, not_before) = (calls.into(), Ticket(shared.clone()), Instant::now());
        let (answered_bytes, failures, has_killed, kills) = Default::default();
        let most_calls = usize::MAX;
        (
            Self {
                open,
                answered,
                answered_bytes,
                needed,
                most_calls,
                not_before,
                failures,
                has_killed,
                kills,
                shared,
                waker,
            },
            ticket,
        )
    }

    pub fn is_wanted(&self) -> bool {
        Arc::strong_count(&self.shared) > 1
    }

    /// Answers each open call for which `answer_of` has an answer.
    pub fn answer(&mut self, mut answer_of: impl FnMut(&Call) -> Option<Answer>) {
        for _ in 0..self.open.len() {
            let call = self.open.pop_front().expect("it was counted");
            match answer_of(&call) {
                Some(answer) => {
                    self.answered_bytes += answer.as_ref().map_or(0, Value::footprint);
                    self.answered.push((call, Some(answer)));
                }
                None => self.open.push_back(call),
            }
        }
        if self.answered_bytes > ENOUGH_BYTES && !self.put_off_guesses() && self.answered_bytes > MAX_BYTES {
            let cause = format!("the answers of a function for one record exceed the limit of {} MiB", MAX_BYTES >> 20);
            let own = std::iter::from_fn(|| self.open.pop_front_if(|call| call.record == self.needed));
            self.answered.extend(own.map(|call| (call, Some(Err(DataError::new(&cause))))));
            self.put_off_guesses();
        }
    }

    /// Ends the job if the record that waits has all its answers, and says whether it has.
    pub fn put_off_guesses(&mut self) -> bool {
        let is_served = self.open.front().is_none_or(|call| call.record != self.needed);
        if is_served {
            self.answered.extend(self.open.drain(..).map(|call| (call, None)));
        }
        is_served
    }

    /// Ends its trouble, after a request that was answered.
    pub fn recover(&mut self) {
        (self.failures, self.has_killed, self.kills) = (0, false, 0);
        self.most_calls = self.most_calls.saturating_mul(2);
        self.publish(|outcome| outcome.trouble.take().is_some());
    }

    /// Puts the next request off, after one of so many calls has failed.
    pub fn back_off(&mut self, cause: String, calls: usize, needs_a_person: bool) {
        let now = Instant::now();
        let pause = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(self.failures)).min(MAX_PAUSE);
        // A service may have asked for a longer one.
        self.not_before = self.not_before.max(now + pause);
        (self.failures, self.most_calls) = (self.failures + 1, (calls / 8).max(1));
        let record = self.open.front().map(|call| call.record).filter(|_| calls == 1 && !needs_a_person);
        self.publish(|outcome| {
            // A request of several calls may only have been too large.
            let earlier = outcome.trouble.as_ref().filter(|earlier| earlier.record.is_some());
            let lasts_from = earlier.map_or(now + PATIENCE, |earlier| earlier.lasts_from);
            let lasts_from = if needs_a_person { now } else { lasts_from };
            outcome.trouble = Some(Trouble { cause, record, lasts_from });
            true
        });
    }

    pub fn finish(mut self) {
        let answers = Some(std::mem::take(&mut self.answered));
        self.publish(|outcome| {
            *outcome = Outcome { answers, trouble: None };
            true
        });
    }

    /// Wakes the sender if `change` says that it has changed anything.
    fn publish(&self, change: impl FnOnce(&mut Outcome) -> bool) {
        if change(&mut self.shared.outcome.lock()) {
            self.shared.changed.notify_all();
            self.waker.0.iter().for_each(|wake| wake());
        }
    }
}
