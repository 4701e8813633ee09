use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;
use thread_local::ThreadLocal;

use crate::{DataError, Page, Text, Value, json};

/// Field names, shared by all objects of one shape.
pub type FieldNames = Arc<[Text]>;

/// Names with which several threads build objects. Each gets its own copy, since counting references to one would move
/// its cache line between the cores for every record.
#[derive(Clone)]
pub struct SharedNames(Arc<(FieldNames, ThreadLocal<FieldNames>)>);

impl SharedNames {
    #[inline]
    pub fn local(&self) -> FieldNames {
        self.0.1.get_or(|| self[..].into()).clone()
    }
}

impl std::ops::Deref for SharedNames {
    type Target = [Text];

    fn deref(&self) -> &[Text] {
        &self.0.0
    }
}

impl From<FieldNames> for SharedNames {
    fn from(names: FieldNames) -> Self {
        Self(Arc::new((names, ThreadLocal::new())))
    }
}

/// Where a name is among `names`. Names are short, so this compares words, and calls no `memcmp`.
#[inline]
pub(crate) fn slot_of(names: &[Text], name: &str) -> Option<usize> {
    fn ends<const N: usize>(bytes: &[u8]) -> (Option<&[u8; N]>, Option<&[u8; N]>) {
        (bytes.first_chunk(), bytes.last_chunk())
    }
    let name = name.as_bytes();
    names.iter().map(Text::as_bytes).position(|known| match name.len() {
        length if length != known.len() => false,
        4..8 => ends::<4>(known) == ends(name),
        8..=16 => ends::<8>(known) == ends(name),
        _ => known == name,
    })
}

pub type FieldValues = SmallVec<[Value; 4]>;

/// So many NULLs, to be overwritten where they lie. Pushing each value would copy it once more.
#[inline]
pub fn null_fields(count: usize) -> FieldValues {
    let mut values = FieldValues::from_buf([const { Value::Null }; _]);
    values.resize(count, Value::Null);
    values
}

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
    /// When this is present, `names` are only those read ahead of time.
    whole: Option<Whole>,
    /// For JSON: a bit for each name that is in the text. It is `None` if one repeats, or they are too many.
    found: Option<u32>,
    /// It is needed at each step that the object passes, by when the values are out of the processor's cache.
    footprint: usize,
}

/// What an object was read from.
enum Whole {
    Json(Box<str>),
    /// JSON text that still lies among the records that it was fetched with.
    JsonIn(Page, Range<u32>),
    Binary(Box<Binary>),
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
        Self::of_parts(names, values, 0, None, None)
    }

    /// It copies the text, unless that lies in `page`.
    #[inline(always)]
    pub(crate) fn from_json(
        (json, page): (&str, Option<&Page>),
        names: FieldNames,
        values: FieldValues,
        found: Option<u32>,
    ) -> Self {
        let shared = page.and_then(|page| {
            let start = page.element_offset(json.as_bytes().first()?)?;
            Some(Whole::JsonIn(page.clone(), start.try_into().ok()?..(start + json.len()).try_into().ok()?))
        });
        Self::of_parts(names, values, json.len(), Some(shared.unwrap_or_else(|| Whole::Json(json.into()))), found)
    }

    /// `bytes` have been checked, and `values` are those of `names`.
    #[inline]
    pub fn from_binary(encoding: Arc<dyn Encoding>, bytes: &[u8], names: FieldNames, values: FieldValues) -> Self {
        // A guess that covers its fields too, so that reading them does not change what budgets have counted.
        const GROWTH: usize = 6;
        let binary = Box::new(Binary { encoding, bytes: bytes.into(), all: OnceLock::new() });
        Self::of_parts(names, values, size_of::<Binary>() + GROWTH * bytes.len(), Some(Whole::Binary(binary)), None)
    }

    #[inline(always)]
    fn of_parts(
        names: FieldNames,
        values: FieldValues,
        source_bytes: usize,
        whole: Option<Whole>,
        found: Option<u32>,
    ) -> Self {
        let footprint = size_of::<Fields>() + source_bytes + values.iter().map(Value::footprint).sum::<usize>();
        Self(Arc::new(Fields { names, values, whole, found, footprint }))
    }

    /// Those of these fields that its JSON text has, if all were read ahead.
    #[inline]
    pub(crate) fn read_ahead<'n>(&self, names: &[&'n str]) -> Option<SmallVec<[(&'n str, &Value); 8]>> {
        let (found, mut fields) = (self.0.found?, SmallVec::new());
        for name in names {
            let slot = slot_of(&self.0.names, name)?;
            if found & (1 << slot) != 0 {
                fields.push((*name, &self.0.values[slot]));
            }
        }
        Some(fields)
    }

    /// The bytes that this object was read from, if their encoding has this fingerprint.
    pub fn binary(&self, fingerprint: [u8; 32]) -> Option<&[u8]> {
        let Some(Whole::Binary(binary)) = &self.0.whole else { return None };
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
    #[inline]
    pub fn get(&self, name: &str) -> Result<Cow<'_, Value>, DataError> {
        self.decoded(name).map_or_else(|| self.search(name), |value| Ok(Cow::Borrowed(value)))
    }

    /// A field that needs no reading.
    #[inline]
    pub fn decoded(&self, name: &str) -> Option<&Value> {
        slot_of(&self.0.names, name).map(|slot| &self.0.values[slot])
    }

    fn search(&self, name: &str) -> Result<Cow<'_, Value>, DataError> {
        match self.contents()? {
            Contents::Json(text) => json::read_field(text, name).map(Cow::Owned),
            Contents::Built(names, values) => {
                Ok(slot_of(names, name).map_or(Cow::Owned(Value::Null), |index| Cow::Borrowed(&values[index])))
            }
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
        match self.0.whole.as_ref()? {
            Whole::Json(text) => Some(text),
            Whole::JsonIn(page, Range { start, end }) => {
                Some(simdutf8::basic::from_utf8(&page[*start as usize..*end as usize]).expect("it was read as text"))
            }
            Whole::Binary(_) => None,
        }
    }

    #[inline]
    pub(crate) fn contents(&self) -> Result<Contents<'_>, DataError> {
        match &self.0.whole {
            Some(Whole::Binary(binary)) => binary.all().map(|(names, values)| Contents::Built(names, values)),
            _ => Ok(self.json().map_or(Contents::Built(&self.0.names, &self.0.values), Contents::Json)),
        }
    }

    #[inline]
    pub(crate) fn footprint(&self) -> usize {
        self.0.footprint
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_of_every_length_are_told_apart_by_every_byte() {
        for (length, at) in (1..24).flat_map(|length| (0..length).map(move |at| (length, at))) {
            let with = |odd| String::from_iter((0..length).map(|index| if index == at { odd } else { 'a' }));
            let names = ["a".repeat(length + 1), with('a'), with('b')].map(Text::from);
            assert_eq!(['a', 'b', 'c'].map(|odd| slot_of(&names, &with(odd))), [Some(1), Some(2), None]);
        }
    }
}
