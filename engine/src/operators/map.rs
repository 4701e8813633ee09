use rillway_expr::Scope;
use rillway_plan::{Formula, Pair};
use rillway_record::{DataError, Format, Header, Headers, Text, Value};

use crate::func::Func;
use crate::linker::Linker;
use crate::runtime::{Change, Context, Failure, Operator};

/// Sets headers, and maps the key and value as well if `pair` is given. All see the record as it came.
#[derive(Clone)]
pub(super) struct Map {
    headers: Vec<(Text, Func<Value>)>,
    pair: Option<Func<(Value, Value)>>,
}

impl Map {
    pub fn new(pair: Option<&Pair>, headers: &[(Text, Formula)], link: &mut Linker<'_>) -> Self {
        let headers = headers.iter().map(|(name, value)| (name.clone(), link.value(value))).collect();
        Self { headers, pair: pair.map(|pair| link.pair(pair)) }
    }

    pub fn of(pair: Func<(Value, Value)>) -> Self {
        Self { headers: Vec::new(), pair: Some(pair) }
    }

    /// The new headers. Each one that is set goes last and replaces all of its name, and NULL only removes them.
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

impl Operator for Map {
    fn process(&mut self, mut change: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        let record = &mut change.record;
        let headers = (!self.headers.is_empty()).then(|| self.headers(&cx.scope(record))).transpose()?;
        if let Some(pair) = &self.pair {
            (record.key, record.value) = pair.call(&cx.scope(record))?;
        }
        headers.into_iter().for_each(|headers| record.headers = headers);
        cx.emit(change);
        Ok(())
    }
}
