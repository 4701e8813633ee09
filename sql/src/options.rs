//! The settings of ksqlDB that `SET` takes. Each holds for the statements after it.

use rillway_plan::{Mistake, Start};
use rillway_record::did_you_mean;
use rillway_schema::{Encoding, ProtobufNulls};

use crate::syntax::ast::Name;
use crate::typing::Limits;

const NAMES: [&str; 7] = [
    "auto.offset.reset",
    "ksql.functions.collect_list.limit",
    "ksql.functions.collect_set.limit",
    "ksql.output.topic.name.prefix",
    "ksql.persistence.default.format.key",
    "ksql.persistence.default.format.value",
    "ksql.persistence.wrap.single.values",
];

const ENCODINGS: [Encoding; 8] = [
    Encoding::None,
    Encoding::Kafka,
    Encoding::Delimited(','),
    Encoding::Json,
    Encoding::JsonSchema,
    Encoding::Avro,
    Encoding::Protobuf { registry: true, nulls: ProtobufNulls::Defaults },
    Encoding::Protobuf { registry: false, nulls: ProtobufNulls::Defaults },
];

#[derive(Debug, Clone, Default)]
pub struct Options {
    pub start: Start,
    pub limits: Limits,
    pub topic_prefix: String,
    pub key_format: Option<Encoding>,
    pub value_format: Option<Encoding>,
    pub wraps_single_values: Option<bool>,
}

pub fn encoding(name: &Name) -> Result<Encoding, Mistake> {
    choice(name, "format", &ENCODINGS.map(|encoding| (encoding.name(), encoding)))
}

pub fn flag(value: &Name) -> Result<bool, Mistake> {
    choice(value, "value", &[("true", true), ("false", false)])
}

pub fn choice<T: Copy>(value: &Name, what: &str, choices: &[(&str, T)]) -> Result<T, Mistake> {
    choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&value.it)).map(|(_, it)| *it).ok_or_else(|| {
        let names = Vec::from_iter(choices.iter().map(|(name, _)| *name));
        value.mistake(format_args!(
            "unknown {what} `{}` (there are {}){}",
            value.it,
            names.join(", "),
            did_you_mean(&value.it, names.clone())
        ))
    })
}

impl Options {
    /// Whether a setting is ksqlDB's. Any other is one of the application, as in a topology file.
    pub fn claims(name: &str) -> bool {
        name.starts_with("ksql.") || NAMES.contains(&name)
    }

    /// Without a value, it gets its default again.
    pub fn set(&mut self, name: &Name, value: Option<&Name>) -> Result<(), Mistake> {
        let limit = |default| {
            let read = |value: &Name| {
                value
                    .it
                    .parse()
                    .ok()
                    .filter(|limit| *limit > 0)
                    .ok_or_else(|| value.mistake("expected a count above 0"))
            };
            value.map_or(Ok(default), read)
        };
        match name.it.as_str() {
            "auto.offset.reset" | "ksql.streams.auto.offset.reset" => {
                let starts = [("earliest", Start::Earliest), ("latest", Start::Latest)];
                self.start = value.map(|value| choice(value, "start", &starts)).transpose()?.unwrap_or_default();
            }
            "ksql.functions.collect_list.limit" => self.limits.list = limit(Limits::default().list)?,
            "ksql.functions.collect_set.limit" => self.limits.set = limit(Limits::default().set)?,
            "ksql.output.topic.name.prefix" => self.topic_prefix = value.map(|it| it.it.clone()).unwrap_or_default(),
            "ksql.persistence.default.format.key" => self.key_format = value.map(encoding).transpose()?,
            "ksql.persistence.default.format.value" => self.value_format = value.map(encoding).transpose()?,
            "ksql.persistence.wrap.single.values" => self.wraps_single_values = value.map(flag).transpose()?,
            other => {
                return Err(
                    name.mistake(format_args!("the setting `{other}` is not supported{}", did_you_mean(other, NAMES)))
                );
            }
        }
        Ok(())
    }
}
