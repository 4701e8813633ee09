//! A declaration at work: it frames records, and finds their schemas.

use std::sync::Arc;
use std::time::Instant;

use rillway_record::{DataError, FieldNames, Format, Outline, SchemaFormat, Value, json};
use uuid::Uuid;

use crate::codec::Codec;
use crate::registry::{Identifier, Memo, SchemaId, registry};
use crate::{Declaration, Language, Subjects};

/// The first byte of a record that names its schema by an id, and of one that names it by a GUID.
const BY_ID: u8 = 0;
const BY_GUID: u8 = 1;

#[derive(Clone)]
pub(crate) struct Built {
    declared: Arc<Declaration>,
    text: Arc<str>,
    /// Of the declared schema.
    own: Option<Codec>,
    /// For one subject, since an id may mean another schema in another context.
    readers: Arc<Memo<Identifier, Codec>>,
    /// By subject.
    writers: Arc<Memo<String, (SchemaId, Codec)>>,
    subject: Option<String>,
}

impl Declaration {
    pub fn build(self) -> Result<Format, DataError> {
        Ok(Format::Schema(Arc::new(Built::new(self)?)))
    }
}

impl Built {
    pub fn new(declared: Declaration) -> Result<Self, DataError> {
        let compile = |sources| Codec::compile(&sources, declared.message.as_deref(), declared.applies_connect);
        let own = declared.sources().map(compile).transpose()?;
        let goes_by_record = declared.subjects != Subjects::Topic;
        let flaw = if declared.plain && own.is_none() {
            "without a registry, it needs a `schema`"
        } else if declared.message.is_some() && declared.language != Language::Protobuf {
            "only Protobuf has a `message`"
        } else if goes_by_record && own.as_ref().is_some_and(|own| own.record_name().is_none()) {
            "subjects that go by the record need a schema with a name or title"
        } else {
            let (readers, writers, subject) = Default::default();
            return Ok(Self {
                text: declared.to_text().into(),
                declared: declared.into(),
                own,
                readers,
                writers,
                subject,
            });
        };
        Err(DataError::new(flaw))
    }

    fn read_with<T>(
        &self,
        id: Identifier,
        fetched: Option<Instant>,
        read: impl FnOnce(&Codec) -> Result<T, DataError>,
    ) -> Result<T, DataError> {
        let find = || {
            let Declaration { language, applies_connect, .. } = *self.declared;
            let (own, subject) = (self.own.clone(), self.subject.clone());
            move || {
                let sources = registry().by_id(id, subject.as_deref())?;
                if sources.language != language {
                    return Err(DataError::new(format_args!(
                        "schema {id} is {}, not {}",
                        sources.language.name(),
                        language.name()
                    )));
                }
                // The registry took it, so the records are not to blame if Rillway cannot.
                let unusable = |error| DataError::outage(format_args!("cannot use schema {id}: {error}"));
                match (Codec::compile(&sources, None, applies_connect).map_err(unusable)?, own) {
                    (Codec::Avro(writer), Some(Codec::Avro(reader))) => {
                        Ok(Codec::Avro(writer.read_as(&reader)?.into()))
                    }
                    (codec, _) => Ok(codec),
                }
            }
        };
        self.readers.with(&id, fetched, find, read)
    }

    fn write_with<T>(&self, write: impl FnOnce(&(SchemaId, Codec)) -> Result<T, DataError>) -> Result<T, DataError> {
        let subject = self.subject.as_ref().ok_or_else(|| DataError::new("it cannot be written without a `schema`"))?;
        let find = || {
            let (subject, declared, own) = (subject.clone(), self.declared.clone(), self.own.clone());
            move || match declared.sources().zip(own) {
                Some((sources, own)) => Ok((registry().id_of(&subject, &sources, !declared.never_registers)?, own)),
                None => {
                    let (id, sources) = registry().latest(&subject)?;
                    let unusable = |why: String| {
                        DataError::outage(format_args!("cannot write by the schema of `{subject}`: {why}"))
                    };
                    if sources.language != declared.language {
                        return Err(unusable(format!("it is {}", sources.language.name())));
                    }
                    Ok((
                        id,
                        Codec::compile(&sources, declared.message.as_deref(), false)
                            .map_err(|it| unusable(it.to_string()))?,
                    ))
                }
            }
        };
        self.writers.with(subject, None, find, write)
    }
}

impl SchemaFormat for Built {
    fn declaration(&self) -> &str {
        &self.text
    }

    fn decode_record(
        &self,
        header: Option<&[u8]>,
        bytes: &[u8],
        wanted: &FieldNames,
        fetched: Option<Instant>,
    ) -> Result<Value, DataError> {
        if let Some(own) = self.own.as_ref().filter(|_| self.declared.plain) {
            return own.decode(bytes, false, wanted);
        }
        // A header holds just what would otherwise stand in front of the record.
        let joined = header.map(|header| [header, bytes].concat());
        let (id, length) = match (header.unwrap_or(bytes).split_first(), header) {
            (Some((&BY_ID, rest)), _) if let Some(id) = rest.first_chunk() => {
                (Identifier::Id(SchemaId::from_be_bytes(*id)), 5)
            }
            // Serializers put one only in a header, and a damaged record should not pass for having one in front.
            (Some((&BY_GUID, rest)), Some(_)) if let Some(guid) = rest.first_chunk() => {
                (Identifier::Guid(Uuid::from_bytes(*guid)), 17)
            }
            (_, Some(_)) => return Err(DataError::new("its header for the schema id holds none")),
            _ => {
                return Err(DataError::new(
                    "it does not begin with a schema id, as records written with a registry do",
                ));
            }
        };
        let body = &joined.as_deref().unwrap_or(bytes)[length..];
        match self.declared.language {
            // Its producer has checked it, and JSON can be read without a schema.
            Language::JsonSchema if !self.declared.applies_connect => json::read(body, wanted),
            _ => self.read_with(id, fetched, |codec| codec.decode(body, true, wanted)),
        }
    }

    fn encode(&self, value: &Value, out: &mut Vec<u8>) -> Result<(), DataError> {
        if let Some(own) = self.own.as_ref().filter(|_| self.declared.plain) {
            return own.encode(value, false, out);
        }
        DataError::blocking(|| {
            self.write_with(|(id, codec)| {
                out.push(BY_ID);
                out.extend(id.to_be_bytes());
                codec.encode(value, true, out)
            })
        })
    }

    fn for_topic(self: Arc<Self>, topic: &str, is_key: bool) -> Arc<dyn SchemaFormat> {
        let record = self.own.as_ref().and_then(Codec::record_name);
        let subject = match self.declared.subjects {
            Subjects::Topic => Some(format!("{topic}-{}", if is_key { "key" } else { "value" })),
            Subjects::Record => record.map(str::to_owned),
            Subjects::TopicRecord => record.map(|record| format!("{topic}-{record}")),
        };
        Arc::new(Self { subject, readers: Arc::default(), ..Self::clone(&self) })
    }

    fn ready_to_write(&self) -> Result<(), DataError> {
        if self.declared.plain { Ok(()) } else { self.write_with(|_| Ok(())) }
    }

    fn outline(&self, ask_registry: bool) -> Result<Option<Outline>, DataError> {
        if let Some(own) = &self.own {
            return Ok(Some(own.outline(false)));
        }
        let Some(subject) = self.subject.as_ref().filter(|_| ask_registry) else { return Ok(None) };
        let mut outline = None::<Outline>;
        for sources in registry().versions(subject)? {
            outline.get_or_insert_default().widen(&Codec::compile(&sources, None, false)?.outline(true));
        }
        Ok(outline)
    }
}
