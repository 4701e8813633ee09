use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::Listener;

/// Calls an application's [`Listener`], if it has one, and contains its panics.
#[derive(Clone, Default)]
pub(crate) struct Hooks(pub Option<Arc<dyn Listener>>);

impl Hooks {
    #[inline]
    pub fn notify(&self, call: impl FnOnce(&dyn Listener)) {
        if let Some(listener) = &self.0
            && catch_unwind(AssertUnwindSafe(|| call(&**listener))).is_err()
        {
            tracing::error!("the application's listener panicked");
        }
    }
}
