use std::mem;
use std::rc::Rc;

use rillway_plan::{Carries, Op, Transform};
use rillway_state::{Cell, Savepoint};
use smallvec::{SmallVec, smallvec};

use super::batch_state::Shared;
use super::cache::Cache;
use super::counts::FAILED;
use super::item::{BEFORE_INPUT, Item, Position, Tag};
use super::late::LateCopies;
use super::task_state::TaskState;
use super::timekeeping::advance_to_mark;
use super::{Context, Failure, Node, Operator, Watermark};
use crate::func::guarded;
use crate::keys::fit_key;

/// A batch's records on one edge between two nodes.
pub struct Delivery {
    pub(super) port: usize,
    pub(super) items: Vec<Item>,
    /// The parent's watermark. Only a batch that precedes a commit has one.
    pub(super) mark: Option<Watermark>,
}

impl Delivery {
    pub fn records(&self) -> usize {
        self.items.len()
    }
}

/// Runs one node's operator over each batch, as if record by record.
///
/// It merges its parents' deliveries by [`Position`], and calls the operator under a savepoint, so that a bad record is
/// undone alone. Then it moves the operator's clock, and splits the output among its children.
pub struct Host {
    shared: Rc<Shared>,
    index: usize,
    operator: Box<dyn Operator>,
    cache: Option<Cache>,
    late: Option<LateCopies>,
    inbox: Vec<Delivery>,
}

impl Host {
    pub(super) fn new(shared: Rc<Shared>, index: usize, cached: bool) -> Self {
        let node = &shared.sub_topology().nodes[index];
        let (operator, cache) = ((node.make)(), (cached && node.collapses).then(Cache::default));
        let late_topic = shared.plan.layout().settings.late_topic.as_deref();
        let late = late_topic.filter(|_| !node.step.stores.is_empty()).map(LateCopies::to);
        Self { shared, index, operator, cache, late, inbox: Vec::new() }
    }

    fn node(&self) -> &Node {
        &self.shared.sub_topology().nodes[self.index]
    }

    /// The indexes of the hosts that it delivers to.
    pub fn children(&self) -> impl Iterator<Item = usize> {
        self.node().children.iter().map(|(child, _)| *child)
    }

    /// Once every parent has delivered, runs the batch and gives a delivery for each child, in order.
    pub fn receive(&mut self, delivery: Delivery) -> Option<Vec<Delivery>> {
        self.inbox.push(delivery);
        if self.inbox.len() < self.node().edges.len() {
            return None;
        }
        let shared = self.shared.clone();
        let (batch, mut state) = (shared.batch.borrow(), shared.state.borrow_mut());
        let nodes = &shared.sub_topology().nodes;
        let (items, mark) = self.merge_inbox();
        let (before, received, sent_before) = (CountsBefore::take(&state), items.len(), state.sent());
        let mut cx = Context {
            plan: &shared.plan.0,
            node: &nodes[self.index],
            batch: &batch,
            state: &mut state,
            out: Vec::new(),
            tag: Tag::default(),
            emitted: 0,
            mark: None,
            fired: None,
        };
        if cx.node.reads.is_some() {
            cx.out = items;
        } else {
            cx.out.reserve(if self.cache.is_some() || cx.node.children.is_empty() { 0 } else { items.len() });
            cx.remember_closing();
            cx.count_pins();
            if let Err(error) = cx.read_ahead(&items, self.operator.reads_own_row(&cx)) {
                cx.state.fatal.get_or_insert(error.into());
            }
            if cx.node.ticks {
                self.process_with_ticks(items, &mut cx);
            } else {
                items.into_iter().for_each(|item| self.process(item, &mut cx));
            }
        }
        // Marks, which follow, and a stateful node's copies of late records are not its output.
        let written = if cx.node.step.stores.is_empty() { cx.state.sent() - sent_before } else { 0 };
        let mark = self.end_batch(mark, &mut cx);
        before.charge(cx.state, self.index, cx.node, received, cx.out.len() + written);
        Some(fan_out(nodes, self.index, cx.out, mark, batch.ordered))
    }

    fn merge_inbox(&mut self) -> (Vec<Item>, Option<Watermark>) {
        let mark = self.inbox.iter().filter_map(|delivery| delivery.mark).reduce(Watermark::and);
        let (mut items, mut merged) = (Vec::new(), false);
        for mut delivery in self.inbox.drain(..) {
            delivery.items.iter_mut().for_each(|item| item.tag.port = delivery.port as u16);
            if items.is_empty() {
                items = delivery.items;
            } else {
                merged |= !delivery.items.is_empty();
                items.append(&mut delivery.items);
            }
        }
        if merged {
            items.sort_by(|a, b| a.tag.position.cmp(&b.tag.position));
        }
        (items, mark)
    }

    /// Processes a batch, and fires each timer right before the first input that is as late. At a commit, what the
    /// timer releases would have no fixed place among the other records.
    fn process_with_ticks(&mut self, items: Vec<Item>, cx: &mut Context<'_>) {
        let mut items = items.into_iter().peekable();
        for (label, index) in cx.batch.labels.iter().zip(0..) {
            let position = Position { index, path: smallvec![BEFORE_INPUT, self.index as u32] };
            while let Some(item) = items.next_if(|item| item.tag.position < position) {
                self.process(item, cx);
            }
            let time = (label.order.time.min(label.horizon) - cx.node.delay).min(super::MAX_TIMESTAMP);
            if time > cx.store().cell(Cell::CLOCK) {
                (cx.tag, cx.emitted) = (Tag { position, stamp: time, released: true, ..Tag::default() }, 0);
                let outcome = self.attempt(cx, |operator, cx| {
                    cx.store().set_cell(Cell::CLOCK, time);
                    operator.advance(time - cx.node.step.reaches_back, cx)
                });
                outcome.unwrap_or_else(|cause| cx.report(None, cause));
            }
        }
        items.for_each(|item| self.process(item, cx));
    }

    #[inline]
    fn process(&mut self, Item { mut change, tag }: Item, cx: &mut Context<'_>) {
        if let Some(fitted) = cx.node.fits_keys_to.as_ref().and_then(|format| fit_key(format, &change.record.key)) {
            change.record.key = fitted;
        }
        let released = tag.released.then(|| change.record.clone());
        let watched = self.late.as_ref().map(|late| late.watch(&change.record, cx));
        (cx.tag, cx.emitted) = (tag, 0);
        if let Err(cause) = self.attempt(cx, |operator, cx| {
            if cx.node.mixes_keys {
                cx.adopt_stored_spelling(&mut change.record.key)?;
            }
            operator.process(change, cx)
        }) {
            cx.report(released, cause);
        } else if let Some((late, watched)) = self.late.as_mut().zip(watched) {
            late.copy_if_late(watched, cx);
        }
    }

    /// Runs one call of the operator, and undoes it if it fails.
    #[inline]
    fn attempt(
        &mut self,
        cx: &mut Context<'_>,
        call: impl FnOnce(&mut dyn Operator, &mut Context<'_>) -> Result<(), Failure>,
    ) -> Result<(), rillway_record::DataError> {
        if cx.state.fatal.is_some() {
            return Ok(());
        }
        let (stores, emitted, faults) = (&cx.node.step.stores, cx.out.len(), cx.state.faults.len());
        let mut savepoints = SmallVec::<[Savepoint; 2]>::new();
        for id in stores {
            let held = cx.state.store(id.0);
            savepoints.push(held.store.savepoint());
            if let Some(history) = &mut held.history {
                history.push((cx.tag.position.copy(), held.store.savepoint()));
            }
        }
        let outcome = guarded(|| call(&mut *self.operator, cx));
        cx.fired = None;
        // A row that no changelog can take is the fault of the record that wrote it, not of a later commit.
        let unstorable = stores.iter().filter_map(|id| cx.store_by_id(*id).take_unstorable()).last();
        match outcome.and(unstorable.map_or(Ok(()), |cause| Err(cause.into()))) {
            Ok(()) => {}
            Err(Failure::Task(error)) => cx.state.fatal = Some(error),
            Err(Failure::Data(cause)) => {
                stores.iter().zip(savepoints).for_each(|(id, savepoint)| cx.store_by_id(*id).roll_back(savepoint));
                cx.out.truncate(emitted);
                cx.state.faults.truncate(faults);
                return Err(cause);
            }
        }
        if let Some(cache) = &mut self.cache {
            cx.state.cached_bytes += cx.out.drain(..).map(|item| cache.absorb(item)).sum::<usize>();
        }
        Ok(())
    }

    /// Ends the operator's batch, flushes the cache before a commit, and gives the mark for the node's children.
    fn end_batch(&mut self, mark: Option<Watermark>, cx: &mut Context<'_>) -> Option<Watermark> {
        let path = if cx.batch.ordered { SmallVec::from_slice(&[self.index as u32]) } else { SmallVec::new() };
        let position = Position { index: cx.batch.len(), path };
        let stamp = mark.map_or(cx.batch.stream_time_at(position.index), Watermark::time);
        (cx.tag, cx.emitted, cx.mark) =
            (Tag { position, stamp: stamp.min(super::MAX_TIMESTAMP), released: true, ..Tag::default() }, 0, mark);
        let mut onward = mark;
        let outcome = self.attempt(cx, |operator, cx| {
            if let Some(mark) = mark.filter(|_| cx.node.step.timed) {
                onward = Some(advance_to_mark(operator, mark, cx)?);
            }
            operator.end_batch(cx)
        });
        if let Err(cause) = outcome {
            cx.report(None, cause);
        }
        if let Some(cache) = self.cache.as_mut().filter(|_| cx.batch.precedes_commit) {
            for Item { change, tag } in cache.flush() {
                let tag = Tag { stamp: tag.stamp, ..cx.next_tag(0) };
                cx.out.push(Item { change, tag });
            }
        }
        onward
    }
}

fn fan_out(
    nodes: &[Node],
    index: usize,
    mut items: Vec<Item>,
    mark: Option<Watermark>,
    ordered: bool,
) -> Vec<Delivery> {
    let children = &nodes[index].children;
    let takes_records = |(child, port): &(usize, usize)| nodes[*child].edges[*port].carries != Carries::Lookup;
    let (takers, last_taker) =
        (children.iter().filter(|child| takes_records(child)).count(), children.iter().rposition(takes_records));
    let deliveries = children.iter().enumerate().map(|(turn, child @ (node, port))| {
        if !takes_records(child) {
            return Delivery { port: *port, items: Vec::new(), mark: mark.filter(|_| nodes[*node].waits_for_table) };
        }
        let wanted = |item: &Item| item.tag.port == nodes[*node].edges[*port].output;
        let mut own = if Some(turn) == last_taker {
            items.retain(wanted);
            mem::take(&mut items)
        } else {
            items.iter().filter(|item| wanted(item)).cloned().collect()
        };
        if ordered && takers > 1 {
            own.iter_mut().for_each(|item| item.tag.position.path.push(turn as u32));
        }
        Delivery { port: *port, items: own, mark }
    });
    deliveries.collect()
}

const FILTERED: &str = "filtered";

/// The task's counts before one node runs a batch. Whatever is added to them meanwhile is charged to that node.
struct CountsBefore {
    dropped: SmallVec<[(&'static str, u64); 8]>,
    faults: usize,
}

impl CountsBefore {
    fn take(state: &TaskState) -> Self {
        let dropped = state.figures.dropped.iter().map(|(reason, count)| (*reason, *count)).collect();
        Self { dropped, faults: state.faults.len() }
    }

    fn charge(self, state: &mut TaskState, index: usize, node: &Node, received: usize, emitted: usize) {
        let (counts, failed) = (&mut state.counts.nodes[index], state.faults.len().saturating_sub(self.faults));
        counts.received += received as u64;
        counts.emitted += emitted as u64;
        counts.add_drops(FAILED, failed as u64);
        if matches!(node.step.op(), Op::Filter(_) | Op::Table { transform: Transform::Filter(_), .. }) {
            counts.add_drops(FILTERED, received.saturating_sub(emitted + failed) as u64);
        }
        for (reason, count) in &state.figures.dropped {
            let before = self.dropped.iter().find(|(known, _)| known == reason).map_or(0, |(_, count)| *count);
            counts.add_drops(reason, count - before);
        }
    }
}
