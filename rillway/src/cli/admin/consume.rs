//! `consume`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Args;
use rillway_proto::admin::{self, Position};
use rillway_record::RecordLine;

use super::Cluster;
use super::topics::FormatFlags;
use crate::cli::output;
use crate::cli::records::Printer;

const WAIT_MS: u64 = 500;
/// Above the time after which a broker aborts a worker's forgotten transaction.
const TIMEOUT: Duration = Duration::from_secs(90);

#[derive(Args)]
pub struct Consume {
    /// The topic
    topic: String,
    /// Keep printing new records, instead of stopping at the present end
    #[arg(long, short)]
    follow: bool,
    /// With --follow, begin at the present end
    #[arg(long, requires = "follow")]
    latest: bool,
    /// Print only each key's last value
    #[arg(long = "final", conflicts_with_all = ["follow", "limit"])]
    only_final: bool,
    /// Stop after so many records
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    #[command(flatten)]
    formats: FormatFlags,
}

impl Consume {
    pub async fn execute(self, cluster: &Cluster) -> Result<()> {
        let client = cluster.client()?;
        let topic = client.topic(&self.topic).await?;
        let formats = self.formats.over(topic.formats.unwrap_or_default(), &self.topic)?;
        let ends: BTreeMap<_, _> = topic.partitions.iter().map(|bounds| (bounds.partition, bounds.end)).collect();
        let wanted = |at: &Position| self.follow || ends.get(&at.partition).is_some_and(|end| at.offset < *end);
        let starts = topic.partitions.iter().map(|bounds| Position {
            partition: bounds.partition,
            offset: if self.latest { bounds.end } else { bounds.start },
        });
        let mut from: Vec<Position> = starts.filter(wanted).collect();
        let mut printer = Printer::new(cluster.json, self.only_final);
        let (mut left, mut last_progress) = (self.limit.unwrap_or(u64::MAX), Instant::now());
        while !from.is_empty() && left > 0 {
            let request = admin::Consume { from, limit: None, wait_ms: WAIT_MS };
            let page = client.consume(&self.topic, &request).await?;
            for consumed in page.records {
                if left > 0 && wanted(&Position { partition: consumed.partition, offset: consumed.offset }) {
                    consumed.record.with_raw(|raw| formats.check_available(raw))?;
                    printer.update(consumed.record.with_raw(|raw| RecordLine::from_raw(&self.topic, raw, &formats)))?;
                    left -= 1;
                }
            }
            printer.flush()?;
            from = page.next.into_iter().filter(wanted).collect();
            if self.follow || from != request.from {
                last_progress = Instant::now();
            }
            ensure!(
                last_progress.elapsed() < TIMEOUT,
                "the end of `{}` is out of reach: a producer's transaction has been open for over {} s",
                self.topic,
                TIMEOUT.as_secs()
            );
        }
        if Some(left) == self.limit.or(Some(u64::MAX)) {
            output::note("no records");
        }
        printer.finish()
    }
}
