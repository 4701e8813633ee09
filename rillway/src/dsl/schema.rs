use rillway_schema::{Declaration, Language, Subjects};

/// Avro, Protobuf or JSON Schema, for [`Format::schema`](super::Format::schema).
///
/// By default records are in Confluent's wire format, and the process's `--schema-registry` is
/// asked. A [`TestDriver`](super::TestDriver) keeps schemas in memory instead.
///
/// ```
/// # use rillway::*;
/// # let builder = StreamsBuilder::new();
/// #[derive(Clone, serde::Serialize, serde::Deserialize)]
/// struct Bid {
///     price: i64,
/// }
/// let schema = Schema::protobuf().text("syntax = 'proto3'; message Bid { int64 price = 1; }");
/// let bids = Source::topic("bids").value_format(Format::schema(schema.without_registry()));
/// builder.stream::<String, Bid>(bids).map_values(|_, bid| bid.price).to("prices");
/// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
/// driver.pipe_raw("bids", RawRecord::new(Some(b"a"), Some(&[8, 7]), 0))?;
/// assert_eq!(driver.read::<String, i64>("prices")?, [("a".into(), 7)]);
/// # Fallible::Ok(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Schema(pub(super) Declaration);

impl Schema {
    /// Avro's binary encoding.
    pub fn avro() -> Self {
        Self(Declaration::of(Language::Avro))
    }

    /// Protobuf's binary encoding.
    pub fn protobuf() -> Self {
        Self(Declaration::of(Language::Protobuf))
    }

    /// JSON, which is checked against its schema when it is written.
    pub fn json_schema() -> Self {
        Self(Declaration::of(Language::JsonSchema))
    }

    /// The schema itself. Without it, a source reads each record by its own schema, and a sink
    /// writes by the latest of its subject.
    pub fn text(self, schema: impl Into<String>) -> Self {
        Self(Declaration { schema: Some(schema.into()), ..self.0 })
    }

    /// A file that a Protobuf schema imports under this name.
    pub fn import(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.0.imports.insert(name.into(), text.into());
        self
    }

    /// The Protobuf message, if it is not the file's first.
    pub fn message(self, name: impl Into<String>) -> Self {
        Self(Declaration { message: Some(name.into()), ..self.0 })
    }

    /// Records carry no schema id.
    pub fn without_registry(self) -> Self {
        Self(Declaration { plain: true, ..self.0 })
    }

    /// A sink's schema must be in the registry already.
    pub fn without_registering(self) -> Self {
        Self(Declaration { never_registers: true, ..self.0 })
    }

    /// Names the subject after the record, rather than after the topic.
    pub fn subject_by_record(self) -> Self {
        Self(Declaration { subjects: Subjects::Record, ..self.0 })
    }

    /// Names the subject after the topic and the record.
    pub fn subject_by_topic_and_record(self) -> Self {
        Self(Declaration { subjects: Subjects::TopicRecord, ..self.0 })
    }
}
