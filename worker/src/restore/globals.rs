//! Keeps an application's global tables up to date, once for the whole worker.
//!
//! One thread reads all partitions of their topics into the backends. Tasks wait until it has first reached the ends,
//! and drop their caches whenever the revision rises.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::thread::{self};
use std::time::Duration;

use rillway_engine::runtime::GlobalTables;
use rillway_log::Consumer;
use rillway_proto::figures::RecordFailure;
use rillway_record::{DataError, Offset, Partition, TopicPartition};

use super::tail::Tail;
use super::{IDLE, RETRY, RestoreError, consumer};
use crate::application::Application;
use crate::backends::BackendId;

struct Loading {
    consumer: Box<dyn Consumer>,
    tails: Vec<(usize, Tail)>,
}

/// Starts the thread, if there are global tables. It ends with the application, or at `Globals::stop`.
pub(crate) fn follow_global_tables(app: &Arc<Application>) -> std::io::Result<()> {
    let tables = GlobalTables(app.program.clone());
    let ids: Vec<_> = tables.topics().map(|(store, _)| app.backend_id(store, Partition(0))).collect();
    if !ids.is_empty() {
        let weak = Arc::downgrade(app);
        let spawned = thread::Builder::new().name("global-tables".into()).spawn(move || load(&weak, ids))?;
        _ = app.globals.thread.set(spawned.thread().clone());
    }
    Ok(())
}

fn load(app: &Weak<Application>, ids: Vec<BackendId>) {
    // The lease is dropped before the client, as closing that may wait for the network.
    let (mut loading, mut lease) = (None, None);
    loop {
        let Some(app) = app.upgrade().filter(|app| !app.globals.stopped.load(SeqCst)) else { return };
        lease = lease.or_else(|| app.backends.lease(ids.clone()));
        if lease.is_none() {
            thread::sleep(Duration::from_millis(2));
            continue;
        }
        let mut stopped_by = None;
        let outcome = app.span.in_scope(|| advance(&app, &mut loading, &mut stopped_by));
        let trouble =
            outcome.as_ref().err().map(|error| format!("cannot load a global table: {}", error.explain(&app)));
        if let Some(trouble) = trouble.as_ref().filter(|trouble| app.globals.trouble().as_ref() != Some(trouble)) {
            app.span.in_scope(|| tracing::warn!("{trouble}"));
        }
        if trouble.is_some() {
            // Tasks pause rather than join with a table that is stale, or is being rebuilt.
            app.globals.loaded.store(false, SeqCst);
            loading = None;
        }
        if trouble.is_some() || app.globals.revision().is_some() {
            *app.globals.trouble.lock() = trouble;
            *app.globals.stopped_by.lock() = stopped_by;
        }
        drop(app);
        match outcome {
            Ok(true) => {}
            Ok(false) => thread::park_timeout(IDLE),
            Err(_) => thread::sleep(RETRY),
        }
    }
}

/// Applies what has arrived, and says whether there was anything. A record that stops it is put in `stopped_by`.
fn advance(
    app: &Application,
    loading: &mut Option<Loading>,
    stopped_by: &mut Option<RecordFailure>,
) -> Result<bool, RestoreError> {
    let tables = GlobalTables(app.program.clone());
    let Loading { consumer, tails } = match loading {
        Some(loading) => loading,
        None => {
            let (mut consumer, mut tails) = (consumer(app)?, Vec::new());
            for (store, topic) in tables.topics() {
                let places =
                    (0..app.layout().catalog[topic]).map(|partition| TopicPartition::new(topic, Partition(partition)));
                tails.push((
                    store,
                    Tail::open(app.backend(store, Partition(0))?, places.collect(), &*app.log, &mut *consumer)?,
                ));
            }
            app.globals.revision.fetch_add(1, SeqCst);
            loading.insert(Loading { consumer, tails })
        }
    };
    let mut applied = 0;
    for (store, tail) in tails.iter_mut() {
        let bulk_bytes = || app.budget.bulk_load();
        applied += tail.advance(&mut **consumer, bulk_bytes, |place, records| {
            let failure = |(offset, cause): &(Offset, DataError)| RecordFailure {
                node: app.layout().stores[*store].name.clone(),
                place: Some((place.clone(), *offset)),
                cause: cause.to_string(),
            };
            let (changes, skipped) = tables.changes(*store, &records).map_err(|record| {
                *stopped_by = Some(failure(&record)).filter(|_| !record.1.is_unavailable());
                GlobalTables::explain(place, record)
            })?;
            if let Some(last) = skipped.last() {
                let last = GlobalTables::explain(place, last.clone());
                tracing::warn!(count = skipped.len(), "skipped unreadable records, the last being {last}");
                app.globals.note_skipped(skipped.iter().map(failure));
                let mut figures = app.globals.figures.lock();
                figures.skipped += skipped.len() as u64;
                figures.last_error = Some(last.to_string());
            }
            Ok(changes)
        })?;
    }
    app.globals.revision.fetch_add((applied > 0).into(), SeqCst);
    app.globals.loaded.fetch_or(tails.iter().all(|(_, tail)| tail.has_reached_target()), SeqCst);
    Ok(applied > 0)
}
