//! `consume`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use rillway_expr::{Expr, Origin, Scope, Variable};
use rillway_proto::admin::{self, ConsumedRecord, Position};
use rillway_record::{RecordLine, Value};

use super::Cluster;
use super::clear::parse_time;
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
    /// Only records for which this expression is true; with --final, only such last values
    #[arg(long = "where", value_name = "EXPR")]
    condition: Option<String>,
    /// Only records of this time or later
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<i64>,
    /// Only records of this time or earlier
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<i64>,
    /// Stop after so many records
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    #[command(flatten)]
    formats: FormatFlags,
}

impl Consume {
    pub async fn execute(self, cluster: &Cluster) -> Result<()> {
        let condition = self.condition.as_ref().map(|text| Expr::compile(text, Variable::RECORD));
        let condition = condition.transpose().context("--where")?;
        let times = self.since.unwrap_or(i64::MIN)..=self.until.unwrap_or(i64::MAX);
        ensure!(!times.is_empty(), "--since comes after --until");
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
        let mut since = self.since;
        while !from.is_empty() && left > 0 {
            let request = admin::Consume { from, limit: None, wait_ms: WAIT_MS, since: since.take() };
            let page = client.consume(&self.topic, &request).await?;
            for ConsumedRecord { partition, offset, record } in page.records {
                if left == 0 || !wanted(&Position { partition, offset }) || !times.contains(&record.timestamp) {
                    continue;
                }
                record.with_raw(|raw| formats.check_available(raw))?;
                let mut line = record.with_raw(|raw| RecordLine::from_raw(&self.topic, raw, &formats));
                let origin = Some(Origin { topic: &self.topic, partition, offset });
                let passes =
                    condition.as_ref().map_or(Ok(true), |it| it.test(&Scope { origin, ..Scope::new(&line.record) }));
                if passes.with_context(|| format!("--where fails at offset {offset} of partition {partition}"))? {
                    printer.update(line)?;
                    left -= 1;
                } else if self.only_final && !line.record.key.is_null() {
                    // An earlier value of the key may have passed, and is not its last.
                    line.record.value = Value::Null;
                    printer.update(line)?;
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
