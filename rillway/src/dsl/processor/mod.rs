//! The Processor API: users' own nodes, with stores and punctuators.

mod adapter;
mod context;
mod key_value_stores;
mod node;
mod store;
mod window_stores;

pub use self::context::{Clock, Context, Schedule};
pub use self::key_value_stores::{KeyValueStore, VersionedStore};
pub use self::node::ProcessorNode;
pub use self::store::ProcessorStore;
pub use self::window_stores::{SessionStore, WindowStore};
use super::error::Fallible;

/// Your own step, for [`KStream::process`](crate::KStream::process) or
/// [`KStream::process_values`](crate::KStream::process_values).
///
/// Each task makes one for itself, and makes it anew after a restart, a move or an aborted commit.
/// Whatever must last belongs in a store.
///
/// If a call fails or panics, its forwards and its writes to stores are undone, and
/// [`OnError`](crate::OnError) decides what follows. Changes to the processor's own fields and
/// schedules stay.
///
/// ```
/// # use {rillway::*, std::time::Duration};
/// # let builder = StreamsBuilder::new();
/// /// Sums each key's values, and reports the sums every 10 ms of stream time.
/// struct Sums(KeyValueStore<char, i64>);
///
/// impl Processor for Sums {
///     type Input = Record<char, i64>;
///     type Output = Record<char, i64>;
///
///     fn init(&mut self, cx: &mut Context<Self>) -> Fallible {
///         cx.schedule(Clock::Stream, Duration::from_millis(10), |this, _time, cx| {
///             this.0.for_each(cx, |cx, key, sum| Ok(cx.emit(key, sum)?))
///         })?;
///         Ok(())
///     }
///
///     fn process(&mut self, record: Record<char, i64>, cx: &mut Context<Self>) -> Fallible {
///         let sum = self.0.get(cx, &record.key)?.unwrap_or(0) + record.value;
///         Ok(self.0.put(cx, &record.key, &sum)?)
///     }
/// }
///
/// let sums = builder.key_value_store("sums");
/// let node = ProcessorNode::named("summing").store(&sums);
/// builder.stream("in").process(node, move || Sums(sums.clone())).to("out");
/// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
/// for time in [1, 5, 12] {
///     driver.pipe("in", 'a', 1, time)?;
/// }
/// assert_eq!(driver.read_records("out")?, [Record::new('a', 1, 1), Record::new('a', 3, 12)]);
/// # Fallible::Ok(())
/// ```
pub trait Processor: Sized + 'static {
    /// A [`Record`](crate::Record), or a [`FixedKeyRecord`](crate::FixedKeyRecord).
    type Input;
    /// The same kind of record as the input, with the types that it forwards.
    type Output;

    /// Runs once, when the task's stores are ready. It cannot forward, and its failure stops the task.
    fn init(&mut self, _cx: &mut Context<'_, Self>) -> Fallible {
        Ok(())
    }

    /// Handles one record.
    fn process(&mut self, record: Self::Input, cx: &mut Context<'_, Self>) -> Fallible;
}
