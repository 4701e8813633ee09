//! Shares a thread's time fairly among the runners on it.
//!
//! Each runner counts the time that it has used. One that is ahead of another that has work gives way until that one has
//! caught up. A runner that wakes starts level with the others, so nobody saves up time while it sleeps.
//!
//! A shadow may use only spare time. How busy the thread is does not show how much that is: a runner that keeps up fills
//! any time with small batches, and does the same work in larger ones when it has less. So time is spare for as long as no
//! other runner is behind.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use rillway_proto::figures::Neighbour;

/// How far a runner may be ahead, and how long it may work without letting others run.
const SLICE: Duration = Duration::from_millis(2);
/// A shadow gets this many times less than a runner that is behind.
const SPARE_TIME_COSTS: u32 = 32;

/// A runner's share of the thread is measured over this long.
const MEASURED_OVER: Duration = Duration::from_secs(2);
/// A neighbour that takes less of the thread is not worth naming.
const NOTABLE_PERCENT: u8 = 30;

thread_local! {
    static ACCOUNTS: RefCell<Vec<Weak<Account>>> = const { RefCell::new(Vec::new()) };
}

struct Account {
    application: String,
    used: Cell<Duration>,
    is_awake: Cell<bool>,
    is_behind: Cell<bool>,
    /// Its share of the thread, as last measured.
    percent: Cell<u8>,
}

/// One runner's place among those of its thread.
pub(super) struct Turns {
    own: Rc<Account>,
    pub uses_spare_time: bool,
    since_yield: Duration,
    /// When the current measurement began, and the time used since.
    measuring: (Instant, Duration),
}

impl Turns {
    pub fn new(application: &str) -> Self {
        let (used, is_awake, is_behind, percent) = Default::default();
        let own = Rc::new(Account { application: application.into(), used, is_awake, is_behind, percent });
        ACCOUNTS.with_borrow_mut(|accounts| {
            accounts.retain(|account| account.strong_count() > 0);
            accounts.push(Rc::downgrade(&own));
        });
        Self { own, uses_spare_time: false, since_yield: Duration::ZERO, measuring: (Instant::now(), Duration::ZERO) }
    }

    fn with_others<T>(&self, look: impl FnOnce(&mut dyn Iterator<Item = Rc<Account>>) -> T) -> T {
        ACCOUNTS
            .with_borrow(|all| look(&mut all.iter().filter_map(Weak::upgrade).filter(|it| !Rc::ptr_eq(it, &self.own))))
    }

    /// The least time that another runner with work has used.
    fn least_used(&self) -> Option<Duration> {
        self.with_others(|others| others.filter(|other| other.is_awake.get()).map(|other| other.used.get()).min())
    }

    pub fn set_behind(&self, is_behind: bool) {
        self.own.is_behind.set(is_behind && !self.uses_spare_time);
    }

    /// Must precede each wait for anything but the thread, or the others would wait for this runner to catch up.
    pub fn sleep(&self) {
        self.own.is_awake.set(false);
    }

    /// Counts work that the runner has done, and returns when it is its turn again.
    pub async fn charge(&mut self, time: Duration) {
        if !self.own.is_awake.replace(true) {
            self.own.used.set(self.least_used().unwrap_or_default());
        }
        let gives_way =
            self.uses_spare_time && self.with_others(|others| others.filter(|it| it.is_behind.get()).count() > 0);
        self.own.used.update(|used| used + time * if gives_way { SPARE_TIME_COSTS } else { 1 });
        self.measuring.1 += time;
        self.since_yield += time;
        while self.since_yield > SLICE {
            tokio::task::yield_now().await;
            if self.least_used().is_none_or(|least| least + SLICE >= self.own.used.get()) {
                self.since_yield = Duration::ZERO;
            }
        }
    }

    /// Brings its own share up to date, and names the other application that takes the most of the thread.
    pub fn neighbour(&mut self) -> Option<Neighbour> {
        let (elapsed, used) = (self.measuring.0.elapsed(), self.measuring.1);
        if elapsed > MEASURED_OVER {
            self.own.percent.set((100.0 * used.div_duration_f64(elapsed)).min(100.0) as u8);
            self.measuring = (Instant::now(), Duration::ZERO);
        }
        let is_notable =
            |it: &Rc<Account>| it.percent.get() >= NOTABLE_PERCENT && it.application != self.own.application;
        let busiest = self.with_others(|others| others.filter(is_notable).max_by_key(|other| other.percent.get()))?;
        Some(Neighbour { application: busiest.application.clone(), percent: busiest.percent.get() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many steps of 1 ms one runner takes while another takes 100 of 20 ms.
    fn cheap_steps(uses_spare_time: bool, other_is_behind: bool) -> u32 {
        let steps = Rc::new([Cell::new(0), Cell::new(0)]);
        let run = |index: usize, millis: u64| {
            let steps = steps.clone();
            actix::spawn(async move {
                let mut turns = Turns::new("any");
                turns.uses_spare_time = index == 1 && uses_spare_time;
                turns.set_behind(index == 1 || other_is_behind);
                while steps[0].get() < 100 {
                    steps[index].update(|count| count + 1);
                    turns.charge(Duration::from_millis(millis)).await;
                }
            })
        };
        actix::System::new().block_on(async {
            for runner in [run(0, 20), run(1, 1)] {
                runner.await.unwrap();
            }
        });
        steps[1].get()
    }

    #[test]
    fn runners_get_equal_time_whatever_their_steps_cost() {
        let steps = cheap_steps(false, true);
        assert!((1900..=2100).contains(&steps), "{steps} cheap steps for 100 costly ones");
    }

    #[test]
    fn a_shadow_gives_way_only_to_a_runner_that_is_behind() {
        let steps = [false, true].map(|other_is_behind| cheap_steps(true, other_is_behind));
        assert!((1900..=2100).contains(&steps[0]) && (55..=70).contains(&steps[1]), "{steps:?}");
    }
}
