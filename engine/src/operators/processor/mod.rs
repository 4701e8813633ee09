//! A node that runs a user's own code, with stores and punctuators.

mod call;
mod schedule;
mod stores;

use std::sync::Arc;

use rillway_plan::{Plan, PlannedNode, Processor, StoreId};
use rillway_record::Record;

pub use self::call::ProcessorContext;
use self::call::{Call, CallKind};
pub use self::schedule::Clock;
use self::schedule::Schedules;
pub use self::stores::{Cursor, Rows};
use crate::func::guarded;
use crate::linker::Linker;
use crate::runtime::{Change, Context, Failure, Operator};
use crate::runtime::{Factory, Shape};

/// A user's processor, with its key and value types erased.
pub trait DynProcessor {
    fn init(&mut self, task: &mut dyn ProcessorContext) -> Result<(), Failure>;
    fn process(&mut self, record: Record, task: &mut dyn ProcessorContext) -> Result<(), Failure>;
    fn punctuate(&mut self, id: u64, task: &mut dyn ProcessorContext) -> Result<(), Failure>;
}

/// Makes a processor for a task. A plan's closure for a processor has this type.
pub type ProcessorSupplier = Arc<dyn Fn() -> Box<dyn DynProcessor> + Send + Sync>;

struct ProcessorSpec {
    stores: Vec<(String, StoreId, Shape)>,
    children: Vec<String>,
    /// The node's index among all of the topology's, which orders punctuations that are due together.
    rank: u32,
    make: ProcessorSupplier,
}

struct ProcessorOperator {
    spec: Arc<ProcessorSpec>,
    /// The user's processor. It is made at the first call, where a panic can be caught.
    logic: Option<Box<dyn DynProcessor>>,
    schedules: Schedules,
    /// How many of the batch's inputs have had their stream-time punctuations, if any has in this piece.
    punctuated: u32,
}

pub(super) fn factory(planned: &Processor, node: &PlannedNode, plan: &Plan, link: &mut Linker<'_>) -> Factory {
    let store = |id: &StoreId| (plan.stores[id.0].name().clone(), *id, plan.stores[id.0].shape.into());
    let spec = Arc::new(ProcessorSpec {
        stores: node.step.stores.iter().map(store).collect(),
        children: planned.children.clone(),
        rank: node.rank as u32,
        make: link
            .code::<ProcessorSupplier>(&planned.make.0)
            .unwrap_or_else(|| Arc::new(|| unreachable!("linking has failed"))),
    });
    Box::new(move || {
        Box::new(ProcessorOperator { spec: spec.clone(), logic: None, schedules: Schedules::default(), punctuated: 0 })
    })
}

impl ProcessorOperator {
    fn call(
        &mut self,
        kind: CallKind,
        timestamp: i64,
        cx: &mut Context<'_>,
        work: impl FnOnce(&mut dyn DynProcessor, &mut dyn ProcessorContext) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let logic = self.logic.get_or_insert_with(|| (self.spec.make)());
        let (spec, schedules) = (&*self.spec, &mut self.schedules);
        work(&mut **logic, &mut Call { cx, spec, schedules, kind, timestamp, forwards: 0 })
    }

    /// Does what must precede the record in hand, or the end of the batch.
    ///
    /// A punctuation takes its place behind the input that made it due, rather than ending the
    /// batch there, so that one scheduled in the middle of a batch is on time too.
    fn catch_up(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        if self.logic.is_none() {
            let time = cx.stream_time_passed().max(0);
            match guarded(|| self.call(CallKind::Init, time, cx, |logic, task| logic.init(task))) {
                Err(Failure::Data(cause)) => return Err(cx.stop(cause.within("`init`"))),
                other => other?,
            }
        }
        for input in self.punctuated.max(cx.inputs_passed())..cx.inputs_before() {
            let now = cx.stream_time_after(input);
            if self.schedules.next_due(Clock::Stream).is_some_and(|due| due <= now) {
                cx.behind_input(input, self.spec.rank, |cx| self.punctuate(Clock::Stream, now, cx))?;
            }
        }
        self.punctuated = self.punctuated.max(cx.inputs_before());
        Ok(())
    }

    fn punctuate(&mut self, clock: Clock, now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        for id in self.schedules.take_due(clock, now) {
            // An earlier one may have cancelled it.
            if self.schedules.has(id) {
                cx.isolate(Record { timestamp: now, ..Record::default() }, |_, cx| {
                    self.call(CallKind::Punctuation(clock), now, cx, |logic, task| logic.punctuate(id, task))
                })?;
            }
        }
        Ok(())
    }
}

impl Operator for ProcessorOperator {
    fn process(&mut self, change: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.catch_up(cx)?;
        cx.isolate(change.record, |record, cx| {
            self.call(CallKind::Record, record.timestamp, cx, |logic, task| logic.process(record, task))
        })?;
        let behind = self.spec.stores.iter().filter(|(_, id, _)| cx.store_by_id(*id).take_timers_left()).count();
        // Each store goes on by its own clock.
        if behind > 0 { Err(cx.fire_later(-1)) } else { Ok(()) }
    }

    fn advance(&mut self, now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        for (_, id, shape) in self.spec.stores.iter().filter(|(.., shape)| stores::expires(*shape)) {
            Rows { store: cx.store_by_id(*id), shape: *shape, time: now, stamp: None }.expire(now)?;
        }
        Ok(())
    }

    fn end_batch(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.catch_up(cx)?;
        self.punctuate(Clock::Wall, cx.wall_time(), cx)?;
        self.schedules.next_due(Clock::Wall).into_iter().for_each(|due| cx.wake_at_wall_time(due));
        Ok(())
    }

    fn end_piece(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        let outcome = self.catch_up(cx);
        self.punctuated = 0;
        outcome
    }
}
