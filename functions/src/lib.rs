//! Makes the calls of a topology's own functions: Python in child processes, and services over HTTP.
//!
//! [`Functions::send`] takes a batch of calls and gives a [`Ticket`] at once. Each function has a `pool` of threads,
//! which take each `job` to a `transport` in `requests`, and try again for as long as that has an outage.
//! This crate never knows about records, tasks or Kafka.

mod cache;
mod http;
mod job;
mod pool;
mod python;
mod requests;
mod settings;
mod signature;
mod transport;

use std::collections::BTreeMap;
use std::sync::Arc;

use rillway_expr::{Call, answering};
use rillway_plan::Function;
use rillway_record::{DataError, Text};

pub use self::job::{Ticket, Trouble, Waker};
use self::pool::Pool;
pub use self::python::check_interpreter;
pub use self::settings::{DEFAULT_PYTHON_MEMORY, HeaderFile, Settings};

/// The functions of one version of an application. Clones share them, and their processes end with the last.
#[derive(Clone, Default)]
pub struct Functions(Arc<BTreeMap<Text, Pool>>);

impl Functions {
    /// Nothing is started before the first call. A function that `settings` do not allow has a lasting outage.
    pub fn new(functions: &[Function], settings: &Settings) -> Self {
        Self(Arc::new(functions.iter().map(|it| (it.declared().name, Pool::new(it, settings))).collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Starts the calls, and gives a ticket for each function among them. `waker` hears when one is done.
    pub fn send(&self, calls: Vec<Call>, waker: &Waker) -> Vec<Ticket> {
        let mut by_function = BTreeMap::<Text, Vec<Call>>::new();
        calls.into_iter().for_each(|call| by_function.entry(call.function.clone()).or_default().push(call));
        let send = |(name, calls): (Text, Vec<Call>)| match self.0.get(&name) {
            Some(pool) => pool.send(calls, waker.clone()),
            None => Ticket::refused(format!("the plan does not declare the function `{name}`")),
        };
        by_function.into_iter().map(send).collect()
    }

    /// Evaluates `work`, and blocks for the calls that it makes. An outage that lasts is an error.
    pub fn blocking<T>(&self, mut work: impl FnMut() -> Result<T, DataError>) -> Result<T, DataError> {
        let (mut calls, waker) = (None, Waker::default());
        loop {
            if let Some(answer) = answering(&mut calls, 0, &mut work) {
                return answer;
            }
            let calls = calls.get_or_insert_default();
            for ticket in self.send(calls.take_wanted(), &waker) {
                ticket.wait().map_err(|trouble| DataError::outage(trouble.cause))?;
                ticket.deliver(calls);
            }
        }
    }
}
