use std::sync::Arc;

use crate::{DataError, Reader, Text, Value, write_bytes, write_int};

/// A decoded record. A NULL value is a tombstone.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Record {
    pub key: Value,
    pub value: Value,
    /// Event time, in epoch milliseconds.
    pub timestamp: i64,
    pub headers: Headers,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Header {
    pub name: Text,
    pub value: Option<Vec<u8>>,
}

/// A record's headers, in order. A name may repeat. Having none costs nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Headers(Option<Arc<Vec<Header>>>);

impl Headers {
    pub const NONE: &'static Self = &Self(None);

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Header> {
        self.0.as_ref().map(|headers| headers.iter()).unwrap_or_default()
    }

    /// The value of the last header with this name.
    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.iter().rfind(|header| header.name == name)?.value.as_deref()
    }

    pub fn push(&mut self, name: impl Into<Text>, value: Option<Vec<u8>>) {
        Arc::make_mut(self.0.get_or_insert_default()).push(Header { name: name.into(), value });
    }

    /// The bytes of all names and values.
    pub fn size(&self) -> usize {
        self.iter().map(|header| header.name.len() + header.value.as_ref().map_or(0, Vec::len)).sum()
    }

    /// Appends the form that [`Headers::read`] reads.
    pub fn write(&self, out: &mut Vec<u8>) {
        write_int(self.iter().len() as i64, out);
        for header in self.iter() {
            write_bytes(header.name.as_bytes(), out);
            out.push(header.value.is_some().into());
            header.value.iter().for_each(|value| write_bytes(value, out));
        }
    }

    pub fn read(input: &mut Reader<'_>) -> Result<Self, DataError> {
        let mut headers = Self::default();
        for _ in 0..input.count()? {
            let name = input.text()?;
            let value = if input.byte()? == 0 { None } else { Some(input.bytes()?.to_vec()) };
            headers.push(name, value);
        }
        Ok(headers)
    }
}

impl FromIterator<Header> for Headers {
    fn from_iter<I: IntoIterator<Item = Header>>(headers: I) -> Self {
        let headers: Vec<_> = headers.into_iter().collect();
        Self((!headers.is_empty()).then(|| Arc::new(headers)))
    }
}
