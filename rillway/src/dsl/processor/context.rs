use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use rillway_engine::processor::{self, ProcessorContext};
use rillway_engine::runtime::{Failure, TaskError};
use rillway_record::DataError;

use super::Processor;
use crate::dsl::draft::millis;
use crate::dsl::error::{Error, Fallible};
use crate::dsl::record::{Headers, Origin, Record};

pub(super) type Write<P> = fn(<P as Processor>::Output) -> Result<rillway_record::Record, DataError>;
pub(super) type Punctuators<P> = HashMap<u64, Rc<dyn Fn(&mut P, i64, &mut Context<'_, P>) -> Fallible>>;

/// What a [`Processor`] can do during one call.
pub struct Context<'a, P: Processor> {
    pub(super) task: &'a mut dyn ProcessorContext,
    /// Those of the record in hand.
    pub(super) headers: &'a rillway_record::Headers,
    pub(super) write: Write<P>,
    pub(super) punctuators: &'a mut Punctuators<P>,
    pub(super) fatal: Option<TaskError>,
}

/// The time that a punctuator goes by. On either, ticks that were missed collapse into one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Clock {
    /// The greatest timestamp that the task has read. A punctuator fires after the first record,
    /// and then after each record that reaches the next multiple of its interval. One that `init`
    /// schedules keeps to that across restarts.
    Stream,
    /// The worker's clock. A punctuator first fires one interval after it is scheduled.
    Wall,
}

/// A punctuator, for [`Context::cancel`] in the processor that scheduled it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Schedule(u64);

impl<P: Processor> Context<'_, P> {
    /// Sends a record on, to every child. Its timestamp must be within the years 1970 to 9999.
    ///
    /// The children take it after this call of the processor has returned.
    pub fn forward(&mut self, record: P::Output) -> Result<(), Error> {
        self.send(None, record)
    }

    /// Sends a record to one child. See [`KStream::process_into`](crate::KStream::process_into).
    pub fn forward_to(&mut self, child: &str, record: P::Output) -> Result<(), Error> {
        self.send(Some(child), record)
    }

    /// Forwards a key and a value with the timestamp and headers of the record in hand, or with
    /// the time of the punctuation.
    pub fn emit<K, V>(&mut self, key: K, value: V) -> Result<(), Error>
    where
        P: Processor<Output = Record<K, V>>,
    {
        self.forward(Record { key, value, timestamp: self.task.timestamp(), headers: Headers(self.headers.clone()) })
    }

    /// Calls `punctuator` with the clock's time, in epoch milliseconds, every `interval`. One that
    /// fails goes to [`OnError`](crate::OnError), and keeps its schedule.
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// /// Counts the first two seconds.
    /// struct Countdown(Option<Schedule>);
    ///
    /// impl Processor for Countdown {
    ///     type Input = Record<char, i64>;
    ///     type Output = Record<char, i64>;
    ///
    ///     fn init(&mut self, cx: &mut Context<Self>) -> Fallible {
    ///         self.0 = Some(cx.schedule(Clock::Wall, Duration::from_secs(1), |this, time, cx| {
    ///             this.0.take_if(|_| time >= 2000).into_iter().for_each(|own| cx.cancel(own));
    ///             Ok(cx.emit('t', time / 1000)?)
    ///         })?);
    ///         Ok(())
    ///     }
    ///
    ///     fn process(&mut self, _: Record<char, i64>, _: &mut Context<Self>) -> Fallible {
    ///         Ok(())
    ///     }
    /// }
    ///
    /// builder.stream("in").process("countdown", || Countdown(None)).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// for _ in 0..3 {
    ///     driver.advance_wall_clock(Duration::from_secs(1))?;
    /// }
    /// assert_eq!(driver.read_records("out")?, [Record::new('t', 1, 1000), Record::new('t', 2, 2000)]);
    /// # Fallible::Ok(())
    /// ```
    pub fn schedule(
        &mut self,
        clock: Clock,
        interval: Duration,
        punctuator: impl Fn(&mut P, i64, &mut Context<'_, P>) -> Fallible + 'static,
    ) -> Result<Schedule, Error> {
        if interval.is_zero() {
            return Err(Error::new("a punctuator's interval must be above 0"));
        }
        let interval = millis("a punctuator's interval", interval).map_err(Error::new)?;
        let clock = match clock {
            Clock::Stream => processor::Clock::Stream,
            Clock::Wall => processor::Clock::Wall,
        };
        let id = self.attempt(|task| task.schedule(clock, interval))?;
        self.punctuators.insert(id, Rc::new(punctuator));
        Ok(Schedule(id))
    }

    /// Stops a punctuator, even one that is due now.
    pub fn cancel(&mut self, schedule: Schedule) {
        self.task.cancel(schedule.0);
        self.punctuators.remove(&schedule.0);
    }

    /// Asks for a commit soon, without waiting for the commit interval.
    pub fn commit(&mut self) {
        self.task.request_commit();
    }

    /// Where the input that led to the record in hand was read, which may be a repartition topic.
    /// There is none in a punctuation, or for a record that has waited in a store or the cache.
    pub fn origin(&self) -> Option<Origin<'_>> {
        let origin = self.task.origin()?;
        Some(Origin { topic: origin.topic, partition: origin.partition.0, offset: origin.offset.0 })
    }

    /// The task's partition.
    pub fn partition(&self) -> u32 {
        self.task.partition().0
    }

    /// The greatest timestamp that the task has read, if it has read any.
    pub fn stream_time(&self) -> Option<i64> {
        Some(self.task.stream_time()).filter(|time| *time >= 0)
    }

    /// The wall clock in epoch milliseconds, as of the start of this batch of records.
    pub fn wall_time(&self) -> i64 {
        self.task.wall_time()
    }

    fn send(&mut self, child: Option<&str>, record: P::Output) -> Result<(), Error> {
        let record = (self.write)(record).map_err(Error::new)?;
        self.attempt(|task| task.forward(child, record))
    }

    /// Remembers an error that the task cannot go on from.
    pub(super) fn attempt<T>(
        &mut self,
        work: impl FnOnce(&mut dyn ProcessorContext) -> Result<T, Failure>,
    ) -> Result<T, Error> {
        work(self.task).map_err(|failure| match failure {
            Failure::Data(cause) => Error::new(cause),
            Failure::Task(error) => Error::new(self.fatal.get_or_insert(error)),
            Failure::Paused => unreachable!("a processor's call is never paused"),
        })
    }
}
