//! Implements `match`: SQL's row pattern matching, with one row for each match, going on after its last row.
//!
//! Records are first [sorted](super::sort). A key has one [`Attempt`] at a time, from its earliest record that may still
//! begin a match. That attempt's records stay held. When it is decided, those that it has not used up are read again.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashSet;
use rillway_expr::{PatternState, RowPattern, Scope};
use rillway_plan::{Formula, Grace};
use rillway_record::key::{self, KeyBytes};
use rillway_record::{DataError, Reader, Record, Value, write_int};
use rillway_state::{Row, Slot, Space, Timer};

use super::partial_matches::{Attempt, Labels};
use super::sort::{self, DUE, HELD, OF_RECORD};
use crate::func::{Func, guarded};
use crate::linker::Linker;
use crate::operators::held;
use crate::runtime::{Change, Context, Failure, Operator};

/// The most that one attempt may hold, as all of it is read at once.
const MAX_RECORDS: i64 = 10_000;
const MAX_BYTES: i64 = 16 << 20;

/// The most work that one record or timeout may cause: 1 for each value that is listed, and this much for each test.
const MAX_WORK: usize = 50_000_000;
const TEST_WORK: usize = 50;

/// The first byte of the timer that ends an attempt.
const OF_DEADLINE: u8 = OF_RECORD - 1;

type Held = (Slot, Record);

/// A linked formula, and for each of the pattern's names whether it reads its records.
#[derive(Clone)]
struct Reading<T> {
    func: Func<T>,
    reads: Vec<bool>,
}

#[derive(Clone)]
pub(crate) struct Matcher {
    pattern: RowPattern,
    conditions: Vec<Option<Reading<bool>>>,
    /// For each name, whether any condition reads its records.
    is_read: Vec<bool>,
    value: Reading<Value>,
    within: i64,
    grace: Grace,
}

/// A key's attempt, and which of its held records that has taken.
struct Open {
    first: Slot,
    last: Slot,
    records: i64,
    bytes: i64,
    attempt: Attempt,
}

/// The work on one key that one timer causes.
struct Search<'a> {
    matcher: &'a Matcher,
    key: &'a [u8],
    open: Option<Open>,
    /// The attempt's records. Those between the slots in `unread` come before them, and are read only if needed.
    taken: Vec<Held>,
    unread: Option<(Slot, Slot)>,
    waiting: VecDeque<Held>,
    /// Each state that was reached, with the record that led there. Unless conditions read earlier records, a later
    /// attempt would get no further from there, so that n records which end in no match take n steps, and not n².
    visited: HashSet<(i64, PatternState)>,
    work: usize,
}

fn reads(formula: &Formula, name: usize) -> bool {
    match formula {
        Formula::Sql(expr) => expr.uses_matched(name),
        Formula::List(items) => items.iter().any(|item| reads(item, name)),
        Formula::Object(fields) => fields.iter().any(|(_, field)| reads(field, name)),
        _ => true,
    }
}

impl<T> Reading<T> {
    /// For each name, the values that it has matched.
    fn lists(&self, labels: &Labels, records: &[Held]) -> Value {
        if !self.reads.contains(&true) {
            return Value::Null;
        }
        let mut lists = vec![Vec::new(); self.reads.len()];
        let read = labels.names().zip(records).filter(|(name, _)| self.reads[*name]);
        read.for_each(|(name, (_, record))| lists[name].push(record.value.clone()));
        Value::List(lists.into_iter().map(Value::from).collect())
    }
}

impl Matcher {
    pub fn new(planned: &rillway_plan::Match, link: &mut Linker<'_>) -> Self {
        let rillway_plan::Match { pattern, conditions, looks_back, value, within, grace } = planned.clone();
        let names = 0..pattern.names().len();
        let of = |formula: &Formula| Vec::from_iter(names.clone().map(|name| reads(formula, name)));
        let linked = |(index, condition): (usize, &Option<Formula>)| {
            let condition = condition.as_ref()?;
            let reads = if looks_back.get(index) == Some(&false) { vec![false; names.len()] } else { of(condition) };
            Some(Reading { func: link.condition(condition), reads })
        };
        let conditions: Vec<_> = conditions.iter().enumerate().map(linked).collect();
        let is_read = names.clone().map(|name| conditions.iter().flatten().any(|it| it.reads[name])).collect();
        let value = Reading { func: link.value(&value), reads: of(&value) };
        Self { pattern, conditions, is_read, value, within, grace }
    }

    /// Lets a key take the record that `timer` releases, or the passing of its time. Gives the deadline to set, if new.
    fn fire(&self, timer: &Timer, cx: &mut Context<'_>) -> Result<Option<(i64, KeyBytes)>, Failure> {
        let (key, waiting) = match timer.id.strip_prefix(&[OF_DEADLINE]) {
            Some(key) => (key, VecDeque::new()),
            None => {
                let (key, slot) = sort::place_of(timer)?;
                (key, [(slot, sort::read(key, slot, cx)?)].into())
            }
        };
        let place = Space::OtherRows.key(&[key]);
        let stored = cx.store().get(&place)?;
        let open = stored.as_ref().map(|row| Open::read(&row.value, &self.pattern)).transpose()?;
        let (unread, (taken, visited, work)) = (open.as_ref().map(|it| (it.first, it.last)), Default::default());
        let mut search = Search { matcher: self, key, open, taken, unread, waiting, visited, work };
        search.run(timer.time, cx)?;

        let row = search.open.map(|open| Row::new(open.write(), open.first.time + self.within));
        let [before, after] = [&stored, &row].map(|row| row.as_ref().map(|row| row.timestamp));
        if before.or(after).is_some() {
            cx.store().put(place, row);
        }
        let id = KeyBytes::from_iter([OF_DEADLINE].iter().chain(key).copied());
        before.filter(|_| before != after).into_iter().for_each(|time| DUE.cancel(cx.store(), time, &id));
        Ok(after.filter(|_| before != after).map(|time| (time, id)))
    }
}

impl Open {
    fn write(&self) -> Value {
        let (Self { first, last, records, bytes, attempt }, mut out) = (self, Vec::new());
        [first.time, first.tie, last.time, last.tie, *records, *bytes]
            .into_iter()
            .for_each(|it| write_int(it, &mut out));
        attempt.write(&mut out);
        Value::Bytes(out.into())
    }

    fn read(stored: &Value, pattern: &RowPattern) -> Result<Self, DataError> {
        let Value::Bytes(stored) = stored else { return Err(Reader::damaged()) };
        let mut input = Reader(stored);
        let mut slot = || Ok::<_, DataError>(Slot { time: input.int()?, tie: input.int()? });
        let (first, last, records, bytes) = (slot()?, slot()?, input.int()?, input.int()?);
        Ok(Self { first, last, records, bytes, attempt: Attempt::read(&mut input, pattern)? })
    }
}

impl Search<'_> {
    /// Goes on until no record waits, and no attempt has run out of time by `now`.
    fn run(&mut self, now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        loop {
            let time = self.waiting.front().map_or(now, |(slot, _)| slot.time);
            match self.open.as_ref().map(|open| (open.first.time, open.attempt.is_decided())) {
                Some((_, true)) => self.decide(cx)?,
                Some((start, _)) if start + self.matcher.within <= time => {
                    self.decide(cx)?;
                    // An attempt that begins later has more time.
                    if self.waiting.front().is_none_or(|(slot, _)| slot.time > start) {
                        self.visited.clear();
                    }
                }
                _ => match self.waiting.pop_front() {
                    Some(held) => self.take(held, cx)?,
                    None => return Ok(()),
                },
            }
        }
    }

    fn read_records(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        let Some((first, last)) = self.unread.take() else { return Ok(()) };
        let (key, mut records) = (key::read(&mut Reader(self.key))?, Vec::new());
        // Records of the last one's time may follow it, and have yet to be released.
        let most = self.open.as_ref().map_or(0, |open| open.records as usize).saturating_sub(self.taken.len());
        for (slot, row) in HELD.range(cx.store(), self.key, first.time..=last.time, most)? {
            records.push((slot, held::unpack(key.clone(), &row)?));
        }
        self.taken.splice(..0, records);
        Ok(())
    }

    /// Gives a record to the attempt. If that fails, the record is left out of the sequence.
    fn take(&mut self, (slot, record): Held, cx: &mut Context<'_>) -> Result<(), Failure> {
        let Matcher { pattern, conditions, is_read, .. } = self.matcher;
        let looks_back = is_read.contains(&true);
        if looks_back {
            self.read_records(cx)?;
        }
        let new = || Open { first: slot, last: slot, records: 0, bytes: 0, attempt: Attempt::new(pattern) };
        let (mut open, size) = (self.open.take().unwrap_or_else(new), record.value.footprint() as i64);
        let (is_full, mut has_looked_back) = (open.records >= MAX_RECORDS || open.bytes + size > MAX_BYTES, false);
        let holds = |name: usize, labels: &Labels| {
            self.work += TEST_WORK;
            let Some(condition) = &conditions[name] else { return Ok(true) };
            has_looked_back = condition.reads.contains(&true);
            self.work += if has_looked_back { self.taken.len() } else { 0 };
            if self.work > MAX_WORK {
                return Err(DataError::new("matching its key takes more work than one record may; shorten `within`"));
            }
            guarded(|| {
                condition.func.call(&Scope { acc: &condition.lists(labels, &self.taken), ..Scope::new(&record) })
            })
        };
        let outcome = if !is_full {
            open.attempt.step((pattern, is_read), holds, |state| looks_back || self.visited.insert((slot.tie, state)))
        } else {
            Err(DataError::new(format_args!(
                "a partial match would have more than {MAX_RECORDS} records, or {} MiB; shorten `within`",
                MAX_BYTES >> 20
            )))
        };
        match outcome {
            Ok(()) => {
                self.open = Some(Open { last: slot, records: open.records + 1, bytes: open.bytes + size, ..open });
                self.taken.push((slot, record));
            }
            Err(cause) => {
                cx.fail(&record, true, cause);
                HELD.update(cx.store(), self.key, slot, None);
                self.open = (open.records > 0).then_some(open);
                self.visited.clear();
                // An earlier record may be to blame, and must not fail all that follow it.
                if self.open.is_some() && (has_looked_back || is_full) {
                    self.decide(cx)?;
                }
            }
        }
        Ok(())
    }

    /// Ends the attempt with its best match, or else gives up its first record.
    fn decide(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.read_records(cx)?;
        let best = self.open.take().and_then(|open| open.attempt.best);
        let used = best.as_ref().map_or(1, |labels| labels.names().count());
        let (_, last) = self.taken.get(used - 1).ok_or_else(|| cx.stop("a record of a partial match is missing"))?;
        if let Some(labels) = best {
            let (value, lists) = (&self.matcher.value.func, self.matcher.value.lists(&labels, &self.taken));
            if let Some(value) = cx.attempt(value, &Scope { acc: &lists, ..Scope::new(last) }, last, true) {
                cx.release(Record { value, ..last.clone() });
            }
        }
        self.taken.drain(used..).rev().for_each(|held| self.waiting.push_front(held));
        self.taken.drain(..).for_each(|(slot, _)| HELD.update(cx.store(), self.key, slot, None));
        Ok(())
    }
}

impl Operator for Matcher {
    fn process(&mut self, Change { record, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        if record.key.is_null() || record.value.is_null() {
            return cx.drop_record(if record.key.is_null() { "null_key" } else { "null_value" });
        }
        sort::hold(&record, self.grace, self, cx)
    }

    fn advance(&mut self, now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        let mut page = BTreeSet::new();
        loop {
            if page.is_empty() {
                page.extend(sort::take_due(now, self.grace, cx)?.into_iter().map(|timer| (timer.time, timer.id)));
            }
            let Some((time, id)) = page.pop_first() else { return Ok(()) };
            let timer = Timer { time, id, row: Row::default() };
            cx.fire(&timer);
            match self.fire(&timer, cx)? {
                // A deadline must fire in its place, however the timers fall into pages.
                Some(deadline) if page.last().is_some_and(|last| deadline < *last) => _ = page.insert(deadline),
                Some((time, id)) => DUE.set(cx.store(), time, &id, Row::default()),
                None => {}
            }
        }
    }
}
