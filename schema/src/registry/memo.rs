//! Remembers the registry's answers, and gets them without holding up the thread that asks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use rillway_record::DataError;

use super::registry;

const MAX_ANSWERS: usize = 10_000;
const RETRY_OUTAGE: Duration = Duration::from_millis(500);
const RETRY_REFUSAL: Duration = Duration::from_secs(60);

pub(crate) struct Memo<K, V>(RwLock<BTreeMap<K, Answer<V>>>);

enum Answer<V> {
    Known(V),
    /// With the time to ask again; none while someone is asking.
    Missing(DataError, Option<Instant>),
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<K: Ord + Clone + Send + Sync + 'static, V: Send + Sync + 'static> Memo<K, V> {
    /// `prepare` gives the work that finds the value, if that is needed.
    #[inline]
    pub fn with<T, F: FnOnce() -> Result<V, DataError> + Send + 'static>(
        self: &Arc<Self>,
        key: &K,
        prepare: impl FnOnce() -> F,
        apply: impl FnOnce(&V) -> Result<T, DataError>,
    ) -> Result<T, DataError> {
        if let Some(Answer::Known(value)) = self.0.read().get(key) {
            return apply(value);
        }
        self.ask_if_due(key, prepare);
        match self.0.read().get(key) {
            Some(Answer::Known(value)) => apply(value),
            Some(Answer::Missing(error, _)) => Err(error.clone()),
            None => Err(pending()),
        }
    }

    #[cold]
    fn ask_if_due<F: FnOnce() -> Result<V, DataError> + Send + 'static>(
        self: &Arc<Self>,
        key: &K,
        prepare: impl FnOnce() -> F,
    ) {
        let mut answers = self.0.write();
        let meanwhile = match answers.get(key) {
            None => pending(),
            Some(Answer::Missing(error, Some(at))) if Instant::now() >= *at => {
                Some(error.clone()).filter(DataError::is_unavailable).unwrap_or_else(pending)
            }
            Some(_) => return,
        };
        if answers.len() >= MAX_ANSWERS {
            answers.clear();
        }
        answers.insert(key.clone(), Answer::Missing(meanwhile, None));
        drop(answers);
        let (memo, own_key, find) = (self.clone(), key.clone(), prepare());
        let ask = move || {
            let found = std::panic::catch_unwind(std::panic::AssertUnwindSafe(find));
            memo.remember(own_key, found.unwrap_or_else(|_| Err(DataError::outage("reading a schema panicked"))));
        };
        if registry().is_local() {
            ask();
        } else if let Err(error) = std::thread::Builder::new().name("schemas".into()).spawn(ask) {
            self.remember(key.clone(), Err(DataError::outage(format_args!("cannot start a thread: {error}"))));
        }
    }

    fn remember(&self, key: K, found: Result<V, DataError>) {
        let answer = found.map_or_else(
            |error| {
                let pause = if error.is_unavailable() { RETRY_OUTAGE } else { RETRY_REFUSAL };
                Answer::Missing(error, Some(Instant::now() + pause))
            },
            Answer::Known,
        );
        self.0.write().insert(key, answer);
    }
}

fn pending() -> DataError {
    DataError::pending("the schema registry has yet to answer")
}
