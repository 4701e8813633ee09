//! Tells cheaply whether a store's keys are all of one type.

use rillway_record::{Reader, Value, key};
use rillway_state::{Backend, Space, StateError, after_prefix};

/// The types of the keys that a store has had since its task started.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum KeyTypes {
    Empty,
    Text,
    Bytes,
    Times,
    /// Numbers, booleans, lists and objects, of which no two types have the same text.
    Json,
    /// Several types, or unknown ones.
    Mixed,
}

impl KeyTypes {
    #[inline]
    pub fn of(key: &Value) -> Self {
        match key.unwindowed().plain() {
            Value::Text(_) => Self::Text,
            Value::Bytes(_) => Self::Bytes,
            Value::Timestamp(_) | Value::FineTimestamp(..) | Value::Date(_) => Self::Times,
            _ => Self::Json,
        }
    }

    /// Keys sort by their types, so two seeks tell. A scan of the store itself would make it keep its rows in order.
    pub fn stored_in(backend: &dyn Backend) -> Result<Self, StateError> {
        let (start, end) = ([Space::Rows as u8], [Space::Rows as u8 + 1]);
        let Some((place, _)) = backend.scan(&start, &end, 1)?.pop() else { return Ok(Self::Empty) };
        let Ok(first) = key::read(&mut Reader(&place[1..])) else { return Ok(Self::Mixed) };
        // A byte each for the space, the kind of window if there is one, and the type.
        let tags = &place[..2 + usize::from(first.window().is_some())];
        Ok(if backend.scan(&after_prefix(tags), &end, 1)?.is_empty() { Self::of(&first) } else { Self::Mixed })
    }
}
