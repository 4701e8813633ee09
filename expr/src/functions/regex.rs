//! A compiled pattern, whose searches count against the [budget of work](crate::work).
//!
//! One search takes time in proportion to the text. A search for each match in turn may not, since each can read to the
//! text's end before it settles for a short match. So on a long text, [`Searches`] measures how far each one reads.

use std::ops::Range;
use std::sync::OnceLock;

use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson;
use regex_automata::util::captures::Captures;
use regex_automata::{Input, meta};
use regex_syntax::hir::{Hir, HirKind};
use rillway_record::DataError;

use crate::limits::MAX_REGEX_BYTES;
use crate::work;

/// Searches that can read no more than this in all are not worth measuring.
const UNMEASURED_BYTES: usize = 16 << 20;

pub struct Regex {
    engine: meta::Regex,
    syntax: Hir,
    /// The work for each byte of text. A long pattern may follow many paths at once.
    rate: usize,
    /// An automaton that can be stepped by hand. It is built for the first long text.
    stepper: OnceLock<Option<DFA>>,
}

/// How many characters the pattern has, with its repetitions written out.
fn length(syntax: &Hir) -> usize {
    let own = match syntax.kind() {
        HirKind::Literal(literal) => return literal.0.len(),
        HirKind::Repetition(it) => return length(&it.sub).saturating_mul(it.max.unwrap_or(it.min).max(1) as usize),
        HirKind::Class(_) => 1,
        _ => 0,
    };
    syntax.kind().subs().iter().map(length).fold(own, usize::saturating_add)
}

impl Regex {
    pub fn new(syntax: Hir) -> Result<Self, String> {
        let limited = meta::Config::new().nfa_size_limit(Some(MAX_REGEX_BYTES));
        let engine = meta::Builder::new().configure(limited).build_from_hir(&syntax);
        let engine = engine.map_err(|_| format!("compiled, it exceeds the size limit of {MAX_REGEX_BYTES} bytes"))?;
        Ok(Self { engine, rate: 1 + length(&syntax) / 16, syntax, stepper: OnceLock::new() })
    }

    pub fn footprint(&self) -> usize {
        self.engine.memory_usage()
    }

    pub fn groups(&self) -> usize {
        self.engine.captures_len()
    }

    pub fn is_match(&self, text: &str) -> Result<bool, DataError> {
        work::spend(text.len().saturating_mul(self.rate)).map(|()| self.engine.is_match(text))
    }

    pub fn searches<'a>(&'a self, text: &'a str) -> Result<Searches<'a>, DataError> {
        work::spend(text.len().saturating_mul(self.rate))?;
        Ok(Searches { regex: self, text, most_read: 0, cache: None, groups: None })
    }

    fn stepper(&self) -> Option<&DFA> {
        let build = || {
            let automaton = thompson::Compiler::new().build_from_hir(&self.syntax).ok()?;
            DFA::builder().configure(DFA::config().skip_cache_capacity_check(true)).build_from_nfa(automaton).ok()
        };
        self.stepper.get_or_init(build).as_ref()
    }
}

/// The searches of one pattern in one text.
pub struct Searches<'a> {
    regex: &'a Regex,
    text: &'a str,
    /// The most that the searches so far can have read.
    most_read: usize,
    cache: Option<Cache>,
    groups: Option<Captures>,
}

impl<'a> Searches<'a> {
    /// The first match at or after `from`. Its groups cost more to find, and [`Searches::group`] then gives them.
    pub fn find(&mut self, from: usize, with_groups: bool) -> Result<Option<Range<usize>>, DataError> {
        let (input, rest) = (Input::new(self.text).range(from..), self.text.len() - from);
        let is_measured = self.most_read > UNMEASURED_BYTES / self.regex.rate;
        let read = if is_measured { self.bytes_read(&input).unwrap_or(rest) } else { 0 };
        self.most_read += rest;
        // Both the measuring and the search read it.
        work::spend(50 + read.saturating_mul(8 * self.regex.rate))?;
        if !with_groups {
            return Ok(self.regex.engine.search(&input).map(|found| found.range()));
        }
        let groups = self.groups.get_or_insert_with(|| self.regex.engine.create_captures());
        self.regex.engine.search_captures(&input, groups);
        Ok(groups.get_match().map(|found| found.range()))
    }

    pub fn group(&self, index: usize) -> Option<&'a str> {
        Some(&self.text[self.groups.as_ref()?.get_group(index)?.range()])
    }

    /// How far a search reads until no longer match is possible.
    fn bytes_read(&mut self, input: &Input<'_>) -> Option<usize> {
        let (stepper, rest) = (self.regex.stepper()?, &input.haystack()[input.start()..]);
        let cache = self.cache.get_or_insert_with(|| stepper.create_cache());
        let mut state = stepper.start_state_forward(cache, input).ok()?;
        for (count, byte) in rest.iter().enumerate() {
            state = stepper.next_state(cache, state, *byte).ok()?;
            if state.is_dead() {
                return Some(count);
            }
        }
        None
    }
}
