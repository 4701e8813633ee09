use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::sources::{Language, Sources};

/// How a schema's subject in the registry is named, as by Confluent's strategies.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subjects {
    #[default]
    Topic,
    Record,
    TopicRecord,
}

/// All that a topology says of a format with a schema.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Declaration {
    #[serde(skip)]
    pub language: Language,
    /// Without one, a source reads by each record's own, and a sink writes by its subject's latest.
    pub schema: Option<String>,
    /// The files that a Protobuf schema imports, by their names.
    pub imports: BTreeMap<String, String>,
    /// The Protobuf message, if it is not the file's first.
    pub message: Option<String>,
    /// Records carry no schema id, and no registry is asked.
    pub plain: bool,
    pub subjects: Subjects,
    /// A sink's schema must be in the registry already.
    pub never_registers: bool,
    /// The types that Kafka Connect and Debezium name are read as such. A source's envelope sets it.
    #[serde(skip)]
    pub applies_connect: bool,
}

impl Declaration {
    pub fn of(language: Language) -> Self {
        Self { language, ..Self::default() }
    }

    pub(crate) fn sources(&self) -> Option<Sources> {
        let imports = self.imports.clone().into_iter().collect();
        Some(Sources { language: self.language, text: self.schema.clone()?, imports })
    }

    pub(crate) fn to_text(&self) -> String {
        match *self == Self::of(self.language) {
            true => self.language.name().into(),
            false => format!("{} {}", self.language.name(), serde_json::json!(self)),
        }
    }

    pub(crate) fn from_text(text: &str) -> Option<Self> {
        let (name, rest) = text.split_once(' ').unwrap_or((text, "{}"));
        let language = Language::ALL.into_iter().find(|language| language.name() == name)?;
        Some(Self { language, ..serde_json::from_str(rest).ok()? })
    }
}
