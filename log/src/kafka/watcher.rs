//! Watches the ends of partitions for all of a process's idle consumers, with one client and long fetches.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, Weak, mpsc};
use std::thread::{self, Thread};
use std::time::Duration;

use parking_lot::Mutex;
use rillway_record::{Offset, TopicPartition};

use super::client::Cluster;
use super::fetch_size::LEAST_ANSWER_BYTES;
use super::fetcher::{Fetcher, Fetching};
use super::health::Health;
use crate::{LogError, Waker};

/// A partition that is new to the watcher may wait this long for its first fetch.
pub const FETCH_WAIT: Duration = Duration::from_millis(500);
/// How often it lets go of partitions that nobody waits for.
const TIDY_INTERVAL: Duration = Duration::from_secs(5);

/// Rings once, when any of a consumer's partitions has moved on or has an error. Dropping it ends the watch.
pub struct Alarm {
    has_rung: AtomicBool,
    waker: Waker,
}

impl Alarm {
    pub fn has_rung(&self) -> bool {
        self.has_rung.load(SeqCst)
    }

    fn ring(&self) {
        self.has_rung.store(true, SeqCst);
        (self.waker)();
    }
}

type Request = (Arc<Alarm>, Vec<(TopicPartition, Offset)>);

/// The one watcher of a cluster's consumers.
#[derive(Clone, Default)]
pub struct SharedWatcher(Arc<OnceLock<Option<Watcher>>>);

impl SharedWatcher {
    /// It is started for the first idle consumer. If that fails, consumers go on watching for themselves.
    pub fn get(&self, cluster: &Arc<Cluster>) -> Option<&Watcher> {
        self.0.get_or_init(|| Watcher::start(cluster).ok()).as_ref()
    }
}

/// The handle on the watcher's thread, which ends soon after this is dropped.
pub struct Watcher {
    requests: mpsc::Sender<Request>,
    thread: Thread,
    /// That of its present client.
    pub health: Arc<Mutex<Arc<Health>>>,
}

impl Watcher {
    fn start(cluster: &Arc<Cluster>) -> Result<Self, LogError> {
        let ((requests, inbox), (hand_over, handed)) = (mpsc::channel(), mpsc::channel());
        let spawned = thread::Builder::new()
            .name("watcher".into())
            .spawn(move || handed.recv().map(|(fetcher, renew)| watch(fetcher, renew, &inbox)));
        let thread =
            spawned.map_err(|error| LogError::Unavailable(format!("cannot start a thread: {error}")))?.thread().clone();
        let fetching = Fetching {
            prefetch_bytes: 1 << 10,
            answer_bytes: LEAST_ANSWER_BYTES,
            wait_ms: FETCH_WAIT.as_millis() as usize,
        };
        let (cluster, woken) = (cluster.clone(), thread.clone());
        let waker: Waker = Arc::new(move || woken.unpark());
        let open = move || Fetcher::new(&cluster, "rillway-watcher", fetching, waker.clone());
        let fetcher = open()?;
        let health = Arc::new(Mutex::new(fetcher.client.health.clone()));
        let shown = health.clone();
        _ = hand_over.send((fetcher, move || open().ok().inspect(|fresh| *shown.lock() = fresh.client.health.clone())));
        Ok(Self { requests, thread, health })
    }

    /// Watches partitions that have been read to their ends, which are at these offsets.
    pub fn watch(&self, ends: Vec<(TopicPartition, Offset)>, waker: Waker) -> Arc<Alarm> {
        let alarm = Arc::new(Alarm { has_rung: false.into(), waker });
        if self.requests.send((alarm.clone(), ends)).is_err() {
            alarm.ring();
        }
        self.thread.unpark();
        alarm
    }
}

/// `renew` starts a client in place of one whose certificates are outdated.
fn watch(mut fetcher: Fetcher, renew: impl Fn() -> Option<Fetcher>, inbox: &mpsc::Receiver<Request>) {
    let mut watched = BTreeMap::<TopicPartition, (Offset, Vec<Weak<Alarm>>)>::new();
    loop {
        match inbox.try_recv() {
            Err(mpsc::TryRecvError::Disconnected) => return,
            Ok((alarm, ends)) => {
                for (place, end) in ends {
                    match watched.get_mut(&place) {
                        Some((known, alarms)) if *known == end => alarms.push(Arc::downgrade(&alarm)),
                        None if fetcher.assign(&place, end).is_ok() => {
                            _ = watched.insert(place, (end, vec![Arc::downgrade(&alarm)]))
                        }
                        // One of the two is out of date, and this consumer will try again.
                        _ => alarm.ring(),
                    }
                }
            }
            Err(mpsc::TryRecvError::Empty) => {
                if let Some(fresh) = fetcher.client.health.is_outdated().then(&renew).flatten() {
                    fetcher = fresh;
                    let alarms = std::mem::take(&mut watched).into_values().flat_map(|(_, alarms)| alarms);
                    alarms.filter_map(|alarm| alarm.upgrade()).for_each(|alarm| alarm.ring());
                }
                watched.retain(|place, (end, alarms)| {
                    if !fetcher.fetch(place, 1).is_ok_and(|fetched| fetched.position == *end) {
                        alarms.drain(..).filter_map(|alarm| alarm.upgrade()).for_each(|alarm| alarm.ring());
                    }
                    alarms.retain(|alarm| alarm.strong_count() > 0);
                    if alarms.is_empty() {
                        fetcher.unassign(place);
                    }
                    !alarms.is_empty()
                });
                thread::park_timeout(TIDY_INTERVAL);
            }
        }
    }
}
