//! Runs one task of a plan, on whatever carries batches between its nodes.
//!
//! A [`Task`] picks each batch from its inputs. Every node's [`Host`] then takes one delivery from
//! each parent, runs its operator, and delivers to each child. When all hosts have run, the task
//! gives the batch's output. Nothing here blocks on the log, sleeps or reads a clock.

mod bad_record;
mod batch;
mod cache;
mod context;
mod dead_letter;
mod decode;
mod global;
mod host;
mod input;
mod isolation;
mod item;
mod lanes;
mod late;
mod ledger;
mod letter;
mod lookup;
mod mark;
mod merge;
mod misplaced;
mod order;
mod patience;
mod probe;
mod progress;
mod quiet;
pub(crate) mod repartition;
mod round;
mod schema_ids;
mod source_table;
mod spill;
mod tally;
mod task;
mod timekeeping;

use rillway_record::DataError;
use rillway_state::StateError;

pub use self::bad_record::BadRecord;
pub use self::context::Context;
pub use self::global::GlobalTables;
pub use self::host::{Delivery, Host};
pub use self::input::Arrival;
pub use self::item::Change;
pub use self::ledger::{DROP_REASONS, Figures, TaskError};
pub(crate) use self::lookup::fit_key;
pub(crate) use self::mark::{END_OF_TIME, Mark};
pub(crate) use self::progress::max_upstream_tasks;
pub use self::progress::{has_records_ahead, input_ended, metadata_owner, timeless_words, with_owner};
pub use self::tally::{InputClock, Pending, Tally};
pub use self::task::{Intake, Resume, Sealed, Task, TaskSetup};

/// The end of the year 9999. Sums of it and a few durations cannot overflow.
pub const MAX_TIMESTAMP: i64 = 253_402_300_799_999;

/// One node's logic. It is plain and synchronous, and keeps all that must last in its stores.
pub trait Operator {
    /// If this fails or panics, its writes and emissions are undone.
    fn process(&mut self, change: Change, cx: &mut Context<'_>) -> Result<(), Failure>;

    /// Whether it reads the row of each record's key in its first store, so that those can be read ahead.
    fn reads_own_row(&self, _cx: &Context<'_>) -> bool {
        false
    }

    /// Event time has reached `now` on all upstream tasks, or the input has ended.
    fn advance(&mut self, _now: i64, _cx: &mut Context<'_>) -> Result<(), Failure> {
        Ok(())
    }

    /// Called after each batch, which may be empty.
    fn end_batch(&mut self, _cx: &mut Context<'_>) -> Result<(), Failure> {
        Ok(())
    }
}

#[derive(Debug)]
pub enum Failure {
    /// The record's own fault, for `on_error` to handle.
    Data(DataError),
    /// The task cannot go on.
    Task(TaskError),
}

impl From<DataError> for Failure {
    fn from(error: DataError) -> Self {
        Self::Data(error)
    }
}

impl From<StateError> for Failure {
    fn from(error: StateError) -> Self {
        Self::Task(error.into())
    }
}

/// Runs user code, and turns its panic into an error of the record in hand.
#[inline]
pub(crate) fn guarded<T, E: From<DataError>>(work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<&str>().copied().or_else(|| panic.downcast_ref::<String>().map(String::as_str));
        Err(DataError::new(format_args!("panicked: {}", text.unwrap_or("no message"))).into())
    })
}
