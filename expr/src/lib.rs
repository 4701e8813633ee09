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
mod arithmetic;
mod calendar;
mod cast;
mod compare;
mod error;
mod expr;
mod functions;
mod limits;
mod lower;
mod node;
mod scope;
mod syntax;

pub use aggregate::{Aggregation, MultisetStore};
pub use compare::compare;
pub use error::CompileError;
pub use expr::{Expr, FieldPath};
pub use lower::{FailingConstants, function_names};
pub use scope::{Origin, Scope, Variable};
