use rillway_record::{DataError, Format, Header, Headers, Text, Value};

use crate::graph::{Builder, Defines, Func, Hints, Scope, Step, Stream, Term, Uses};
use crate::runtime::{Change, Context, Failure, Operator};

#[derive(Clone)]
enum Map {
    Value(Func<Value>),
    Key(Func<Value>),
    Both(Func<(Value, Value)>),
}

impl Operator for Map {
    fn process(&mut self, mut change: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        let record = &mut change.record;
        match self {
            Self::Value(map) => record.value = map.call(&cx.scope(record))?,
            Self::Key(map) => record.key = map.call(&cx.scope(record))?,
            Self::Both(map) => (record.key, record.value) = map.call(&cx.scope(record))?,
        }
        cx.emit(change);
        Ok(())
    }
}

/// Sets headers, and maps the key and value as well if `pair` is given. All see the record as it came.
#[derive(Clone)]
struct MapHeaders {
    headers: Vec<(Text, Func<Value>)>,
    pair: Option<Func<(Value, Value)>>,
}

impl MapHeaders {
    /// Those that are set go last, in place of all that had their names. NULL sets none.
    fn headers(&self, scope: &Scope<'_>) -> Result<Headers, DataError> {
        let is_kept = |header: &&Header| self.headers.iter().all(|(name, _)| *name != header.name);
        let mut headers: Headers = scope.headers.iter().filter(is_kept).cloned().collect();
        for (name, func) in &self.headers {
            let (value, mut bytes) = (func.call(scope)?, Vec::new());
            let format = if matches!(value, Value::Bytes(_)) { Format::Bytes } else { Format::String };
            if format.encode(&value, &mut bytes)?.is_some() {
                headers.push(name.clone(), Some(bytes));
            }
        }
        Ok(headers)
    }
}

impl Operator for MapHeaders {
    fn process(&mut self, mut change: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        let record = &mut change.record;
        let headers = self.headers(&cx.scope(record))?;
        if let Some(pair) = &self.pair {
            (record.key, record.value) = pair.call(&cx.scope(record))?;
        }
        record.headers = headers;
        cx.emit(change);
        Ok(())
    }
}

fn map_step(pair: Func<(Value, Value)>) -> Step {
    let hints = Hints { keeps_key: pair.keeps_key, ..Hints::pure(&pair.uses) };
    let step = Step::new("map", &pair, Map::Both(pair.clone())).defining(Defines::pair(pair.terms()));
    Step { one_to_one: true, maps: true, changes_key: true, hints, ..step }
}

impl Builder {
    pub fn map_values(&mut self, stream: Stream, value: Func<Value>) -> Stream {
        let (hints, defines) = (Hints::pure(&value.uses), Defines::value(value.term()));
        self.then(
            stream,
            Step {
                one_to_one: true,
                maps: true,
                hints,
                defines,
                ..Step::new("map_values", value.clone(), Map::Value(value))
            },
        )
    }

    pub fn select_key(&mut self, stream: Stream, key: Func<Value>) -> Stream {
        let hints = Hints { keeps_key: key.keeps_key, ..Hints::passing(&key.uses) };
        let step = Step::new("select_key", &key, Map::Key(key.clone())).defining(Defines::key(key.term()));
        self.then(stream, Step { one_to_one: true, maps: true, changes_key: true, hints, ..step })
    }

    /// `pair` gives the key and the value.
    pub fn map(&mut self, stream: Stream, pair: Func<(Value, Value)>) -> Stream {
        self.then(stream, map_step(pair))
    }

    /// Without `pair` the key stays as it is, window and all, so no repartition follows.
    pub(crate) fn map_with_headers(
        &mut self,
        stream: Stream,
        pair: Option<Func<(Value, Value)>>,
        headers: Vec<(Text, Func<Value>)>,
    ) -> Stream {
        let set = headers.iter().map(|(name, value)| format!("{name}: {value}")).collect::<Vec<_>>().join(", ");
        let uses = Uses::all(headers.iter().map(|(_, value)| &value.uses));
        let detail = pair.iter().map(Func::to_string).chain([format!("headers: {{{set}}}")]).collect::<Vec<_>>();
        let own = Step::new("map", detail.join(", "), MapHeaders { headers, pair: pair.clone() });
        let mut step = match pair {
            Some(pair) => Step { detail: own.detail, make: own.make, ..map_step(pair) },
            None => Step { one_to_one: true, maps: true, hints: Hints::passing(&uses), ..own },
        };
        step.hints.uses = Uses::all([&step.hints.uses, &uses]);
        step.defines.headers = Some(Term::new(format!("{{{set}}}"), uses));
        self.then(stream, step)
    }
}
