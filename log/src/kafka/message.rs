//! Records to and from librdkafka's messages.

use std::ffi::{c_char, c_void};
use std::ptr;

use rdkafka::bindings::rd_kafka_vtype_t::*;
use rdkafka::bindings::*;
use rillway_record::{Headers, Offset, Partition, RawRecord, RecordBuffer};

use super::borrowed::{slice, text};
use super::fault::{Code, Fault};
use super::native::Owned;

/// librdkafka replaces a timestamp of 0 with the present. Such a record is written with
/// timestamp 1 and this as its last header, and is read back as it was given.
const ZERO_TIMESTAMP: &str = "rillway.timestamp.zero";

/// Something that a partition's queue held: a record, or news of the partition.
pub struct Message(Owned<rd_kafka_message_t>);

impl Message {
    /// # Safety
    /// `message` comes from a consumer, and is the caller's to destroy.
    #[inline]
    pub unsafe fn new(message: *mut rd_kafka_message_t) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { Owned::of(message, rd_kafka_message_destroy) })
    }

    #[inline]
    fn fields(&self) -> &rd_kafka_message_t {
        // SAFETY: the message lives as long as `self`.
        unsafe { &*self.0.get() }
    }

    #[inline]
    pub fn offset(&self) -> Offset {
        Offset(self.fields().offset)
    }

    #[inline]
    pub fn is_record_before(&self, offset: Offset) -> bool {
        self.offset() < offset && self.fields().err == Code::RD_KAFKA_RESP_ERR_NO_ERROR
    }

    /// Appends the record, or tells what the message holds in place of one.
    #[inline]
    pub fn copy_to(&self, records: &mut RecordBuffer) -> Result<(), Fault> {
        let fields = self.fields();
        // SAFETY: key, value and explanation live as long as the message.
        let (key, value, mut timestamp) = unsafe {
            if fields.err != Code::RD_KAFKA_RESP_ERR_NO_ERROR {
                return Fault::check_explained(fields.err, rd_kafka_message_errstr(fields));
            }
            let timestamp = rd_kafka_message_timestamp(self.0.get(), ptr::null_mut());
            (slice(fields.key.cast(), fields.key_len), slice(fields.payload.cast(), fields.len), timestamp)
        };
        let headers = if self.has_no_headers() { Headers::default() } else { self.headers(&mut timestamp)? };
        records.push(self.offset(), RawRecord { key, value, timestamp, headers: &headers });
        Ok(())
    }

    /// Whether it is plain that the record has none. librdkafka would allocate a parser to find that out.
    #[inline]
    fn has_no_headers(&self) -> bool {
        let fields = self.fields();
        // SAFETY: only a record of Kafka's format 2 has a leader's epoch. In that format the count of headers follows the
        // value, which points into the whole fetched batch. Brokers store no record that lacks the count.
        unsafe {
            !fields.payload.is_null()
                && fields.len > 0
                && rd_kafka_message_leader_epoch(fields) >= 0
                && fields.payload.cast::<u8>().add(fields.len).read() == 0
        }
    }

    fn headers(&self, timestamp: &mut i64) -> Result<Headers, Fault> {
        let mut headers = Headers::default();
        let mut native = ptr::null_mut();
        // SAFETY: the headers belong to the message, and each index is below their count.
        unsafe {
            match rd_kafka_message_headers(self.0.get(), &mut native) {
                Code::RD_KAFKA_RESP_ERR__NOENT => return Ok(headers),
                code => Fault::check(code)?,
            }
            for index in 0..rd_kafka_header_cnt(native) {
                let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
                Fault::check(rd_kafka_header_get_all(native, index, &mut name, &mut value, &mut size))?;
                match &*text(name) {
                    ZERO_TIMESTAMP if *timestamp == 1 => *timestamp = 0,
                    // The broker or another program has stamped the record anew.
                    ZERO_TIMESTAMP => {}
                    name => headers.push(name, slice(value.cast::<u8>(), size).map(<[u8]>::to_vec)),
                }
            }
        }
        Ok(headers)
    }
}

#[inline]
fn parts(bytes: Option<&[u8]>) -> (*mut c_void, usize) {
    bytes.map_or((ptr::null_mut(), 0), |bytes| (bytes.as_ptr().cast_mut().cast(), bytes.len()))
}

/// Queues copies of the first few rows' keys and values. Gives how many it took, and why it refused the next. Once the
/// queue is full, librdkafka takes none of the rest, so order is kept.
///
/// # Safety
/// `topic` and its producer are live.
pub unsafe fn produce_rows<'a>(
    topic: *mut rd_kafka_topic_t,
    partition: Partition,
    rows: impl Iterator<Item = RawRecord<'a>>,
    opaque: *mut c_void,
) -> (usize, Result<(), Fault>) {
    const ROWS_AT_ONCE: usize = 256;
    let (partition, err) = (partition.0 as i32, Code::RD_KAFKA_RESP_ERR_NO_ERROR);
    let mut messages = Vec::from_iter(rows.take(ROWS_AT_ONCE).map(|row| {
        let ((key, key_len), (payload, len)) = (parts(row.key), parts(row.value));
        rd_kafka_message_t { err, rkt: topic, partition, payload, len, key, key_len, offset: 0, _private: opaque }
    }));
    // SAFETY: keys and values are only read, and copied.
    unsafe {
        rd_kafka_produce_batch(topic, partition, RD_KAFKA_MSG_F_COPY, messages.as_mut_ptr(), messages.len() as i32)
    };
    let taken = messages.iter().take_while(|message| message.err == err).count();
    (taken, messages.get(taken).map_or(Ok(()), |refused| Fault::check(refused.err)))
}

/// Queues a copy of `record`. Its delivery report will carry `opaque`.
///
/// # Safety
/// `topic` belongs to `producer`, and both are live.
#[inline]
pub unsafe fn produce(
    producer: *mut rd_kafka_t,
    topic: *mut rd_kafka_topic_t,
    partition: Partition,
    record: &RawRecord<'_>,
    opaque: *mut c_void,
) -> Result<(), Fault> {
    let ((key, key_size), (value, value_size)) = (parts(record.key), parts(record.value));
    let headers = (!record.headers.is_empty() || record.timestamp == 0).then(|| native_headers(record));
    // SAFETY: each tag is followed by arguments of the types that rdkafka.h gives it. Key and value
    // are copied; the headers become librdkafka's only on success.
    let code = unsafe {
        rd_kafka_producev(
            producer,
            RD_KAFKA_VTYPE_RKT,
            topic,
            RD_KAFKA_VTYPE_PARTITION,
            partition.0 as i32,
            RD_KAFKA_VTYPE_MSGFLAGS,
            RD_KAFKA_MSG_F_COPY,
            RD_KAFKA_VTYPE_KEY,
            key,
            key_size,
            RD_KAFKA_VTYPE_VALUE,
            value,
            value_size,
            RD_KAFKA_VTYPE_TIMESTAMP,
            if record.timestamp == 0 { 1 } else { record.timestamp },
            RD_KAFKA_VTYPE_OPAQUE,
            opaque,
            RD_KAFKA_VTYPE_HEADERS,
            headers.as_ref().map_or(ptr::null_mut(), Owned::get),
            RD_KAFKA_VTYPE_END,
        )
    };
    if code != Code::RD_KAFKA_RESP_ERR_NO_ERROR {
        return Fault::check(code);
    }
    if let Some(headers) = headers {
        headers.release();
    }
    Ok(())
}

fn native_headers(record: &RawRecord<'_>) -> Owned<rd_kafka_headers_t> {
    let given = record.headers.iter().map(|header| (header.name.as_str(), header.value.as_deref()));
    let mark = (record.timestamp == 0).then_some((ZERO_TIMESTAMP, None));
    // SAFETY: a new list, with its destructor. Adding to it copies, and cannot fail.
    unsafe {
        let headers = Owned::of(rd_kafka_headers_new(given.len() + 1), rd_kafka_headers_destroy);
        for (name, value) in given.chain(mark) {
            let (value, size) = value.map_or((ptr::null(), 0), |value| (value.as_ptr(), value.len() as isize));
            rd_kafka_header_add(headers.get(), name.as_ptr().cast::<c_char>(), name.len() as isize, value.cast(), size);
        }
        headers
    }
}
