//! Protobuf's binary encoding.

mod files;
mod read;
mod write;

use std::collections::HashMap;
use std::sync::Arc;

pub(crate) use files::imports;
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use rillway_record::{DataError, FieldNames, Outline, OutlinePart, Text, Value, did_you_mean};

use crate::codec::Sources;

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
}

struct Field {
    number: u32,
    of: Type,
    repeats: Repeats,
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
    pub fn compile(sources: &Sources) -> Result<Self, DataError> {
        let file = files::parse(sources)?;
        let descriptors: Vec<_> = file.parent_pool().all_messages().collect();
        let places: HashMap<_, _> = descriptors.iter().map(MessageDescriptor::full_name).zip(0..).collect();
        let all: Arc<[_]> = descriptors.iter().map(|message| Message::of(message, &places)).collect();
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
    fn of(message: &MessageDescriptor, places: &HashMap<&str, usize>) -> Self {
        let shape: Vec<_> = message.fields().map(|field| field.name().to_owned()).collect();
        let stands_for = match (message.full_name(), &shape.iter().map(String::as_str).collect::<Vec<_>>()[..]) {
            ("google.protobuf.Timestamp", ["seconds", "nanos"]) => StandsFor::Timestamp,
            ("confluent.type.Decimal", ["value", "precision", "scale"]) => StandsFor::Decimal,
            ("google.type.Date", ["year", "month", "day"]) => StandsFor::Date,
            (_, ["value"]) if message.parent_file().name() == "google/protobuf/wrappers.proto" => StandsFor::ItsValue,
            _ => StandsFor::Object,
        };
        let fields = message.fields().map(|field| Field::of(&field, places)).collect();
        Self {
            name: message.full_name().into(),
            names: shape.into_iter().map(Text::from).collect(),
            fields,
            stands_for,
        }
    }
}

impl Field {
    fn of(field: &FieldDescriptor, places: &HashMap<&str, usize>) -> Self {
        let of = match field.kind() {
            Kind::Message(message) => Type::Message(places[message.full_name()]),
            Kind::Enum(choice) => {
                Type::Enum(choice.values().map(|value| (value.number(), value.name().into())).collect())
            }
            scalar => Type::Scalar(scalar),
        };
        let (repeats, absent) = match &of {
            _ if field.is_map() => (Repeats::Map, rillway_record::Object::new(FieldNames::default(), []).into()),
            _ if field.is_list() => (Repeats::List { packed: field.is_packed() }, Vec::new().into()),
            // A map's entry that lacks its key or value has the zero there.
            _ if field.supports_presence() && !field.parent_message().is_map_entry() => (Repeats::No, Value::Null),
            other => (Repeats::No, other.zero()),
        };
        Self { number: field.number(), of, repeats, absent, oneof: field.containing_oneof().map(|it| it.name().into()) }
    }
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
