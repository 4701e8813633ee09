//! Runs a `SELECT` in this process, on rows and records that it fetches. So it leaves nothing in the cluster, however it ends.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rillway_engine::Driver;
use rillway_proto::admin::{AdminClient, Consume, Position, RowsQuery, WireRecord};
use rillway_proto::query::MAX_ROWS;
use rillway_record::{Offset, RawRecord, time};
use rillway_sql::shell::{Feed, Lookup, Transient};

use super::rows::Rows;
use crate::cli::output;
use crate::cli::run::report_bad_records;

const WAIT_MS: u64 = 200;
/// Above the time after which a broker aborts a worker's forgotten transaction.
const TIMEOUT: Duration = Duration::from_secs(90);

struct Running<'a> {
    client: &'a AdminClient,
    query: &'a Transient,
    driver: Driver,
    rows: Rows<'a>,
}

/// A partition of an input.
struct Input<'a> {
    topic: &'a str,
    is_table: bool,
    /// Where the next fetch starts, and where the partition ended when the query began.
    next: Position,
    end: Offset,
    fetched: VecDeque<(Offset, WireRecord)>,
}

pub async fn run(client: &AdminClient, query: &Transient, as_json: bool) -> Result<()> {
    let driver = Driver::new(&query.topology.plan_lockstep(&[], false)?)?;
    let mut running = Running { client, query, driver, rows: Rows::new(&query.columns, as_json) };
    let outcome = match &query.feed {
        Feed::Store(lookup) => running.read_store(lookup).await,
        Feed::Topics { topics, follows, from_now } => running.read_topics(topics, *follows, *from_now).await,
    };
    running.rows.flush().and(outcome)?;
    report_bad_records([&running.driver.figures()]);
    if running.rows.count == 0 {
        output::note("no rows");
    }
    Ok(())
}

impl<'a> Running<'a> {
    fn is_done(&self) -> bool {
        self.query.limit.is_some_and(|limit| self.rows.count >= limit)
    }

    fn pipe(&mut self, topic: &str, record: RawRecord<'_>, is_shown: bool) -> Result<()> {
        self.driver.set_present(time::now());
        self.driver.pipe(topic, record)?;
        for line in self.driver.take_output() {
            if is_shown && !self.is_done() && (self.query.is_table || !line.record.value.is_null()) {
                self.rows.add(&line.record.key, &line.record.value)?;
            }
        }
        Ok(())
    }

    async fn read_store(&mut self, lookup: &Lookup) -> Result<()> {
        let (formats, mut key, mut value) = (self.driver.program().formats_of(lookup.topic()), Vec::new(), Vec::new());
        let mut request = RowsQuery { key: lookup.key.clone(), limit: Some(MAX_ROWS), ..RowsQuery::default() };
        loop {
            let page = self.client.query(&lookup.application, &lookup.store, &request).await?;
            for line in page.rows {
                let row = lookup.record(line.get())?;
                let (key, value) =
                    (formats.key.encode(&row.key, &mut key)?, formats.value.encode(&row.value, &mut value)?);
                self.pipe(lookup.topic(), RawRecord::new(key, value, row.timestamp), true)?;
            }
            request.after = page.next;
            if request.after.is_none() || self.is_done() {
                return Ok(());
            }
        }
    }

    async fn read_topics(&mut self, topics: &'a [(String, bool)], follows: bool, from_now: bool) -> Result<()> {
        let mut inputs = Vec::new();
        for (topic, is_table) in topics {
            for bounds in self.client.topic(topic).await?.partitions {
                let offset = if from_now && !is_table { bounds.end } else { bounds.start };
                let next = Position { partition: bounds.partition, offset };
                inputs.push(Input { topic, is_table: *is_table, next, end: bounds.end, fetched: VecDeque::new() });
            }
        }
        let mut last_progress = Instant::now();
        while !self.is_done() {
            // What was there at the start is read in the order of its timestamps, so each partition that has more must be heard.
            let is_behind = |input: &Input<'_>| input.next.offset < input.end;
            if let Some(input) = inputs.iter_mut().find(|input| input.fetched.is_empty() && is_behind(input)) {
                if self.fetch(std::slice::from_mut(input)).await? {
                    last_progress = Instant::now();
                }
                ensure!(
                    last_progress.elapsed() < TIMEOUT,
                    "the end of `{}` is out of reach: a producer's transaction is open",
                    input.topic
                );
                continue;
            }
            let heads = inputs.iter_mut().filter_map(|input| Some((input.fetched.front()?.1.timestamp, input)));
            if let Some((_, input)) = heads.min_by_key(|(timestamp, input)| (*timestamp, !input.is_table)) {
                let (offset, record) = input.fetched.pop_front().expect("it has a head");
                let is_shown = if offset < input.end { !from_now } else { follows };
                record.with_raw(|raw| self.pipe(input.topic, raw, is_shown))?;
                last_progress = Instant::now();
            } else if follows {
                self.rows.flush()?;
                for of_topic in inputs.chunk_by_mut(|one, other| one.topic == other.topic) {
                    self.fetch(of_topic).await?;
                }
            } else {
                break;
            }
        }
        Ok(())
    }

    /// Fetches from partitions of one topic, and says whether any has moved on.
    async fn fetch(&self, inputs: &mut [Input<'_>]) -> Result<bool> {
        let request =
            Consume { from: inputs.iter().map(|input| input.next).collect(), wait_ms: WAIT_MS, ..Consume::default() };
        let page = self.client.consume(inputs[0].topic, &request).await?;
        for consumed in page.records {
            let input = inputs.iter_mut().find(|input| input.next.partition == consumed.partition);
            input.into_iter().for_each(|input| input.fetched.push_back((consumed.offset, consumed.record.clone())));
        }
        for input in inputs {
            input.next =
                page.next.iter().copied().find(|next| next.partition == input.next.partition).unwrap_or(input.next);
        }
        Ok(page.next != request.from)
    }
}
