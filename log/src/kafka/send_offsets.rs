//! Adds offsets to a transaction, within a time limit.
//!
//! librdkafka 2.16 leaves the limit of this one call to its background thread, which waits for ever
//! if it has discarded the broker that coordinated the group. So the call gets a thread of its own,
//! which is left behind, with the client, if it does not return. It cannot commit anything.

use std::ffi::CString;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rdkafka::bindings::*;

use super::client::Client;
use super::fault::Fault;
use super::native::{Owned, PlaceList, millis_until};

const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// The call is given up once the brokers have answered this many probes in a row without it returning.
const MOST_PROBES: u32 = 10;

pub fn send_offsets(client: &Arc<Client>, group: CString, list: PlaceList, timeout: Duration) -> Result<(), Fault> {
    let (own, deadline, (done, outcome)) = (client.clone(), Instant::now() + timeout, mpsc::channel());
    let send = move || {
        // SAFETY: the new object is paired with its destructor, and librdkafka copies it and the list.
        let sent = own.retry(deadline, || unsafe {
            let group = rd_kafka_consumer_group_metadata_new(group.as_ptr());
            let group = Owned::of(group, rd_kafka_consumer_group_metadata_destroy);
            let timeout = millis_until(deadline);
            Fault::check_owned(rd_kafka_send_offsets_to_transaction(own.get(), list.get(), group.get(), timeout))
        });
        drop(own);
        _ = done.send(sent);
    };
    let spawned = std::thread::Builder::new().name("offsets".into()).spawn(send);
    spawned.map_err(|error| Fault::not_yet(format!("cannot start a thread: {error}")))?;
    let mut answered = 0;
    loop {
        match outcome.recv_timeout(PROBE_INTERVAL) {
            Ok(sent) => return sent,
            Err(RecvTimeoutError::Timeout) if answered < MOST_PROBES && Instant::now() < deadline + PROBE_INTERVAL => {
                answered = client.reach(Instant::now() + PROBE_INTERVAL).map_or(0, |()| answered + 1);
            }
            Err(_) => return Err(Fault::not_yet("the group's coordinator did not answer")),
        }
    }
}
