//! Remembers the registry's answers, and gets them without holding up the thread that asks.
//!
//! A schema is kept for good. A refusal, such as "no such schema", may not last: the schema can be
//! registered the next moment, or be on its way to the server that was asked. So it counts only against
//! records that were fetched before the question was sent, and only once it has had time to settle.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use rillway_record::DataError;

use super::registry;

const MAX_ANSWERS: usize = 10_000;
const RETRY: Duration = Duration::from_millis(500);
/// How long a registry's servers may take to agree on a new schema.
const SETTLING: Duration = Duration::from_secs(5);

pub(crate) struct Memo<K, V>(RwLock<BTreeMap<K, Answer<V>>>);

enum Answer<V> {
    Known(V),
    Missing(Missing),
}

#[derive(Clone)]
struct Missing {
    error: DataError,
    first_asked: Instant,
    /// When the question that got `error` was sent.
    asked: Instant,
    /// Absent while someone is asking.
    answered: Option<Instant>,
}

impl Missing {
    /// What to tell a caller whose record was fetched at that time, and whether to ask again.
    fn judge(&self, fetched: Option<Instant>) -> (DataError, bool) {
        let is_old = self.answered.is_some_and(|at| at.elapsed() >= RETRY);
        let due = match fetched {
            _ if self.error.is_unavailable() => return (self.error.clone(), is_old),
            Some(fetched) if !registry().is_local() => fetched.max(fetched.min(self.first_asked) + SETTLING),
            Some(fetched) => fetched,
            None if is_old || self.answered.is_none() => Instant::now(),
            None => self.asked,
        };
        if self.asked >= due {
            return (self.error.clone(), false);
        }
        (pending(), is_old || (self.answered.is_some() && Instant::now() >= due))
    }
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<K: Ord + Clone + Send + Sync + 'static, V: Send + Sync + 'static> Memo<K, V> {
    /// `prepare` gives the work that finds the value, if that is needed. Without `fetched`, any recent refusal counts.
    #[inline]
    pub fn with<T, F: FnOnce() -> Result<V, DataError> + Send + 'static>(
        self: &Arc<Self>,
        key: &K,
        fetched: Option<Instant>,
        prepare: impl FnOnce() -> F,
        apply: impl FnOnce(&V) -> Result<T, DataError>,
    ) -> Result<T, DataError> {
        if let Some(Answer::Known(value)) = self.0.read().get(key) {
            return apply(value);
        }
        self.ask_if_due(key, fetched, prepare);
        match self.0.read().get(key) {
            Some(Answer::Known(value)) => apply(value),
            Some(Answer::Missing(missing)) => Err(missing.judge(fetched).0),
            None => Err(pending()),
        }
    }

    #[cold]
    fn ask_if_due<F: FnOnce() -> Result<V, DataError> + Send + 'static>(
        self: &Arc<Self>,
        key: &K,
        fetched: Option<Instant>,
        prepare: impl FnOnce() -> F,
    ) {
        let (mut answers, now) = (self.0.write(), Instant::now());
        let meanwhile = match answers.get(key) {
            None => Missing { error: pending(), first_asked: now, asked: now, answered: None },
            Some(Answer::Missing(missing)) if missing.judge(fetched).1 => Missing { answered: None, ..missing.clone() },
            Some(_) => return,
        };
        if answers.len() >= MAX_ANSWERS {
            answers.clear();
        }
        let first_asked = meanwhile.first_asked;
        answers.insert(key.clone(), Answer::Missing(meanwhile));
        drop(answers);
        let missing =
            move |error| Answer::Missing(Missing { error, first_asked, asked: now, answered: Some(Instant::now()) });
        let (memo, own_key, find) = (self.clone(), key.clone(), prepare());
        let ask = move || {
            let found = std::panic::catch_unwind(std::panic::AssertUnwindSafe(find));
            let found = found.unwrap_or_else(|_| Err(DataError::outage("reading a schema panicked")));
            memo.0.write().insert(own_key, found.map_or_else(missing, Answer::Known));
        };
        if registry().is_local() {
            ask();
        } else if let Err(error) = std::thread::Builder::new().name("schemas".into()).spawn(ask) {
            let error = DataError::outage(format_args!("cannot start a thread: {error}"));
            self.0.write().insert(key.clone(), missing(error));
        }
    }
}

fn pending() -> DataError {
    DataError::pending("the schema registry has yet to answer")
}
