//! A runner's restore thread. It follows the changelogs of standbys, and finishes the restore of a granted task.
//!
//! Each task is a [`Job`], and the thread steps through them in turn with one consumer. A standby's job never ends.
//! After a grant, the job reads the changelogs' ends anew, applies the rest, reads the input offsets, and checks that
//! the two agree. It then hands the runner a [`Restored`].

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak, mpsc};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rillway_engine::runtime::{BadRecord, Resume, metadata_owner};
use rillway_log::{Consumer, REST_AFTER, fault_points};
use rillway_proto::ProducerId;
use rillway_record::{Offset, Partition, TopicPartition};
use rillway_state::Backend;
use tokio::sync::Notify;
use uuid::Uuid;

use super::changelog::{ChangelogTail, Loss, Verdict};
use super::offsets::{self, resume_points};
use super::tail::Tail;
use super::{IDLE, RETRY, RestoreError, Rewrite, consumer};
use crate::application::{Application, Claim, Freshness};

/// A standby that is at most this many offsets behind takes over within moments.
const WARM_LAG: u64 = 10_000;

/// For so long after a grant, standbys that are far behind leave the thread to the granted task.
const HEAD_START: Duration = Duration::from_millis(500);

/// What a granted task starts from.
pub(crate) struct Restored {
    pub resume: Vec<Resume>,
    /// The backends of the task's stores and of the global tables that it reads, by their index in the layout.
    pub backends: BTreeMap<usize, Arc<dyn Backend>>,
}

/// A finished restore, with the lost changelogs that have to be written again first.
type Outcome = (Restored, Option<Rewrite>);

/// The runner's handle on one task's restore. Dropping it ends the restore.
#[derive(Default)]
pub(crate) struct Following {
    granted: AtomicBool,
    pub progress: Mutex<Progress>,
    /// The records and losses that the user has skipped.
    pub skips: Mutex<Vec<BadRecord>>,
}

#[derive(Default)]
pub(crate) struct Progress {
    pub restored: u64,
    pub lag: u64,
    pub warm: bool,
    pub trouble: Option<String>,
    /// The loss that `trouble` tells of, if the task's user may skip it.
    pub skippable: Option<BadRecord>,
    pub outcome: Option<Outcome>,
}

pub(crate) struct Follower {
    jobs: mpsc::Sender<Job>,
    last_grant: LastGrant,
    /// Dropped last, so that the thread wakes to find that no more jobs will come.
    thread: UnparkOnDrop,
}

#[derive(Clone, Default)]
struct LastGrant(Arc<Mutex<Option<Instant>>>);

impl LastGrant {
    fn is_recent(&self) -> bool {
        self.0.lock().is_some_and(|at| at.elapsed() < HEAD_START)
    }
}

struct UnparkOnDrop(Thread);

impl Drop for UnparkOnDrop {
    fn drop(&mut self) {
        self.0.unpark();
    }
}

struct Job {
    cluster: Uuid,
    claim: Arc<Claim>,
    following: Weak<Following>,
    last_grant: LastGrant,
    /// The task's changelogs. It is empty until they are opened, and again after an error.
    changelogs: Vec<ChangelogTail>,
    /// The changelogs' target offsets were read after the grant, so they cover the last owner's last commit.
    aimed: bool,
    done: bool,
    retry_at: Option<Instant>,
}

impl Follower {
    pub fn start(app: Arc<Application>, wake: Arc<Notify>) -> std::io::Result<Self> {
        let (jobs, inbox) = mpsc::channel();
        let spawned = thread::Builder::new()
            .name("restore".into())
            .spawn(move || app.span.in_scope(|| follow(&app, &inbox, &wake)))?;
        Ok(Self { jobs, last_grant: LastGrant::default(), thread: UnparkOnDrop(spawned.thread().clone()) })
    }

    pub fn follow(&self, cluster: Uuid, claim: Arc<Claim>) -> Arc<Following> {
        let following = Arc::<Following>::default();
        let job = Job {
            cluster,
            claim,
            following: Arc::downgrade(&following),
            last_grant: self.last_grant.clone(),
            changelogs: Vec::new(),
            aimed: false,
            done: false,
            retry_at: None,
        };
        if self.jobs.send(job).is_err() {
            following.progress.lock().trouble = Some("the thread that restores stores has died".into());
        }
        self.wake_up();
        following
    }

    /// Tells the thread to finish a task's restore. The last owner has released the task or was fenced, so what it
    /// committed is now all there is.
    pub fn finish(&self, following: &Following) {
        following.granted.store(true, SeqCst);
        *self.last_grant.0.lock() = Some(Instant::now());
        self.wake_up();
    }

    pub fn wake_up(&self) {
        self.thread.0.unpark();
    }
}

fn follow(app: &Application, inbox: &mpsc::Receiver<Job>, wake: &Notify) {
    // The jobs and their claims are dropped before the client, as closing that may wait for the network.
    let (mut client, mut jobs) = (None, Vec::<Job>::new());
    loop {
        match inbox.try_recv() {
            Ok(job) => jobs.push(job),
            Err(mpsc::TryRecvError::Disconnected) => return,
            Err(mpsc::TryRecvError::Empty) => {
                let mut busy = false;
                for job in &mut jobs {
                    busy |= job.step(app, &mut client, wake);
                }
                let before = jobs.len();
                jobs.retain(|job| !job.done);
                if jobs.len() < before {
                    // Its claim is free now.
                    wake.notify_one();
                }
                if jobs.is_empty() {
                    // Closing it waits on this thread, and may so use up a wake-up.
                    if client.take().is_none() {
                        thread::park_timeout(REST_AFTER);
                    }
                } else if !busy {
                    thread::park_timeout(IDLE);
                }
            }
        }
    }
}

impl Job {
    /// Applies what has arrived, publishes the progress, and says whether there may be more to do at once.
    fn step(&mut self, app: &Application, client: &mut Option<Box<dyn Consumer>>, wake: &Notify) -> bool {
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
        let outcome = self.advance(app, client, granted, &following);
        let mut progress = following.progress.lock();
        let was_warm = progress.warm;
        let busy = match outcome {
            Ok((applied, restored)) => {
                progress.restored += applied as u64;
                progress.lag = self.all_tails().map(Tail::lag).sum();
                // A warm standby may fall ten times as far behind, or else a busy owner could keep a move from ever
                // happening.
                progress.warm = progress.lag <= WARM_LAG * if was_warm { 10 } else { 1 };
                // A suspected loss stays reported while the task looks again, so that it can be skipped at any moment.
                if progress.skippable.is_none() || !granted || restored.is_some() || applied > 0 {
                    (progress.trouble, progress.skippable) =
                        (client.as_mut().and_then(|client| client.trouble()), None);
                }
                self.done = restored.is_some();
                progress.outcome = restored;
                applied > 0
            }
            Err(error) => {
                let trouble = format!("cannot restore its stores: {}", error.explain(app));
                if progress.trouble.as_ref() != Some(&trouble) {
                    tracing::warn!(task = %app.task_name(self.claim.task), "{trouble}");
                }
                // The task should go to a worker that can write a lost changelog again.
                progress.warm = self.losses().next().is_some() && self.losses().all(|loss| loss.has_copy);
                progress.skippable =
                    if let RestoreError::SuspectedLoss { to_skip, .. } = error { Some(*to_skip) } else { None };
                (progress.trouble, self.retry_at) = (Some(trouble), Some(Instant::now() + RETRY));
                self.close(client);
                false
            }
        };
        *self.claim.freshness.lock() = if progress.warm { Freshness::Behind(progress.lag) } else { Freshness::Unknown };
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
        self.changelogs.iter().flat_map(|changelog| &changelog.tail)
    }

    fn losses(&self) -> impl Iterator<Item = &Loss> {
        self.changelogs.iter().filter_map(ChangelogTail::loss)
    }

    fn close(&mut self, client: &mut Option<Box<dyn Consumer>>) {
        self.aimed = false;
        if let Some(client) = client {
            self.changelogs.drain(..).flat_map(|changelog| changelog.tail).for_each(|tail| tail.close(&mut **client));
        }
    }

    fn advance(
        &mut self,
        app: &Application,
        client: &mut Option<Box<dyn Consumer>>,
        granted: bool,
        following: &Following,
    ) -> Result<(usize, Option<Outcome>), RestoreError> {
        let (task, mut applied) = (self.claim.task, 0);
        let (stores, inputs) = (
            app.program.stores(task.sub_topology as usize),
            app.program.inputs(task.sub_topology as usize, task.partition),
        );
        let changelogs: Vec<_> =
            stores.iter().filter_map(|store| Some((*store, app.changelog(*store, task.partition)?))).collect();
        if !changelogs.is_empty() {
            let notify = |store: usize, count: usize, tail: &Tail| {
                if count > 0 {
                    let name = &app.layout().stores[store].name;
                    app.hooks.notify(|listener| listener.restored(name, task.partition, tail.lag()));
                }
                count
            };
            let consumer = match client {
                Some(consumer) => &mut **consumer,
                None => &mut **client.insert(consumer(app)?),
            };
            if self.changelogs.len() < changelogs.len() {
                let committed = app.log.committed(&app.spec.group(), &inputs)?;
                let metadata: Vec<_> = committed.iter().flatten().map(|at| at.metadata.as_str()).collect();
                for (store, place) in changelogs {
                    self.changelogs.push(ChangelogTail::open(app, store, place, &metadata, consumer)?);
                }
            }
            // Only the owner may mend a changelog, so a standby looks again until it has.
            if let Some(loss) = self.losses().next().filter(|_| !granted) {
                return Err(suspected_loss(app, loss));
            }
            for ChangelogTail { store, tail, .. } in &mut self.changelogs {
                let Some(tail) = tail else { continue };
                if granted && !self.aimed {
                    tail.aim(&*app.log)?;
                }
                let bulk_bytes = || if granted || !self.last_grant.is_recent() { app.budget.bulk_load() } else { 0 };
                let count = tail.advance(consumer, bulk_bytes, |_, records| Ok(records))?;
                applied += notify(*store, count, tail);
            }
            self.aimed = granted;
            app.meters.restored.inc_by(applied as u64);
        }
        if !granted || !self.all_tails().all(Tail::has_reached_target) {
            return Ok((applied, None));
        }
        let restored = self.starting_point(app, &stores)?;
        let skips = following.skips.lock().clone();
        let lost = self.lost_changelogs(app, &inputs, &restored.resume, &skips)?;
        self.close(client);
        let outcome = lost.map(|stores| {
            let rewrite = Rewrite { claim: self.claim.clone(), stores, resume: restored.resume.clone() };
            (restored, Some(rewrite).filter(|rewrite| !rewrite.stores.is_empty()))
        });
        Ok((applied, outcome))
    }

    /// The stores whose changelogs must be written again, or `None` if the restore has to begin again.
    fn lost_changelogs(
        &self,
        app: &Application,
        inputs: &[TopicPartition],
        resume: &[Resume],
        skips: &[BadRecord],
    ) -> Result<Option<Vec<usize>>, RestoreError> {
        let metadata: Vec<_> = resume.iter().map(|resume| resume.metadata.as_str()).collect();
        let may_repeat = inputs
            .iter()
            .zip(resume)
            .any(|(place, resume)| skips.contains(&BadRecord::Offset { place: place.clone(), offset: resume.offset }));
        let mut lost = Vec::new();
        for changelog in &self.changelogs {
            match changelog.verdict(app, &metadata)? {
                None => return Ok(None),
                Some(Verdict::Lost(loss)) if loss.needs_consent() && !skips.contains(&loss.to_skip()) => {
                    return Err(suspected_loss(app, &loss));
                }
                Some(Verdict::Lost(_)) => lost.push(changelog.store),
                Some(Verdict::Sound) if !changelog.has_records() || !offsets::are_all_unknown(app, inputs, resume)? => {
                }
                Some(Verdict::Ahead | Verdict::Sound) if !may_repeat => {
                    let what =
                        format!("{} holds a commit whose input offsets the brokers have forgotten", changelog.place);
                    return Err(offsets::suspected_loss(app, &what, &inputs[0], resume[0].offset));
                }
                Some(Verdict::Ahead | Verdict::Sound) => {}
            }
        }
        Ok(Some(lost))
    }

    fn starting_point(&self, app: &Application, stores: &[usize]) -> Result<Restored, RestoreError> {
        let (sub_topology, partition) = (self.claim.task.sub_topology as usize, self.claim.task.partition);
        let resume = resume_points(app, &app.program.inputs(sub_topology, partition))?;
        let mut owners = resume.iter().filter_map(|resume| ProducerId::cluster_of(metadata_owner(&resume.metadata)?));
        if let Some(other) = owners.find(|cluster| *cluster != self.cluster) {
            return Err(RestoreError::Adopted(other));
        }
        let offsets: Vec<Offset> = resume.iter().map(|resume| resume.offset).collect();
        let mut backends = BTreeMap::new();
        for &store in stores {
            let (backend, layout) = (app.backend(store, partition)?, &app.layout().stores[store]);
            // The shadow that filled the store may have had further inputs.
            if layout.changelog.is_none() && backend.checkpoint()?.is_some_and(|it| !it.offsets.starts_with(&offsets)) {
                tracing::warn!(store = %layout.name, %partition, "the store has no changelog and has missed records; it starts empty");
                backend.wipe()?;
            }
            backends.insert(store, backend);
        }
        for table in app.program.global_tables(sub_topology) {
            backends.insert(table, app.backend(table, Partition(0))?);
        }
        Ok(Restored { resume, backends })
    }
}

fn suspected_loss(app: &Application, loss: &Loss) -> RestoreError {
    RestoreError::SuspectedLoss { message: loss.explain(app.name()), to_skip: loss.to_skip().into() }
}
