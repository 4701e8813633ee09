use std::borrow::Cow;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::{DataError, Text, Value, json};

/// Field names, shared by all objects of one shape.
pub type FieldNames = Arc<[Text]>;

pub(crate) type FieldValues = SmallVec<[Value; 4]>;

/// Named fields: either built from values, or JSON text of which only some fields were read.
#[derive(Clone)]
pub struct Object(Arc<Fields>);

struct Fields {
    names: FieldNames,
    values: FieldValues,
    /// When present this is the whole object, and `names` are those read ahead of time.
    json: Option<Box<str>>,
}

impl Object {
    /// `values` pairs with `names`, in order.
    pub fn new(names: FieldNames, values: impl IntoIterator<Item = Value>) -> Self {
        let values: FieldValues = values.into_iter().collect();
        assert_eq!(names.len(), values.len(), "every field has one value");
        Self(Arc::new(Fields { names, values, json: None }))
    }

    pub(crate) fn from_json(json: &str, names: FieldNames, values: FieldValues) -> Self {
        Self(Arc::new(Fields { names, values, json: Some(json.into()) }))
    }

    /// A missing field is NULL. Fails only on a broken part of JSON text that was not read before.
    pub fn get(&self, name: &str) -> Result<Cow<'_, Value>, DataError> {
        let fields = &*self.0;
        match (fields.names.iter().position(|known| known == name), &fields.json) {
            (Some(index), _) => Ok(Cow::Borrowed(&fields.values[index])),
            (None, Some(text)) => json::read_field(text, name).map(Cow::Owned),
            (None, None) => Ok(Cow::Owned(Value::Null)),
        }
    }

    /// Every field, in order.
    pub fn entries(&self) -> Result<Vec<(Text, Value)>, DataError> {
        match self.contents() {
            Contents::Json(text) => json::read_entries(text),
            Contents::Built(names, values) => Ok(names.iter().cloned().zip(values.iter().cloned()).collect()),
        }
    }

    /// The text that this object was read from, if any.
    pub fn json(&self) -> Option<&str> {
        self.0.json.as_deref()
    }

    pub(crate) fn contents(&self) -> Contents<'_> {
        match &self.0.json {
            Some(text) => Contents::Json(text),
            None => Contents::Built(&self.0.names, &self.0.values),
        }
    }

    pub(crate) fn footprint(&self) -> usize {
        size_of::<Fields>()
            + self.json().map_or(0, str::len)
            + self.0.values.iter().map(Value::footprint).sum::<usize>()
    }
}

pub(crate) enum Contents<'a> {
    Json(&'a str),
    Built(&'a [Text], &'a [Value]),
}

impl<N: Into<Text>> FromIterator<(N, Value)> for Object {
    fn from_iter<I: IntoIterator<Item = (N, Value)>>(entries: I) -> Self {
        let (names, values): (Vec<Text>, FieldValues) =
            entries.into_iter().map(|(name, value)| (name.into(), value)).unzip();
        Self::new(names.into(), values)
    }
}
