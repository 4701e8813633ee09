//! Ownership of what librdkafka allocates, and the strings and partition lists that are handed to it.

use std::ffi::{CString, c_char, c_int};
use std::ptr::NonNull;
use std::time::{Duration, Instant};

use rdkafka::bindings::*;
use rillway_record::{Partition, TopicPartition};

use super::borrowed::{slice, text};
use super::fault::{Code, Fault};

/// Destroys a librdkafka object when dropped. Whatever belongs to a client must go before it.
pub struct Owned<T> {
    pointer: NonNull<T>,
    destroy: unsafe extern "C" fn(*mut T),
}

// SAFETY: no librdkafka object is tied to the thread that made it.
unsafe impl<T> Send for Owned<T> {}

impl<T> Owned<T> {
    /// # Safety
    /// `pointer` is null, or the caller owns it and `destroy` is its destructor.
    pub unsafe fn new(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        Some(Self { pointer: NonNull::new(pointer)?, destroy })
    }

    /// As [`Owned::new`], for constructors that cannot fail.
    ///
    /// # Safety
    /// As for [`Owned::new`].
    pub unsafe fn of(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Self {
        Self { pointer: NonNull::new(pointer).expect("librdkafka aborts when it cannot allocate"), destroy }
    }

    #[inline]
    pub fn get(&self) -> *mut T {
        self.pointer.as_ptr()
    }

    /// Gives the object up without destroying it, for when librdkafka has taken it over.
    pub fn release(self) {
        std::mem::forget(self);
    }
}

impl<T> Drop for Owned<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the constructors' contract.
        unsafe { (self.destroy)(self.get()) }
    }
}

/// Where librdkafka writes why a call failed.
pub struct ErrorBuffer([c_char; Self::SIZE]);

impl ErrorBuffer {
    pub const SIZE: usize = 512;

    pub fn new() -> Self {
        Self([0; Self::SIZE])
    }

    pub fn buffer(&mut self) -> *mut c_char {
        self.0.as_mut_ptr()
    }

    pub fn text(&self) -> String {
        // SAFETY: the buffer starts zeroed, and librdkafka terminates what it writes.
        unsafe { text(self.0.as_ptr()) }.into_owned()
    }
}

pub fn c_string(text: &str) -> Result<CString, Fault> {
    CString::new(text).map_err(|_| Fault::new(Code::RD_KAFKA_RESP_ERR__INVALID_ARG, "a name or value holds a NUL byte"))
}

pub fn millis(duration: Duration) -> c_int {
    duration.as_millis().try_into().unwrap_or(c_int::MAX)
}

/// The milliseconds that are left. It is never 0, which some calls take to mean no limit.
pub fn millis_until(deadline: Instant) -> c_int {
    millis(deadline.saturating_duration_since(Instant::now())).max(1)
}

/// One partition's part of a request or an answer.
pub struct Entry {
    pub place: TopicPartition,
    pub offset: i64,
    pub metadata: String,
    pub code: Code,
}

impl Entry {
    /// # Safety
    /// `entry` comes from librdkafka.
    pub unsafe fn read(entry: &rd_kafka_topic_partition_t) -> Self {
        // SAFETY: an entry owns its topic's name and its metadata.
        let (topic, metadata) = unsafe { (text(entry.topic), slice(entry.metadata.cast(), entry.metadata_size)) };
        Self {
            place: TopicPartition::new(topic, Partition(entry.partition as u32)),
            offset: entry.offset,
            // Another client may have committed any bytes.
            metadata: String::from_utf8_lossy(metadata.unwrap_or_default()).into_owned(),
            code: entry.err,
        }
    }

    /// # Safety
    /// `list` is null or a live list.
    pub unsafe fn read_all(list: *const rd_kafka_topic_partition_list_t) -> Vec<Self> {
        // SAFETY: a list holds `cnt` entries.
        unsafe {
            let entries = list.as_ref().and_then(|list| slice(list.elems, list.cnt as usize));
            entries.unwrap_or_default().iter().map(|entry| Self::read(entry)).collect()
        }
    }
}

pub type PlaceList = Owned<rd_kafka_topic_partition_list_t>;

/// Builds librdkafka's list from partitions, each with an offset and its metadata.
pub fn place_list<'a>(
    entries: impl IntoIterator<Item = (&'a TopicPartition, i64, &'a str)>,
) -> Result<PlaceList, Fault> {
    // SAFETY: a new list, with its destructor.
    let list = unsafe { Owned::of(rd_kafka_topic_partition_list_new(1), rd_kafka_topic_partition_list_destroy) };
    for (place, offset, metadata) in entries {
        let topic = c_string(&place.topic)?;
        // SAFETY: the entry is valid until the next is added. The list frees metadata with its own
        // allocator, which is the one used here.
        unsafe {
            let entry = &mut *rd_kafka_topic_partition_list_add(list.get(), topic.as_ptr(), place.partition.0 as i32);
            entry.offset = offset;
            if !metadata.is_empty() {
                entry.metadata = rd_kafka_mem_malloc(std::ptr::null_mut(), metadata.len());
                entry.metadata.cast::<u8>().copy_from_nonoverlapping(metadata.as_ptr(), metadata.len());
                entry.metadata_size = metadata.len();
            }
        }
    }
    Ok(list)
}
