use prost_reflect::Kind;

use super::{Field, Message, Protobuf, Repeats, StandsFor, Type};
use crate::inference::{Inferred, Walk, untypable};
use crate::types::Type as Sql;

impl Protobuf {
    pub fn column_type(&self) -> Inferred {
        self.type_of_message(&self.all[self.root], &mut Walk::default())
    }

    fn type_of_message(&self, message: &Message, walk: &mut Walk) -> Inferred {
        match message.stands_for {
            StandsFor::Object if message.name == "google.type.TimeOfDay" => Ok(Sql::Time),
            StandsFor::Object => {
                let fields = message.names.iter().map(|name| name.as_str()).zip(&message.fields);
                walk.fields(fields, |field, walk| self.type_of_field(field, walk))
            }
            StandsFor::ItsValue if let [value] = &message.fields[..] => {
                walk.within(|walk| self.type_of_field(value, walk))
            }
            StandsFor::Timestamp => Ok(Sql::Timestamp),
            StandsFor::Date => Ok(Sql::Date),
            _ => Err(untypable(&format!("`{}`, whose digits vary from record to record", message.name))),
        }
    }

    fn type_of_field(&self, field: &Field, walk: &mut Walk) -> Inferred {
        let one = match &field.of {
            Type::Message(entry) if field.repeats == Repeats::Map => {
                return walk.within(|walk| self.type_of_field(&self.all[*entry].fields[1], walk)).map(Sql::map);
            }
            Type::Message(index) => self.type_of_message(&self.all[*index], walk)?,
            Type::Enum(_) | Type::Scalar(Kind::String) => Sql::String,
            Type::Scalar(Kind::Bool) => Sql::Boolean,
            Type::Scalar(Kind::Bytes) => Sql::Bytes,
            Type::Scalar(Kind::Float | Kind::Double) => Sql::Double,
            Type::Scalar(Kind::Int32 | Kind::Sint32 | Kind::Sfixed32) => Sql::Int,
            Type::Scalar(_) => Sql::BigInt,
        };
        Ok(if field.repeats == Repeats::No { one } else { Sql::array(one) })
    }
}
