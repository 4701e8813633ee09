//! The calls that one node, or one input, has out to the topology's own functions.
//!
//! Work that lacks an answer is undone. The work that waits behind it is then [rehearsed](super::rehearsal) for its
//! calls, and all are sent together. The node pauses as it would in a burst, so the thread goes on with other tasks.

use std::ops::Range;

use rillway_expr::{Calls, answering};
use rillway_functions::{Functions, Ticket, Trouble, Waker};
use rillway_record::DataError;

/// A rehearsal ends once its calls take this much memory.
const MAX_WANTED_BYTES: usize = 4 << 20;

pub(super) struct Calling {
    functions: Functions,
    pub waker: Waker,
    calls: Option<Box<Calls>>,
    tickets: Vec<Ticket>,
}

impl Calling {
    pub fn new(functions: &Functions) -> Self {
        Self { functions: functions.clone(), waker: Waker::default(), calls: None, tickets: Vec::new() }
    }

    /// Runs `work` with the answers for the record that has this number. Gives `None` if it has lacked one.
    #[inline]
    pub fn answering<T>(&mut self, record: i64, work: impl FnOnce() -> T) -> Option<T> {
        answering(&mut self.calls, record, work)
    }

    pub fn wants_enough(&self) -> bool {
        self.calls.as_ref().is_some_and(|calls| calls.wanted_bytes() > MAX_WANTED_BYTES)
    }

    pub fn has_unused_answer(&self, record: i64) -> bool {
        self.calls.as_ref().is_some_and(|calls| calls.has_unused_answer(record))
    }

    /// Sends the calls that were lacked, and forgets the answers of the records that are not open.
    pub fn send(&mut self, is_open: impl Fn(i64) -> bool) {
        let calls = self.calls.get_or_insert_default();
        calls.keep_records(is_open);
        self.tickets.extend(self.functions.send(calls.take_wanted(), &self.waker));
    }

    /// Takes in the answers that have come, and says whether any are still out.
    pub fn is_waiting(&mut self) -> bool {
        self.tickets.retain(|ticket| !ticket.deliver(self.calls.get_or_insert_default()));
        !self.tickets.is_empty()
    }

    pub fn trouble(&self) -> Option<Trouble> {
        self.tickets.iter().find_map(Ticket::trouble)
    }

    /// Blocks until no answer is out, or an outage lasts. Says whether any was out.
    pub fn wait(&mut self) -> Result<bool, Trouble> {
        let had_any = !self.tickets.is_empty();
        self.tickets.iter().try_for_each(Ticket::wait)?;
        Ok(!self.is_waiting() && had_any)
    }

    pub fn clear(&mut self) {
        self.tickets.clear();
        self.calls.iter_mut().for_each(|calls| calls.keep_records(|_| false));
    }

    /// Does `work`, which has no effects, for the first of these indexes. If that lacks an answer, the calls for all of
    /// them are sent, and the error is [unavailable](DataError::is_unavailable). `number` must rise with the index.
    pub fn first_of<T>(
        &mut self,
        indexes: Range<usize>,
        number: impl Fn(usize) -> i64,
        work: impl Fn(usize) -> Result<T, DataError>,
    ) -> Result<T, DataError> {
        let first = number(indexes.start);
        if !self.is_waiting() {
            if let Some(outcome) = self.answering(first, || work(indexes.start)) {
                return outcome;
            }
            for index in indexes.skip(1) {
                if !self.wants_enough() {
                    self.answering(number(index), || work(index));
                }
            }
            self.send(|record| record >= first);
        }
        Err(match self.trouble() {
            Some(trouble) => DataError::outage(trouble.cause),
            None => DataError::pending("a function has yet to answer"),
        })
    }
}
