//! A list of at most so many of a group's values, as ksqlDB's collecting aggregates keep. It is one slot.

use std::cmp::Ordering;

use rillway_record::{DataError, Value};

use super::list;
use crate::compare::compare;

#[derive(Clone, Copy, PartialEq)]
pub struct Bounded {
    pub keeps: Keeps,
    pub limit: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Keeps {
    First,
    Last,
    FirstDistinct,
    GreatestDistinct,
    /// Of objects whose first fields are equal, the earlier stays ahead.
    GreatestByFirstField,
}

impl Keeps {
    pub const NAMED: [(&str, Self); 5] = [
        ("first", Self::First),
        ("last", Self::Last),
        ("first distinct", Self::FirstDistinct),
        ("greatest distinct", Self::GreatestDistinct),
        ("greatest by first field", Self::GreatestByFirstField),
    ];
}

fn order(one: &Value, other: &Value, keeps: Keeps) -> Result<Ordering, DataError> {
    let first_field = |value: &Value| match value {
        Value::Object(object) => object.with_fields(|_, fields| Ok(fields.first().cloned().unwrap_or_default())),
        other => Ok(other.clone()),
    };
    if keeps == Keeps::GreatestByFirstField {
        compare(&first_field(one)?, &first_field(other)?)
    } else {
        compare(one, other)
    }
}

impl Bounded {
    pub fn add(self, slot: &mut Value, values: &[Value]) -> Result<(), DataError> {
        let mut kept = list::items(slot)?.to_vec();
        for value in values {
            let place = match self.keeps {
                Keeps::FirstDistinct | Keeps::GreatestDistinct if kept.contains(value) => continue,
                Keeps::First | Keeps::Last | Keeps::FirstDistinct => kept.len(),
                by_size => kept.partition_point(|other| order(other, value, by_size).is_ok_and(Ordering::is_ge)),
            };
            kept.insert(place, value.clone());
            if kept.len() > self.limit {
                kept.remove(if self.keeps == Keeps::Last { 0 } else { self.limit });
            }
        }
        *slot = kept.into();
        Ok(())
    }

    /// Takes out the last copy of a value. One that came when the list was full was never in it.
    pub fn remove(slot: &mut Value, value: &Value) -> Result<(), DataError> {
        let mut kept = list::items(slot)?.to_vec();
        if let Some(place) = kept.iter().rposition(|other| other == value) {
            kept.remove(place);
        }
        *slot = kept.into();
        Ok(())
    }
}
