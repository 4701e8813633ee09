//! Each node of a task is an actix actor, and batches are pushed from one to the next.
//!
//! All of a task's actors are on one thread. The runner sends a batch to the sources and waits at a barrier, which
//! opens when every node has run. So a task has one batch in flight, and no mailbox can grow.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use actix::{Actor, Addr, Context, Handler, Message};
use rillway_engine::runtime::{Delivery, Host, TaskError};
use rillway_log::fault_points;
use tokio::sync::Notify;

/// Counts the nodes that have yet to run the batch in flight.
#[derive(Default)]
struct Barrier {
    waiting_for: Cell<usize>,
    /// An actor has died, and the messages in its mailbox are lost.
    broken: Cell<bool>,
    crossed: Notify,
    /// The time that the nodes have taken over it.
    busy: Cell<Duration>,
}

/// The time that one node has taken.
type Busy = Rc<Cell<Duration>>;

struct NodeActor {
    host: Host,
    children: Vec<Addr<NodeActor>>,
    barrier: Rc<Barrier>,
    busy: Busy,
    span: tracing::Span,
}

struct Batch(Delivery);

impl Message for Batch {
    type Result = ();
}

impl Actor for NodeActor {
    type Context = Context<Self>;
}

impl Handler<Batch> for NodeActor {
    type Result = ();

    fn handle(&mut self, Batch(delivery): Batch, _: &mut Context<Self>) {
        if self.children.is_empty() {
            fault_points::reach("batch-midway");
            assert!(!fault_points::is_set("dying-actors"), "a test has killed this actor");
        }
        let began = Instant::now();
        let Some(onward) = self.span.in_scope(|| self.host.receive(delivery)) else { return };
        let took = began.elapsed();
        [&*self.busy, &self.barrier.busy].into_iter().for_each(|busy| busy.update(|busy| busy + took));
        // No mailbox can grow: a task has one batch in flight, and an edge carries it once.
        self.children.iter().zip(onward).for_each(|(child, delivery)| child.do_send(Batch(delivery)));
        self.barrier.waiting_for.update(|count| count - 1);
        if self.barrier.waiting_for.get() == 0 {
            self.barrier.crossed.notify_one();
        }
    }
}

/// Breaks the barrier. A panic ends an actor silently, and `do_send` hides that, so the task would wait for ever.
impl Drop for NodeActor {
    fn drop(&mut self) {
        self.barrier.broken.set(true);
        self.barrier.crossed.notify_one();
    }
}

/// The actors of one task, on the current thread. They stop when it is dropped.
pub(crate) struct Pipeline {
    nodes: Vec<Addr<NodeActor>>,
    busy: Vec<Busy>,
    barrier: Rc<Barrier>,
}

impl Pipeline {
    pub fn start(hosts: Vec<Host>, span: &tracing::Span) -> Self {
        let barrier = Rc::<Barrier>::default();
        let contexts: Vec<Context<NodeActor>> = hosts.iter().map(|_| Context::new()).collect();
        let nodes: Vec<_> = contexts.iter().map(actix::AsyncContext::address).collect();
        let busy: Vec<_> = hosts.iter().map(|_| Busy::default()).collect();
        for ((host, context), busy) in hosts.into_iter().zip(contexts).zip(busy.clone()) {
            let children = host.children().map(|child| nodes[child].clone()).collect();
            context.run(NodeActor { host, children, barrier: barrier.clone(), busy, span: span.clone() });
        }
        Self { nodes, busy, barrier }
    }

    pub fn busy(&self) -> impl Iterator<Item = Duration> {
        self.busy.iter().map(|busy| busy.get())
    }

    /// Shares the time that fetching and decoding a batch took among the sources of its records.
    pub fn charge_sources(&self, deliveries: &[(usize, Delivery)], time: Duration) {
        let records = deliveries.iter().map(|(_, delivery)| delivery.records()).sum::<usize>().max(1);
        for (source, delivery) in deliveries {
            self.busy[*source].update(|busy| busy + time.mul_f64(delivery.records() as f64 / records as f64));
        }
    }

    /// Sends a batch to the sources, and returns when every node has run it. Gives the time that they took, without that
    /// of other actors on the thread.
    pub async fn push(&self, deliveries: Vec<(usize, Delivery)>) -> Result<Duration, TaskError> {
        self.barrier.waiting_for.set(self.nodes.len());
        deliveries.into_iter().for_each(|(source, delivery)| self.nodes[source].do_send(Batch(delivery)));
        while self.barrier.waiting_for.get() > 0 && !self.barrier.broken.get() {
            self.barrier.crossed.notified().await;
        }
        if self.barrier.broken.get() {
            return Err(TaskError::Node { node: "the task".into(), cause: "one of its actors has died".into() });
        }
        Ok(self.barrier.busy.take())
    }
}
