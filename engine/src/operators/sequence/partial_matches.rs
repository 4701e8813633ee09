//! Runs a row pattern's automaton over the records from one starting record on.
//!
//! All the ways to read those records are followed side by side, in the order in which SQL prefers them. When one is a
//! match, those behind it are given up. The *attempt* is decided when none is left before it.

use foldhash::HashSet;
use rillway_expr::{Continuation, PatternState, RowPattern};
use rillway_record::{DataError, Reader, write_int};

const MAX_PARTIAL_MATCHES: usize = 1000;
/// Keeps an attempt well within one row of a store.
const MAX_RUNS: usize = 100_000;

/// The name that each record has matched, as runs of one name.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Labels(Vec<(usize, usize)>);

impl Labels {
    fn push(&mut self, name: usize, count: usize) {
        match self.0.last_mut() {
            Some((last, run)) if *last == name => *run += count,
            _ => self.0.push((name, count)),
        }
    }

    pub fn names(&self) -> impl Iterator<Item = usize> {
        self.0.iter().flat_map(|(name, count)| std::iter::repeat_n(*name, *count))
    }

    /// The labels with one name for all those that no condition reads.
    fn as_read(&self, is_read: &[bool]) -> Self {
        let mut seen = Self::default();
        self.0.iter().for_each(|(name, count)| seen.push(if is_read[*name] { *name } else { usize::MAX }, *count));
        seen
    }

    fn write(&self, out: &mut Vec<u8>) {
        write_int(self.0.len() as i64, out);
        self.0.iter().flat_map(|(name, count)| [name, count]).for_each(|number| write_int(*number as i64, out));
    }

    fn read(input: &mut Reader<'_>, names: usize) -> Result<Self, DataError> {
        let run = |input: &mut Reader<'_>| match (input.int()? as usize, input.int()?) {
            (name, count @ 1..=0xffff) if name < names => Ok((name, count as usize)),
            _ => Err(Reader::damaged()),
        };
        (0..input.count()?).map(|_| run(input)).collect::<Result<_, _>>().map(Self)
    }
}

pub(super) struct Attempt {
    partial: Vec<(PatternState, Labels)>,
    /// The most preferred match so far.
    pub best: Option<Labels>,
}

impl Attempt {
    pub fn new(pattern: &RowPattern) -> Self {
        Self { partial: vec![(pattern.start(), Labels::default())], best: None }
    }

    pub fn is_decided(&self) -> bool {
        self.partial.is_empty()
    }

    /// Takes one more record. After an error nothing has changed.
    ///
    /// `holds` tests a name's condition. `is_read` says which names' records any condition reads: partial matches
    /// that differ only in others have the same future. `is_new` may rule out a state that is known to lead nowhere.
    pub fn step(
        &mut self,
        (pattern, is_read): (&RowPattern, &[bool]),
        mut holds: impl FnMut(usize, &Labels) -> Result<bool, DataError>,
        mut is_new: impl FnMut(PatternState) -> bool,
    ) -> Result<(), DataError> {
        let (mut next, mut best, mut seen, mut runs) = (Vec::new(), None, HashSet::default(), 0);
        'all: for (state, before) in &self.partial {
            for way in pattern.continuations(*state) {
                let Continuation::Record(name, state) = way else { break };
                if !holds(name, before)? {
                    continue;
                }
                let mut labels = before.clone();
                labels.push(name, 1);
                if !is_new(state) || (is_read.contains(&true) && !seen.insert((state, labels.as_read(is_read)))) {
                    continue;
                }
                let onward = pattern.continuations(state);
                best = onward.contains(&Continuation::Matched).then(|| labels.clone());
                if let Some(Continuation::Record(..)) = onward.first() {
                    runs += labels.0.len();
                    next.push((state, labels));
                }
                if next.len() > MAX_PARTIAL_MATCHES || runs > MAX_RUNS {
                    return Err(DataError::new(format_args!(
                        "its key would have more than {MAX_PARTIAL_MATCHES} partial matches, or {MAX_RUNS} changes of \
                         name in them; make the conditions exclude each other, or shorten `within`"
                    )));
                }
                if best.is_some() {
                    break 'all;
                }
            }
        }
        (self.partial, self.best) = (next, best.or(self.best.take()));
        Ok(())
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        self.best.as_ref().unwrap_or(&Labels::default()).write(out);
        for (state, labels) in &self.partial {
            write_int(state.0.into(), out);
            labels.write(out);
        }
    }

    /// Reads all the rest of `input`.
    pub fn read(input: &mut Reader<'_>, pattern: &RowPattern) -> Result<Self, DataError> {
        let names = pattern.names().len();
        let (best, mut partial) = (Some(Labels::read(input, names)?).filter(|it| !it.0.is_empty()), Vec::new());
        while !input.0.is_empty() {
            partial.push((PatternState(input.int()? as u32), Labels::read(input, names)?));
        }
        Ok(Self { partial, best })
    }
}
