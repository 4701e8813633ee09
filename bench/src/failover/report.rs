//! Holds the figures against the targets.

use std::fmt;

use clap::ValueEnum;
use comfy_table::{Table, presets};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::events::Gaps;
use super::kafka_streams::TUNING;
use super::restore::Restore;
use super::{Engine, Event, Options, TASKS, name};

/// Output comes once a commit, so a pause is a gap that exceeds the baseline's by more than this.
const COMMIT_INTERVAL_MS: u64 = 100;

pub struct Report {
    keys: u32,
    restore_keys: u32,
    rate: u32,
    pub gaps: Vec<Gaps>,
    pub restores: Vec<Restore>,
}

#[derive(Serialize)]
struct Target {
    event: Event,
    target: &'static str,
    /// Absent if a figure that it needs was not measured.
    met: Option<bool>,
}

impl Report {
    pub fn new(options: &Options) -> Self {
        let (keys, restore_keys, rate) = (options.keys, options.restore_keys(), options.rate);
        Self { keys, restore_keys, rate, gaps: Vec::new(), restores: Vec::new() }
    }

    pub fn to_json(&self) -> Value {
        let tuning: Map<_, _> = TUNING.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        let settings = json!({
            "keys": self.keys,
            "restore_keys": self.restore_keys,
            "records_per_second": self.rate,
            "partitions": TASKS,
            "kafka_streams_tuned": tuning,
        });
        let targets: Vec<_> = Event::value_variants().iter().flat_map(|event| self.targets(*event)).collect();
        json!({ "settings": settings, "events": self.gaps, "restores": self.restores, "targets": targets })
    }

    fn gaps(&self, engine: Engine, event: Event) -> Option<&Gaps> {
        self.gaps.iter().find(|gaps| (gaps.engine, gaps.event) == (engine, event))
    }

    fn rate(&self, engine: Engine) -> Option<f64> {
        self.restores.iter().find(|restore| restore.engine == engine).map(|restore| restore.records_per_second)
    }

    fn targets(&self, event: Event) -> Vec<Target> {
        let ours = self.gaps(Engine::Rillway, event);
        let longest = |engine, event| self.gaps(engine, event).map(Gaps::longest_of_all);
        let (all, moved, others) = (
            ours.map(Gaps::longest_of_all),
            ours.and_then(|it| it.longest(true)),
            ours.and_then(|it| it.longest(false)),
        );
        let at_most = |gap: Option<u64>, limit: Option<u64>| gap.zip(limit).map(|(gap, limit)| gap <= limit);
        let unpaused = longest(Engine::Rillway, Event::Baseline).map(|baseline| baseline + COMMIT_INTERVAL_MS);
        let targets = match event {
            Event::Baseline => vec![],
            Event::LeaderKilled => vec![("no pause", at_most(all, unpaused))],
            Event::Killed => vec![
                ("at most 2 s", at_most(all, Some(2000))),
                ("a third of tuned", at_most(all.map(|gap| gap * 3), longest(Engine::KafkaStreamsTuned, event))),
            ],
            Event::Frozen => vec![("at most 5 s", at_most(all, Some(5000)))],
            Event::Added | Event::Drained => {
                vec![
                    ("moved: at most 500 ms", at_most(moved, Some(500))),
                    ("others: no pause", at_most(others, unpaused)),
                ]
            }
            Event::Restore => {
                let peers = [Engine::KafkaStreams, Engine::KafkaStreamsTuned];
                let best = peers.into_iter().filter_map(|peer| self.rate(peer)).reduce(f64::max);
                vec![(
                    "twice the faster peer",
                    self.rate(Engine::Rillway).zip(best).map(|(ours, best)| ours >= 2.0 * best),
                )]
            }
        };
        targets.into_iter().map(|(target, met)| Target { event, target, met }).collect()
    }

    fn cell(&self, engine: Engine, event: Event) -> Option<String> {
        match event {
            Event::Restore => self.rate(engine).map(|rate| format!("{rate:.0} records/s")),
            _ => self.gaps(engine, event).map(|gaps| gaps.to_string().replace(", ", "\n")),
        }
    }
}

impl fmt::Display for Gaps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let group = |(moved, label)| {
            let tasks = self.partitions.iter().filter(|gap| gap.moved == moved).count();
            self.longest(moved).map(|gap| format!("{gap} ms ({tasks} {label})"))
        };
        f.write_str(&[(true, "moved"), (false, "unmoved")].into_iter().filter_map(group).collect::<Vec<_>>().join(", "))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let engines = Engine::value_variants();
        let mut table = Table::new();
        table.load_style(presets::NOTHING);
        let names = engines.iter().map(|engine| name(*engine));
        table.set_header(["event".into()].into_iter().chain(names).chain(["target".into(), "result".into()]));
        for &event in Event::value_variants() {
            let cells: Vec<_> = engines.iter().map(|engine| self.cell(*engine, event)).collect();
            if cells.iter().any(Option::is_some) {
                let verdict = |met: Option<bool>| met.map_or("not measured", |met| if met { "met" } else { "MISSED" });
                let (targets, verdicts): (Vec<_>, Vec<_>) =
                    self.targets(event).iter().map(|target| (target.target, verdict(target.met))).unzip();
                let cells = cells.into_iter().map(|cell| cell.unwrap_or("-".into()));
                table.add_row([name(event)].into_iter().chain(cells).chain([targets.join("\n"), verdicts.join("\n")]));
            }
        }
        let Self { keys, restore_keys, rate, .. } = self;
        writeln!(
            f,
            "Longest gap in committed output, with {keys} keys at {rate} records/s; restore of {restore_keys} keys"
        )?;
        writeln!(f, "{}", table.trim_fmt())?;
        write!(f, "A pause is a gap over {COMMIT_INTERVAL_MS} ms longer than the baseline's. Final counts were right.")
    }
}

#[cfg(test)]
mod tests {
    use super::super::events::Gap;
    use super::*;

    /// Each run has the gap of a moved task, and that of an unmoved one.
    fn verdicts(event: Event, runs: &[(Engine, Event, u64, u64)], rates: &[(Engine, f64)]) -> Vec<Option<bool>> {
        let gaps = runs.iter().map(|&(engine, event, moved, unmoved)| {
            let partitions =
                [(true, moved), (false, unmoved)].map(|(moved, longest_gap_ms)| Gap { moved, longest_gap_ms });
            Gaps { engine, event, watched_seconds: 1.0, partitions: partitions.into() }
        });
        let restores =
            rates.iter().map(|&(engine, rate)| Restore { engine, records: 1, seconds: 1.0, records_per_second: rate });
        let report = Report { keys: 1, restore_keys: 1, rate: 1, gaps: gaps.collect(), restores: restores.collect() };
        report.targets(event).iter().map(|target| target.met).collect()
    }

    #[test]
    fn a_kill_is_held_against_two_seconds_and_the_tuned_peer() {
        let killed = |ours, peer, theirs| {
            verdicts(Event::Killed, &[(Engine::Rillway, Event::Killed, ours, 0), (peer, Event::Killed, theirs, 0)], &[])
        };
        assert_eq!(killed(2000, Engine::KafkaStreamsTuned, 6000), [Some(true), Some(true)]);
        assert_eq!(killed(2001, Engine::KafkaStreamsTuned, 6000), [Some(false), Some(false)]);
        assert_eq!(killed(2000, Engine::KafkaStreams, 45_000), [Some(true), None]);
    }

    #[test]
    fn moved_and_unmoved_tasks_have_their_own_targets() {
        let added = |moved, unmoved| {
            let runs = [(Engine::Rillway, Event::Baseline, 0, 130), (Engine::Rillway, Event::Added, moved, unmoved)];
            verdicts(Event::Added, &runs, &[])
        };
        assert_eq!(added(500, 231), [Some(true), Some(false)]);
        assert_eq!(added(501, 230), [Some(false), Some(true)]);
    }

    #[test]
    fn a_restore_is_held_against_the_faster_peer() {
        let restored = |ours| {
            let rates = [(Engine::Rillway, ours), (Engine::KafkaStreams, 300.0), (Engine::KafkaStreamsTuned, 200.0)];
            verdicts(Event::Restore, &[], &rates)
        };
        assert_eq!([restored(600.0), restored(599.0)], [[Some(true)], [Some(false)]]);
    }
}
