//! Admin requests about offsets. Each is one attempt.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use rdkafka::bindings::*;
use rillway_record::{Offset, TopicPartition};

use super::borrowed::array;
use super::client::Client;
use super::fault::Fault;
use super::native::{Entry, Owned, PlaceList, place_list};

pub const EARLIEST: i64 = -2;
pub const LATEST: i64 = -1;

/// For each place, the offset at a timestamp, [`EARLIEST`] or [`LATEST`]; -1 if there is none.
///
/// The request reads uncommitted. A commit returns before its markers are written, so the last
/// stable offset may still lie before a transaction that has committed.
pub fn list(client: &Client, places: &[TopicPartition], time: i64, deadline: Instant) -> Result<Vec<Offset>, Fault> {
    let list = distinct(places, time)?;
    // SAFETY: librdkafka copies the request; results are read while the answer lives.
    let entries: Vec<_> = unsafe {
        let answer = client.ask(deadline, |options, queue| {
            let uncommitted = rd_kafka_IsolationLevel_t::RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED;
            let set = Fault::check_owned(rd_kafka_AdminOptions_set_isolation_level(options, uncommitted));
            set.expect("options for any request take every setting");
            rd_kafka_ListOffsets(client.get(), list.get(), options, queue);
        });
        let answer = answer.map_err(Fault::passing_if_missing)?;
        let infos = array(rd_kafka_ListOffsets_result_infos, answer.get()).iter();
        infos.map(|&info| Entry::read(&*rd_kafka_ListOffsetsResultInfo_topic_partition(info))).collect()
    };
    in_order(places, &entries, |entry| Offset(entry.offset)).map_err(Fault::passing_if_missing)
}

/// Deletes the records below each offset, and gives each partition's outcome.
pub fn delete_before(
    client: &Client,
    offsets: &BTreeMap<&TopicPartition, Offset>,
    deadline: Instant,
) -> Result<Vec<Entry>, Fault> {
    let list = place_list(offsets.iter().map(|(place, offset)| (*place, offset.0, "")))?;
    // SAFETY: as in `list`.
    unsafe {
        let request = Owned::of(rd_kafka_DeleteRecords_new(list.get()), rd_kafka_DeleteRecords_destroy);
        let answer = client.ask(deadline, |options, queue| {
            rd_kafka_DeleteRecords(client.get(), &mut request.get(), 1, options, queue);
        })?;
        Ok(Entry::read_all(rd_kafka_DeleteRecords_result_offsets(answer.get())))
    }
}

/// Lists each partition once, as librdkafka refuses a request that names one twice.
pub fn distinct(places: &[TopicPartition], offset: i64) -> Result<PlaceList, Fault> {
    place_list(places.iter().collect::<BTreeSet<_>>().into_iter().map(|place| (place, offset, "")))
}

pub fn in_order<'a, T>(
    places: &[TopicPartition],
    entries: impl IntoIterator<Item = &'a Entry>,
    read: impl Fn(&Entry) -> T,
) -> Result<Vec<T>, Fault> {
    let entries: BTreeMap<_, _> = entries.into_iter().map(|entry| (&entry.place, entry)).collect();
    let answer = |place: &TopicPartition| {
        let entry =
            entries.get(place).ok_or_else(|| Fault::not_yet(format!("the broker's answer left out {place}")))?;
        Fault::check(entry.code).map_err(|fault| fault.because(Some(place.to_string())))?;
        Ok(read(entry))
    };
    places.iter().map(answer).collect()
}
