//! Hides a processor's types from the runtime.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use rillway_engine::processor::{DynProcessor, ProcessorContext};
use rillway_engine::runtime::Failure;
use rillway_expr::Scope;
use rillway_record::{DataError, Headers, Record};

use super::context::{Punctuators, Write};
use super::{Context, Processor};
use crate::dsl::closure::users;
use crate::dsl::error::Fallible;

pub(super) type Read<P> = fn(&Scope<'_>) -> Result<<P as Processor>::Input, DataError>;

pub(super) struct Adapter<P: Processor> {
    pub processor: P,
    pub read: Read<P>,
    pub write: Write<P>,
    pub punctuators: Punctuators<P>,
}

impl<P: Processor> Adapter<P> {
    fn call(
        &mut self,
        task: &mut dyn ProcessorContext,
        headers: &Headers,
        work: impl FnOnce(&mut P, &mut Context<'_, P>) -> Fallible,
    ) -> Result<(), Failure> {
        let mut cx = Context { task, headers, write: self.write, punctuators: &mut self.punctuators, fatal: None };
        let outcome = catch_unwind(AssertUnwindSafe(|| work(&mut self.processor, &mut cx)));
        // A broken store is never the record's fault, whether the processor passed it on, ignored it or panicked.
        match (cx.fatal, outcome) {
            (Some(error), _) => Err(Failure::Task(error)),
            (None, Ok(outcome)) => Ok(users(outcome)?),
            (None, Err(panic)) => resume_unwind(panic),
        }
    }
}

impl<P: Processor> DynProcessor for Adapter<P> {
    fn init(&mut self, task: &mut dyn ProcessorContext) -> Result<(), Failure> {
        self.call(task, Headers::NONE, P::init)
    }

    fn process(&mut self, record: Record, task: &mut dyn ProcessorContext) -> Result<(), Failure> {
        let input = (self.read)(&Scope::new(&record))?;
        self.call(task, &record.headers, |processor, cx| processor.process(input, cx))
    }

    fn punctuate(&mut self, id: u64, task: &mut dyn ProcessorContext) -> Result<(), Failure> {
        let (punctuator, time) = (self.punctuators[&id].clone(), task.timestamp());
        self.call(task, Headers::NONE, |processor, cx| punctuator(processor, time, cx))
    }
}
