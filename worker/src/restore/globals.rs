//! Keeps an application's global tables up to date, once for the whole worker.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::thread;

use parking_lot::Mutex;
use rillway_log::Consumer;
use rillway_record::{Partition, TopicPartition};
use rillway_topology::Figures;
use rillway_topology::runtime::GlobalTables;

use super::tail::Tail;
use super::{IDLE, RETRY, RestoreError, consumer};
use crate::application::Application;

#[derive(Default)]
pub(crate) struct Globals {
    loaded: AtomicBool,
    /// Rises after each change, so that tasks know to forget what they have cached.
    revision: AtomicU64,
    trouble: Mutex<Option<String>>,
    /// The trouble is a record that cannot be read, under `on_error: fail`.
    failed: AtomicBool,
    pub figures: Mutex<Figures>,
}

struct Loading {
    consumer: Box<dyn Consumer>,
    tails: Vec<(usize, Tail)>,
}

impl Globals {
    /// The thread ends with the application.
    pub fn start(app: &Arc<Application>) -> std::io::Result<()> {
        if GlobalTables(app.plan.clone()).topics().next().is_some() {
            let app = Arc::downgrade(app);
            thread::Builder::new().name("global-tables".into()).spawn(move || load(&app))?;
        }
        Ok(())
    }

    /// Absent until the tables hold all that their topics held when loading began.
    pub fn revision(&self) -> Option<u64> {
        self.loaded.load(SeqCst).then(|| self.revision.load(SeqCst))
    }

    pub fn has_failed(&self) -> bool {
        self.failed.load(SeqCst)
    }

    pub fn trouble(&self) -> Option<String> {
        self.trouble.lock().clone()
    }
}

fn load(app: &Weak<Application>) {
    let mut loading = None;
    loop {
        let Some(app) = app.upgrade() else { return };
        let outcome = app.span.in_scope(|| advance(&app, &mut loading));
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
            app.globals.failed.store(matches!(outcome, Err(RestoreError::Record(_))), SeqCst);
        }
        drop(app);
        match outcome {
            Ok(true) => {}
            Ok(false) => thread::park_timeout(IDLE),
            Err(_) => thread::sleep(RETRY),
        }
    }
}

/// Says whether anything arrived.
fn advance(app: &Application, loading: &mut Option<Loading>) -> Result<bool, RestoreError> {
    let tables = GlobalTables(app.plan.clone());
    let Loading { consumer, tails } = match loading {
        Some(loading) => loading,
        None => {
            let (mut consumer, mut tails) = (consumer(app)?, Vec::new());
            for (store, topic) in tables.topics() {
                let places =
                    (0..app.layout().catalog[topic]).map(|partition| TopicPartition::new(topic, Partition(partition)));
                tails.push((
                    store,
                    Tail::open(app.shelf(store, Partition(0))?, places.collect(), &*app.log, &mut *consumer)?,
                ));
            }
            app.globals.revision.fetch_add(1, SeqCst);
            loading.insert(Loading { consumer, tails })
        }
    };
    let mut applied = 0;
    for (store, tail) in tails.iter_mut() {
        applied += tail.advance(&mut **consumer, app.budget.bulk_load(), |records| {
            let (changes, skipped) = tables.changes(*store, &records)?;
            if let Some(last) = skipped.last() {
                tracing::warn!(count = skipped.len(), "skipped unreadable records, the last being {last}");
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
