use std::sync::Arc;
use std::time::Duration;

use rillway_plan::{Mistake, Settings, WITHDRAWN_RULE};
use rillway_record::{check_topic, did_you_mean};
use rillway_topology::TopologyError;
use rillway_topology::builder::Builder;
use rillway_worker::CompiledTopology;

use super::draft::millis;
use super::listener::{Listener, Relay};
use super::topology::Topology;

const MAX_VERSION_CHARS: usize = 100;

/// An application's name, version and settings. The defaults are those of a YAML file.
///
/// ```
/// # use {rillway::*, std::time::Duration};
/// # let builder = StreamsBuilder::new();
/// builder.stream::<String, i64>("in").to("out");
/// let config = Config::new("copy", "1.0.0")
///     .guarantee(Guarantee::AtLeastOnce)
///     .commit_interval(Duration::from_millis(50))
///     .on_error(OnError::DeadLetter("copy-errors".into()));
/// assert_eq!(builder.build(&config)?.version(), Some("1.0.0"));
/// # Fallible::Ok(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Config {
    settings: Settings,
    version: String,
    listener: Option<Arc<dyn Listener>>,
}

/// How often a record's effects may appear after a failure.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Guarantee {
    /// Output leaves before its commit, and so may repeat. Stores stay exact.
    AtLeastOnce,
    /// Output, state and offsets are committed in one transaction.
    #[default]
    ExactlyOnce,
}

/// What becomes of a record that is not of its declared types, or whose closure fails or panics.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnError {
    /// Its task stops at the record.
    #[default]
    Fail,
    /// It is counted and left out.
    Skip,
    /// It goes to this topic, with headers that say why.
    DeadLetter(String),
}

impl Config {
    /// `application` starts the names of internal topics, and is the consumer group.
    ///
    /// Closures cannot be compared, so `version` stands for the code: a worker gets a task only if
    /// it holds the version that was submitted. Change it whenever the topology changes.
    pub fn new(application: impl Into<String>, version: impl Into<String>) -> Self {
        Self { settings: Settings::new(application), version: version.into(), listener: None }
    }

    /// Exactly once, by default.
    pub fn guarantee(mut self, guarantee: Guarantee) -> Self {
        self.settings.guarantee = match guarantee {
            Guarantee::AtLeastOnce => rillway_plan::Guarantee::AtLeastOnce,
            Guarantee::ExactlyOnce => rillway_plan::Guarantee::ExactlyOnce,
        };
        self
    }

    /// 100 ms by default, and at most 5 minutes.
    pub fn commit_interval(mut self, interval: Duration) -> Self {
        self.settings.commit_interval = interval;
        self
    }

    /// The bytes, on each worker, of the cache that collapses a table's updates between commits.
    /// 64 MiB by default; 0 sends every update downstream.
    pub fn cache(mut self, bytes: u64) -> Self {
        self.settings.cache = bytes;
        self
    }

    /// How many other workers keep a copy of each task's state: none by default, and at most 16.
    pub fn standbys(mut self, count: u32) -> Self {
        self.settings.standbys = count;
        self
    }

    /// By default, a bad record stops its task.
    pub fn on_error(mut self, on_error: OnError) -> Self {
        self.settings.on_error = match on_error {
            OnError::Fail => rillway_plan::OnError::Fail,
            OnError::Skip => rillway_plan::OnError::Skip,
            OnError::DeadLetter(topic) => rillway_plan::OnError::DeadLetter(topic),
        };
        self
    }

    /// The longest that an input at its end holds back the results and state of others. An hour by default.
    pub fn idle_after(mut self, wait: Duration) -> Self {
        self.settings.idle_after = wait;
        self
    }

    /// Names internal topics `PREFIX.APPLICATION.…`.
    pub fn internal_topic_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.settings.internal_topics.prefix = Some(prefix.into());
        self
    }

    /// The partition count of each repartition that has none of its own, and no other input's to
    /// match. By default it is that of the records before it.
    pub fn internal_topic_partitions(mut self, count: u32) -> Self {
        self.settings.internal_topics.partitions = Some(count);
        self
    }

    /// The replicas of each internal topic. By default the brokers decide.
    pub fn internal_topic_replication(mut self, replicas: u32) -> Self {
        self.settings.internal_topics.options.replication = Some(replicas);
        self
    }

    /// Adds a setting, by Kafka's name, for all internal topics. `build` refuses one that would lose records.
    pub fn internal_topic_config(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.internal_topics.options.config.insert(name.into(), value.into());
        self
    }

    /// Turns on only these rules of the optimizer. All are on by default, and none changes a final result.
    pub fn optimize(mut self, rules: &[&str]) -> Self {
        self.settings.optimize =
            rules.iter().filter(|rule| **rule != WITHDRAWN_RULE).map(ToString::to_string).collect();
        self
    }

    /// Closes the windows that are still open once all inputs have been at their ends for this long.
    /// Event time never passes the present less `wait`. By default, only records close windows.
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// let (second, minute) = (Duration::from_secs(1), Duration::from_secs(60));
    /// let rows = builder.table::<char, i64>("in", "rows");
    /// rows.suppress(Suppress::until_elapsed("held", minute)).to("out");
    /// let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1").close_after_silence(second))?)?;
    /// driver.pipe("in", 'a', 7, 0)?;
    /// assert_eq!(driver.read::<char, i64>("out")?, []);
    /// driver.advance_wall_clock(second)?;
    /// assert_eq!(driver.read("out")?, [('a', 7)]);
    /// # Fallible::Ok(())
    /// ```
    pub fn close_after_silence(mut self, wait: Duration) -> Self {
        self.settings.close_after_silence = Some(wait);
        self
    }

    /// How far ahead of the wall clock a timestamp may be: an hour by default, and `None` for no limit.
    /// A record beyond it goes to [`on_error`](Self::on_error).
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// builder.stream::<char, i64>("in").to("out");
    /// let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1").max_future(Duration::from_secs(1)))?)?;
    /// driver.set_present(5000)?;
    /// assert!(driver.pipe("in", 'a', 1, 6000).is_ok());
    /// assert!(driver.pipe("in", 'a', 1, 6001).is_err());
    /// # Fallible::Ok(())
    /// ```
    pub fn max_future(mut self, limit: impl Into<Option<Duration>>) -> Self {
        self.settings.max_future = limit.into();
        self
    }

    /// Sends a copy of each late record to this topic. By default they are only counted.
    pub fn late_topic(mut self, topic: impl Into<String>) -> Self {
        self.settings.late_topic = Some(topic.into());
        self
    }

    /// Has each worker that runs the application tell `listener` what it does.
    pub fn listener(self, listener: impl Listener + 'static) -> Self {
        Self { listener: Some(Arc::new(listener)), ..self }
    }

    pub(super) fn apply(&self, builder: Builder) -> Result<Topology, TopologyError> {
        self.check()?;
        let topology = rillway_topology::Topology::from_builder(builder, self.settings.clone())?;
        let listener = self.listener.clone().map(|listener| Arc::new(Relay(listener)) as _);
        let held = CompiledTopology { plan: topology.logical().clone(), version: self.version.clone(), listener };
        Ok(Topology { topology, held: Some(held) })
    }

    fn check(&self) -> Result<(), Mistake> {
        let Self { settings, version, .. } = self;
        let is_plain = version.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+".contains(c));
        if !is_plain || !(1..=MAX_VERSION_CHARS).contains(&version.len()) {
            return Err(Mistake::new(format_args!(
                "{version:?} is not a valid version: use 1 to {MAX_VERSION_CHARS} ASCII letters, digits, `-`, `_`, `.` and `+`"
            )));
        }
        settings.check_limits()?;
        let rules = Settings::new("").optimize;
        if let Some(unknown) = settings.optimize.iter().find(|rule| !rules.contains(rule)) {
            let hint = did_you_mean(unknown, rules.iter().map(String::as_str));
            return Err(Mistake::new(format_args!("the optimizer has no rule `{unknown}`{hint}")));
        }
        if let rillway_plan::OnError::DeadLetter(topic) = &settings.on_error {
            check_topic(topic).map_err(|cause| Mistake::new(cause.within("the dead-letter topic")))?;
        }
        if let Some(topic) = &settings.late_topic {
            check_topic(topic).map_err(|cause| Mistake::new(cause.within("`late_topic`")))?;
        }
        if settings.close_after_silence.map(|wait| millis("`close_after_silence`", wait)).transpose()? == Some(0) {
            return Err(Mistake::new("`close_after_silence` must be above 0"));
        }
        settings.max_future.map(|limit| millis("`max_future`", limit)).transpose()?;
        millis("`commit_interval`", settings.commit_interval).and(millis("`idle_after`", settings.idle_after)).map(drop)
    }
}
