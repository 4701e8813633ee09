//! Protobuf's binary encoding.

mod built_in;
mod column_type;
mod files;
mod read;
mod write;

use std::collections::HashMap;
use std::sync::Arc;

pub(crate) use built_in::built_in;
pub(crate) use files::imports;
use prost_reflect::{Cardinality, FieldDescriptor, Kind, MessageDescriptor};
use rillway_record::{DataError, FieldNames, Outline, OutlinePart, Text, Value, did_you_mean};

use crate::sources::Sources;

/// The messages that one file declares.
pub(crate) struct File {
    all: Arc<[Message]>,
    own: Vec<Arc<Protobuf>>,
}

/// One message that a record can be.
pub(crate) struct Protobuf {
    all: Arc<[Message]>,
    root: usize,
    /// Its index in the file, and then in each message that it is nested in.
    indexes: Vec<i64>,
    fingerprint: [u8; 32],
    /// Some message of its file or their imports has a `required` field.
    has_required: bool,
}

struct Message {
    name: String,
    names: FieldNames,
    fields: Vec<Field>,
    stands_for: StandsFor,
}

/// Well-known messages are read as the plain values that they stand for.
#[derive(Clone, Copy, PartialEq)]
enum StandsFor {
    Object,
    ItsValue,
    Timestamp,
    Decimal,
    Date,
    /// Debezium's, which Connect's converter writes as a nested message of that name.
    VariableScaleDecimal,
}

struct Field {
    number: u32,
    of: Type,
    repeats: Repeats,
    is_required: bool,
    /// What it reads as when the record lacks it.
    absent: Value,
    /// Fields that are in one `oneof` have the same.
    oneof: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Repeats {
    No,
    List { packed: bool },
    Map,
}

enum Type {
    Scalar(Kind),
    Enum(Vec<(i32, Text)>),
    Message(usize),
}

impl File {
    pub fn compile(sources: &Sources, applies_connect: bool) -> Result<Self, DataError> {
        let file = files::parse(sources)?;
        let descriptors: Vec<_> = file.parent_pool().all_messages().collect();
        let places: HashMap<_, _> = descriptors.iter().map(MessageDescriptor::full_name).zip(0..).collect();
        let all: Arc<[_]> = descriptors.iter().map(|message| Message::of(message, &places, applies_connect)).collect();
        // `descriptor.proto` has some, and is imported for the sake of options alone.
        let is_data = |message: &&Message| !message.name.starts_with("google.protobuf.");
        let has_required = all.iter().filter(is_data).flat_map(|message| &message.fields).any(|it| it.is_required);
        let own = descriptors.iter().enumerate().filter(|(_, message)| message.parent_file() == file);
        let mut own: Vec<_> = own
            .map(|(root, message)| {
                // A descriptor's path alternates between the kind of a part and its index.
                let indexes = message.path().iter().skip(1).step_by(2).map(|index| (*index).into()).collect();
                Arc::new(Protobuf {
                    all: all.clone(),
                    root,
                    indexes,
                    fingerprint: sources.fingerprint(message.full_name()),
                    has_required,
                })
            })
            .collect();
        own.sort_by(|a, b| a.indexes.cmp(&b.indexes));
        Ok(Self { all, own })
    }

    /// By its name, with or without its package. Without a name, the first.
    pub fn named(&self, name: Option<&str>) -> Result<Arc<Protobuf>, DataError> {
        let is_it = |known: &str, name: &str| {
            known.strip_suffix(name).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        self.own.iter().find(|message| name.is_none_or(|name| is_it(message.name(), name))).cloned().ok_or_else(|| {
            let (name, known) = (name.unwrap_or_default(), self.own.iter().flat_map(|it| it.name().rsplit('.').next()));
            DataError::new(format_args!("the schema has no message `{name}`{}", did_you_mean(name, known)))
        })
    }

    /// Of one message, or else of all.
    pub fn outline(&self, message: Option<&Arc<Protobuf>>) -> Outline {
        let (open, scalar) = (self.all.len(), self.all.len() + 1);
        let target = |field: &Field| match (&field.of, field.repeats) {
            (_, Repeats::Map) => open,
            (Type::Message(index), _) => *index,
            _ => scalar,
        };
        let parts = self
            .all
            .iter()
            .map(|it| OutlinePart::Fields(it.names.iter().cloned().zip(it.fields.iter().map(target)).collect()));
        let roots = message.map_or(&self.own[..], std::slice::from_ref).iter().map(|message| message.root).collect();
        Outline { parts: parts.chain([OutlinePart::Open, OutlinePart::AnyOf(Vec::new())]).collect(), roots }
    }
}

impl Protobuf {
    pub fn name(&self) -> &str {
        &self.all[self.root].name
    }
}

impl Message {
    fn of(message: &MessageDescriptor, places: &HashMap<&str, usize>, applies_connect: bool) -> Self {
        let shape: Vec<_> = message.fields().map(|field| field.name().to_owned()).collect();
        let stands_for = match (message.full_name(), &shape.iter().map(String::as_str).collect::<Vec<_>>()[..]) {
            ("google.protobuf.Timestamp", ["seconds", "nanos"]) => StandsFor::Timestamp,
            ("confluent.type.Decimal", ["value", "precision", "scale"]) => StandsFor::Decimal,
            ("google.type.Date", ["year", "month", "day"]) => StandsFor::Date,
            (_, ["value"]) if message.parent_file().name() == "google/protobuf/wrappers.proto" => StandsFor::ItsValue,
            (_, ["scale", "value"]) if applies_connect && message.name() == "VariableScaleDecimal" => {
                StandsFor::VariableScaleDecimal
            }
            _ => StandsFor::Object,
        };
        let fields = message.fields().map(|field| Field::of(&field, places, applies_connect)).collect();
        Self {
            name: message.full_name().into(),
            names: shape.into_iter().map(Text::from).collect(),
            fields,
            stands_for,
        }
    }
}

impl Field {
    fn of(field: &FieldDescriptor, places: &HashMap<&str, usize>, applies_connect: bool) -> Self {
        let of = match field.kind() {
            Kind::Message(message) => Type::Message(places[message.full_name()]),
            Kind::Enum(choice) => {
                Type::Enum(choice.values().map(|value| (value.number(), value.name().into())).collect())
            }
            scalar => Type::Scalar(scalar),
        };
        let (repeats, absent) = match &of {
            _ if field.is_map() || (applies_connect && is_connects_map(field)) => {
                (Repeats::Map, rillway_record::Object::new(FieldNames::default(), []).into())
            }
            _ if field.is_list() => (Repeats::List { packed: is_packed(field) }, Vec::new().into()),
            // A map's entry that lacks its key or value has the zero there.
            _ if field.supports_presence() && !field.parent_message().is_map_entry() => (Repeats::No, Value::Null),
            other => (Repeats::No, other.zero()),
        };
        let (is_required, oneof) = (field.cardinality() == Cardinality::Required, field.containing_oneof());
        Self { number: field.number(), of, repeats, is_required, absent, oneof: oneof.map(|it| it.name().into()) }
    }
}

/// The library settles this before it has read the options of a schema's text.
fn is_packed(field: &FieldDescriptor) -> bool {
    let option = field.field_descriptor_proto().options.as_ref().and_then(|options| options.packed);
    option.unwrap_or(field.is_packed()) && field.kind().wire_type() != prost::encoding::WireType::LengthDelimited
}

/// Connect's converter writes a map as a list of entries. As in its other formats, one with text keys is read as an object.
fn is_connects_map(field: &FieldDescriptor) -> bool {
    let Kind::Message(entry) = field.kind() else { return false };
    let [key, value] = &Vec::from_iter(entry.fields())[..] else { return false };
    let is_entry = entry.name().ends_with("Entry") && (key.name(), value.name()) == ("key", "value");
    field.is_list() && is_entry && key.kind() == Kind::String && !key.is_list()
}

impl Type {
    fn zero(&self) -> Value {
        match self {
            Self::Message(_) => Value::Null,
            Self::Enum(choices) => read::symbol(choices, 0),
            Self::Scalar(Kind::String) => "".into(),
            Self::Scalar(Kind::Bytes) => Value::Bytes([].into()),
            Self::Scalar(Kind::Bool) => false.into(),
            Self::Scalar(Kind::Float | Kind::Double) => 0.0.into(),
            Self::Scalar(_) => 0.into(),
        }
    }

    fn wire_type(&self) -> prost::encoding::WireType {
        match self {
            Self::Scalar(kind) => kind.wire_type(),
            Self::Enum(_) => prost::encoding::WireType::Varint,
            Self::Message(_) => prost::encoding::WireType::LengthDelimited,
        }
    }
}
