//! One cluster under load, from its start to the verdict on what it committed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use rillway_log::{Log, TopicSettings};
use rillway_proto::admin::{AdminClient, AppState, AppStatus, ClusterStatus};
use rillway_record::{Offset, RawRecord, TopicPartition};

use super::checker::{Flaw, History, OUTPUTS};
use super::reader::{Reader, open_transactions, places};
use super::rig::{Rig, owners};
use super::stores::check_stores;
use super::workload::{Edition, Load, PARTITIONS, STAMPED_CARDS, Variant, id};
use crate::harness::{Process, eventually};

pub const WORKERS: [&str; 3] = ["w1", "w2", "w3"];
/// For the last results and the last fences. Only a failing run waits this long.
const SETTLING_TIME: Duration = Duration::from_secs(60);

pub struct Trial {
    load: Option<Load>,
    applications: Vec<Application>,
    /// That of each version so far.
    editions: Vec<Edition>,
    pub rig: Rig,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Edit {
    Plain,
    Rollback,
    Rebuild,
    Reshard,
    Fix { before_turn: u64 },
}

struct Application {
    variant: Variant,
    reader: Reader,
    history: History,
}

fn note(history: &mut History) -> impl FnMut(&TopicPartition, Offset, RawRecord<'_>) {
    |place, _, record| history.add(OUTPUTS.iter().find(|(name, _)| place.topic.ends_with(name)).unwrap().1, record)
}

#[track_caller]
pub fn await_success(commands: Vec<Process>) {
    commands.into_iter().for_each(|command| _ = command.finish().ok());
}

impl Trial {
    /// `threads` has a count for each worker.
    pub fn start(mut rig: Rig, threads: [u32; 3], variants: &[Variant]) -> Self {
        WORKERS.iter().zip(threads).for_each(|(name, threads)| rig.add_worker(name, &format!("--threads {threads}")));
        ["$payments", "$receipts", "$notes"]
            .iter()
            .for_each(|topic| rig.create(topic, PARTITIONS, TopicSettings::default()));
        let submit = |variant: &Variant| {
            let outputs = OUTPUTS.map(|(name, _)| rig.name(&format!("{}-{name}", variant.application())));
            // Each partition that a transaction touches costs the brokers a replicated marker.
            outputs.iter().for_each(|topic| rig.create(topic, 1, TopicSettings::default()));
            for name in ["signatures", "stamps", "letters"] {
                rig.create(&format!("{}-{name}", variant.application()), 1, TopicSettings::default());
            }
            rig.submit(&variant.topology(Edition::FIRST));
            let outputs = rig.topics().into_iter().filter(|(topic, _)| outputs.contains(topic));
            Application {
                variant: *variant,
                reader: Reader::new(&rig.log, places(outputs)),
                history: History::default(),
            }
        };
        let applications = variants.iter().map(submit).collect();
        let mut trial = Self { load: Some(Load::start(&rig)), applications, editions: vec![Edition::FIRST], rig };
        trial.await_recovery();
        trial
    }

    fn turns(&self) -> u64 {
        self.load.as_ref().expect("the load is running").turns()
    }

    /// Input that is yet to be committed comes out committed, for every key of every application.
    #[track_caller]
    pub fn await_progress(&mut self) {
        let wanted = self.turns() + 1;
        let look = || {
            self.rig.assert_none_crashed();
            let progress = self.applications.iter_mut().map(|application| {
                application.reader.read_what_arrived(note(&mut application.history));
                application.history.progress()
            });
            let progress: Vec<u64> = progress.collect();
            let behind = progress.iter().any(|turns| *turns < wanted);
            behind.then(|| (progress, self.turns(), self.rig.ask(async |client| client.list().await)))
        };
        eventually(&format!("{wanted} turns have come out"), look, Option::is_none);
    }

    /// Starts the servers that are down, and waits until all is well.
    #[track_caller]
    pub fn await_recovery(&mut self) {
        self.rig.revive();
        let servers = self.rig.servers().len();
        let is_whole = |status: &ClusterStatus| {
            let voters = status.members.iter().filter(|member| member.voter && member.reachable).count();
            voters + status.workers.len() == servers
                && status.applications.iter().all(|application| application.state == AppState::Running)
        };
        let look = || {
            self.rig.assert_none_crashed();
            self.rig.ask(async |client: &AdminClient| client.status().await)
        };
        eventually("the cluster is whole", look, |status| status.as_ref().is_ok_and(is_whole)).unwrap();
        self.await_progress();
    }

    #[track_caller]
    fn await_all(&self, what: &str, accept: impl Fn(&AppStatus) -> bool) -> Vec<AppStatus> {
        let names = self.applications.iter().map(|application| application.variant.application());
        names.map(|name| self.rig.await_status(name, what, &accept)).collect()
    }

    fn edition(&self) -> Edition {
        *self.editions.last().unwrap()
    }

    /// Starts to take every application to its next version.
    pub fn change_version(&mut self, edit: Edit) -> Vec<Process> {
        let running = self.edition();
        let edited = Edition { number: self.editions.len() as u32, ..running };
        let next = match edit {
            Edit::Plain => edited,
            Edit::Rollback => self.editions[self.editions.len() - 2],
            Edit::Rebuild => Edition { stamp: running.stamp + 1, ..edited },
            Edit::Reshard => Edition { partitions: running.partitions % 4 + 2, ..edited },
            Edit::Fix { before_turn } => Edition { fails_from: before_turn, ..edited },
        };
        self.editions.push(next);
        let command = if edit == Edit::Rollback { "rollback" } else { "submit" };
        let flags = if next.stamp == running.stamp { "" } else { "--rebuild" };
        let start = |Application { variant, .. }: &Application| {
            let name = self.rig.name(variant.application());
            self.rig.sandbox.write(&name, self.rig.name(&variant.topology(next)));
            self.rig.start_command(&format!("{command} {name} {flags}"))
        };
        self.applications.iter().map(start).collect()
    }

    /// Says whether any of the commands still runs. The load is eased while a rebuild is far from its end, since a small
    /// machine has no room for both. The swap comes under the full load.
    pub fn tend(&self, commands: &mut [Process]) -> bool {
        let percent = |line: &str| line.split_once("rebuilding, ")?.1.split_once('%')?.0.parse::<u8>().ok();
        let running = commands.iter_mut().filter_map(|it| it.ended().is_none().then(|| it.stderr()));
        let progress: Vec<_> = running.map(|said| said.lines().last().and_then(percent)).collect();
        let is_far = progress.iter().flatten().any(|percent| *percent < 98);
        self.load.as_ref().expect("the load is running").is_eased.store(is_far, SeqCst);
        !progress.is_empty()
    }

    /// Fixes the dead letters' step for the turns so far, or else for good.
    pub fn fix(&mut self, for_good: bool) {
        let before_turn = if for_good { u32::MAX.into() } else { self.turns() };
        await_success(self.change_version(Edit::Fix { before_turn }));
    }

    /// Starts a redrive of every application.
    pub fn redrive(&self) -> Vec<Process> {
        let start = |app: &Application| self.rig.start_command(&format!("redrive {}", app.variant.application()));
        self.applications.iter().map(start).collect()
    }

    /// The rows of `stamps` that are not as a fresh run of the last version leaves them.
    fn wrong_stamps(&self, turns: u64, variant: Variant) -> Vec<(u64, Option<u64>)> {
        let topic = self.rig.name(&format!("{}-stamps", variant.application()));
        let mut rows = BTreeMap::new();
        Reader::new(&self.rig.log, places([(topic, 1)])).read_to_the_end(&self.rig.log, |_, _, record| {
            rows.insert(record.key.unwrap().to_vec(), record.value.map(|value| serde_json::from_slice(value).unwrap()));
        });
        let ids = (0..turns).flat_map(|turn| (0..STAMPED_CARDS).map(move |card| id(turn, card)));
        let found = ids.map(|id| (id, rows.get(format!("payment-{id}").as_bytes()).copied().flatten()));
        found.filter(|(_, stamp)| *stamp != Some(self.edition().stamp)).collect()
    }

    pub fn versions(&self) -> Vec<u32> {
        self.await_all("it answers", |_| true).iter().map(|status| status.summary.version).collect()
    }

    /// No record was begun by one version and finished by another. Gives the editions that had any.
    #[track_caller]
    pub fn check_signatures(&self) -> BTreeSet<u64> {
        let topics = self.rig.topics().into_iter().filter(|(topic, _)| topic.ends_with("-signatures"));
        let mut editions = BTreeSet::new();
        Reader::new(&self.rig.log, places(topics)).read_to_the_end(&self.rig.log, |_, _, record| {
            let signed: serde_json::Value = serde_json::from_slice(record.value.unwrap()).unwrap();
            assert_eq!(signed["before"], signed["after"], "two versions have processed {signed}");
            editions.insert(signed["after"].as_u64().unwrap());
        });
        editions
    }

    /// The workers that run a task which has processed records.
    pub fn busy_workers(&self) -> Vec<String> {
        let mut busy = Vec::new();
        for mut status in self.await_all("it answers", |_| true) {
            status.tasks.retain(|task| task.figures.processed > 0);
            busy.extend(owners(&status).into_iter().map(String::from));
        }
        busy
    }

    #[track_caller]
    pub fn await_takeover_from(&self, worker: &str) {
        self.await_all(&format!("others run the tasks of {worker}"), |status| {
            status.summary.running == status.summary.tasks && !owners(status).contains(&worker)
        });
    }

    /// In what has been committed so far. What has yet to come out counts as lost.
    pub fn flaws(&mut self, turns: Option<u64>) -> Vec<(Flaw, String)> {
        self.applications.iter_mut().for_each(|app| app.reader.read_what_arrived(note(&mut app.history)));
        // The load may not have heard yet of a commit whose results are already out.
        let ideal = History::ideal(turns.unwrap_or_else(|| self.turns() + 1));
        let check = |Application { variant, history, .. }: &Application| {
            let name = variant.application();
            history.check(&ideal, *variant).into_iter().map(move |(flaw, place)| (flaw, format!("{name} {place}")))
        };
        self.applications.iter().flat_map(check).collect()
    }

    /// Stops the load and the workers, and checks all that they leave. Gives the count of updates.
    pub fn finish(mut self) -> usize {
        let (turns, deadline) = (Some(self.load.take().unwrap().stop()), Instant::now() + SETTLING_TIME);
        while self.flaws(turns).iter().any(|(flaw, _)| *flaw == Flaw::Lost) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(200));
        }
        self.fix(true);
        await_success(self.redrive());
        for Application { variant, .. } in &self.applications {
            let what = format!("each payment has one stamp in {}", variant.application());
            eventually(&what, || self.wrong_stamps(turns.unwrap(), *variant), Vec::is_empty);
        }
        let statuses = self.await_all("it runs", |status| status.summary.state == AppState::Running);
        WORKERS.iter().for_each(|worker| self.rig.process(worker).signal(libc::SIGTERM));
        WORKERS.iter().for_each(|worker| self.rig.await_exit(worker));

        let (log, everywhere) = (self.rig.log.clone(), places(self.rig.topics()));
        assert_eq!(open_transactions(&log, &everywhere, SETTLING_TIME), [], "transactions stay open");
        for status in &statuses {
            log.committed(&status.summary.name, &everywhere).expect("no open transaction holds offsets");
        }
        self.applications.iter_mut().for_each(|app| app.reader.read_to_the_end(&log, note(&mut app.history)));
        let flaws = self.flaws(turns);
        assert!(flaws.is_empty(), "{} rows have flaws, among them {:#?}", flaws.len(), &flaws[..flaws.len().min(10)]);
        self.check_signatures();
        for status in &statuses {
            assert_eq!(check_stores(&self.rig, &WORKERS, status), [""; 0], "stores differ from their changelogs");
        }
        self.applications.iter().map(|application| application.history.updates()).sum()
    }
}
