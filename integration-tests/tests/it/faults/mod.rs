//! One fault at a time: what its users see, and that nothing is lost.

mod counter;
mod moves;
mod offsets;
mod recreated;
mod stalls;
mod state;

use rillway_proto::admin::{AdminClient, AppState, Event, EventsQuery, RowsQuery};

use crate::chaos::rig::Rig;
use crate::harness::brokers;

/// No lease runs out by accident, however busy the machine.
const LONG_LEASE: &str = "20s";

/// One coordinator, and workers with one thread each.
fn rig(lease: &str, workers: &[&str]) -> Rig {
    let mut rig = Rig::new(&brokers(), 1, lease);
    workers.iter().for_each(|name| rig.add_worker(name, "--threads 1"));
    rig
}

/// The events whose message holds `text`.
fn events(rig: &Rig, text: &str) -> Vec<Event> {
    let all = async |client: &AdminClient| client.events(&EventsQuery::default()).await;
    rig.await_answer("events are listed", all, |_| true)
        .into_iter()
        .filter(|event| event.message.contains(text))
        .collect()
}

#[track_caller]
fn await_trouble(rig: &Rig, application: &str, state: AppState, cause: &str) {
    rig.await_status(application, &format!("it is {state}, and says {cause:?}"), |status| {
        status.summary.state == state && status.summary.trouble.as_ref().is_some_and(|trouble| trouble.contains(cause))
    });
}

#[track_caller]
fn skip(rig: &Rig, application: &str) {
    rig.start_command(&format!("skip {application}")).finish().ok();
}

/// Waits until the row of `key-0` in the store `counts` holds `text`.
#[track_caller]
fn await_count(rig: &Rig, application: &str, text: &str) {
    let (name, query) = (rig.name(application), RowsQuery { key: Some("key-0".into()), ..RowsQuery::default() });
    rig.await_answer(
        &format!("the row has {text}"),
        async |client| client.query(&name, "counts", &query).await,
        |rows| rows.rows.iter().any(|row| row.get().contains(text)),
    );
}
