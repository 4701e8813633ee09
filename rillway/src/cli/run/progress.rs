//! Tells from the log how far a run has come.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rillway_engine::runtime::{has_records_in_flight, input_ended};
use rillway_log::Log;
use rillway_plan::{Layout, TopicLayout};
use rillway_proto::admin::{AdminClient, AppState};
use rillway_record::{Offset, TopicPartition};

use super::results::places;
use crate::cli::progress;

const POLL_PAUSE: Duration = Duration::from_millis(5);
const HEALTH_PAUSE: Duration = Duration::from_millis(100);
/// Nothing outside this process can put trouble right, so the same cause gets only a few retries.
/// Mere slowness is worded anew each second, and is waited out.
const TROUBLE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Progress<'a> {
    pub log: &'a dyn Log,
    pub layout: &'a Layout,
    pub client: &'a AdminClient,
}

impl<'a> Progress<'a> {
    /// The topics that tasks read, global tables aside: inputs, `through` topics, then repartitions.
    pub fn read_topics(&self) -> impl Iterator<Item = &'a TopicLayout> + use<'a> {
        let layout = self.layout;
        layout.topics.iter().filter(|topic| layout.sub_topologies.iter().any(|sub| sub.inputs.contains(&topic.name)))
    }

    pub fn ends(&self) -> Result<BTreeMap<TopicPartition, Offset>> {
        let all: Vec<_> = self.read_topics().flat_map(|topic| places(&topic.name, topic.partitions)).collect();
        let bounds = self.log.bounds(&all)?;
        Ok(all.into_iter().zip(bounds.iter().map(|bounds| bounds.end)).collect())
    }

    /// Every record so far is processed, and so is every record that this caused.
    pub fn is_quiet(&self) -> Result<bool> {
        let ends = self.ends()?;
        let committed = self.log.committed(&self.layout.settings.application, &Vec::from_iter(ends.keys().cloned()))?;
        let positions = committed.iter().map(|committed| committed.as_ref().map_or(Offset(0), |at| at.offset));
        let is_unfinished = committed.iter().flatten().any(|at| has_records_in_flight(&at.metadata));
        Ok(!is_unfinished
            && positions.zip(ends.values()).all(|(position, end)| position >= *end)
            && self.ends()? == ends)
    }

    /// The topics whose records reach this one, apart from those in a loop with it.
    pub fn topics_before(&self, topic: &'a TopicLayout) -> impl Iterator<Item = &'a TopicLayout> + use<'a> {
        let (layout, behind) = (self.layout, self.layout.topics_behind(&topic.name));
        let feeds_it = move |other: &&TopicLayout| layout.topics_behind(&other.name).contains(&&*topic.name);
        self.read_topics().filter(move |other| !behind.contains(&&*other.name)).filter(feeds_it)
    }

    /// Its tasks have seen its end, and committed all that the end released.
    pub fn has_ended(&self, topic: &TopicLayout) -> Result<bool> {
        let all: Vec<_> = places(&topic.name, topic.partitions).collect();
        let committed = self.log.committed(&self.layout.settings.application, &all)?;
        Ok(committed.iter().all(|committed| committed.as_ref().is_some_and(|at| input_ended(&at.metadata))))
    }

    /// Fails when a task does.
    pub async fn until(&self, reached: impl Fn() -> Result<bool>) -> Result<()> {
        let (mut last_asked, mut first_seen) = (Instant::now(), BTreeMap::new());
        let line = progress::Progress::spinner("processing");
        while !reached()? {
            tokio::time::sleep(POLL_PAUSE).await;
            if last_asked.elapsed() < HEALTH_PAUSE {
                continue;
            }
            last_asked = Instant::now();
            let summary = self.client.application(&self.layout.settings.application).await?.summary;
            if let Some(lag) = summary.lag {
                line.advance(summary.processed, summary.processed + lag);
            }
            if let Some(trouble) = summary.trouble {
                let lasts = first_seen.entry(trouble.clone()).or_insert(last_asked).elapsed() > TROUBLE_TIMEOUT;
                ensure!(summary.state != AppState::Failed && !lasts, trouble);
            }
        }
        Ok(())
    }
}
