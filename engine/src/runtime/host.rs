use std::ops::Range;
use std::rc::Rc;
use std::{iter, mem};

use rillway_plan::{Carries, Op, Return, Transform};
use rillway_state::{Cell, Savepoint};
use smallvec::{SmallVec, smallvec};

use super::batch_state::Shared;
use super::cache::Cache;
use super::counts::FAILED;
use super::item::{BEFORE_INPUT, Item, Position, Tag};
use super::late::LateCopies;
use super::node_calls::{NodeCalls, Subject};
use super::piece::{NodeProgress, Rest, Started};
use super::task_state::TaskState;
use super::timekeeping::advance_to_mark;
use super::{Change, Context, Failure, Node, Operator, Watermark};
use crate::func::guarded;
use crate::keys::fit_key;

/// A batch's records on one edge between two nodes.
pub struct Delivery {
    pub(super) port: usize,
    pub(super) items: Vec<Item>,
    /// The parent's watermark. Only a batch that precedes a commit has one.
    pub(super) mark: Option<Watermark>,
    /// Present if the batch has more for this edge, at this position or later.
    pub(super) cut: Option<Position>,
}

impl Delivery {
    pub fn records(&self) -> usize {
        self.items.len()
    }
}

/// Runs one node's operator over each batch, as if record by record.
///
/// It merges its parents' deliveries by [`Position`], and calls the operator under a savepoint, so that a bad record is
/// undone alone. Then it moves the operator's clock, and splits the output among its children. It pauses when its
/// [piece](super::piece) is full.
pub struct Host {
    shared: Rc<Shared>,
    index: usize,
    operator: Box<dyn Operator>,
    cache: Option<Cache>,
    late: Option<LateCopies>,
    /// Each record is cloned before the operator gets it, since that may pause or a dead letter may need it.
    keeps_records: bool,
    has_store_to_itself: bool,
    /// How often the operator has been called.
    calls: u64,
    inbox: Vec<Delivery>,
    /// Its entry of the task's, while it runs.
    functions: Option<Box<NodeCalls>>,
}

impl Host {
    pub(super) fn new(shared: Rc<Shared>, index: usize, cached: bool) -> Self {
        let node = &shared.sub_topology().nodes[index];
        let (operator, cache) = ((node.make)(), (cached && node.collapses).then(Cache::default));
        let late_topic = shared.plan.layout().settings.late_topic.as_deref();
        let late = late_topic.filter(|_| !node.step.stores.is_empty()).map(LateCopies::to);
        let shares_store = |other: &Node| {
            let viewed = other.views.iter().flatten().map(|view| &view.store);
            other.step.stores.iter().chain(viewed).any(|id| node.step.stores.contains(id))
        };
        let keeps_records = operator.may_pause() || node.returns == Return::AsItWas;
        let has_store_to_itself = shared.sub_topology().nodes.iter().filter(|it| shares_store(it)).count() == 1;
        let calls_functions = !shared.plan.0.functions.is_empty();
        Self {
            shared,
            index,
            keeps_records: keeps_records || calls_functions,
            has_store_to_itself,
            calls: 0,
            operator,
            cache,
            late,
            inbox: Vec::new(),
            functions: None,
        }
    }

    fn node(&self) -> &Node {
        &self.shared.sub_topology().nodes[self.index]
    }

    /// The indexes of the hosts that it delivers to.
    pub fn children(&self) -> impl Iterator<Item = usize> {
        self.node().children.iter().map(|(child, _)| *child)
    }

    /// Once every parent has delivered, runs the batch and gives a delivery for each child, in order.
    pub fn receive(&mut self, mut delivery: Delivery) -> Option<Vec<Delivery>> {
        if self.shared.batch.borrow().barred.as_ref().is_some_and(|edges| edges.contains(&(self.index, delivery.port)))
        {
            delivery.items.clear();
        }
        self.inbox.push(delivery);
        if self.inbox.len() < self.node().edges.len() {
            return None;
        }
        let shared = self.shared.clone();
        let (batch, mut state) = (shared.batch.borrow(), shared.state.borrow_mut());
        let nodes = &shared.sub_topology().nodes;
        let (items, mark, cut) = self.merge_inbox();
        let mut progress = mem::take(&mut state.nodes[self.index]);
        self.functions = state.calls.get_mut(self.index).and_then(Option::take);
        let (before, sent_before) = (CountsBefore::take(&state), state.sent());
        let mut cx = Context::new(&shared, self.index, &batch, &mut state, &progress);
        (cx.collapses, cx.has_store_to_itself) = (self.cache.is_some(), self.has_store_to_itself);
        let mut received = 0;
        if cx.node.reads.is_some() {
            (received, cx.out) = (items.len(), items);
        } else {
            cx.remember_closing();
            cx.count_pins();
            if let Err(error) = cx.read_ahead(&items, self.operator.reads_own_row(&cx)) {
                cx.state.fatal.get_or_insert(error.into());
            }
            progress.add(items, batch.ordered);
            if progress.paused_at.is_none() {
                received = self.work(&mut progress, cut.as_ref().filter(|_| batch.ordered), &mut cx);
            }
        }
        // Marks, which follow, and a stateful node's copies of late records are not its output.
        let is_output = cx.node.step.stores.is_empty() || cx.node.step.sink().is_some();
        let written = if is_output { cx.state.sent() - sent_before } else { 0 };
        let cut = progress.paused_at.clone().or(cut);
        progress.has_ended &= received == 0;
        self.end_piece(&mut progress, cut.as_ref(), mark, &mut cx);
        let cut = cut.or_else(|| progress.paused_at.clone());
        cx.state.calls.get_mut(self.index).into_iter().for_each(|entry| *entry = self.functions.take());
        let mark = progress.mark.filter(|_| cut.is_none());
        cx.state.nodes[self.index] = NodeProgress { family: cx.family, ..progress };
        before.charge(cx.state, self.index, cx.node, received, cx.out.len() + written);
        Some(fan_out(nodes, self.index, cx.out, (mark, cut), batch.ordered))
    }

    /// The parents' records in order, with their least mark and their least cut.
    fn merge_inbox(&mut self) -> (Vec<Item>, Option<Watermark>, Option<Position>) {
        let mark = self.inbox.iter().filter_map(|delivery| delivery.mark).reduce(Watermark::and);
        let cut = self.inbox.iter_mut().filter_map(|delivery| delivery.cut.take()).min();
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
        (items, mark, cut)
    }

    /// Does the node's work before `cut` until its piece is full, and gives how many records it took.
    fn work(&mut self, progress: &mut NodeProgress, cut: Option<&Position>, cx: &mut Context<'_>) -> usize {
        let is_plain = cx.node.step.one_to_one && self.cache.is_none() && cut.is_none() && cx.state.fatal.is_none();
        if let Some(rewrite) = self.operator.in_place().filter(|_| is_plain && self.functions.is_none()) {
            return cx.rewrite(rewrite, progress);
        }
        if self.cache.is_none() && !cx.node.children.is_empty() {
            cx.out.reserve(progress.waiting.len().min(cx.batch.picked.len()));
        }
        let is_open = |position: &Position| cut.is_none_or(|cut| position < cut);
        let (mut ticks, mut taken) = (progress.passed..if cx.node.ticks { cx.batch.labels.len() as u32 } else { 0 }, 0);
        loop {
            let next = progress.waiting.front().map(|item| &item.tag.position);
            progress.started = if let Some(started) = progress.started.take() {
                self.resume(*started, cx)
            } else if let Some(tag) =
                self.next_tick(&mut ticks, |tick| is_open(tick) && next.is_none_or(|it| tick <= it), cx)
            {
                self.tick(tag, cx)
            } else if let Some(item) = progress.waiting.pop_front_if(|item| is_open(&item.tag.position)) {
                (taken, cx.emitted) = (taken + 1, 0);
                let is_left_out = self.functions.as_mut().is_some_and(|calls| !calls.take(&item, cx.is_rehearsal));
                if is_left_out { None } else { self.process(item, cx) }
            } else {
                return taken;
            };
            if mem::take(&mut cx.lacks_answer) {
                self.rehearse(progress, cut, cx);
                progress.pause(cx.tag.position.copy());
                return taken;
            }
            if cx.is_rehearsal && self.functions.as_ref().is_some_and(|calls| calls.calling.wants_enough()) {
                return taken;
            }
            if (progress.has_work() || !ticks.is_empty()) && cx.is_full() {
                progress.pause(cx.tag.position.copy());
                return taken;
            }
        }
    }

    /// Sends the calls that the node's last step has lacked, with those of a [rehearsal](super::rehearsal) of the rest.
    fn rehearse(&mut self, progress: &NodeProgress, cut: Option<&Position>, cx: &mut Context<'_>) {
        let mut calls = self.functions.take().expect("only functions can be waited for");
        let (record, tag, effects) = (calls.record, cx.tag.clone(), cx.effects());
        calls.begin_rehearsal(!cx.node.step.stores.is_empty(), progress);
        let mut copy = Self { late: None, functions: Some(calls), ..Self::new(self.shared.clone(), self.index, false) };
        cx.begin_rehearsal();
        copy.work(&mut progress.clone(), cut, cx);
        cx.undo(effects);
        (cx.is_rehearsal, cx.tag) = (false, tag);
        let calls = self.functions.insert(copy.functions.expect("it was lent"));
        calls.record = record;
        calls.send(cx.tag.position.index);
    }

    /// The next input that moves the node's clock, if that `is_next`. Timers fire right before the first input that is
    /// as late. At a commit, what they release would have no fixed place among the other records.
    #[inline]
    fn next_tick(
        &self,
        inputs: &mut Range<u32>,
        is_next: impl Fn(&Position) -> bool,
        cx: &mut Context<'_>,
    ) -> Option<Tag> {
        while inputs.start < inputs.end {
            let position = Position { index: inputs.start, path: smallvec![BEFORE_INPUT, self.index as u32] };
            if !is_next(&position) {
                break;
            }
            let label = &cx.batch.labels[inputs.next()? as usize];
            let stamp = (label.order.time.min(label.horizon) - cx.node.delay).min(super::MAX_TIMESTAMP);
            if stamp > cx.store().cell(Cell::CLOCK) {
                return Some(Tag { position, stamp, released: true, ..Tag::default() });
            }
        }
        None
    }

    fn tick(&mut self, tag: Tag, cx: &mut Context<'_>) -> Option<Box<Started>> {
        let time = tag.stamp;
        (cx.tag, cx.emitted) = (tag, 0);
        self.fire(Some(time), time - cx.node.step.reaches_back, cx)
    }

    /// Fires a page of the timers up to `now`, after it has set the `clock`.
    fn fire(&mut self, clock: Option<i64>, now: i64, cx: &mut Context<'_>) -> Option<Box<Started>> {
        let set_clock =
            |cx: &mut Context<'_>| clock.into_iter().for_each(|time| cx.store().set_cell(Cell::CLOCK, time));
        let outcome = self.attempt(Subject::Timers(cx.tag.position.index), cx, |operator, cx| {
            set_clock(cx);
            cx.fire_after(now, |cx| operator.advance(now, cx))
        });
        if cx.lacks_answer {
            set_clock(cx);
            cx.rest = Some(Rest::Timers(now));
        }
        outcome.unwrap_or_else(|cause| cx.report(None, cause));
        unfinished(&mut None, cx)
    }

    fn resume(&mut self, Started { item, emitted, rest }: Started, cx: &mut Context<'_>) -> Option<Box<Started>> {
        cx.emitted = emitted;
        match rest {
            Rest::Record(place) => {
                cx.resumed_at = place;
                let started = self.process(item, cx);
                cx.resumed_at.clear();
                started
            }
            Rest::Timers(now) => {
                cx.tag = item.tag;
                self.fire(None, now, cx)
            }
        }
    }

    #[inline]
    fn process(&mut self, Item { mut change, tag }: Item, cx: &mut Context<'_>) -> Option<Box<Started>> {
        if let Some(fitted) = cx.node.fits_keys_to.as_ref().and_then(|format| fit_key(format, &change.record.key)) {
            change.record.key = fitted;
        }
        let (released, mut kept) = (tag.released, (tag.released || self.keeps_records).then(|| change.clone()));
        let watched = self.late.as_ref().map(|late| late.watch(&change.record, cx));
        cx.tag = tag;
        if let Err(cause) = self.attempt(Subject::Record, cx, |operator, cx| {
            if cx.node.mixes_keys {
                cx.adopt_stored_type(&mut change.record.key)?;
            }
            operator.process(change, cx)
        }) {
            let record = kept.take().map(|change| change.record);
            cx.report(record.clone().filter(|_| released), cause);
            // What it emitted before a pause has gone on.
            if cx.resumed_at.is_empty() {
                cx.note_undone(record.as_ref());
            }
        } else if cx.lacks_answer {
            cx.rest = Some(Rest::Record(cx.resumed_at.clone()));
        } else if let Some((late, watched)) = self.late.as_mut().zip(watched) {
            late.copy_if_late(watched, cx);
        }
        unfinished(&mut kept, cx)
    }

    /// Runs one call of the operator, and undoes it if it fails, or lacks a function's answer.
    #[inline]
    fn attempt(
        &mut self,
        subject: Subject,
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
            match &mut held.history {
                _ if cx.is_rehearsal => {}
                Some(history) => history.push((cx.tag.position.copy(), held.store.savepoint())),
                // What the last call replaced is freed while it is still in the processor's cache.
                None => held.store.forget_savepoints(),
            }
            savepoints.push(held.store.savepoint());
        }
        self.calls += 1;
        cx.call = self.calls;
        cx.earlier_calls.clear();
        let outcome = match &mut self.functions {
            None => guarded(|| call(&mut *self.operator, cx)),
            Some(calls) => calls.attempt(subject, cx, |cx| guarded(|| call(&mut *self.operator, cx))),
        };
        cx.fired = None;
        if let Some(cause) = rillway_expr::take_recovered() {
            cx.report(None, cause);
        }
        // A row that no changelog can take is the fault of the record that wrote it, not of a later commit.
        let unstorable = stores.iter().filter_map(|id| cx.store_by_id(*id).take_unstorable()).last();
        let outcome = outcome.or_else(|failure| if let Failure::Paused = failure { Ok(()) } else { Err(failure) });
        match outcome.and(unstorable.map_or(Ok(()), |cause| Err(cause.into()))) {
            Ok(()) | Err(Failure::Paused) => {}
            Err(Failure::Task(error)) => cx.state.fatal = Some(error),
            Err(Failure::Data(cause)) => {
                stores.iter().zip(savepoints).for_each(|(id, savepoint)| cx.store_by_id(*id).roll_back(savepoint));
                cx.out.truncate(emitted);
                cx.state.faults.truncate(faults);
                cx.rest = None;
                return Err(cause);
            }
        }
        if let Some(cache) = &mut self.cache {
            let items = cx.out.drain(..).zip(cx.earlier_calls.iter().chain(iter::repeat(&self.calls)));
            cx.state.cached_bytes += items.map(|(item, call)| cache.absorb(item, *call)).sum::<usize>();
        }
        Ok(())
    }

    /// Ends the piece, and the operator's batch unless there is a `cut`. Before a commit it flushes the cache.
    fn end_piece(
        &mut self,
        progress: &mut NodeProgress,
        cut: Option<&Position>,
        mark: Option<Watermark>,
        cx: &mut Context<'_>,
    ) {
        let end = || Position { index: cx.batch.len() + cx.batch.flushes, path: SmallVec::new() };
        let mut position = cut.map_or_else(end, Position::before_cut);
        if cx.batch.ordered {
            position.path.push(self.index as u32)
        } else {
            position.path.clear()
        }
        let ends = cut.is_none() && !mem::replace(&mut progress.has_ended, true);
        let mark = mark.filter(|_| ends);
        let stamp = mark.map_or(cx.batch.stream_time_at(position.index), Watermark::time).min(super::MAX_TIMESTAMP);
        (progress.passed, cx.flushes) = (position.index, cx.batch.is_flushing || (ends && cx.batch.precedes_commit));
        (cx.tag, cx.emitted, cx.mark) = (Tag { position, stamp, released: true, ..Tag::default() }, 0, mark);
        progress.mark = mark.or(progress.mark);
        // Withheld output is dropped with its batch, so nothing of an earlier batch may be left in an operator.
        cx.flushes |= ends && cx.state.withholds;
        let outcome = self.attempt(Subject::EndOfBatch, cx, |operator, cx| {
            if let Some(mark) = mark.filter(|_| cx.node.step.timed) {
                progress.mark = Some(advance_to_mark(operator, mark, cx)?);
            }
            if ends {
                operator.end_batch(cx)?;
            }
            operator.end_piece(cx)
        });
        if let Err(cause) = outcome {
            cx.report(None, cause);
        }
        if let Some(calls) = self.functions.as_mut().filter(|_| cx.lacks_answer) {
            calls.send(cx.tag.position.index);
            (progress.paused_at, progress.has_ended, progress.mark) = (Some(cx.tag.position.copy()), false, None);
        } else if let Some(cache) = self.cache.as_mut().filter(|_| cx.flushes) {
            let flushed = cache.flush();
            cx.out.reserve(flushed.len());
            for Item { change, tag } in flushed {
                let tag = Tag { stamp: tag.stamp, ..cx.next_tag(0) };
                cx.out.push(Item { change, tag });
            }
        }
    }
}

/// What is left of the call that has just returned, if the operator has paused.
#[inline]
fn unfinished(change: &mut Option<Change>, cx: &mut Context<'_>) -> Option<Box<Started>> {
    let rest = cx.rest.take()?;
    debug_assert!(change.is_some() || matches!(rest, Rest::Timers(_)), "the operator did not say that it may pause");
    let item = Item { change: change.take().unwrap_or_default(), tag: cx.tag.clone() };
    Some(Box::new(Started { item, emitted: cx.emitted, rest }))
}

fn fan_out(
    nodes: &[Node],
    index: usize,
    mut items: Vec<Item>,
    (mark, cut): (Option<Watermark>, Option<Position>),
    ordered: bool,
) -> Vec<Delivery> {
    let children = &nodes[index].children;
    let takes_records = |(child, port): &(usize, usize)| nodes[*child].edges[*port].carries != Carries::Lookup;
    let (takers, last_taker) =
        (children.iter().filter(|child| takes_records(child)).count(), children.iter().rposition(takes_records));
    let deliveries = children.iter().enumerate().map(|(turn, child @ (node, port))| {
        if !takes_records(child) {
            let mark = mark.filter(|_| nodes[*node].waits_for_table);
            return Delivery { port: *port, items: Vec::new(), mark, cut: cut.clone() };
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
        Delivery { port: *port, items: own, mark, cut: cut.clone() }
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
