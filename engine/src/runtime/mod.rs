//! Runs one task of a plan. The caller fetches records, carries batches between nodes, and commits.
//!
//! The caller [feeds](Task::feed) a [`Task`], which [begins](Task::begin) a batch. Every node's [`Host`] then takes one
//! delivery from each parent, runs its operator, and delivers to each child. When all have run, the task
//! [gives](Task::finish) the output. For a commit, the caller runs one [flush](Task::begin_flush) batch and
//! [seals](Task::seal) the task. A batch that gives much is run in [pieces](piece), each begun and finished in that way.
//! Nothing here blocks on the log or sleeps, and the caller says what time it is.

mod bad_record;
mod batch;
mod batch_state;
mod cache;
mod calling;
mod channels;
mod commit;
mod context;
mod counts;
mod dead_letter;
mod error;
mod global;
mod host;
mod in_flight;
mod in_place;
mod input;
mod input_wait;
mod isolation;
mod item;
mod key_types;
mod late;
mod lookup;
mod marks;
mod merge;
mod misplaced;
mod mixed_keys;
mod node_calls;
mod order;
mod pausing;
mod piece;
mod probe;
mod program;
mod progress;
mod progress_topic;
mod quiet;
mod redrive;
mod redriven;
mod rehearsal;
mod rejected;
pub(crate) mod repartition;
mod report;
mod retry;
mod schema_ids;
mod spill;
mod swap;
mod task;
mod task_state;
mod timekeeping;
mod waiting;
mod watermark;

use rillway_plan::MAX_TIMESTAMP;
use rillway_record::DataError;
use rillway_state::StateError;

pub use self::bad_record::BadRecord;
pub use self::batch_state::Intake;
pub use self::commit::Sealed;
pub(crate) use self::context::{Context, Moment};
pub use self::counts::NodeCounts;
pub use self::error::TaskError;
pub use self::global::GlobalTables;
pub use self::host::{Delivery, Host};
pub(crate) use self::in_place::Rewrite;
pub use self::input::Arrival;
pub(crate) use self::item::Change;
pub(crate) use self::lookup::{FINALS, final_timer};
pub use self::misplaced::{first_misplaced_key, rows_are_placed_by};
pub use self::piece::PieceLimit;
pub use self::program::Program;
pub(crate) use self::program::{
    Factory, InputOrigin, InputPlan, Linked, Node, Shape, StoreDef, SubTopology, Transform, View,
};
pub use self::progress::{
    has_records_ahead, has_records_in_flight, input_ended, metadata_owner, metadata_without_times, with_owner,
};
pub use self::progress_topic::{Announcement, ProgressReader, progress_records};
pub use self::redrive::{Letter, LetterSorter};
pub use self::redriven::{LetterPlace, Redriven};
pub use self::report::{InputClock, Pending};
pub use self::retry::LetterWriter;
pub use self::swap::{Released, quiet_time};
pub use self::task::{Task, TaskSetup};
pub use self::task_state::{DROP_REASONS, Figures, Resume};
pub(crate) use self::watermark::Watermark;

/// Later than any timestamp plus any duration.
pub(crate) const END_OF_TIME: i64 = i64::MAX / 2;

/// One node's logic. It is plain and synchronous, and keeps all that must last in its stores.
pub(crate) trait Operator {
    /// Handles one record. If this fails or panics, its writes and emissions are undone.
    fn process(&mut self, change: Change, cx: &mut Context<'_>) -> Result<(), Failure>;

    /// If it has no state, and only changes or drops each record: the function that does so. The host then runs that
    /// [on a whole delivery](in_place).
    fn in_place(&self) -> Option<&Rewrite> {
        None
    }

    /// Whether it reads the row of each record's key in its first store, so that those can be read ahead.
    fn reads_own_row(&self, _cx: &Context<'_>) -> bool {
        false
    }

    /// Whether [`Operator::process`] may [pause](Context::pause), so that each record must be kept for another call.
    fn may_pause(&self) -> bool {
        false
    }

    /// Called when event time has reached `now` on all upstream tasks, or the input has ended.
    fn advance(&mut self, _now: i64, _cx: &mut Context<'_>) -> Result<(), Failure> {
        Ok(())
    }

    /// Called after each batch, which may be empty.
    fn end_batch(&mut self, _cx: &mut Context<'_>) -> Result<(), Failure> {
        Ok(())
    }

    /// Called after each piece of a batch, at the position up to which the node has come. It follows `end_batch`.
    fn end_piece(&mut self, _cx: &mut Context<'_>) -> Result<(), Failure> {
        Ok(())
    }
}

#[derive(Debug)]
pub enum Failure {
    /// The record's own fault, for `on_error` to handle.
    Data(DataError),
    /// The task cannot go on.
    Task(TaskError),
    /// The operator has paused, and will be called again. No processor meets this.
    Paused,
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
