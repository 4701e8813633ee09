//! Admin requests to a group's coordinator.
//!
//! They have a client of their own, which is replaced whenever the coordinator is not found,
//! because of two faults of librdkafka 2.16. If such a request times out and the coordinator
//! appears later, it frees the request twice and aborts the process. And it remembers a
//! coordinator that has answered that it no longer is one.
//!
//! That client is a consumer with a group, which it never joins: when a coordinator refuses to
//! list offsets, librdkafka tells the client's own group, and crashes if there is none.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use rdkafka::bindings::*;
use rillway_record::{Offset, TopicPartition};

use super::borrowed::array;
use super::client::{Client, Cluster, Role, attempt_deadline, only};
use super::fault::{Fault, Kind, allow, retry};
use super::native::{Entry, Owned, c_string};
use super::offsets::{distinct, in_order};
use crate::Committed;

const OWN_GROUP: &[(&str, &str)] = &[("group.id", "rillway-groups"), ("enable.auto.commit", "false")];

/// The latest answer for each partition. One that had no error is not asked for again: among many producers that keep
/// committing, there may never be a moment at which none has an offset pending.
#[derive(Default)]
struct Answers(BTreeMap<TopicPartition, Entry>);

impl Answers {
    fn missing(&self, places: &[TopicPartition]) -> Vec<TopicPartition> {
        let is_missing = |place: &&TopicPartition| self.0.get(place).is_none_or(|it| Fault::check(it.code).is_err());
        places.iter().filter(is_missing).cloned().collect()
    }

    /// Gives the offsets of `places`, if they are all known now.
    fn add(&mut self, entries: Vec<Entry>, places: &[TopicPartition]) -> Result<Vec<Option<Committed>>, Fault> {
        self.0.extend(entries.into_iter().map(|entry| (entry.place.clone(), entry)));
        in_order(places, self.0.values(), |entry| {
            (entry.offset >= 0).then(|| Committed { offset: Offset(entry.offset), metadata: entry.metadata.clone() })
        })
    }
}

pub struct Groups {
    cluster: Arc<Cluster>,
    client: Mutex<Option<Arc<Client>>>,
}

impl Groups {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self { cluster, client: Mutex::default() }
    }

    fn retry<T>(
        &self,
        deadline: Instant,
        mut attempt: impl FnMut(&Client, Instant) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let started = Instant::now();
        retry(deadline, || {
            let client = match &mut *self.client.lock() {
                Some(client) => client.clone(),
                none => {
                    none.insert(Client::start(&self.cluster, Role::Groups, "rillway-groups", OWN_GROUP)?.into()).clone()
                }
            };
            attempt(&client, attempt_deadline(started, deadline)).map_err(|fault| {
                if fault.kind() == Kind::Passing && !fault.is_pending_offset() {
                    self.client.lock().take_if(|current| Arc::ptr_eq(current, &client));
                }
                fault.because(client.health.connection_error())
            })
        })
    }

    /// Reads a group's committed offsets. It waits while a transaction holds an offset for one of the partitions.
    pub fn committed(
        &self,
        group: &str,
        places: &[TopicPartition],
        deadline: Instant,
    ) -> Result<Vec<Option<Committed>>, Fault> {
        let (group, mut answers) = (c_string(group)?, Answers::default());
        self.retry(deadline, |client, deadline| {
            let list = distinct(&answers.missing(places), RD_KAFKA_OFFSET_INVALID.into())?;
            // SAFETY: librdkafka copies the request; results are read while the answer lives.
            let entries = unsafe {
                let request = rd_kafka_ListConsumerGroupOffsets_new(group.as_ptr(), list.get());
                let request = Owned::of(request, rd_kafka_ListConsumerGroupOffsets_destroy);
                let answer = client.ask(deadline, |options, queue| {
                    let set = Fault::check_owned(rd_kafka_AdminOptions_set_require_stable_offsets(options, 1));
                    set.expect("options for any request take every setting");
                    rd_kafka_ListConsumerGroupOffsets(client.get(), &mut request.get(), 1, options, queue);
                })?;
                let result = only(array(rd_kafka_ListConsumerGroupOffsets_result_groups, answer.get()))?;
                Fault::check_borrowed(rd_kafka_group_result_error(result))?;
                Entry::read_all(rd_kafka_group_result_partitions(result))
            };
            answers.add(entries, places)
        })
    }

    pub fn delete(&self, group: &str, deadline: Instant) -> Result<(), Fault> {
        let group = c_string(group)?;
        // SAFETY: as in `committed`.
        self.retry(deadline, |client, deadline| unsafe {
            let request = Owned::of(rd_kafka_DeleteGroup_new(group.as_ptr()), rd_kafka_DeleteGroup_destroy);
            let answer = client.ask(deadline, |options, queue| {
                rd_kafka_DeleteGroups(client.get(), &mut request.get(), 1, options, queue);
            })?;
            let result = only(array(rd_kafka_DeleteGroups_result_groups, answer.get()))?;
            allow(Kind::NoGroup, Fault::check_borrowed(rd_kafka_group_result_error(result)))
        })
    }

    pub fn has_members(&self, group: &str, deadline: Instant) -> Result<bool, Fault> {
        let group = c_string(group)?;
        // SAFETY: as in `committed`.
        self.retry(deadline, |client, deadline| unsafe {
            let answer = client.ask(deadline, |options, queue| {
                rd_kafka_DescribeConsumerGroups(client.get(), &mut group.as_ptr(), 1, options, queue);
            })?;
            let description = only(array(rd_kafka_DescribeConsumerGroups_result_groups, answer.get()))?;
            allow(Kind::NoGroup, Fault::check_borrowed(rd_kafka_ConsumerGroupDescription_error(description)))?;
            Ok(rd_kafka_ConsumerGroupDescription_member_count(description) > 0)
        })
    }
}

#[cfg(test)]
mod tests {
    use rillway_record::Partition;

    use super::*;
    use crate::kafka::fault::Code::{RD_KAFKA_RESP_ERR_NO_ERROR, RD_KAFKA_RESP_ERR_UNSTABLE_OFFSET_COMMIT};

    #[test]
    fn offsets_are_read_though_some_partition_is_pending_at_every_moment() {
        let places = [0, 1].map(|number| TopicPartition::new("in", Partition(number)));
        let entry = |at: usize, offset, code| Entry { place: places[at].clone(), offset, metadata: "".into(), code };
        let mut answers = Answers::default();
        let first =
            vec![entry(0, -1, RD_KAFKA_RESP_ERR_UNSTABLE_OFFSET_COMMIT), entry(1, 7, RD_KAFKA_RESP_ERR_NO_ERROR)];
        assert!(answers.add(first, &places).unwrap_err().is_pending_offset());
        assert_eq!(answers.missing(&places), places[..1]);
        let known = answers.add(vec![entry(0, 3, RD_KAFKA_RESP_ERR_NO_ERROR)], &places).unwrap();
        assert_eq!(Vec::from_iter(known.into_iter().map(|at| at.unwrap().offset.0)), [3, 7]);
    }
}
