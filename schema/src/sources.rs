//! A schema's language and text, before it is compiled.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The most files that one schema may import, directly or not.
pub(crate) const MAX_IMPORTS: usize = 100;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Language {
    #[default]
    Avro,
    Protobuf,
    JsonSchema,
}

impl Language {
    pub const ALL: [Self; 3] = [Self::Avro, Self::Protobuf, Self::JsonSchema];

    pub fn name(self) -> &'static str {
        rillway_record::SCHEMA_FORMATS[self as usize]
    }
}

/// A schema's text, with those that it refers to. Each comes after those that it needs.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Sources {
    pub language: Language,
    pub text: String,
    pub imports: Vec<(String, String)>,
}

impl Sources {
    pub fn fingerprint(&self, message: &str) -> [u8; 32] {
        Sha256::digest(format!("{self:?}{message}")).into()
    }
}
