use super::{Avro, Type};
use crate::inference::{Inferred, Walk, decimal, untypable};
use crate::types::Type as Sql;

impl Avro {
    pub fn column_type(&self) -> Inferred {
        self.type_of(self.root, &mut Walk::default())
    }

    fn type_of(&self, of: usize, walk: &mut Walk) -> Inferred {
        Ok(match &self.types[of] {
            Type::Boolean => Sql::Boolean,
            Type::Int => Sql::Int,
            Type::Long => Sql::BigInt,
            Type::Float | Type::Double => Sql::Double,
            Type::Bytes | Type::Fixed(_) => Sql::Bytes,
            Type::String | Type::Enum(_) | Type::BinaryUuid => Sql::String,
            Type::Date => Sql::Date,
            Type::Timestamp(_) => Sql::Timestamp,
            Type::Decimal { precision, scale, .. } => decimal(*precision, *scale)?,
            Type::Array(item) => Sql::array(walk.within(|walk| self.type_of(*item, walk))?),
            Type::Map(value) => Sql::map(walk.within(|walk| self.type_of(*value, walk))?),
            Type::Record(record) => {
                let fields = record.names.iter().map(|name| name.as_str()).zip(&record.fields);
                walk.fields(fields, |field, walk| self.type_of(field.of, walk))?
            }
            Type::Union(branches) => {
                match Vec::from_iter(branches.iter().filter(|it| !matches!(self.types[**it], Type::Null)))[..] {
                    [only] if !matches!(self.types[*only], Type::Union(_)) => self.type_of(*only, walk)?,
                    _ => return Err(untypable("a union of several types")),
                }
            }
            other @ (Type::Null | Type::BigDecimal | Type::Connect(..) | Type::Given(_)) => {
                return Err(untypable(&other.describe()));
            }
        })
    }
}
