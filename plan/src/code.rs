//! The parts of a Rust topology that cannot travel. A plan names them, and the user's binary holds them.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::mistake::Mistake;

/// The name of a closure in a [`Code`]. Any two are equal, since nothing can tell what they do: a store's
/// revision is the user's way to say that one has changed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Closure(pub String);

/// Closures, processors and custom formats by name. It is empty in a plan that came from another process.
#[derive(Clone, Default)]
pub struct Code(BTreeMap<String, Arc<dyn Any + Send + Sync>>);

impl Code {
    /// Adds a closure, and gives its name. The same calls in the same order give the same names.
    pub fn add(&mut self, label: &str, code: impl Any + Send + Sync) -> Closure {
        let name = format!("{label}#{}", self.0.len() + 1);
        self.0.insert(name.clone(), Arc::new(code));
        Closure(name)
    }

    pub fn get<T: Any + Clone>(&self, name: &str) -> Result<T, Mistake> {
        let found = self.0.get(name).and_then(|code| code.downcast_ref::<T>());
        found.cloned().ok_or_else(|| Mistake::new(format_args!("this process does not have the closure `{name}`")))
    }
}

impl PartialEq for Closure {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl PartialEq for Code {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Display for Closure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a closure")
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}
