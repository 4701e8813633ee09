//! Follows the changelogs of one runner's standbys, and finishes the restore of a granted task.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak, mpsc};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rillway_log::{Consumer, fault_points};
use rillway_proto::ProducerId;
use rillway_record::{Offset, Partition};
use rillway_state::Shelf;
use rillway_topology::metadata_owner;
use rillway_topology::runtime::Resume;
use tokio::sync::Notify;
use uuid::Uuid;

use super::source_table::SourceTail;
use super::tail::Tail;
use super::{IDLE, RETRY, RestoreError, consumer};
use crate::application::{Application, Claim, Currency};
use crate::changelog_ends;

/// A standby that is at most this many offsets behind takes over within moments.
const WARM_LAG: u64 = 10_000;

/// For so long after a grant, standbys that are far behind leave the thread to the granted task.
const HEAD_START: Duration = Duration::from_millis(500);

/// Far longer than a deposed broker goes on answering. Beyond it, the changelog was truncated.
const SHORT_CHANGELOG_PATIENCE: Duration = Duration::from_secs(60);

/// What a granted task starts from.
pub(crate) struct Restored {
    pub resume: Vec<Resume>,
    /// Its stores and the global tables that it reads, by their index in the layout.
    pub shelves: BTreeMap<usize, Arc<dyn Shelf>>,
}

/// One task, as its runner sees it. Dropping it ends the following.
#[derive(Default)]
pub(crate) struct Following {
    granted: AtomicBool,
    pub progress: Mutex<Progress>,
}

#[derive(Default)]
pub(crate) struct Progress {
    pub restored: u64,
    pub lag: u64,
    pub warm: bool,
    pub trouble: Option<String>,
    pub outcome: Option<Restored>,
}

pub(crate) struct Follower {
    jobs: mpsc::Sender<Job>,
    last_grant: LastGrant,
    /// Dropped last, so that the thread wakes to find that no more jobs will come.
    thread: Sleeper,
}

#[derive(Clone, Default)]
struct LastGrant(Arc<Mutex<Option<Instant>>>);

impl LastGrant {
    fn is_recent(&self) -> bool {
        self.0.lock().is_some_and(|at| at.elapsed() < HEAD_START)
    }
}

struct Sleeper(Thread);

impl Drop for Sleeper {
    fn drop(&mut self) {
        self.0.unpark();
    }
}

struct Job {
    cluster: Uuid,
    claim: Arc<Claim>,
    following: Weak<Following>,
    last_grant: LastGrant,
    /// By store. Absent until opened, and again after an error.
    tails: Option<Vec<(usize, Tail)>>,
    /// Those of source tables that have no changelog.
    sources: Vec<SourceTail>,
    /// The tails aim at ends that were read after the grant.
    aimed: bool,
    done: bool,
    retry_at: Option<Instant>,
    /// When a changelog was first found to end before its last commit.
    short_since: Option<Instant>,
}

impl Follower {
    pub fn start(app: Arc<Application>, wake: Arc<Notify>) -> std::io::Result<Self> {
        let (jobs, inbox) = mpsc::channel();
        let spawned = thread::Builder::new()
            .name("restore".into())
            .spawn(move || app.span.in_scope(|| follow(&app, &inbox, &wake)))?;
        Ok(Self { jobs, last_grant: LastGrant::default(), thread: Sleeper(spawned.thread().clone()) })
    }

    pub fn follow(&self, cluster: Uuid, claim: Arc<Claim>) -> Arc<Following> {
        let following = Arc::<Following>::default();
        let job = Job {
            cluster,
            claim,
            following: Arc::downgrade(&following),
            last_grant: self.last_grant.clone(),
            tails: None,
            sources: Vec::new(),
            aimed: false,
            done: false,
            retry_at: None,
            short_since: None,
        };
        if self.jobs.send(job).is_err() {
            following.progress.lock().trouble = Some("the thread that restores stores has died".into());
        }
        self.nudge();
        following
    }

    /// The last owner has released the task or was fenced, so what it committed is now all there is.
    pub fn finish(&self, following: &Following) {
        following.granted.store(true, SeqCst);
        *self.last_grant.0.lock() = Some(Instant::now());
        self.nudge();
    }

    pub fn nudge(&self) {
        self.thread.0.unpark();
    }
}

fn follow(app: &Application, inbox: &mpsc::Receiver<Job>, wake: &Notify) {
    // The claims go first, as closing the client may wait for the network.
    let (mut client, mut jobs) = (None, Vec::<Job>::new());
    loop {
        match inbox.try_recv() {
            Ok(job) => jobs.push(job),
            Err(mpsc::TryRecvError::Disconnected) => return,
            Err(mpsc::TryRecvError::Empty) => {
                let mut busy = false;
                for job in &mut jobs {
                    busy |= job.tend(app, &mut client, wake);
                }
                let before = jobs.len();
                jobs.retain(|job| !job.done);
                if jobs.len() < before {
                    // Its claim is free now.
                    wake.notify_one();
                }
                if jobs.is_empty() {
                    client = None;
                }
                if !busy {
                    thread::park_timeout(IDLE);
                }
            }
        }
    }
}

impl Job {
    /// Says whether there may be more to do at once.
    fn tend(&mut self, app: &Application, client: &mut Option<Box<dyn Consumer>>, wake: &Notify) -> bool {
        let Some(following) = self.following.upgrade() else {
            self.close(client);
            self.done = true;
            return false;
        };
        let granted = following.granted.load(SeqCst);
        let gives_way = !granted && self.last_grant.is_recent() && self.all_tails().any(|tail| tail.lag() > WARM_LAG);
        if gives_way || self.retry_at.is_some_and(|at| Instant::now() < at) {
            return false;
        }
        let outcome = self.advance(app, client, granted);
        let mut progress = following.progress.lock();
        let was_warm = progress.warm;
        let busy = match outcome {
            Ok((applied, restored)) => {
                progress.restored += applied as u64;
                progress.lag = self.all_tails().map(Tail::lag).sum();
                // Once warm it stays so, or else a busy owner could keep a move from ever happening.
                progress.warm = progress.lag <= WARM_LAG * if was_warm { 10 } else { 1 };
                progress.trouble = client.as_mut().and_then(|client| client.trouble());
                self.done = restored.is_some();
                progress.outcome = restored;
                applied > 0
            }
            Err(error) => {
                let trouble = format!("cannot restore its stores: {}", error.explain(app));
                if progress.trouble.as_ref() != Some(&trouble) {
                    tracing::warn!(task = %app.task_name(self.claim.task), "{trouble}");
                }
                (progress.trouble, progress.warm, self.retry_at) = (Some(trouble), false, Some(Instant::now() + RETRY));
                self.close(client);
                false
            }
        };
        *self.claim.currency.lock() = if progress.warm { Currency::Behind(progress.lag) } else { Currency::Unknown };
        if self.done || progress.warm != was_warm {
            wake.notify_one();
        }
        let is_midway = busy && progress.lag > 0 && following.granted.load(SeqCst);
        drop(progress);
        if is_midway {
            fault_points::reach("restore-midway");
        }
        busy
    }

    fn all_tails(&self) -> impl Iterator<Item = &Tail> {
        self.tails.iter().flatten().map(|(_, tail)| tail).chain(self.sources.iter().map(|source| &source.tail))
    }

    fn close(&mut self, client: &mut Option<Box<dyn Consumer>>) {
        self.aimed = false;
        if let Some(client) = client {
            self.sources.drain(..).for_each(|source| source.tail.close(&mut **client));
        }
        if let Some((tails, client)) = self.tails.take().zip(client.as_mut()) {
            tails.into_iter().for_each(|(_, tail)| tail.close(&mut **client));
        }
    }

    fn advance(
        &mut self,
        app: &Application,
        client: &mut Option<Box<dyn Consumer>>,
        granted: bool,
    ) -> Result<(usize, Option<Restored>), RestoreError> {
        let (task, mut applied) = (self.claim.task, 0);
        let stores = app.plan.stores(task.sub_topology as usize);
        let changelogs: Vec<_> =
            stores.iter().filter_map(|store| Some((*store, app.changelog(*store, task.partition)?))).collect();
        let sources: Vec<_> =
            stores.iter().filter_map(|store| Some((*store, app.source_of(*store, task.partition)?))).collect();
        if !changelogs.is_empty() || !sources.is_empty() {
            let tell = |store: usize, count: usize, tail: &Tail| {
                if count > 0 {
                    let name = &app.layout().stores[store].name;
                    app.hooks.tell(|listener| listener.restored(name, task.partition, tail.lag()));
                }
                count
            };
            let consumer = match client {
                Some(consumer) => &mut **consumer,
                None => &mut **client.insert(consumer(app)?),
            };
            let tails = self.tails.get_or_insert_default();
            for (store, changelog) in changelogs.into_iter().skip(tails.len()) {
                tails.push((
                    store,
                    Tail::open(app.shelf(store, task.partition)?, vec![changelog], &*app.log, consumer)?,
                ));
            }
            for (store, tail) in tails.iter_mut() {
                if granted && !self.aimed {
                    tail.aim(&*app.log)?;
                }
                let bulk_bytes = || if granted || !self.last_grant.is_recent() { app.budget.bulk_load() } else { 0 };
                let count = tail.advance(consumer, bulk_bytes, Ok)?;
                applied += tell(*store, count, tail);
            }
            for (store, place) in sources.into_iter().skip(self.sources.len()) {
                self.sources.push(SourceTail::open(app, store, place, consumer)?);
            }
            for source in &mut self.sources {
                if (granted && !self.aimed) || (!granted && source.wants_a_later_aim()) {
                    source.aim(app)?;
                }
                applied += tell(source.store, source.advance(app, consumer)?, &source.tail);
            }
            self.aimed = granted;
            app.meters.restored.inc_by(applied as u64);
        }
        if !granted || !self.all_tails().all(Tail::has_reached_target) {
            return Ok((applied, None));
        }
        let restored = self.starting_point(app, &stores)?;
        let inputs = app.plan.inputs(task.sub_topology as usize, task.partition);
        if !self.sources.iter().all(|source| source.agrees_with(&inputs, &restored.resume)) {
            // Someone moved the offset during the restore.
            self.aimed = false;
            return Ok((applied, None));
        }
        self.check_changelog_ends(&restored)?;
        self.close(client);
        Ok((applied, Some(restored)))
    }

    fn check_changelog_ends(&mut self, restored: &Restored) -> Result<(), RestoreError> {
        let metadata = restored.resume.first().map_or("", |resume| &resume.metadata);
        let ends = || self.tails.iter().flatten().zip(changelog_ends::read(metadata, self.claim.task.app));
        if let Some(changelog) = ends().find_map(|((_, tail), end)| tail.beyond(end)) {
            return Err(RestoreError::Ahead { changelog: changelog.clone(), group: self.claim.app.name().into() });
        }
        let Some(short) = ends().find_map(|((_, tail), end)| tail.short_of(end)) else { return Ok(()) };
        if self.short_since.get_or_insert_with(Instant::now).elapsed() < SHORT_CHANGELOG_PATIENCE {
            return Err(RestoreError::Short(short.clone()));
        }
        tracing::error!("Kafka has lost committed records of {short}; the store goes on from what remains");
        Ok(())
    }

    fn starting_point(&self, app: &Application, stores: &[usize]) -> Result<Restored, RestoreError> {
        let (sub_topology, partition) = (self.claim.task.sub_topology as usize, self.claim.task.partition);
        let resume = app.resume_points(&app.plan.inputs(sub_topology, partition))?;
        let mut owners = resume.iter().filter_map(|resume| ProducerId::cluster_of(metadata_owner(&resume.metadata)?));
        if let Some(other) = owners.find(|cluster| *cluster != self.cluster) {
            return Err(RestoreError::Adopted(other));
        }
        let offsets: Vec<Offset> = resume.iter().map(|resume| resume.offset).collect();
        let mut shelves = BTreeMap::new();
        for &store in stores {
            let (shelf, layout) = (app.shelf(store, partition)?, &app.layout().stores[store]);
            let is_restored = layout.changelog.is_some() || layout.source_topic.is_some();
            if !is_restored && shelf.checkpoint()?.is_some_and(|known| known.offsets != offsets) {
                tracing::warn!(store = %layout.name, %partition, "the store has no changelog and has missed records; it starts empty");
                shelf.wipe()?;
            }
            shelves.insert(store, shelf);
        }
        for table in app.plan.global_tables(sub_topology) {
            shelves.insert(table, app.shelf(table, Partition(0))?);
        }
        Ok(Restored { resume, shelves })
    }
}
