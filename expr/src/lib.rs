//! SQL expressions: parsed by `sqlparser`, compiled once, evaluated per record.
//!
//! This crate never knows about stores or Kafka.
//!
//! ```
//! use rillway_expr::{Expr, Scope, Variable};
//! use rillway_record::{Record, json};
//!
//! let late = Expr::compile("value.delay > 15", Variable::RECORD)?;
//! let record = Record { value: json::parse(r#"{"delay": 20}"#)?, ..Record::default() };
//! assert!(late.test(&Scope::new(&record))?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod aggregate;
mod aggregation;
mod allowance;
mod arithmetic;
mod calendar;
mod calls;
mod cast;
mod compare;
mod error;
mod expr;
mod field;
mod functions;
mod limits;
mod lower;
mod node;
mod recovery;
mod row_pattern;
mod scope;
mod slots;
mod spreading;
mod syntax;
mod total;
mod work;

pub use aggregate::{Change, Input, MultisetStore};
pub use aggregation::Aggregation;
pub use allowance::as_one_file;
pub use calls::{Answer, Call, Calls, Declared, answering, begin_part, lacks_answer, with_functions};
pub use compare::compare;
pub use error::CompileError;
pub use expr::Expr;
pub use lower::{FailingConstants, function_names};
pub use recovery::take_recovered;
pub use row_pattern::{Continuation, PatternState, RowPattern};
pub use scope::{FieldPath, Origin, Scope, Variable};
pub use syntax::{placeholders, text_literal};
pub use work::with_one_budget;
