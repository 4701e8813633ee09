//! Makes several records of one. Those of an expression leave a piece at a time.

use rillway_expr::{Scope, with_one_budget};
use rillway_plan::{Formula, Pair};
use rillway_record::{DataError, Reader, Record, Value, write_int};

use crate::func::Func;
use crate::linker::Linker;
use crate::runtime::{Change, Context, Failure, Operator};

/// The most records that one record may become, in one step or in several.
const MAX_RECORDS: usize = 1_000_000;
/// Keys and values beyond this many bytes are worked out twice, first only to see that none fails.
const KEPT_BYTES: usize = 1 << 20;

#[derive(Clone)]
enum Logic {
    Values(Func<Vec<Value>>),
    Pairs(Func<Vec<(Value, Value)>>),
    /// A list, and the key and value for each of its items.
    PairOfEach(Func<Vec<Value>>, Func<(Value, Value)>),
}

/// What a record becomes: first the pairs, and then a record for each item.
#[derive(Clone, Default)]
struct Expansion {
    pairs: Vec<(Value, Value)>,
    items: Vec<Value>,
}

impl Expansion {
    fn len(&self) -> usize {
        self.pairs.len() + self.items.len()
    }
}

#[derive(Clone)]
pub(super) struct FlatMap {
    logic: Logic,
    /// That of the record at which it has paused. A task that has started since works it out again.
    paused: Option<Expansion>,
    /// A closure's records leave at once: called again after a restart, it may give them in another order, as a
    /// `HashMap` does. So do those that depend on a service.
    leaves_at_once: bool,
}

impl FlatMap {
    pub fn of_values(values: &Formula, link: &mut Linker<'_>) -> Self {
        Self {
            logic: Logic::Values(link.items(values)),
            paused: None,
            leaves_at_once: matches!(values, Formula::Closure(_)) || values.is_volatile(),
        }
    }

    pub fn of_pairs(each: Option<&Formula>, pair: &Pair, link: &mut Linker<'_>) -> Self {
        let logic = match pair {
            Pair::Closure(closure) => Logic::Pairs(link.closure(closure)),
            pair => Logic::PairOfEach(link.items(each.unwrap_or(&Formula::List([].into()))), link.pair(pair)),
        };
        Self {
            logic,
            paused: None,
            leaves_at_once: matches!(pair, Pair::Closure(_)) || each.is_some_and(Formula::is_volatile),
        }
    }

    fn expand(&self, scope: &Scope<'_>) -> Result<Expansion, DataError> {
        let (mut pairs, mut items) = Default::default();
        match &self.logic {
            Logic::Values(values) => items = values.call(scope)?,
            Logic::Pairs(closure) => pairs = closure.call(scope)?,
            Logic::PairOfEach(each, pair) => with_one_budget(|| {
                let (mut bytes, mut unanswered) = (0, Ok(()));
                items = each.call(scope)?;
                for item in &items {
                    let (key, value) = match pair.call(&Scope { item, ..*scope }) {
                        // The calls for the other items are then made together with this one.
                        Err(error) if error.is_unavailable() => {
                            unanswered = Err(error);
                            continue;
                        }
                        outcome => outcome?,
                    };
                    bytes += key.footprint() + value.footprint();
                    pairs.extend((bytes <= KEPT_BYTES).then_some((key, value)));
                }
                items.drain(..Vec::len(&pairs));
                unanswered
            })?,
        }
        Ok(Expansion { pairs, items })
    }

    /// Expands a new record, within the limit for all that stems from one.
    fn begin(&self, record: &Record, cx: &mut Context<'_>) -> Result<Expansion, DataError> {
        let earlier = cx.enter_family();
        let expansion = if earlier > MAX_RECORDS { Expansion::default() } else { self.expand(&cx.scope(record))? };
        let count = earlier + expansion.len();
        cx.family.records = count;
        match earlier {
            _ if count <= MAX_RECORDS => Ok(expansion),
            0 => Err(DataError::new(format_args!("it gives {count} records, and the limit is {MAX_RECORDS}"))),
            _ => Err(DataError::new(format_args!(
                "with the steps before, it gives more than the limit of {MAX_RECORDS} records"
            ))),
        }
    }
}

impl Operator for FlatMap {
    fn process(&mut self, Change { record, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        let (mut expansion, first) = match (cx.resumed_at(), self.paused.take()) {
            ([], _) => (self.begin(&record, cx)?, 0),
            (place, Some(expansion)) => (expansion, Reader(place).int()? as usize),
            (place, None) => (self.expand(&cx.scope(&record))?, Reader(place).int()? as usize),
        };
        for index in first..expansion.len() {
            if index > first && !self.leaves_at_once && cx.is_full() {
                let mut place = Vec::new();
                write_int(index as i64, &mut place);
                self.paused = Some(expansion);
                return Err(cx.pause(place));
            }
            let (key, value) = match (index.checked_sub(expansion.pairs.len()), &self.logic) {
                (None, _) => std::mem::take(&mut expansion.pairs[index]),
                (Some(at), Logic::PairOfEach(_, pair)) => {
                    pair.call(&Scope { item: &expansion.items[at], ..cx.scope(&record) })?
                }
                (Some(at), _) => (record.key.clone(), std::mem::take(&mut expansion.items[at])),
            };
            cx.emit(Record { key, value, timestamp: record.timestamp, headers: record.headers.clone() });
        }
        Ok(())
    }

    fn may_pause(&self) -> bool {
        !self.leaves_at_once
    }
}
