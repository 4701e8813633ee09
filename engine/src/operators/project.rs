use rillway_record::{Object, SharedNames, Value};
use smallvec::SmallVec;

use crate::runtime::{Change, Context, Failure, Operator};

/// Cuts values down to the fields that are read later. A NULL stays one, and nothing else becomes one.
#[derive(Clone)]
pub(super) struct Project(pub SharedNames);

impl Project {
    pub fn cut(&self, value: &mut Value) {
        match value {
            Value::Null => {}
            _ if self.0.is_empty() => *value = Value::Bool(true),
            Value::Object(object) => {
                let fields = self.0.iter().map(|name| object.get(name).map(|field| field.into_owned()));
                // What cannot be read goes on whole, and fails where it would have.
                if let Ok(fields) = fields.collect::<Result<SmallVec<[Value; 8]>, _>>() {
                    let is_missing = |name: &str, field: &Value| field.is_null() && lacks(object, name);
                    *object = if self.0.iter().zip(&fields).any(|(name, field)| is_missing(name, field)) {
                        self.0.iter().cloned().zip(fields).filter(|(name, field)| !is_missing(name, field)).collect()
                    } else {
                        Object::new(self.0.local(), fields)
                    };
                }
            }
            _ => {}
        }
    }
}

/// Whether a field is plainly not in the object's JSON. It is then left out, so that a later step can report it.
fn lacks(object: &Object, name: &str) -> bool {
    let is_quoted = |text: &str, at: usize| text[..at].ends_with('"') && text[at + name.len()..].starts_with('"');
    object.json().is_some_and(|text| !text.match_indices(name).any(|(at, _)| is_quoted(text, at)))
}

impl Operator for Project {
    fn process(&mut self, mut change: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.cut(&mut change.record.value);
        change.old.iter_mut().for_each(|old| self.cut(&mut old.value));
        cx.emit(change);
        Ok(())
    }
}
