//! Calls of the functions that a topology declares, which run outside this process.
//!
//! An expression never waits for one. It looks the call up in the thread's [`Calls`], and if the answer is not there, it
//! notes the call as wanted and fails as [unavailable](DataError::is_unavailable). Its caller has the wanted calls of many
//! records made together, and evaluates again. So only the calls that evaluation reaches are ever made.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::mem;

use foldhash::HashMap;
use rillway_record::key::KeyBytes;
use rillway_record::{DataError, MAX_RECORD_BYTES, Text, Value, write_value};
use serde::{Deserialize, Serialize};

use crate::work;

/// What a call adds to an evaluation's work. That allows one record 50,000 calls, or 30 MB of arguments.
const WORK_PER_CALL: usize = 10_000;
const WORK_PER_BYTE: usize = 16;

/// What an expression knows of a declared function. Expressions that call different ones are not equal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Declared {
    /// In lower case.
    pub name: Text,
    /// A hash of all that its results depend on.
    pub digest: [u8; 16],
    /// It may answer the same arguments differently later on, as a service does.
    pub is_volatile: bool,
}

/// One call. Those of different records are kept apart, as a function may well give each a new id.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Call {
    /// The caller's number for the record.
    pub record: i64,
    pub function: Text,
    /// Each as [`write_value`] writes it.
    pub arguments: KeyBytes,
}

pub type Answer = Result<Value, DataError>;

/// The answers that some records' expressions have had, and the calls that they lack.
#[derive(Default)]
pub struct Calls {
    record: i64,
    known: HashMap<Call, Known>,
    wanted: Vec<Call>,
    wanted_bytes: usize,
    has_missed: bool,
    scratch: Vec<u8>,
}

#[derive(Default)]
struct Known {
    answer: Option<Answer>,
    is_used: bool,
}

thread_local! {
    static DECLARED: RefCell<Vec<Declared>> = const { RefCell::new(Vec::new()) };
    static CURRENT: RefCell<Option<Box<Calls>>> = const { RefCell::new(None) };
}

/// Runs `compile`, whose expressions may call these functions.
pub fn with_functions<T>(functions: Vec<Declared>, compile: impl FnOnce() -> T) -> T {
    /// Restores the earlier ones, also after a panic.
    struct Outer(Vec<Declared>);

    impl Drop for Outer {
        fn drop(&mut self) {
            DECLARED.set(mem::take(&mut self.0));
        }
    }
    let _outer = Outer(DECLARED.replace(functions));
    compile()
}

pub(crate) fn declared() -> Vec<Declared> {
    DECLARED.with_borrow(Vec::clone)
}

/// Whether the work that [`answering`] runs on this thread has lacked an answer, and so will be run again.
#[inline]
pub fn lacks_answer() -> bool {
    CURRENT.with_borrow(|calls| calls.as_ref().is_some_and(|calls| calls.has_missed))
}

pub(crate) fn call(function: &Text, arguments: &[Cow<'_, Value>]) -> Answer {
    CURRENT.with_borrow_mut(|calls| match calls {
        Some(calls) => calls.look_up(function, arguments),
        None => Err(DataError::outage(format_args!("the function `{function}` cannot be called here"))),
    })
}

/// Lets `work` be a record's expressions with these answers. Gives `None` if it has lacked one: whatever it has made
/// of that error must then be undone. It must not panic.
pub fn answering<T>(calls: &mut Option<Box<Calls>>, record: i64, work: impl FnOnce() -> T) -> Option<T> {
    let mut own = calls.take().unwrap_or_default();
    (own.record, own.has_missed) = (record, false);
    let (outer, outcome) = (CURRENT.replace(Some(own)), work());
    *calls = CURRENT.replace(outer);
    calls.as_ref().is_some_and(|calls| !calls.has_missed).then_some(outcome)
}

impl Calls {
    fn look_up(&mut self, function: &Text, arguments: &[Cow<'_, Value>]) -> Answer {
        self.scratch.clear();
        arguments.iter().try_for_each(|argument| write_value(argument, &mut self.scratch))?;
        let bytes = self.scratch.len();
        if bytes > MAX_RECORD_BYTES {
            return Err(DataError::new(format_args!(
                "the arguments of `{function}` take {bytes} bytes, and the limit is {MAX_RECORD_BYTES}"
            )));
        }
        work::spend(WORK_PER_CALL + WORK_PER_BYTE * bytes)?;
        let call =
            Call { record: self.record, function: function.clone(), arguments: KeyBytes::from_slice(&self.scratch) };
        match self.known.entry(call) {
            Entry::Occupied(mut known) if let Some(answer) = known.get().answer.clone() => {
                known.get_mut().is_used = true;
                return answer;
            }
            Entry::Occupied(_) => {}
            Entry::Vacant(new) => {
                self.wanted.push(new.key().clone());
                self.wanted_bytes += size_of::<Call>() + bytes;
                new.insert(Known::default());
            }
        }
        self.has_missed = true;
        Err(DataError::outage("a function has yet to answer"))
    }

    /// Roughly the memory of the calls that [`Calls::take_wanted`] would give.
    pub fn wanted_bytes(&self) -> usize {
        self.wanted_bytes
    }

    /// The calls that were lacked since the last time. Each must be [answered](Calls::learn) before it is met again.
    pub fn take_wanted(&mut self) -> Vec<Call> {
        self.wanted_bytes = 0;
        mem::take(&mut self.wanted)
    }

    pub fn learn(&mut self, call: &Call, answer: Answer) {
        self.known.get_mut(call).into_iter().for_each(|known| known.answer = Some(answer.clone()));
    }

    /// Whether a call was made for this record that its evaluation has not asked for since.
    pub fn has_unused_answer(&self, record: i64) -> bool {
        self.known.iter().any(|(call, known)| call.record == record && known.answer.is_some() && !known.is_used)
    }

    /// Forgets the answers of all other records.
    pub fn keep_records(&mut self, is_kept: impl Fn(i64) -> bool) {
        self.known.retain(|call, _| is_kept(call.record));
    }
}
