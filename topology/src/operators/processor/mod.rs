//! A node that runs a user's own code, with stores and punctuators.

mod call;
mod schedule;
mod stores;

use std::sync::Arc;

use rillway_record::{Record, check_name};

pub use self::call::Surroundings;
use self::call::{Call, Occasion};
pub use self::schedule::Clock;
use self::schedule::Schedules;
pub use self::stores::{Cursor, Rows, StoreKind};
use super::merge::MAX_INPUTS;
use crate::Mistake;
use crate::graph::{Builder, Defines, Keyed, Shape, Step, StoreId, Stream, Term, Uses};
use crate::runtime::{Change, Context, Failure, Operator, guarded};

/// A user's processor, without its types.
pub trait Logic {
    fn init(&mut self, task: &mut dyn Surroundings) -> Result<(), Failure>;
    fn process(&mut self, record: Record, task: &mut dyn Surroundings) -> Result<(), Failure>;
    fn punctuate(&mut self, id: u64, task: &mut dyn Surroundings) -> Result<(), Failure>;
}

pub struct Processor {
    pub name: String,
    pub stores: Vec<StoreId>,
    /// Without any, it has one output.
    pub children: Vec<String>,
    pub changes_key: bool,
    pub make: Arc<dyn Fn() -> Box<dyn Logic> + Send + Sync>,
}

struct Wiring {
    stores: Vec<(String, StoreId, Shape)>,
    children: Vec<String>,
    /// Its place among the topology's nodes.
    rank: u32,
    make: Arc<dyn Fn() -> Box<dyn Logic> + Send + Sync>,
}

struct Processing {
    wiring: Arc<Wiring>,
    /// Made at the first call, where a panic can be caught.
    logic: Option<Box<dyn Logic>>,
    schedules: Schedules,
    /// How many of the batch's inputs have had their stream-time punctuations.
    punctuated: u32,
}

impl Processing {
    fn call(
        &mut self,
        occasion: Occasion,
        timestamp: i64,
        cx: &mut Context<'_>,
        work: impl FnOnce(&mut dyn Logic, &mut dyn Surroundings) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let logic = self.logic.get_or_insert_with(|| (self.wiring.make)());
        let (wiring, schedules) = (&*self.wiring, &mut self.schedules);
        work(&mut **logic, &mut Call { cx, wiring, schedules, occasion, timestamp, forwards: 0 })
    }

    /// Does what must precede the record in hand, or the end of the batch.
    ///
    /// A punctuation takes its place behind the input that made it due, rather than ending the
    /// batch there, so that one scheduled in the middle of a batch is on time too.
    fn catch_up(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        if self.logic.is_none() {
            let time = cx.stream_time().max(0);
            match guarded(|| self.call(Occasion::Init, time, cx, |logic, task| logic.init(task))) {
                Err(Failure::Data(cause)) => return Err(cx.stop(cause.within("`init`"))),
                other => other?,
            }
        }
        for input in self.punctuated..cx.inputs_before() {
            let now = cx.stream_time_after(input);
            if self.schedules.next_due(Clock::Stream).is_some_and(|due| due <= now) {
                cx.behind_input(input, self.wiring.rank, |cx| self.punctuate(Clock::Stream, now, cx))?;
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
                    self.call(Occasion::Punctuation(clock), now, cx, |logic, task| logic.punctuate(id, task))
                })?;
            }
        }
        Ok(())
    }
}

impl Operator for Processing {
    fn process(&mut self, change: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.catch_up(cx)?;
        cx.isolate(change.record, |record, cx| {
            self.call(Occasion::Record, record.timestamp, cx, |logic, task| logic.process(record, task))
        })
    }

    fn advance(&mut self, now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        for (_, id, shape) in self.wiring.stores.iter().filter(|(.., shape)| stores::expires(*shape)) {
            Rows { store: cx.store_by_id(*id), shape: *shape, time: now, stamp: None }.expire(now)?;
        }
        Ok(())
    }

    fn end_batch(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.catch_up(cx)?;
        self.punctuated = 0;
        self.punctuate(Clock::Wall, cx.wall_time(), cx)?;
        self.schedules.next_due(Clock::Wall).into_iter().for_each(|due| cx.wake_at_wall_time(due));
        Ok(())
    }
}

impl Builder {
    /// Gives a stream for each child.
    pub fn process(&mut self, stream: Stream, processor: Processor) -> Result<Vec<Stream>, Mistake> {
        let Processor { name, mut stores, children, changes_key, make } = processor;
        children.iter().chain([&name]).try_for_each(|name| check_name(name).map_err(Mistake::new))?;
        if children.len() > MAX_INPUTS {
            return Err(Mistake::new(format_args!("a processor has at most {MAX_INPUTS} children")));
        }
        if let Some((_, twice)) = children.iter().enumerate().find(|(index, child)| children[..*index].contains(child))
        {
            return Err(Mistake::new(format_args!("two children are named `{twice}`")));
        }
        let def = |id: &StoreId| &self.graph.stores[id.0];
        // The runtime keeps a node's clock in its first store, which must be one that goes by it.
        stores.sort_by_key(|id| (!stores::expires(def(id).shape), *id));
        stores.dedup();
        let timed = stores.first().is_some_and(|id| stores::expires(def(id).shape));
        let outputs = children.len().max(1) as u16;
        let wiring = Arc::new(Wiring {
            stores: stores.iter().map(|id| (def(id).name.clone(), *id, def(id).shape)).collect(),
            children,
            rank: self.graph.nodes.len() as u32,
            make,
        });
        let make =
            move || Processing { wiring: wiring.clone(), logic: None, schedules: Schedules::default(), punctuated: 0 };
        let keyed = (!stores.is_empty()).then(|| Keyed { keeps_null_keys: true, ..Keyed::named(&name) });
        self.label(&name);
        let code = Term { opaque: true, ..Term::new("a closure", Uses::CONTENTS) };
        let defines = Defines { key: changes_key.then(|| code.clone()), ..Defines::value(code) };
        let step = Step { changes_key, keyed, stores, timed, defines, ..Step::made_by("process", name, make) };
        let first = self.then(stream, Step { needs_order: true, ..step });
        Ok((0..outputs).map(|output| Stream { output, ..first }).collect())
    }
}
