//! The admin routes that read a topic's committed records.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use actix_web::web::{Data, Json, Path, Query};
use rillway_log::{Bounds, Consumer, ConsumerOptions, Log};
use rillway_proto::access::Caller;
use rillway_proto::admin::{
    ApiError, Consume, Consumed, ConsumedRecord, ErrorKind, Latest, LatestQuery, LatestRecord, MAX_CONSUME_RECORDS,
    Position,
};
use rillway_record::{Offset, Partition, RecordLine, TopicPartition};
use serde_json::value::RawValue;

use super::{Answer, refuse, topics};
use crate::node::{Node, log_failure};

const DEFAULT_RECORDS: u32 = 10_000;
const DEFAULT_LATEST: u32 = 20;
const MAX_LATEST: u32 = 100;
/// How far before a partition's end its last records are looked for, in offsets, and for how long.
const MAX_LATEST_SPAN: i64 = 1 << 20;
const LATEST_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_WAIT_MS: u64 = 10_000;
/// A page ends with the fetch that takes it past this many bytes.
const PAGE_BYTES: usize = 8 << 20;
/// The memory for records fetched ahead, which the partitions that are read share.
const PREFETCH_BYTES: usize = 16 << 20;
/// How long to wait for the log to answer at all, and then for the partitions that have not.
const FIRST_TIMEOUT: Duration = Duration::from_secs(10);
const LATER_TIMEOUT: Duration = Duration::from_secs(1);
const LONGEST_NAP: Duration = Duration::from_millis(50);

pub async fn page(
    node: Data<Node>,
    caller: Caller,
    name: Path<String>,
    Json(request): Json<Consume>,
) -> Answer<Consumed> {
    let limit = request.limit.unwrap_or(DEFAULT_RECORDS);
    if !(1..=MAX_CONSUME_RECORDS).contains(&limit) || request.wait_ms > MAX_WAIT_MS {
        let message = format!("`limit` must be from 1 to {MAX_CONSUME_RECORDS}, and `wait_ms` at most {MAX_WAIT_MS}");
        return Err(refuse(ErrorKind::Invalid, message));
    }
    let wait = Duration::from_millis(request.wait_ms);
    let places = topics::places(&node, &caller, &name).await?;
    // A coordinator that stops waits for this call, so the call must not wait for records then.
    let is_leader = node.is_leader.subscribe();
    let wait = move || if *is_leader.borrow() { wait } else { Duration::ZERO };
    let page = move |log: &dyn Log| {
        let mut readers = readers(log, &name, &places, request.from)?;
        if let Some(since) = request.since {
            for Reader { place, position, .. } in &mut readers {
                position.offset = position.offset.max(log.offset_at(place, since.max(0)).map_err(log_failure)?);
            }
        }
        read(log, readers, limit as usize, wait)
    };
    Ok(Json(node.on_log(page).await?))
}

pub async fn latest(
    node: Data<Node>,
    caller: Caller,
    name: Path<String>,
    Query(query): Query<LatestQuery>,
) -> Answer<Latest> {
    let limit = query.limit.unwrap_or(DEFAULT_LATEST);
    if !(1..=MAX_LATEST).contains(&limit) {
        return Err(refuse(ErrorKind::Invalid, format_args!("`limit` must be from 1 to {MAX_LATEST}")));
    }
    let (places, formats) =
        (topics::places(&node, &caller, &name).await?, topics::formats(&node, &name).unwrap_or_default());
    let glimpse = move |log: &dyn Log| {
        let found = last_records(log, &name, &places, limit as usize)?;
        let formats = rillway_schema::usable(formats, &name);
        let show = |ConsumedRecord { partition, offset, record }| {
            let line = record.with_raw(|raw| RecordLine::from_raw(&name, raw, &formats)).to_json().ok()?;
            Some(LatestRecord { partition, offset, record: RawValue::from_string(line).ok()? })
        };
        Ok(Latest { records: found.into_iter().filter_map(show).collect() })
    };
    Ok(Json(node.on_log(glimpse).await?))
}

/// The records nearest to the ends of their partitions, the nearest last. Kafka keeps no order between partitions, and
/// timestamps may be event times, so each partition gives its own last ones.
fn last_records(
    log: &dyn Log,
    topic: &str,
    places: &[TopicPartition],
    limit: usize,
) -> Result<Vec<ConsumedRecord>, ApiError> {
    let (bounds, started) = (log.bounds(places).map_err(log_failure)?, Instant::now());
    let to_end = |partition: Partition, offset: Offset| bounds[partition.0 as usize].end.0 - offset.0;
    let filled = || places.iter().zip(&bounds).filter(|(_, bounds)| bounds.start < bounds.end);
    // Markers and aborted records take offsets too, so the span grows until it holds enough records.
    let mut span = 2 * limit.div_ceil(filled().count().max(1)) as i64;
    loop {
        let start = |(place, at): (&TopicPartition, &Bounds)| Position {
            partition: place.partition,
            offset: at.start.max(Offset(at.end.0 - span)),
        };
        let (mut from, mut found, mut is_full) = (Vec::from_iter(filled().map(start)), Vec::new(), false);
        while !from.is_empty() {
            if started.elapsed() > LATEST_TIMEOUT {
                let message = format!("the end of `{topic}` was not read within {LATEST_TIMEOUT:?}");
                return Err(ApiError::new(ErrorKind::Unavailable, message));
            }
            let page = read(log, readers(log, topic, places, from)?, MAX_CONSUME_RECORDS as usize, || Duration::ZERO)?;
            from =
                page.next.into_iter().filter(|next| !page.at_end && to_end(next.partition, next.offset) > 0).collect();
            found.extend(page.records);
            found.sort_by_key(|it| (to_end(it.partition, it.offset), Reverse(it.record.timestamp)));
            let sizes = found
                .iter()
                .scan(0, |bytes, it| Some(std::mem::replace(bytes, *bytes + it.record.with_raw(|raw| raw.size()))));
            let kept = sizes.take(limit).take_while(|before| *before < PAGE_BYTES).count();
            is_full |= kept < found.len() || kept == limit;
            found.truncate(kept);
        }
        if is_full || span >= MAX_LATEST_SPAN || filled().all(|(_, at)| at.end.0 - at.start.0 <= span) {
            return Ok(found.into_iter().rev().collect());
        }
        span *= 8;
    }
}

struct Reader {
    place: TopicPartition,
    position: Position,
    at_end: bool,
    /// The read began at the end of everything written, so there is no need to hear from the log.
    began_at_end: bool,
}

fn readers(
    log: &dyn Log,
    topic: &str,
    places: &[TopicPartition],
    from: Vec<Position>,
) -> Result<Vec<Reader>, ApiError> {
    let invalid = |message: String| ApiError::new(ErrorKind::Invalid, message);
    let bounds = log.bounds(places).map_err(log_failure)?;
    let starts =
        places.iter().zip(&bounds).map(|(place, at)| Position { partition: place.partition, offset: at.start });
    let mut seen = BTreeSet::new();
    let reader = |position: Position| {
        let Position { partition, offset } = position;
        let Some((place, bounds)) = places.get(partition.0 as usize).zip(bounds.get(partition.0 as usize)) else {
            return Err(invalid(format!("topic `{topic}` has no partition {partition}")));
        };
        if !seen.insert(partition) {
            return Err(invalid(format!("partition {partition} is listed twice")));
        } else if !(bounds.start..=bounds.end).contains(&offset) {
            return Err(invalid(format!(
                "offset {offset} is outside {place}, which spans {} to {}",
                bounds.start, bounds.end
            )));
        }
        Ok(Reader { place: place.clone(), position, at_end: false, began_at_end: offset == bounds.end })
    };
    if from.is_empty() { starts.collect() } else { from }.into_iter().map(reader).collect()
}

fn read(
    log: &dyn Log,
    mut readers: Vec<Reader>,
    limit: usize,
    wait: impl Fn() -> Duration,
) -> Result<Consumed, ApiError> {
    let (wake, woken) = mpsc::sync_channel(1);
    let options = ConsumerOptions {
        name: "rillway-consume".into(),
        prefetch_bytes: PREFETCH_BYTES / readers.len().max(1),
        partitions: readers.len(),
        // A full channel means that a wake is already on its way.
        waker: Arc::new(move || _ = wake.try_send(())),
    };
    let mut consumer = log.consumer(options).map_err(log_failure)?;
    for reader in &readers {
        consumer.assign(&reader.place, reader.position.offset).map_err(log_failure)?;
    }
    let (mut records, mut bytes, started) = (Vec::new(), 0, Instant::now());
    let mut last_arrival = started;
    loop {
        let before = records.len();
        for reader in &mut readers {
            if records.len() < limit && bytes < PAGE_BYTES {
                bytes += reader.fetch(&mut *consumer, limit, &mut records)?;
            }
        }
        let at_end = readers.iter().all(Reader::is_at_end);
        let is_over = if records.len() >= limit || bytes >= PAGE_BYTES {
            true
        } else if records.len() > before {
            last_arrival = Instant::now();
            at_end
        } else if records.is_empty() {
            started.elapsed() >= if at_end { wait() } else { FIRST_TIMEOUT }
        } else {
            at_end || last_arrival.elapsed() >= LATER_TIMEOUT
        };
        if is_over {
            if let Some(trouble) = consumer.trouble().filter(|_| records.is_empty() && !at_end) {
                return Err(ApiError::new(ErrorKind::Unavailable, trouble));
            }
            return Ok(Consumed { records, next: readers.iter().map(|reader| reader.position).collect(), at_end });
        } else if records.len() == before {
            _ = woken.recv_timeout(LONGEST_NAP);
        }
    }
}

impl Reader {
    fn is_at_end(&self) -> bool {
        self.at_end || self.began_at_end
    }

    /// Appends what has arrived to `records`, and gives its size in bytes.
    fn fetch(
        &mut self,
        from: &mut dyn Consumer,
        limit: usize,
        records: &mut Vec<ConsumedRecord>,
    ) -> Result<usize, ApiError> {
        let fetched = from.fetch(&self.place, limit - records.len()).map_err(log_failure)?;
        let partition = self.place.partition;
        records.extend(fetched.records.iter().map(|(offset, raw)| ConsumedRecord {
            partition,
            offset: *offset,
            record: raw.into(),
        }));
        self.position.offset = self.position.offset.max(fetched.position);
        self.began_at_end &= fetched.records.is_empty();
        self.at_end = fetched.at_end;
        Ok(fetched.records.footprint())
    }
}
