//! Local state: kept when it is sound, rebuilt when it is not, and held within its budget.

use std::fs;
use std::path::{Path, PathBuf};

use rillway_log::TopicSettings;
use rillway_proto::admin::{AppState, AppStatus, RowsQuery, TaskState};
use rillway_record::{Offset, Partition, RawRecord};
use rillway_state::{Changes, Checkpoint, Fingerprint};

use super::counter::{Counter, keys};
use super::{LONG_LEASE, await_trouble, rig};
use crate::chaos::rig::Rig;
use crate::chaos::stores::{check_stores, database_folder, open_database};
use crate::harness::eventually;

fn restored(status: &AppStatus) -> u64 {
    status.tasks.iter().map(|task| task.figures.restored).sum()
}

#[test]
fn a_crash_costs_a_replay_of_the_tail_and_never_the_state() {
    let mut rig = rig(LONG_LEASE, &["w1"]);
    let mut counter = Counter::submit(&rig, "$count", 1, 0);
    counter.send(["a"; 5]);
    counter.round(&rig, 1000);
    rig.stop("w1");
    rig.revive();

    // The two records that follow are committed in the second case, and not in the first.
    for (point, count) in [("commit-changelogs-sent", 7), ("commit-returned", 9)] {
        rig.await_settled("$count", &["w1"]);
        rig.arm(point);
        counter.send(["a"; 2]);
        let _held = rig.await_point(point).unwrap();
        rig.kill("w1");
        rig.revive();
        counter.await_exact(&rig);
        let status = rig.await_settled("$count", &["w1"]);
        assert!(restored(&status) < 10, "it read {} changelog records again", restored(&status));
        let query = RowsQuery { key: Some("a".into()), ..RowsQuery::default() };
        rig.await_answer(
            "the store has the count",
            async |client| client.query(&status.summary.name, "counts", &query).await,
            |rows| rows.rows[0].get().contains(&format!("\"count\":{count},")),
        );
    }
}

/// The largest one whose name holds `text`.
fn file(folder: &Path, text: &str) -> PathBuf {
    let files = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let named = files.filter(|file| file.file_name().to_string_lossy().contains(text));
    named.max_by_key(|file| file.metadata().unwrap().len()).unwrap().path()
}

fn garble(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    let length = bytes.len();
    bytes[length / 4..length / 2].iter_mut().for_each(|byte| *byte ^= 0x55);
    fs::write(path, bytes).unwrap();
}

/// Restarts a worker after each damage. A store that went unrepaired would count wrongly.
fn survives<D>(damages: &[D], inflict: impl Fn(&Rig, &AppStatus, &D)) {
    let mut rig = rig(LONG_LEASE, &["w1"]);
    let mut counter = Counter::submit(&rig, "$count", 1, 0);
    for damage in damages.iter().map(Some).chain([None]) {
        counter.send_bulky(keys(200), 100);
        counter.await_exact(&rig);
        let status = rig.await_settled("$count", &["w1"]);
        rig.stop("w1");
        assert_eq!(check_stores(&rig, &["w1"], &status), [""; 0]);
        if let Some(damage) = damage {
            inflict(&rig, &status, damage);
            rig.revive();
        }
    }
}

#[test]
fn damaged_files_are_rebuilt_from_the_changelog() {
    let [remove, garble]: [fn(&Path); 2] = [|path| fs::remove_file(path).unwrap(), garble];
    let damages = [(".sst", garble), (".sst", remove), ("MANIFEST", remove), ("MANIFEST", garble), ("CURRENT", remove)];
    survives(&damages, |rig, status, (name, damage)| damage(&file(&database_folder(rig, "w1", status), name)));
}

#[test]
fn a_store_that_is_stale_or_ahead_of_its_changelog_is_rebuilt() {
    let stale = |checkpoint: &mut Checkpoint| checkpoint.fresh_at -= 24 * 3_600_000;
    let ahead = |checkpoint: &mut Checkpoint| checkpoint.offsets[0].0 += 1000;
    let overwritten = |checkpoint: &mut Checkpoint| {
        let offset = checkpoint.fingerprints[0].unwrap().offset;
        checkpoint.fingerprints[0] = Some(Fingerprint::of(offset, RawRecord::new(Some(b"another"), None, 0)));
    };
    let flaws: [fn(&mut Checkpoint); 3] = [stale, ahead, overwritten];
    survives(&flaws, |rig, status, flaw| {
        let database = open_database(rig, "w1", status);
        let backend = database.backend("counts", Partition(0));
        let (mut checkpoint, mut deletions) = (backend.checkpoint().unwrap().unwrap(), Changes::default());
        flaw(&mut checkpoint);
        for (key, _) in backend.scan(&[], &[u8::MAX], usize::MAX).unwrap() {
            deletions.push(Offset(0), RawRecord::new(Some(&key), None, 0));
        }
        backend.write(&deletions, &checkpoint).and_then(|()| database.flush()).unwrap();
    });
}

fn limit_file_size(rig: &mut Rig, worker: &str, bytes: u64) {
    let (process, limit) = (rig.process(worker).id(), libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY });
    // SAFETY: the call only reads `limit`.
    assert_eq!(unsafe { libc::prlimit(process as i32, libc::RLIMIT_FSIZE, &limit, std::ptr::null_mut()) }, 0);
}

#[test]
fn a_full_disk_is_explained_and_its_tasks_resume_or_go_elsewhere() {
    // SAFETY: no handler is involved. Workers inherit this, so that their writes fail as on a full disk.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let mut rig = rig("1500ms", &[]);
    rig.add_worker("w1", "--threads 1 --memory 32MiB");
    let mut counter = Counter::submit(&rig, "$count", 1, 0);
    let fill = |rig: &mut Rig, counter: &mut Counter| {
        counter.round(rig, 100);
        limit_file_size(rig, "w1", 0);
        let write_more = || {
            counter.send_bulky(keys(100), 4000);
            rig.await_status("$count", "it answers", |_| true).summary.trouble.unwrap_or_default()
        };
        eventually("the disk is missed", write_more, |trouble| trouble.contains("File too large"));
        await_trouble(rig, "$count", AppState::Troubled, "the local store failed");
    };

    fill(&mut rig, &mut counter);
    limit_file_size(&mut rig, "w1", libc::RLIM_INFINITY);
    counter.round(&rig, 100);
    rig.await_settled("$count", &["w1"]);

    fill(&mut rig, &mut counter);
    rig.add_worker("w2", "--threads 1");
    counter.round(&rig, 100);
    rig.await_settled("$count", &["w2"]);
    rig.assert_none_crashed();
}

#[test]
fn a_long_restore_shows_its_progress_while_other_tasks_run_on() {
    const KEYS: usize = 60_000;
    let mut rig = rig(LONG_LEASE, &[]);
    // With so little memory, a restore takes several steps.
    ["w1", "w2"].iter().for_each(|name| rig.add_worker(name, "--threads 1 --memory 32MiB"));
    let mut counter = Counter::submit(&rig, "$count", 2, 0);
    rig.await_settled("$count", &["w1", "w2"]);
    counter.send_bulky(keys(KEYS), 200);
    counter.await_exact(&rig);

    rig.arm("restore-midway");
    rig.kill("w1");
    rig.wipe("w1");
    let held = rig.await_point("restore-midway").unwrap();
    rig.await_status("$count", "the restore shows its progress", |status| {
        let mut restoring = status.tasks.iter().filter(|task| task.state == TaskState::Restoring);
        restoring.any(|task| task.figures.restored > 0 && task.figures.restore_lag > 0)
    });
    counter.send(keys(100));
    let outstanding = eventually("the other task works", || counter.outstanding(&rig), |left| *left < 100);
    assert!(outstanding > 0);

    drop(held);
    counter.await_exact(&rig);
    let status = rig.await_settled("$count", &["w2"]);
    assert!(restored(&status) > KEYS as u64 / 3);
    rig.stop("w2");
    assert_eq!(check_stores(&rig, &["w2"], &status), [""; 0]);
}

/// In MiB, without the pages of the program itself.
fn memory_of(process: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() >> 10
}

#[test]
fn two_hundred_stores_with_several_times_the_budget_keep_to_it() {
    const BUDGET: u64 = 64;
    /// The Kafka clients' least buffers and the allocators' spare pages, which no budget shrinks.
    const OVERHEAD: u64 = 48;
    let mut rig = rig(LONG_LEASE, &[]);
    rig.add_worker("w1", &format!("--threads 2 --memory {BUDGET}MiB"));
    rig.create("$many-in", 10, TopicSettings::default());
    let keep = |number| format!("  p{number}: {{from: values, steps: [{{to_table: {{store: s{number}}}}}]}}\n");
    let keeping: String = (1..20).map(keep).collect();
    rig.submit(&format!(
        "
application: $many
guarantee: exactly_once
sources:
  values: {{stream: $many-in}}
pipelines:
  counting: {{from: values, steps: [group_by_key, {{count: {{store: counts}}}}], to: $many-out}}
{keeping}"
    ));
    let mut counter = Counter::feeding(&rig, "$many");
    let status = rig.await_settled("$many", &["w1"]);
    assert_eq!(status.layout.stores.len() * status.tasks.len(), 200);

    let process = rig.process("w1").id();
    let (idle, mut peak) = (memory_of(process), 0);
    // 19 stores each keep 12 MB.
    counter.send_bulky(keys(6000), 2000);
    let look = || {
        peak = peak.max(memory_of(process));
        counter.outstanding(&rig)
    };
    eventually("every record is counted", look, |outstanding| *outstanding == 0);
    assert!(peak - idle <= BUDGET + OVERHEAD, "the worker grew from {idle} to {peak} MiB");
}
