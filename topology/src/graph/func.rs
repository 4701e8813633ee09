use std::fmt;
use std::sync::Arc;

use rillway_expr::Scope;
use rillway_record::{DataError, Text, Value};

use super::{Term, Uses};

type Body<T> = dyn Fn(&Scope<'_>) -> Result<T, DataError> + Send + Sync;

/// User logic, whether an expression or a closure, with the text that plans show for it.
pub struct Func<T> {
    body: Arc<Body<T>>,
    text: Arc<str>,
    pub(crate) uses: Uses,
    /// The key that it gives is the one that it was given.
    pub(crate) keeps_key: bool,
    parts: Parts,
}

/// What can be told of its result without running it.
#[derive(Clone)]
enum Parts {
    Whole,
    Opaque,
    Fields(Arc<[(Text, Term)]>),
    Pair(Arc<(Term, Term)>),
}

impl<T: 'static> Func<T> {
    pub fn new(
        text: impl fmt::Display,
        body: impl Fn(&Scope<'_>) -> Result<T, DataError> + Send + Sync + 'static,
    ) -> Self {
        Self {
            body: Arc::new(body),
            text: text.to_string().into(),
            uses: Uses::default(),
            keeps_key: false,
            parts: Parts::Whole,
        }
    }

    /// Says that its text stays the same whatever it does.
    pub fn opaque(self) -> Self {
        Self { parts: Parts::Opaque, ..self }
    }

    pub(crate) fn of_fields(self, fields: Arc<[(Text, Term)]>) -> Self {
        Self { parts: Parts::Fields(fields), ..self }
    }

    pub(crate) fn of_pair(self, key: Term, value: Term) -> Self {
        Self { parts: Parts::Pair(Arc::new((key, value))), ..self }
    }

    pub(crate) fn term(&self) -> Term {
        let fields = if let Parts::Fields(fields) = &self.parts { Some(fields.clone()) } else { None };
        Term { text: self.text.clone(), uses: self.uses.clone(), fields, opaque: matches!(self.parts, Parts::Opaque) }
    }

    /// For one that gives a key and a value.
    pub(crate) fn terms(&self) -> (Term, Term) {
        if let Parts::Pair(pair) = &self.parts { (**pair).clone() } else { (self.term(), self.term()) }
    }

    /// Promises that it reads no more than this, which lets the optimizer move it.
    pub fn using(self, uses: Uses) -> Self {
        Self { uses, ..self }
    }

    pub(crate) fn keeping_key(self, keeps_key: bool) -> Self {
        Self { keeps_key, ..self }
    }

    #[inline]
    pub fn call(&self, scope: &Scope<'_>) -> Result<T, DataError> {
        (self.body)(scope)
    }
}

impl Func<Value> {
    /// Gives NULL for a null value, unless it tests for one itself.
    pub(crate) fn keeping_tombstones(self) -> Self {
        if self.uses.tombstones {
            return self;
        }
        let map = self.body.clone();
        let body = move |scope: &Scope<'_>| if scope.value.is_null() { Ok(Value::Null) } else { map(scope) };
        Self { body: Arc::new(body), ..self }
    }
}

impl<T> Clone for Func<T> {
    fn clone(&self) -> Self {
        Self {
            body: self.body.clone(),
            text: self.text.clone(),
            uses: self.uses.clone(),
            keeps_key: self.keeps_key,
            parts: self.parts.clone(),
        }
    }
}

impl<T> fmt::Display for Func<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
