use std::sync::Arc;

use rillway_expr::{Origin, Scope};
use rillway_plan::{ExecutionMode, Return, StoreId};
use rillway_record::{DataError, FieldNames, MAX_RECORD_BYTES, Partition, RawRecord, Record, Route};
use rillway_state::{Cell, Store, Timer};

use super::batch_state::{BatchState, Shared};
use super::item::{Item, Tag};
use super::order::{Frontier, Label, Order};
use super::piece::{Deadline, Family, NodeProgress, Rest};
use super::task_state::{Fault, TaskState, Undone};
use super::{Change, Failure, Linked, Node, PieceLimit, TaskError, Watermark};
use crate::func::{Func, guarded};

/// An operator's view of its task, while it handles one record or the end of a batch.
pub(crate) struct Context<'a> {
    pub(super) plan: &'a Linked,
    pub(super) node: &'a Node,
    pub(super) batch: &'a BatchState,
    pub(super) state: &'a mut TaskState,
    pub(super) out: Vec<Item>,
    /// The tag of the current record, from which those of emitted records are made.
    pub(super) tag: Tag,
    pub(super) emitted: u32,
    /// The least mark of its inputs, at the end of a batch that precedes a commit.
    pub(super) mark: Option<Watermark>,
    /// The label of the timer that fired last.
    pub(super) fired: Option<Arc<Label>>,
    /// The piece is full when these bytes and the node's traffic together exceed `full_at`.
    pub(super) emitted_bytes: usize,
    pub(super) full_at: usize,
    pub(super) deadline: Deadline,
    /// What the operator has left to do, once it has paused.
    pub(super) rest: Option<Rest>,
    pub(super) resumed_at: Vec<u8>,
    pub(super) flushes: bool,
    pub(super) passed: u32,
    pub family: Family,
    /// Of what the node emits for a key between two commits, only the last goes on.
    pub collapses: bool,
    /// No other node reads or writes the node's stores.
    pub has_store_to_itself: bool,
    /// The number of the operator's current call, and those of the calls from which the first items of `out` stem.
    pub(super) call: u64,
    pub(super) earlier_calls: Vec<u64>,
    /// The operator is a copy that only [looks for calls of functions](super::rehearsal).
    pub(super) is_rehearsal: bool,
    /// The last call was undone, as a function has yet to answer.
    pub(super) lacks_answer: bool,
}

/// When a node got a record.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment {
    call: u64,
    stamp: i64,
}

impl<'a> Context<'a> {
    /// Begins a node's piece.
    #[inline]
    pub(super) fn new(
        shared: &'a Shared,
        node: usize,
        batch: &'a BatchState,
        state: &'a mut TaskState,
        progress: &NodeProgress,
    ) -> Self {
        let (part, (out, tag, resumed_at)) = (shared.sub_topology(), Default::default());
        // Nodes that share a store each take all of an input's records at once, so a pause would change their order.
        let limit = if part.one_at_a_time { PieceLimit::NONE } else { state.piece_limit };
        let mut cx = Self {
            plan: &shared.plan.0,
            node: &part.nodes[node],
            batch,
            state,
            out,
            tag,
            emitted: 0,
            mark: None,
            fired: None,
            emitted_bytes: 0,
            full_at: 0,
            deadline: limit.deadline(),
            rest: None,
            resumed_at,
            flushes: false,
            passed: progress.passed,
            family: progress.family,
            collapses: false,
            has_store_to_itself: false,
            call: 0,
            earlier_calls: Vec::new(),
            is_rehearsal: false,
            lacks_answer: false,
        };
        cx.full_at = cx.traffic().saturating_add(limit.bytes);
        cx
    }

    /// Which of the node's inputs the record came by.
    #[inline]
    pub fn port(&self) -> usize {
        self.tag.port.into()
    }

    pub fn partition(&self) -> Partition {
        self.batch.partition
    }

    /// The JSON fields that the plan reads.
    pub fn field_names(&self) -> &'a FieldNames {
        &self.batch.fields
    }

    /// The topic, partition and offset of the input record that led to the current one.
    #[inline]
    pub fn origin(&self) -> Option<Origin<'a>> {
        if self.tag.released { None } else { self.batch.origin(self.tag.position.index) }
    }

    #[inline]
    pub fn scope<'r>(&self, record: &'r Record) -> Scope<'r>
    where
        'a: 'r,
    {
        Scope { origin: self.origin(), ..Scope::new(record) }
    }

    #[inline]
    pub fn emit(&mut self, change: impl Into<Change>) {
        self.emit_to(0, change);
    }

    /// Emits on one of a branching node's outputs.
    #[inline]
    pub fn emit_to(&mut self, output: u16, change: impl Into<Change>) {
        let mut change = change.into();
        if !self.node.old_rows_wanted {
            change.old = None;
        }
        let item = Item { change, tag: self.next_tag(output) };
        self.emitted_bytes += item.footprint();
        self.out.push(item);
    }

    #[inline]
    pub(super) fn next_tag(&mut self, port: u16) -> Tag {
        let mut position = self.tag.position.copy();
        if self.batch.ordered && !self.node.step.one_to_one {
            position.path.push(self.emitted);
        }
        self.emitted += 1;
        let Tag { stamp, released, family, .. } = self.tag;
        Tag { position, stamp, released, port, combined: 0, family, label: self.tag.label.clone() }
    }

    /// Emits a record that the operator has held back. Its stamp is lowered, so that waiting here does not make it
    /// late.
    pub fn release(&mut self, change: impl Into<Change>) {
        self.emit(change);
        let item = self.out.last_mut().expect("it was just emitted");
        (item.tag.released, item.tag.family) = (true, 0);
        item.tag.label = self.fired.clone().or(item.tag.label.take());
        item.tag.stamp = item.tag.stamp.min(item.change.record.timestamp);
    }

    /// Says which timer the next releases stem from, which fixes their order among other tasks' records.
    pub fn fire(&mut self, timer: &Timer) {
        rillway_expr::begin_part((timer.time, &timer.id[..]));
        // A timer that a record fires takes that record's place.
        if self.node.ticks && self.tag.released {
            let order = Order::of_timer(self.node.due_time(timer.time), self.node.rank, &timer.id);
            self.fired = Some(Arc::new(Label { order, ..self.label().clone() }));
        }
    }

    fn label(&self) -> &Label {
        let of_input = || self.batch.labels.get(self.tag.position.index as usize);
        self.tag.label.as_deref().or_else(of_input).unwrap_or(&self.batch.last_label)
    }

    /// The label that the record in hand takes through a repartition, if the reader merges in order.
    #[inline]
    pub fn label_to_send(&self) -> Option<Label> {
        self.node.orders_output.then(|| self.label().onward(&self.tag.position.path, (!self.node.adds_no_hop).into()))
    }

    /// Sets the stamp of what was just emitted, so that it does not depend on when that happened.
    pub fn restamp(&mut self, stamp: i64) {
        self.out.last_mut().expect("it was just emitted").tag.stamp = stamp;
    }

    /// What [`Context::backdate`] needs to know of the record in hand.
    #[inline]
    pub fn moment(&self) -> Moment {
        Moment { call: self.call, stamp: self.tag.stamp }
    }

    /// Gives all that `work` emits the stamp of an earlier record, and its place among the changes in the node's cache.
    pub fn backdate<T>(&mut self, to: Moment, work: impl FnOnce(&mut Self) -> T) -> T {
        self.earlier_calls.resize(self.out.len(), self.call);
        let own = std::mem::replace(&mut self.tag.stamp, to.stamp);
        let outcome = work(self);
        self.tag.stamp = own;
        self.earlier_calls.resize(self.out.len(), to.call);
        outcome
    }

    /// The stamp for a record that came with `stamp` and was held. It is lowered by as much as the node holds marks
    /// back. It comes from a store, so damage may have made it any number.
    pub fn stamp_after_holding(&self, timestamp: i64, stamp: i64) -> i64 {
        timestamp.max(stamp.saturating_sub(self.node.step.holds_back.unwrap_or(0)))
    }

    /// Whether a later node reads [`Change::old`].
    pub fn old_rows_wanted(&self) -> bool {
        self.node.old_rows_wanted
    }

    /// Counts a record that the operator's rules leave out.
    pub fn drop_record(&mut self, reason: &'static str) -> Result<(), Failure> {
        self.state.count_drops(reason, 1);
        Ok(())
    }

    /// Says that the record in hand is a partial result of this many, which all count if it is dropped or fails.
    pub fn count_as(&mut self, records: u32) {
        self.tag.combined = records;
    }

    /// Hands a record to `on_error` and goes on, undoing nothing. `held` says that it came out of
    /// a store, rather than being the record in hand.
    pub fn fail(&mut self, record: &Record, held: bool, cause: DataError) {
        self.report((held || self.tag.released).then(|| record.clone()), cause);
    }

    pub(super) fn report(&mut self, released: Option<Record>, cause: DataError) {
        let (position, node, combined) = (self.tag.position.copy(), self.node.name.clone(), self.tag.combined);
        // A lookup reports its own failures, and has nothing to undo.
        let undone = (self.node.looks_up() && released.is_none()).then(Undone::default);
        self.state.faults.push(Fault { position, node, cause, released, combined, undone });
    }

    /// Says that the failure which was just reported has left no trace. `record` is what the node got, if that was kept.
    #[cold]
    pub(super) fn note_undone(&mut self, record: Option<&Record>) {
        let record = record.filter(|_| self.node.returns == Return::AsItWas || self.tag.released).cloned();
        self.state
            .faults
            .last_mut()
            .into_iter()
            .for_each(|it| it.undone = Some(Undone { port: self.tag.port, record: record.clone() }));
    }

    /// Calls `func`; its error or panic goes to [`Context::fail`].
    pub fn attempt<T: 'static>(&mut self, func: &Func<T>, scope: &Scope<'_>, record: &Record, held: bool) -> Option<T> {
        guarded(|| func.call(scope)).map_err(|cause| self.fail(record, held, cause)).ok()
    }

    /// An error that no `on_error` passes over.
    pub fn stop(&self, cause: impl ToString) -> Failure {
        Failure::Task(TaskError::Node { node: self.node.name.clone(), cause: cause.to_string() })
    }

    /// The node's first store.
    #[inline]
    pub fn store(&mut self) -> &mut Store {
        self.store_by_id(self.node.step.stores[0])
    }

    #[inline]
    pub fn store_by_id(&mut self, id: StoreId) -> &mut Store {
        &mut self.state.store(id.0).store
    }

    /// Whether the node's clock follows upstream watermarks, rather than its own records' timestamps.
    #[inline]
    pub fn follows_marks(&self) -> bool {
        self.node.follows_marks
    }

    /// Whether tasks run side by side. If not, each record is processed to its end before the next, as in a test
    /// driver.
    pub fn runs_in_parallel(&self) -> bool {
        self.plan.plan.mode == ExecutionMode::Parallel
    }

    /// The event time by which the current record is late or not: its stamp under marks, or else the node's own clock.
    #[inline]
    pub fn clock(&mut self, timestamp: i64) -> i64 {
        if self.node.follows_marks {
            self.store().cell(Cell::CLOCK).max(self.tag.stamp)
        } else {
            let time = self.own_time(timestamp);
            self.store().advance(Cell::CLOCK, time)
        }
    }

    /// The time to which a record moves a clock that goes by its own records.
    #[inline]
    pub fn own_time(&self, timestamp: i64) -> i64 {
        timestamp - self.node.disorder
    }

    /// The time before which no input needs state. It is known only in a batch that precedes a commit.
    pub fn retention_time(&self) -> Option<i64> {
        self.mark.map(Watermark::retention_time)
    }

    /// Writes to a topic. A later failure does not undo this, so an operator must do it last.
    #[inline]
    pub fn send(&mut self, topic: &Arc<str>, route: Route, record: RawRecord<'_>) -> Result<(), DataError> {
        if record.size() > MAX_RECORD_BYTES {
            let size = record.size();
            return Err(DataError::new(format_args!(
                "it takes {size} bytes in `{topic}`, and the limit is {MAX_RECORD_BYTES}"
            )));
        }
        if !self.will_be_undone() {
            self.state.send(self.batch.ordered.then_some(&self.tag.position), topic, route, record);
        }
        Ok(())
    }

    /// Whether the task has found no input for this batch, and so has time to spare.
    pub fn is_idle(&self) -> bool {
        self.batch.len() == 0 && !self.precedes_commit()
    }

    /// Whether this batch is the last before a commit. When the node ends it, no cache before the node holds a change.
    pub fn precedes_commit(&self) -> bool {
        self.batch.precedes_commit
    }

    /// Counts memory that the next commit will free.
    pub fn hold_until_commit(&mut self, bytes: usize) {
        self.state.cached_bytes += bytes;
    }

    /// Whether the readers of the next repartition judge lateness by stamps, rather than by their own clocks.
    pub fn stamps_judge_downstream(&self) -> bool {
        self.node.marks_wanted && (self.node.follows_marks || self.node.width > 1)
    }

    pub fn stamp(&self) -> i64 {
        self.tag.stamp
    }

    /// The mark to write to a repartition topic before a commit, without the parts that no reader needs.
    pub fn mark_to_send(&self) -> Option<Watermark> {
        self.mark.map(|mark| {
            let times = if self.node.marks_wanted { mark } else { Watermark::UNKNOWN };
            let frontier = if self.node.orders_output { mark.frontier } else { Frontier::UNKNOWN };
            if mark.has_ended() { mark } else { Watermark { frontier, ..times } }
        })
    }

    /// Has the next commit tell all tasks of a mark. `topic` counts as in [`Physical::marked_inputs`](rillway_plan::Physical::marked_inputs).
    pub fn announce(&mut self, topic: usize, mark: Watermark) {
        self.state.marks.insert(topic, mark);
    }

    /// Whether a task that has just started needs the last mark again.
    pub fn repeats_marks(&self) -> bool {
        self.batch.probes.repeats
    }

    /// The greatest timestamp that the task has read, as of the record in hand; -1 before any.
    pub fn stream_time(&self) -> i64 {
        self.batch.stream_time_at(self.tag.position.index)
    }

    /// The wall clock when the batch began.
    pub fn wall_time(&self) -> i64 {
        self.batch.wall_time
    }

    /// Runs a batch, even an empty one, at this wall-clock time. Ask again in each `end_batch`.
    pub fn wake_at_wall_time(&mut self, time: i64) {
        self.state.wall_time_due = Some(self.state.wall_time_due.map_or(time, |due| due.min(time)));
    }

    pub fn request_commit(&mut self) {
        self.state.commit_requested = true;
    }
}
