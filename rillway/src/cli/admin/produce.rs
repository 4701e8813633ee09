//! `produce`.

use std::io::{IsTerminal, stdin};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::Args;
use rillway_proto::admin::{self, AdminClient, WireRecord};
use rillway_record::{Format, Formats, Object, RawRecord, RecordLine, Value, json, time};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::Cluster;
use super::topics::FormatFlags;
use crate::cli::file_flags::FileFlags;
use crate::cli::output::{self, counted};
use crate::cli::progress::Progress;
use crate::cli::{in_background, records};
use crate::files::{self, Kind, Options, Source};

const QUEUED_RECORDS: usize = 256;
const BATCH_RECORDS: usize = 20_000;
/// With one more record, and as base64, this still fits a request.
const BATCH_BYTES: usize = 4 << 20;
/// The longest that a record from a slow pipe waits for company.
const LINGER: Duration = Duration::from_millis(200);

#[derive(Args)]
pub struct Produce {
    /// An existing topic
    topic: String,
    /// A .csv, .tsv, .jsonl, .json or .txt file, perhaps gzipped; `-` is standard input
    path: PathBuf,
    /// The file holds record lines or a dump from `kcat -J`, with their own keys, timestamps and headers
    #[arg(long, conflicts_with = "FileFlags")]
    records: bool,
    #[command(flatten)]
    formats: FormatFlags,
    #[command(flatten)]
    file: FileFlags,
}

impl Produce {
    pub async fn execute(self, cluster: &Cluster) -> Result<()> {
        let options = self.file.options(&self.topic, &[&self.topic])?;
        let client = cluster.client()?;
        let formats = client.topic(&self.topic).await?.formats.unwrap_or_else(|| {
            let is_text = !self.records && options.kind.or_else(|| Kind::of(&self.path)) == Some(Kind::Txt);
            Formats { value: if is_text { Format::String } else { Format::Json }, ..Formats::default() }
        });
        let input = Input {
            topic: self.topic.clone(),
            source: Source(self.path),
            options: (!self.records).then_some(options),
            formats: self.formats.over(formats, &self.topic)?,
        };
        let (queue, queued) = mpsc::channel(QUEUED_RECORDS);
        // On a terminal that records are typed into, a progress line would be in the way.
        let progress = (input.source.can_be_read_twice() || !stdin().is_terminal())
            .then(|| Progress::spinner(format!("reading {}", input.source)));
        let total = Arc::new(AtomicU64::new(0));
        let counted_so_far = total.clone();
        let reading = in_background(move || {
            // Records cannot be taken back, so a file with a fault anywhere writes none.
            if input.source.can_be_read_twice() {
                input.read(&mut |_| {
                    counted_so_far.fetch_add(1, Relaxed);
                    Ok(())
                })?;
            }
            input.read(&mut |record| queue.blocking_send(record).map_err(|_| anyhow!("sending has stopped")))
        });
        let mut sent = 0;
        let count = |records| {
            sent += records;
            let Some(progress) = &progress else { return };
            progress.say(format!("wrote {} to {}", counted(sent, "record"), self.topic));
            if let total @ 1.. = total.load(Relaxed) {
                progress.advance(sent, total);
            }
        };
        let notes = match send(&client, &self.topic, queued, count).await {
            Ok(()) => reading.await,
            Err(error) => Err(error),
        };
        drop(progress);
        let written = format!("wrote {} to {}", counted(sent, "record"), self.topic);
        let notes =
            notes.map_err(|error| if sent > 0 { error.context(format!("{written}, then failed")) } else { error })?;
        notes.iter().for_each(output::note);
        cluster.show(admin::Produced { records: sent }, |_| output::line(written))
    }
}

async fn send(
    client: &AdminClient,
    topic: &str,
    mut queued: mpsc::Receiver<WireRecord>,
    mut count: impl FnMut(u64),
) -> Result<()> {
    let size = |record: &WireRecord| record.with_raw(|raw| raw.size());
    while let Some(first) = queued.recv().await {
        let (deadline, mut bytes, mut records) = (Instant::now() + LINGER, size(&first), vec![first]);
        while records.len() < BATCH_RECORDS
            && bytes < BATCH_BYTES
            && let Ok(Some(record)) = timeout_at(deadline, queued.recv()).await
        {
            bytes += size(&record);
            records.push(record);
        }
        count(client.produce(topic, &admin::Produce { records }).await?.records);
    }
    Ok(())
}

struct Input {
    topic: String,
    source: Source,
    /// Absent for record lines.
    options: Option<Options>,
    formats: Formats,
}

impl Input {
    /// Gives the notes for the user.
    fn read(&self, take: &mut dyn FnMut(WireRecord) -> Result<()>) -> Result<Vec<String>> {
        let Some(options) = &self.options else {
            let mut lines = self.source.lines()?;
            while let Some((number, line)) = lines.read().with_context(|| self.source.to_string())? {
                if !line.trim_ascii().is_empty() {
                    take(self.record(line).with_context(|| format!("{}: line {number}", self.source))?)?;
                }
            }
            return Ok(Vec::new());
        };
        let summary = files::read(&self.source, options, &self.formats, &mut |key, value| {
            take(RawRecord::new(key, value, time::now()).into())
        })?;
        Ok(summary.notes.iter().map(|note| format!("{}: {note}", self.source)).collect())
    }

    /// The command names the topic, so a line need not, and one that `consume` printed may name another.
    fn record(&self, line: &[u8]) -> Result<WireRecord> {
        let for_this_topic = |line: &str, now| {
            let mut line = json::parse(line)?;
            if let Value::Object(fields) = &line {
                let others = fields.entries()?.into_iter().filter(|(name, _)| name != "topic");
                line = Object::from_iter(others.chain([("topic".into(), self.topic.as_str().into())])).into();
            }
            RecordLine::from_value(&line, now)
        };
        records::Line::parse(line, time::now(), for_this_topic)?.encode(&self.formats)
    }
}
