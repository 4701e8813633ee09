//! A worker's `/metrics`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use rillway_proto::process_metrics;

/// The label of an application's series. Its name holds only letters, digits, `-` and `_`, so it needs no escaping.
type Labels = [(&'static str, String); 1];
/// The labels of a count of drops: the application and the reason, which is a word in the code and never data.
type DropLabels = [(&'static str, String); 2];
type Seconds = Counter<f64, AtomicU64>;

const COMMIT_BUCKETS: [f64; 12] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0];
/// These series start at 0, so that `increase` sees their first drop.
const COMMON_DROPS: [&str; 2] = ["late", "join_miss"];

pub(crate) struct Metrics {
    pub threads: Gauge,
    pub memory_budget: Gauge,
    processed: Family<Labels, Counter>,
    written: Family<Labels, Counter>,
    skipped: Family<Labels, Counter>,
    dead_lettered: Family<Labels, Counter>,
    commits: Family<Labels, Counter>,
    aborts: Family<Labels, Counter>,
    restored: Family<Labels, Counter>,
    busy: Family<Labels, Seconds>,
    running: Family<Labels, Gauge>,
    commit_duration: Family<Labels, Histogram, fn() -> Histogram>,
    drops: Arc<Drops>,
}

#[derive(Default)]
struct Drops {
    family: Family<DropLabels, Counter>,
    /// By application, the series that exist. The family cannot list them, and they must be removed with it.
    known: Mutex<BTreeMap<String, BTreeSet<DropLabels>>>,
}

/// One application's metrics.
pub(crate) struct AppMetrics {
    pub processed: Counter,
    pub written: Counter,
    pub skipped: Counter,
    pub dead_lettered: Counter,
    pub commits: Counter,
    pub aborts: Counter,
    pub restored: Counter,
    pub busy: Seconds,
    pub running: Gauge,
    pub commit_duration: Histogram,
    application: String,
    drops: Arc<Drops>,
}

impl Default for Metrics {
    fn default() -> Self {
        let (threads, memory_budget, busy, running, drops) = Default::default();
        let [processed, written, skipped, dead_lettered, commits, aborts, restored] = Default::default();
        let commit_duration =
            Family::<_, _, fn() -> Histogram>::new_with_constructor(|| Histogram::new(COMMIT_BUCKETS));
        Self {
            threads,
            memory_budget,
            processed,
            written,
            skipped,
            dead_lettered,
            commits,
            aborts,
            restored,
            busy,
            running,
            commit_duration,
            drops,
        }
    }
}

impl Metrics {
    pub fn registry(&self) -> Registry {
        let mut all = process_metrics::registry();
        let registry = all.sub_registry_with_prefix("rillway_worker");
        registry.register("threads", "Threads that run tasks", self.threads.clone());
        registry.register("memory_budget_bytes", "Its --memory", self.memory_budget.clone());
        registry.register("records_processed", "Records read, from repartition topics too", self.processed.clone());
        registry.register("records_written", "Records that sinks wrote", self.written.clone());
        registry.register("records_dropped", "Records that an operator's rules left out", self.drops.family.clone());
        registry.register("records_skipped", "Failed records that were skipped", self.skipped.clone());
        registry.register(
            "records_dead_lettered",
            "Failed records that were dead-lettered",
            self.dead_lettered.clone(),
        );
        registry.register("records_restored", "Changelog records applied to stores", self.restored.clone());
        registry.register("busy_seconds", "Time that threads spent processing", self.busy.clone());
        registry.register("commits", "Transactions committed", self.commits.clone());
        registry.register(
            "commit_duration_seconds",
            "From ordering a commit to its success",
            self.commit_duration.clone(),
        );
        registry.register("aborts", "Producers discarded with their open work", self.aborts.clone());
        registry.register("running_tasks", "Tasks that process records", self.running.clone());
        all
    }

    pub fn of(&self, application: &str) -> AppMetrics {
        let labels = [("application", application.to_owned())];
        let meters = AppMetrics {
            processed: self.processed.get_or_create_owned(&labels),
            written: self.written.get_or_create_owned(&labels),
            skipped: self.skipped.get_or_create_owned(&labels),
            dead_lettered: self.dead_lettered.get_or_create_owned(&labels),
            commits: self.commits.get_or_create_owned(&labels),
            aborts: self.aborts.get_or_create_owned(&labels),
            restored: self.restored.get_or_create_owned(&labels),
            busy: self.busy.get_or_create_owned(&labels),
            running: self.running.get_or_create_owned(&labels),
            commit_duration: self.commit_duration.get_or_create_owned(&labels),
            application: application.to_owned(),
            drops: self.drops.clone(),
        };
        self.drops.known.lock().entry(application.to_owned()).or_default();
        COMMON_DROPS.iter().for_each(|reason| meters.count_drops(reason, 0));
        meters
    }

    pub fn forget(&self, application: &str) {
        let labels = [("application", application.to_owned())];
        let counters = [
            &self.processed,
            &self.written,
            &self.skipped,
            &self.dead_lettered,
            &self.commits,
            &self.aborts,
            &self.restored,
        ];
        counters.iter().for_each(|family| _ = family.remove(&labels));
        self.busy.remove(&labels);
        self.running.remove(&labels);
        self.commit_duration.remove(&labels);
        let mut known = self.drops.known.lock();
        known.remove(application).into_iter().flatten().for_each(|series| _ = self.drops.family.remove(&series));
    }
}

impl AppMetrics {
    pub fn count_drops(&self, reason: &str, count: u64) {
        let labels = [("application", self.application.clone()), ("reason", reason.to_owned())];
        let mut known = self.drops.known.lock();
        // A task may still commit after its application is forgotten, and must not bring a series back.
        let Some(series) = known.get_mut(&self.application) else { return };
        self.drops.family.get_or_create(&labels).inc_by(count);
        series.insert(labels);
    }
}

#[cfg(test)]
mod tests {
    use prometheus_client::encoding::text::encode;

    use super::Metrics;

    #[test]
    fn a_drop_that_is_counted_late_brings_no_series_back() {
        let metrics = Metrics::default();
        let (gone, kept) = (metrics.of("gone-app"), metrics.of("kept-app"));
        gone.count_drops("null_key", 1);
        metrics.forget("gone-app");
        gone.count_drops("late", 1);
        kept.count_drops("null_key", 2);
        let mut text = String::new();
        encode(&mut text, &metrics.registry()).unwrap();
        assert!(!text.contains("gone-app"), "{text}");
        assert!(text.contains(r#"{application="kept-app",reason="null_key"} 2"#), "{text}");
    }
}
