use rillway_record::{DataError, Record, Value};

use crate::graph::{Builder, Defines, Func, Hints, Step, Stream, Term};
use crate::runtime::{Change, Context, Failure, Operator};

/// The most records that one record may become in one step.
const MAX_RECORDS: usize = 1_000_000;

#[derive(Clone)]
enum FlatMap {
    Values(Func<Vec<Value>>),
    Pairs(Func<Vec<(Value, Value)>>),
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

impl Builder {
    pub fn flat_map_values(&mut self, stream: Stream, values: Func<Vec<Value>>) -> Stream {
        let hints = Hints::pure(&values.uses);
        let defines = Defines::value(Term { text: format!("each item of {values}").into(), ..values.term() });
        self.then(
            stream,
            Step { hints, defines, ..Step::new("flat_map_values", values.clone(), FlatMap::Values(values)) },
        )
    }

    pub fn flat_map(&mut self, stream: Stream, pairs: Func<Vec<(Value, Value)>>) -> Stream {
        let hints = Hints { keeps_key: pairs.keeps_key, ..Hints::pure(&pairs.uses) };
        let step = Step::new("flat_map", &pairs, FlatMap::Pairs(pairs.clone())).defining(Defines::pair(pairs.terms()));
        self.then(stream, Step { changes_key: true, hints, ..step })
    }
}
