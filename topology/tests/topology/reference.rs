//! Results follow from the input alone: any topology gives on many tasks what it gives record by record.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use rillway_engine::Driver;
use rillway_plan::{Catalog, Plan};
use rillway_record::envelope::{self, Versioned};
use rillway_record::{Partition, RawRecord, RecordLine, Route, key_hash};
use rillway_topology::Topology;
use serde::{Deserialize, Serialize};

use crate::random_topology::{RandomTopology, SOURCES, random_topology};
use crate::script::{compacted, key_of, shown, sorted, topology};
use crate::simulator::{Simulator, seeds};

struct Input {
    topic: &'static str,
    key: String,
    value: Option<String>,
    timestamp: i64,
}

impl Input {
    fn raw(&self) -> RawRecord<'_> {
        RawRecord::new(Some(self.key.as_bytes()), self.value.as_deref().map(str::as_bytes), self.timestamp)
    }
}

/// No two timestamps are equal, since any order would then be right. The global table is there from the start.
fn random_input(rng: &mut Rng, is_in_order: bool) -> Vec<Input> {
    let mut times: Vec<i64> = (0..70).map(|turn| 100 + 3 * turn + rng.i64(0..3)).collect();
    if !is_in_order {
        times.chunks_mut(6).for_each(|chunk| rng.shuffle(chunk));
    }
    let codes = (0..3).map(|time| ("codes", time));
    let topics: Vec<_> = codes.chain(times.into_iter().map(|time| (SOURCES[rng.usize(..6) % 4].0, time))).collect();
    let record = |(topic, timestamp): (&'static str, i64)| {
        let (key, value) = (rng.u8(..6), format!(r#"{{"n": {}, "k": "k{}"}}"#, rng.u8(..50), rng.u8(..5)));
        let key = if topic == "documents" { format!("\"k{key}\"") } else { format!("k{key}") };
        let is_deleted = matches!(topic, "rows" | "documents") && rng.u8(..6) == 0;
        Input { topic, key, value: (!is_deleted).then_some(value), timestamp }
    };
    topics.into_iter().map(record).collect()
}

/// How the input lies in its topics.
struct Placement {
    catalog: Catalog,
    /// The topics whose producers do not place keys as Java's does, which a cluster finds out by itself.
    misplaced: BTreeSet<String>,
    /// One for each record.
    partitions: Vec<u32>,
}

impl Placement {
    fn random(input: &[Input], least_partitions: u32, rng: &mut Rng) -> Self {
        let (usual, is_uniform) = (rng.u32(least_partitions..=4), rng.bool());
        let mut count = || if is_uniform { usual } else { rng.u32(least_partitions..=4) };
        let catalog: Catalog = SOURCES.iter().map(|(topic, _)| (topic.to_string(), count())).collect();
        let partitioners: BTreeMap<_, _> = SOURCES[..4].iter().map(|(topic, _)| (*topic, rng.u8(..6))).collect();
        let place = |record: &Input| {
            let hash = match partitioners.get(record.topic) {
                Some(0) => record.key.bytes().map(u32::from).sum(),
                Some(1) => rng.u32(..),
                _ => key_hash(record.key.as_bytes()),
            };
            hash % catalog[record.topic]
        };
        let partitions: Vec<u32> = input.iter().map(place).collect();
        let is_misplaced =
            |(record, at): &(&Input, &u32)| key_hash(record.key.as_bytes()) % catalog[record.topic] != **at;
        let misplaced = input.iter().zip(&partitions).filter(is_misplaced).map(|(record, _)| record.topic.into());
        Self { misplaced: misplaced.collect(), catalog, partitions }
    }

    fn on_one_partition(records: usize) -> Self {
        let catalog = SOURCES.iter().map(|(topic, _)| (topic.to_string(), 1)).collect();
        Self { catalog, misplaced: BTreeSet::new(), partitions: vec![0; records] }
    }

    /// The earliest of all partitions' next records, again and again.
    fn merged<'a>(&self, input: &'a [Input]) -> Vec<&'a Input> {
        let mut queues = BTreeMap::<_, Vec<&Input>>::new();
        for (record, partition) in input.iter().zip(&self.partitions).rev() {
            queues.entry((record.topic, *partition)).or_default().push(record);
        }
        let mut next =
            || queues.values_mut().filter(|it| !it.is_empty()).min_by_key(|it| it[it.len() - 1].timestamp)?.pop();
        std::iter::from_fn(&mut next).collect()
    }
}

/// For each output, a stream's records or a table's final rows.
fn results(made: &RandomTopology, read: impl Fn(&str) -> Vec<RecordLine>) -> Vec<Vec<String>> {
    let record = |line: &RecordLine| format!("{}={:?}@{}", key_of(line), line.record.value, line.record.timestamp);
    let outputs = made.outputs.iter().map(|output| (output.is_compacted, read(&format!("out-{}", output.name))));
    let shown = |(is_compacted, lines): (bool, Vec<RecordLine>)| {
        if is_compacted { shown(&compacted(lines)) } else { sorted(lines.iter().map(record).collect()) }
    };
    outputs.map(shown).collect()
}

/// As `run --records`, and then the end of the input.
fn record_by_record(made: &RandomTopology, topology: &Topology, input: &[&Input]) -> Result<Vec<Vec<String>>, String> {
    let mut driver = Driver::new(&topology.plan_lockstep(&[], false).unwrap()).unwrap();
    let piped = input.iter().try_for_each(|record| driver.pipe(record.topic, record.raw()));
    piped.and_then(|()| driver.close()).map_err(|error| error.to_string())?;
    let lines = driver.take_output();
    Ok(results(made, |topic| lines.iter().filter(|line| *line.topic == *topic).cloned().collect()))
}

fn plan_of(made: &RandomTopology, placement: &Placement) -> Plan {
    topology(&made.file).with_misplaced_keys(placement.misplaced.clone()).plan(&placement.catalog).unwrap()
}

fn on_many_tasks(
    made: &RandomTopology,
    plan: Plan,
    input: &[&Input],
    placement: &Placement,
    mut rng: Rng,
) -> Result<Vec<Vec<String>>, String> {
    let (was_idle, ends_later) = (rng.bool(), rng.bool() && !made.has_timers);
    let mut simulator = Simulator::of(plan, true, rng);
    if was_idle {
        // Every task has then said that it is at its end.
        simulator.run();
    }
    for (record, partition) in input.iter().zip(&placement.partitions) {
        simulator.append(record.topic, Route::To(Partition(*partition)), record.raw());
    }
    simulator.closed = !ends_later;
    simulator.try_run().map_err(|error| error.to_string())?;
    assert!(simulator.close().all_ended(), "it has not ended:\n{}", made.file);
    Ok(results(made, |topic| simulator.read(topic)))
}

/// The seeds below 5,000 that show the last case of "What can depend on timing" in `docs/time.md`.
/// They must still differ, so that this list is kept up with the generator and the runtime.
const KNOWN_TO_DIFFER: [u64; 1] = [2039];

/// Topologies from this seed on have the analytic steps too.
const FIRST_WITH_ANALYTICS: u64 = 1_000_000;

/// From this seed on, the run on several tasks takes each field through a Python function.
const FIRST_WITH_FUNCTIONS: u64 = 2_000_000;

fn with_calls(file: &str) -> String {
    let fields = ["value.n", "value.k", "left.n", "right.k", "acc.n"];
    let file = fields.into_iter().fold(file.to_owned(), |file, field| file.replace(field, &format!("same({field})")));
    file + "functions: {same: {python: functions.py}}\n"
}

#[derive(Default, Debug)]
struct Coverage {
    outputs_against_reference: u64,
    outputs_against_another_run: u64,
    /// They settle a tie otherwise than the reference, but as a run on single partitions does.
    outputs_with_another_fixed_order: u64,
    /// A timer's records came too late for a later window, which has no `grace`.
    topologies_refused_by_reference: u64,
    steps: BTreeSet<&'static str>,
}

/// Describes the first difference.
fn check(seed: u64, coverage: &mut Coverage) -> Result<(), String> {
    let rng = &mut Rng::with_seed(seed);
    let made =
        random_topology(rng, seed >= FIRST_WITH_ANALYTICS && (seed < FIRST_WITH_FUNCTIONS || seed.is_multiple_of(2)));
    let (input, races) = (random_input(rng, made.has_timers), made.outputs.iter().any(|output| output.shows_races));
    let placement = Placement::random(&input, if races { 2 } else { 1 }, rng);
    let describe = |what: String| {
        format!("seed {seed}: {what}\n{:?}, {:?}\n{}", placement.catalog, placement.misplaced, made.file)
    };
    let reference = match record_by_record(&made, &topology(&made.file), &placement.merged(&input)) {
        Err(error) if made.has_timers && error.contains("`grace`") => {
            coverage.topologies_refused_by_reference += 1;
            return Ok(());
        }
        outcome => outcome.map_err(describe)?,
    };
    coverage.steps.extend(&made.steps);
    let made = RandomTopology {
        file: if seed >= FIRST_WITH_FUNCTIONS { with_calls(&made.file) } else { made.file.clone() },
        ..made.clone()
    };
    let mut run = || {
        on_many_tasks(&made, plan_of(&made, &placement), &Vec::from_iter(&input), &placement, rng.fork())
            .map_err(describe)
    };
    let (found, again) = (run()?, if races { run()? } else { Vec::new() });
    for (index, (found, output)) in found.iter().zip(&made.outputs).enumerate() {
        let (expected, count) = match output.shows_races {
            true => (&again[index], &mut coverage.outputs_against_another_run),
            false => (&reference[index], &mut coverage.outputs_against_reference),
        };
        *count += 1;
        let only = |one: &[String], other: &[String]| {
            Vec::from_iter(one.iter().filter(|it| !other.contains(it)).take(4).cloned())
        };
        if found != expected && output.has_ties && !output.shows_races {
            let single = Placement::on_one_partition(input.len());
            if on_many_tasks(&made, plan_of(&made, &single), &placement.merged(&input), &single, rng.fork())
                .map_err(describe)?[index]
                == *found
            {
                coverage.outputs_with_another_fixed_order += 1;
                continue;
            }
        }
        if found != expected {
            let (name, lacks, has) = (&output.name, only(expected, found), only(found, expected));
            return Err(describe(format!("{name} (races: {}) lacks {lacks:?}, and has {has:?}", output.shows_races)));
        }
    }
    Ok(())
}

/// `RILLWAY_TEST_FIRST_SEED` repeats a failure.
#[test]
fn random_topologies_give_what_they_give_record_by_record() {
    check_seeds(0, 10 * seeds());
}

#[test]
fn so_do_those_with_analytic_steps() {
    check_seeds(FIRST_WITH_ANALYTICS, 4 * seeds());
}

#[test]
fn so_do_those_that_wait_for_functions() {
    check_seeds(FIRST_WITH_FUNCTIONS, 2 * seeds());
}

fn check_seeds(first: u64, cases: u64) {
    let first = std::env::var("RILLWAY_TEST_FIRST_SEED").map_or(first, |seed| seed.parse().unwrap());
    let mut coverage = Coverage::default();
    let failure = |seed| match (check(seed, &mut coverage), KNOWN_TO_DIFFER.contains(&seed)) {
        (Ok(()), true) => Some(format!("seed {seed} no longer differs")),
        (Err(_), true) => None,
        (outcome, false) => outcome.err(),
    };
    let failures: Vec<_> = (first..first + cases).filter_map(failure).collect();
    println!("{coverage:?}");
    let shortest = sorted(failures.iter().map(|failure| (failure.len(), failure.as_str())).collect());
    let shown = shortest.iter().take(5).map(|(_, failure)| *failure).collect::<Vec<_>>().join("\n");
    assert!(failures.is_empty(), "{} of {cases} topologies differ:\n{shown}", failures.len());
    let is_broad = coverage.outputs_against_reference > 3 * cases && coverage.steps.len() >= 30;
    assert!(coverage.outputs_with_another_fixed_order <= 1 + cases / 100, "{coverage:?}");
    assert!(cases < 100 || is_broad, "{coverage:?}");
}

#[derive(Serialize, Deserialize)]
struct Stored(Plan);

impl Versioned for Stored {
    const NAME: &'static str = "a plan";
}

#[test]
fn a_plan_that_is_written_and_read_back_runs_to_the_same_output() {
    let mut with_output = 0;
    for seed in 0..5 * seeds() {
        let rng = &mut Rng::with_seed(seed);
        let made = random_topology(rng, seed % 2 == 1);
        let input = random_input(rng, made.has_timers);
        let placement = Placement::random(&input, 1, rng);
        let plan = plan_of(&made, &placement);
        let Stored(read) = envelope::open(&envelope::seal(&Stored(plan.clone())).unwrap()).unwrap();
        assert!(read == plan && read.layout() == plan.layout(), "seed {seed}");
        let run = |plan| on_many_tasks(&made, plan, &Vec::from_iter(&input), &placement, Rng::with_seed(seed));
        let found = run(read);
        assert_eq!(found, run(plan), "seed {seed}:\n{}", made.file);
        with_output += u64::from(found.is_ok_and(|outputs| outputs.iter().any(|lines| !lines.is_empty())));
    }
    assert!(with_output > 4 * seeds(), "{with_output}");
}
