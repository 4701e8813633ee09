use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rillway_log::{ConsumerOptions, Log};
use rillway_proto::admin::{ApiError, ErrorKind};
use rillway_record::{Offset, RecordBuffer, TopicPartition};

use crate::node::log_failure;

/// How long a read may make no progress. An open transaction holds a reader back until it ends.
const TIMEOUT: Duration = Duration::from_secs(5);
const RECORDS_PER_FETCH: usize = 16_384;

/// Hands `take` the committed records at these offsets.
pub fn read(
    log: &dyn Log,
    place: &TopicPartition,
    offsets: Range<Offset>,
    mut take: impl FnMut(RecordBuffer) -> Result<(), ApiError>,
) -> Result<(), ApiError> {
    if offsets.is_empty() {
        return Ok(());
    }
    let reader = thread::current();
    let options = ConsumerOptions {
        name: "rillway-clerk".into(),
        prefetch_bytes: 8 << 20,
        partitions: 1,
        waker: Arc::new(move || reader.unpark()),
    };
    let mut consumer = log.consumer(options).map_err(log_failure)?;
    consumer.assign(place, offsets.start).map_err(log_failure)?;
    let (mut position, mut moved_at) = (offsets.start, Instant::now());
    while position < offsets.end {
        let fetched = consumer.fetch(place, RECORDS_PER_FETCH).map_err(log_failure)?;
        if fetched.position > position {
            let mut within = RecordBuffer::default();
            fetched
                .records
                .iter()
                .filter(|(at, _)| offsets.contains(at))
                .for_each(|(at, record)| within.push(*at, record));
            take(within)?;
            (position, moved_at) = (fetched.position, Instant::now());
        } else if moved_at.elapsed() > TIMEOUT {
            return Err(unavailable(format_args!("{place} cannot be read past offset {position}")));
        } else {
            thread::park_timeout(TIMEOUT / 100);
        }
    }
    Ok(())
}

pub fn unavailable(cause: impl ToString) -> ApiError {
    ApiError::new(ErrorKind::Unavailable, cause)
}
