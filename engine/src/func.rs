//! A callable form of the user's logic, whether that was written as SQL or as a Rust closure.

use std::sync::Arc;

use rillway_expr::Scope;
use rillway_record::DataError;

type Body<T> = dyn Fn(&Scope<'_>) -> Result<T, DataError> + Send + Sync;

/// A formula that has been linked, or a user's closure. Clones share it.
pub struct Func<T> {
    body: Arc<Body<T>>,
    /// The JSON fields that a closure is quicker to find decoded.
    pub(crate) fields: &'static [&'static str],
}

impl<T> Func<T> {
    pub fn new(body: impl Fn(&Scope<'_>) -> Result<T, DataError> + Send + Sync + 'static) -> Self {
        Self { body: Arc::new(body), fields: &[] }
    }

    pub fn reading(self, fields: &'static [&'static str]) -> Self {
        Self { fields, ..self }
    }

    #[inline]
    pub fn call(&self, scope: &Scope<'_>) -> Result<T, DataError> {
        (self.body)(scope)
    }
}

impl<T> Clone for Func<T> {
    fn clone(&self) -> Self {
        Self { body: self.body.clone(), ..*self }
    }
}

/// Runs user code, and turns its panic into an error of the record in hand.
#[inline]
pub(crate) fn guarded<T, E: From<DataError>>(work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<&str>().copied().or_else(|| panic.downcast_ref::<String>().map(String::as_str));
        Err(DataError::new(format_args!("panicked: {}", text.unwrap_or("no message"))).into())
    })
}
