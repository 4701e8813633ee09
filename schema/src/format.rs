//! A declaration at work: it frames records, and finds their schemas.

use std::sync::Arc;

use rillway_record::{DataError, FieldNames, Format, Formats, Outline, SchemaFormat, Value, json};

use crate::codec::Codec;
use crate::registry::{Memo, SchemaId, registry};
use crate::{Declaration, Language, Subjects};

const MAGIC: u8 = 0;

#[derive(Clone)]
pub(crate) struct Built {
    declared: Arc<Declaration>,
    text: Arc<str>,
    /// Of the declared schema.
    own: Option<Codec>,
    readers: Arc<Memo<SchemaId, Codec>>,
    /// By subject.
    writers: Arc<Memo<String, (SchemaId, Codec)>>,
    subject: Option<String>,
}

/// Builds the formats that came from another process or a flag as mere declarations.
pub fn usable(formats: Formats, topic: &str) -> Formats {
    let build = |format: Format, is_key| match &format {
        Format::Schema(schema) => {
            let built = Declaration::from_text(schema.declaration()).and_then(|declared| declared.build().ok());
            built.unwrap_or(format).for_topic(topic, is_key)
        }
        _ => format,
    };
    Formats { key: build(formats.key, true), value: build(formats.value, false), window: formats.window }
}

impl Built {
    pub fn new(declared: Declaration) -> Result<Self, DataError> {
        let own =
            declared.sources().map(|sources| Codec::compile(&sources, declared.message.as_deref())).transpose()?;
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

    fn read_with<T>(&self, id: SchemaId, read: impl FnOnce(&Codec) -> Result<T, DataError>) -> Result<T, DataError> {
        let find = || {
            let (language, own) = (self.declared.language, self.own.clone());
            move || {
                let sources = registry().by_id(id)?;
                if sources.language != language {
                    return Err(DataError::new(format_args!(
                        "schema {id} is {}, not {}",
                        sources.language.name(),
                        language.name()
                    )));
                }
                // The registry took it, so the records are not to blame if Rillway cannot.
                let unusable = |error| DataError::outage(format_args!("cannot use schema {id}: {error}"));
                match (Codec::compile(&sources, None).map_err(unusable)?, own) {
                    (Codec::Avro(writer), Some(Codec::Avro(reader))) => {
                        Ok(Codec::Avro(writer.read_as(&reader)?.into()))
                    }
                    (codec, _) => Ok(codec),
                }
            }
        };
        self.readers.with(&id, find, read)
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
                        Codec::compile(&sources, declared.message.as_deref()).map_err(|it| unusable(it.to_string()))?,
                    ))
                }
            }
        };
        self.writers.with(subject, find, write)
    }
}

impl SchemaFormat for Built {
    fn declaration(&self) -> &str {
        &self.text
    }

    fn decode(&self, bytes: &[u8], wanted: &FieldNames) -> Result<Value, DataError> {
        if let Some(own) = self.own.as_ref().filter(|_| self.declared.plain) {
            return own.decode(bytes, false, wanted);
        }
        let Some(([MAGIC, id @ ..], body)) = bytes.split_first_chunk::<5>() else {
            return Err(DataError::new("it does not begin with a schema id, as records written with a registry do"));
        };
        match self.declared.language {
            // Its producer has checked it, and JSON can be read without a schema.
            Language::JsonSchema => json::read(body, wanted),
            _ => self.read_with(SchemaId::from_be_bytes(*id), |codec| codec.decode(body, true, wanted)),
        }
    }

    fn encode(&self, value: &Value, out: &mut Vec<u8>) -> Result<(), DataError> {
        if let Some(own) = self.own.as_ref().filter(|_| self.declared.plain) {
            return own.encode(value, false, out);
        }
        DataError::patiently(|| {
            self.write_with(|(id, codec)| {
                out.push(MAGIC);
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
        Arc::new(Self { subject, ..Self::clone(&self) })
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
            outline.get_or_insert_default().widen(&Codec::compile(&sources, None)?.outline(true));
        }
        Ok(outline)
    }
}
