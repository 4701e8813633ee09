use rillway_expr::Scope;
use rillway_plan::{Formula, Pair};
use rillway_record::{DataError, Record, Value};

use crate::func::Func;
use crate::linker::Linker;
use crate::runtime::{Change, Context, Failure, Operator};

/// The most records that one record may become in one step.
const MAX_RECORDS: usize = 1_000_000;

#[derive(Clone)]
pub(super) enum FlatMap {
    Values(Func<Vec<Value>>),
    Pairs(Func<Vec<(Value, Value)>>),
}

impl FlatMap {
    pub fn of_pairs(each: Option<&Formula>, pair: &Pair, link: &mut Linker<'_>) -> Self {
        if let Pair::Closure(closure) = pair {
            return Self::Pairs(link.closure(closure));
        }
        let (each, pair) = (link.items(each.unwrap_or(&Formula::List([].into()))), link.pair(pair));
        Self::Pairs(Func::new(move |scope| {
            each.call(scope)?.iter().map(|item| pair.call(&Scope { item, ..*scope })).collect()
        }))
    }
}

impl Operator for FlatMap {
    fn process(&mut self, Change { record, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        match self {
            Self::Values(map) => emit_all(
                map.call(&cx.scope(&record))?.into_iter().map(|value| (record.key.clone(), value)),
                &record,
                cx,
            ),
            Self::Pairs(map) => emit_all(map.call(&cx.scope(&record))?.into_iter(), &record, cx),
        }
    }
}

fn emit_all(
    pairs: impl ExactSizeIterator<Item = (Value, Value)>,
    from: &Record,
    cx: &mut Context<'_>,
) -> Result<(), Failure> {
    if pairs.len() > MAX_RECORDS {
        return Err(
            DataError::new(format_args!("it gives {} records, and the limit is {MAX_RECORDS}", pairs.len())).into()
        );
    }
    pairs.for_each(|(key, value)| {
        cx.emit(Record { key, value, timestamp: from.timestamp, headers: from.headers.clone() })
    });
    Ok(())
}
