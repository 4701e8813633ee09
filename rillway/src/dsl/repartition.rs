/// A repartition topic's name and settings, for [`Store::repartition`](crate::Store::repartition)
/// and [`KStream::repartition`](crate::KStream::repartition). A name will do in its place.
///
/// `build` refuses a setting that would lose records, and says why.
///
/// ```
/// # use rillway::*;
/// # let builder = StreamsBuilder::new();
/// let topic = Repartition::named("by-parity").partitions(12).config("retention.ms", "60000");
/// builder.stream::<char, i64>("in").group_by(|_, n| n % 2).count(Store::named("counts").repartition(topic)).to("out");
/// let error = builder.build(&Config::new("example", "1")).unwrap_err();
/// assert!(error.to_string().contains("records that are not yet read"));
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct Repartition(pub(super) rillway_plan::Repartition);

impl Repartition {
    /// The topic is `APPLICATION.NAME.repartition`. By default it is named after its store.
    pub fn named(name: impl Into<String>) -> Self {
        Self(rillway_plan::Repartition { name: Some(name.into()), ..Default::default() })
    }

    /// From 1 to 10,000. Every input of the step is brought to this count.
    pub fn partitions(mut self, count: u32) -> Self {
        self.0.partitions = Some(count);
        self
    }

    /// In place of [`Config::internal_topic_replication`](crate::Config::internal_topic_replication).
    pub fn replication(mut self, replicas: u32) -> Self {
        self.0.options.replication = Some(replicas);
        self
    }

    /// Adds a topic setting by Kafka's name, over those of [`Config::internal_topic_config`](crate::Config::internal_topic_config).
    pub fn config(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.options.config.insert(name.into(), value.into());
        self
    }
}

impl<S: Into<String>> From<S> for Repartition {
    fn from(name: S) -> Self {
        Self::named(name)
    }
}
