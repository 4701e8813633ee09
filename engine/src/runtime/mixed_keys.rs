//! Keeps keys of different types that have the same text, such as `42` and `"42"`, in one row of a store.
//!
//! It applies to the nodes that [mix keys](rillway_plan::PlannedNode::mixes_keys). Such a key takes the type of the
//! row that is there, so stored keys keep their encoding. While a store's keys are all of one type, nothing is looked up.

use rillway_record::time::{self, MILLIS_PER_DAY};
use rillway_record::{Format, Value, key};
use rillway_state::Timeline;

use super::key_types::KeyTypes;
use super::{Context, Failure, Shape};
use crate::keys::respelt;

impl Context<'_> {
    /// Gives the key another type, if only that has rows in the node's store.
    #[inline]
    pub(super) fn adopt_stored_type(&mut self, key: &mut Value) -> Result<(), Failure> {
        let Some(id) = self.node.step.stores.first().map(|id| id.0) else { return Ok(()) };
        let (own, known) = (KeyTypes::of(key), &mut self.state.store(id).key_types);
        if *known == own || key.is_null() {
            return Ok(());
        }
        if *known == KeyTypes::Empty {
            // There is no row to find, and a search among windows would make the store keep its rows in order.
            *known = own;
            return Ok(());
        }
        *known = KeyTypes::Mixed;
        let shape = self.plan.stores[id].shape;
        // A store may have rows for both types. Each then keeps its own, from which a table's rows are retracted.
        if !matches!(shape, Shape::KeyValue(_) | Shape::Windows { .. }) || self.has_rows(shape, key)? {
            return Ok(());
        }
        for other in with_same_text(key) {
            if self.has_rows(shape, &other)? {
                *key = other;
                break;
            }
        }
        Ok(())
    }

    fn has_rows(&mut self, shape: Shape, key: &Value) -> Result<bool, Failure> {
        let key = key::encode(key)?;
        Ok(match shape {
            Shape::KeyValue(table) => table.get(self.store(), &key)?.is_some(),
            Shape::Windows { retention, .. } => {
                !Timeline::new(retention).range(self.store(), &key, i64::MIN..=i64::MAX, 1)?.is_empty()
            }
            Shape::Versioned(_) | Shape::Buffer | Shape::Records => false,
        })
    }
}

/// The keys of other types that have the same text, and so lie in the same partition.
fn with_same_text(key: &Value) -> Vec<Value> {
    if let Value::Windowed(it) = key {
        return with_same_text(&it.key).into_iter().map(|other| Value::windowed(other, it.window, it.kind)).collect();
    }
    let Ok(text) = Format::String.coerce(key.clone()) else { return Vec::new() };
    let nanos = time::exact_time(&text).ok();
    let days = nanos.and_then(|nanos| i32::try_from(nanos / (i128::from(MILLIS_PER_DAY) * 1_000_000)).ok());
    let bytes = Format::Bytes.coerce(text.clone()).ok();
    let others = [Some(text.clone()), respelt(&text), bytes, nanos.and_then(Value::of_nanos), days.map(Value::Date)];
    let has_text = |other: &Value| Format::String.coerce(other.clone()).is_ok_and(|it| it == text);
    others.into_iter().flatten().filter(|other| KeyTypes::of(other) != KeyTypes::of(key) && has_text(other)).collect()
}
