use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use crate::{DataError, Text, Value, json};

/// Field names, shared by all objects of one shape.
pub type FieldNames = Arc<[Text]>;

pub type FieldValues = SmallVec<[Value; 4]>;

/// How a binary object is read when more of it is needed than was read at first.
pub trait Encoding: Send + Sync {
    fn read_all(&self, bytes: &[u8]) -> Result<(FieldNames, FieldValues), DataError>;

    /// A writer with the same fingerprint can copy the bytes.
    fn fingerprint(&self) -> Option<[u8; 32]>;
}

/// Named fields: either built from values, or JSON text or binary data of which only some fields were read.
#[derive(Clone)]
pub struct Object(Arc<Fields>);

struct Fields {
    names: FieldNames,
    values: FieldValues,
    /// When present this is the whole object, and `names` are those read ahead of time.
    json: Option<Box<str>>,
    /// Likewise.
    binary: Option<Box<Binary>>,
}

struct Binary {
    encoding: Arc<dyn Encoding>,
    bytes: Box<[u8]>,
    all: OnceLock<Result<(FieldNames, FieldValues), DataError>>,
}

impl Binary {
    fn all(&self) -> Result<(&[Text], &[Value]), DataError> {
        let (names, values) =
            self.all.get_or_init(|| self.encoding.read_all(&self.bytes)).as_ref().map_err(Clone::clone)?;
        Ok((names, values))
    }
}

impl Object {
    /// `values` pairs with `names`, in order.
    pub fn new(names: FieldNames, values: impl IntoIterator<Item = Value>) -> Self {
        Self::of_values(names, values.into_iter().collect())
    }

    /// [`Object::new`] without moving the values once more.
    #[inline]
    pub fn of_values(names: FieldNames, values: FieldValues) -> Self {
        assert_eq!(names.len(), values.len(), "every field has one value");
        Self(Arc::new(Fields { names, values, json: None, binary: None }))
    }

    pub(crate) fn from_json(json: &str, names: FieldNames, values: FieldValues) -> Self {
        Self(Arc::new(Fields { names, values, json: Some(json.into()), binary: None }))
    }

    /// `bytes` have been checked, and `values` are those of `names`.
    #[inline]
    pub fn from_binary(encoding: Arc<dyn Encoding>, bytes: &[u8], names: FieldNames, values: FieldValues) -> Self {
        let binary = Box::new(Binary { encoding, bytes: bytes.into(), all: OnceLock::new() });
        Self(Arc::new(Fields { names, values, json: None, binary: Some(binary) }))
    }

    /// The bytes that this object was read from, if their encoding has this fingerprint.
    pub fn binary(&self, fingerprint: [u8; 32]) -> Option<&[u8]> {
        let binary = self.0.binary.as_ref()?;
        (binary.encoding.fingerprint() == Some(fingerprint)).then_some(&binary.bytes)
    }

    /// Calls `visit` with all names and their values.
    pub fn with_fields<T>(
        &self,
        visit: impl FnOnce(&[Text], &[Value]) -> Result<T, DataError>,
    ) -> Result<T, DataError> {
        match self.contents()? {
            Contents::Built(names, values) => visit(names, values),
            Contents::Json(text) => {
                let (names, values): (Vec<_>, Vec<_>) = json::read_entries(text)?.into_iter().unzip();
                visit(&names, &values)
            }
        }
    }

    /// A missing field is NULL. Fails only on a broken part of JSON text that was not read before.
    pub fn get(&self, name: &str) -> Result<Cow<'_, Value>, DataError> {
        let fields = &*self.0;
        match (fields.names.iter().position(|known| known == name), &fields.json) {
            (Some(index), _) => Ok(Cow::Borrowed(&fields.values[index])),
            (None, Some(text)) => json::read_field(text, name).map(Cow::Owned),
            (None, None) if let Some(binary) = &fields.binary => {
                let (names, values) = binary.all()?;
                let index = names.iter().position(|known| known == name);
                Ok(index.map_or(Cow::Owned(Value::Null), |index| Cow::Borrowed(&values[index])))
            }
            (None, None) => Ok(Cow::Owned(Value::Null)),
        }
    }

    /// Every field, in order.
    pub fn entries(&self) -> Result<Vec<(Text, Value)>, DataError> {
        match self.contents()? {
            Contents::Json(text) => json::read_entries(text),
            Contents::Built(names, values) => Ok(names.iter().cloned().zip(values.iter().cloned()).collect()),
        }
    }

    /// The text that this object was read from, if any.
    pub fn json(&self) -> Option<&str> {
        self.0.json.as_deref()
    }

    pub(crate) fn contents(&self) -> Result<Contents<'_>, DataError> {
        match (&self.0.json, &self.0.binary) {
            (Some(text), _) => Ok(Contents::Json(text)),
            (_, Some(binary)) => binary.all().map(|(names, values)| Contents::Built(names, values)),
            _ => Ok(Contents::Built(&self.0.names, &self.0.values)),
        }
    }

    pub(crate) fn footprint(&self) -> usize {
        // A guess that covers its fields too, so that reading them does not change what budgets have counted.
        const BINARY_GROWTH: usize = 6;
        size_of::<Fields>()
            + self.0.binary.as_ref().map_or(0, |binary| size_of::<Binary>() + BINARY_GROWTH * binary.bytes.len())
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
        Self::of_values(names.into(), values)
    }
}
