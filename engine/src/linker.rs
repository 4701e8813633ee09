//! Turns the formulas and formats of a plan into code.

use std::any::Any;
use std::sync::Arc;

use rillway_expr::{Expr, Scope};
use rillway_plan::{Closure, Code, Formula, Mistake, Pair};
use rillway_record::{
    CustomFormat, DataError, FieldNames, Format, Formats, Object, SharedNames, Text, Value, null_fields,
};
use rillway_schema::{EnvelopeReader, usable};

use crate::func::{Func, guarded};
use crate::source::Source;
use crate::watch::{FieldWatches, Watches};

/// Every decoded object has a slot for each field, so wide structs are better read from their text.
const MOST_FIELDS_FOR_CLOSURES: usize = 16;

/// A linked formula that writes its value where it is wanted. Most only copy a field, and then cost no call.
enum Term {
    Sql(Expr, FieldWatches),
    Other(Func<Value>),
}

impl Term {
    #[inline(always)]
    fn write(&self, scope: &Scope<'_>, slot: &mut Value) -> Result<(), DataError> {
        match self {
            Self::Sql(expr, watches) => match expr.ready(watches.observe(scope)) {
                Some(Value::Int(integer)) => *slot = Value::Int(*integer),
                Some(other) => *slot = other.clone(),
                None => *slot = expr.eval(scope)?,
            },
            Self::Other(func) => *slot = func.call(scope)?,
        }
        Ok(())
    }
}

/// Compiles formulas to [`Func`]s. It keeps the first error in `failure`, so callers check only once, at the end.
pub(crate) struct Linker<'a> {
    code: &'a Code,
    /// The JSON fields to decode with each record.
    pub fields: Vec<Text>,
    pub watches: Watches,
    pub failure: Option<Mistake>,
    /// The topics that a sink may compute, if not all.
    pub topic_scope: Option<rillway_plan::Globs>,
}

impl<'a> Linker<'a> {
    pub fn new(code: &'a Code, fields: &[Text]) -> Self {
        Self { code, fields: fields.into(), watches: Watches::default(), failure: None, topic_scope: None }
    }

    fn noting<T>(&mut self, outcome: Result<T, Mistake>) -> Option<T> {
        outcome.map_err(|mistake| self.failure.get_or_insert(mistake)).ok()
    }

    pub fn code<T: Any + Clone>(&mut self, name: &str) -> Option<T> {
        self.noting(self.code.get(name))
    }

    pub fn closure<T: 'static>(&mut self, Closure(name): &Closure) -> Func<T> {
        let func = self.code(name).unwrap_or_else(|| Func::new(|_| Err(DataError::new("its closure is missing"))));
        let is_new = |name: &Text| !self.fields.contains(name);
        let added = Vec::from_iter(func.fields.iter().copied().map(Text::from).filter(is_new));
        if self.fields.len() + added.len() <= MOST_FIELDS_FOR_CLOSURES {
            self.fields.extend(added);
        }
        func
    }

    fn term(&mut self, formula: &Formula) -> Term {
        match formula {
            Formula::Sql(expr) => Term::Sql(expr.clone(), self.watches.fields(expr.paths())),
            other => Term::Other(self.value(other)),
        }
    }

    pub fn value(&mut self, formula: &Formula) -> Func<Value> {
        match formula {
            Formula::Sql(_) => {
                let term = self.term(formula);
                Func::new(move |scope| {
                    let mut value = Value::Null;
                    term.write(scope, &mut value).map(|()| value)
                })
            }
            Formula::Closure(closure) => self.closure(closure),
            Formula::List(items) => {
                let items: Vec<_> = items.iter().map(|item| self.value(item)).collect();
                Func::new(move |scope| items.iter().map(|it| it.call(scope)).collect::<Result<_, _>>().map(Value::List))
            }
            Formula::Object(fields) => {
                let names = SharedNames::from(FieldNames::from_iter(fields.iter().map(|(name, _)| name.clone())));
                let fields: Vec<_> = fields.iter().map(|(_, field)| self.term(field)).collect();
                Func::new(move |scope| {
                    let mut values = null_fields(fields.len());
                    for (field, slot) in fields.iter().zip(values.iter_mut()) {
                        field.write(scope, slot)?;
                    }
                    Ok(Object::of_values(names.local(), values).into())
                })
            }
            Formula::UnlessTombstone(inner) => {
                let inner = self.value(inner);
                Func::new(move |scope| if scope.value.is_null() { Ok(Value::Null) } else { inner.call(scope) })
            }
            Formula::Shown(inner) => self.value(inner),
            Formula::Results(fields) => {
                let fields = fields.clone();
                Func::new(move |scope| fields.finish(scope.value))
            }
            Formula::Not(_) | Formula::Any(_) => {
                let holds = self.condition(formula);
                Func::new(move |scope| holds.call(scope).map(Value::Bool))
            }
        }
    }

    pub fn condition(&mut self, formula: &Formula) -> Func<bool> {
        match formula {
            Formula::Sql(expr) => {
                let (expr, watches) = (expr.clone(), self.watches.fields(expr.paths()));
                Func::new(move |scope| expr.test(watches.observe(scope)))
            }
            Formula::Closure(closure) => self.closure(closure),
            Formula::Not(inner) => {
                let inner = self.condition(inner);
                Func::new(move |scope| Ok(!inner.call(scope)?))
            }
            Formula::UnlessTombstone(inner) => {
                let inner = self.condition(inner);
                Func::new(move |scope| Ok(!scope.value.is_null() && inner.call(scope)?))
            }
            Formula::Any(conditions) => {
                let all: Vec<_> = conditions.iter().map(|it| self.unwatched(|link| link.condition(it))).collect();
                let passes = |it: &Func<bool>, scope: &Scope<'_>| guarded(|| it.call(scope)).unwrap_or(true);
                Func::new(move |scope| Ok(all.iter().any(|it| passes(it, scope))))
            }
            _ => Func::new(|_| Err(DataError::new("it is not a condition"))),
        }
    }

    /// Links a formula that gives a list. NULL counts as an empty list.
    pub fn items(&mut self, formula: &Formula) -> Func<Vec<Value>> {
        if let Formula::Closure(closure) = formula {
            return self.closure(closure);
        }
        let (list, formula) = (self.value(formula), formula.clone());
        Func::new(move |scope| match list.call(scope)? {
            Value::List(items) => Ok(items.to_vec()),
            Value::Null => Ok(Vec::new()),
            other => Err(DataError::new(format_args!("`{formula}` must give a list, not {}", other.describe()))),
        })
    }

    pub fn pair(&mut self, pair: &Pair) -> Func<(Value, Value)> {
        match pair {
            Pair::Closure(closure) => self.closure(closure),
            Pair::Of { key, value } => {
                let (key, value) = (self.value(key), self.value(value));
                Func::new(move |scope| Ok((key.call(scope)?, value.call(scope)?)))
            }
        }
    }

    /// Links without field watches, for a formula that another step also runs and reports on.
    pub fn unwatched<T>(&mut self, link: impl FnOnce(&mut Self) -> T) -> T {
        let place = self.watches.place.take();
        let linked = link(self);
        self.watches.place = place;
        linked
    }

    /// Resolves a custom format. That is enough to hash and convert keys, so no schema is loaded.
    pub fn format(&mut self, format: &Format) -> Format {
        let reference = if let Format::Custom(custom) = format { custom.reference() } else { None };
        reference.and_then(|name| self.code::<Arc<dyn CustomFormat>>(name)).map_or(format.clone(), Format::Custom)
    }

    pub fn formats(&mut self, Formats { key, value, window }: &Formats, topic: &str) -> Formats {
        usable(Formats { key: self.format(key), value: self.format(value), window: *window }, topic)
    }

    pub fn source(&mut self, source: &rillway_plan::Source, topic: &str) -> Source {
        let formats = self.formats(&source.formats, topic);
        let envelope = source.envelope.map(|it| EnvelopeReader::new(it, &formats).map_err(Mistake::new));
        Source {
            topic: topic.into(),
            envelope: envelope.and_then(|it| self.noting(it)).map(|reader| reader.for_topic(topic)),
            formats,
            timestamp: source.timestamp.as_ref().map(|formula| (self.value(formula), formula.clone())),
            check: source.check.as_ref().map(|check| self.closure(check)),
        }
    }
}
