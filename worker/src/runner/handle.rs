//! How the worker's control loop directs a runner on another thread.
//!
//! They share a mailbox that holds only the latest orders and the latest status, so neither ever waits for the other.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::ArbiterHandle;
use parking_lot::Mutex;
use rillway_proto::cluster::{AppOrders, Role, TaskReport};
use rillway_proto::{ProducerId, TaskId};
use tokio::sync::{Notify, oneshot};
use tracing::Instrument;

use super::{Runner, Session};
use crate::application::Application;
use crate::restore::Follower;

/// A thread that takes this long to come back to a runner is reported as a trouble.
const SLOW_TURN: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub(crate) struct Status {
    pub producer: Option<ProducerId>,
    pub tasks: Vec<TaskReport>,
}

#[derive(Default)]
pub(super) struct Mailbox {
    pub orders: Option<(BTreeMap<TaskId, Role>, AppOrders)>,
    /// The runner is to commit, and then stop.
    pub finish: bool,
    pub status: Status,
    pub published_at: Option<Instant>,
}

/// The control loop's handle on a runner. Dropping it stops the runner without a commit.
pub(crate) struct RunnerHandle {
    mailbox: Arc<Mutex<Mailbox>>,
    wake: Arc<Notify>,
    ended: oneshot::Receiver<()>,
    last_orders: Option<(BTreeMap<TaskId, Role>, AppOrders)>,
}

impl RunnerHandle {
    pub fn spawn(thread: &ArbiterHandle, app: Arc<Application>, session: Arc<Session>) -> Self {
        let (mailbox, wake, (alive, ended)) =
            (Arc::<Mutex<Mailbox>>::default(), Arc::<Notify>::default(), oneshot::channel());
        let handle = Self { mailbox: mailbox.clone(), wake: wake.clone(), ended, last_orders: None };
        let span = app.span.clone();
        thread.spawn_fn(move || {
            let run = async move {
                let _alive: oneshot::Sender<()> = alive;
                match Follower::start(app.clone(), wake.clone()) {
                    Ok(follower) => Runner::new(app, session, mailbox, wake, follower).run().await,
                    Err(error) => tracing::error!(%error, "cannot start a thread"),
                }
            };
            actix::spawn(run.instrument(span));
        });
        handle
    }

    /// Most heartbeats change nothing, and then leave the runner asleep.
    pub fn assign(&mut self, roles: BTreeMap<TaskId, Role>, orders: AppOrders) {
        let orders = Some((roles, orders));
        if orders != self.last_orders {
            self.mailbox.lock().orders.clone_from(&orders);
            self.last_orders = orders;
            self.wake.notify_one();
        }
    }

    pub fn status(&self) -> Status {
        let mut mailbox = self.mailbox.lock();
        let (silence, mut status) =
            (mailbox.published_at.get_or_insert_with(Instant::now).elapsed(), mailbox.status.clone());
        if silence > SLOW_TURN {
            let trouble = format!("its thread has been stuck in one piece of work for {} s", silence.as_secs());
            status.tasks.iter_mut().for_each(|report| report.trouble = Some(trouble.clone()));
        }
        status
    }

    pub fn finish(&self) {
        self.mailbox.lock().finish = true;
        self.wake.notify_one();
    }

    /// Whether the runner has stopped. Unless it was told to finish, it has then panicked.
    pub fn has_ended(&mut self) -> bool {
        self.ended.try_recv() != Err(oneshot::error::TryRecvError::Empty)
    }
}
