use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

/// Application names hold only letters, digits, `-` and `_`, so they need no escaping.
type Labels = [(&'static str, String); 1];

#[derive(Clone, Default)]
pub(crate) struct Metrics {
    processed: Family<Labels, Counter>,
    commits: Family<Labels, Counter>,
    aborts: Family<Labels, Counter>,
    restored: Family<Labels, Counter>,
    running: Family<Labels, Gauge>,
}

/// One application's metrics.
pub(crate) struct Meters {
    pub processed: Counter,
    pub commits: Counter,
    pub aborts: Counter,
    pub restored: Counter,
    pub running: Gauge,
}

impl Metrics {
    pub fn registry(&self) -> Registry {
        let mut registry = Registry::with_prefix("rillway_worker");
        registry.register("records_processed", "Input records processed", self.processed.clone());
        registry.register("commits", "Transactions committed", self.commits.clone());
        registry.register("aborts", "Producers discarded with their open work", self.aborts.clone());
        registry.register("records_restored", "Changelog records applied to stores", self.restored.clone());
        registry.register("tasks_running", "Tasks that process records", self.running.clone());
        registry
    }

    pub fn of(&self, application: &str) -> Meters {
        let labels = [("application", application.to_owned())];
        Meters {
            processed: self.processed.get_or_create_owned(&labels),
            commits: self.commits.get_or_create_owned(&labels),
            aborts: self.aborts.get_or_create_owned(&labels),
            restored: self.restored.get_or_create_owned(&labels),
            running: self.running.get_or_create_owned(&labels),
        }
    }

    pub fn forget(&self, application: &str) {
        let labels = [("application", application.to_owned())];
        for family in [&self.processed, &self.commits, &self.aborts, &self.restored] {
            family.remove(&labels);
        }
        self.running.remove(&labels);
    }
}
