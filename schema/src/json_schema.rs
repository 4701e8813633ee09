//! JSON that a JSON Schema describes.

use boon::{Compiler, SchemaIndex, Schemas, SchemeUrlLoader};
use rillway_record::{DataError, FieldNames, Outline, OutlinePart, Value, json};

use crate::connect::{self, Shape};
use crate::sources::Sources;

const BASE: &str = "rillway:///";

pub(crate) struct JsonSchema {
    document: serde_json::Value,
    schemas: Schemas,
    root: SchemaIndex,
    /// Present if Connect's logical types apply.
    shape: Option<Shape>,
}

impl JsonSchema {
    pub fn compile(sources: &Sources, applies_connect: bool) -> Result<Self, DataError> {
        let invalid =
            |error: &dyn std::fmt::Display| DataError::new(format_args!("not a valid JSON Schema: {error:#}"));
        let parse = |text: &str| serde_json::from_str::<serde_json::Value>(text).map_err(|error| invalid(&error));
        let (mut compiler, mut schemas, document) = (Compiler::new(), Schemas::new(), parse(&sources.text)?);
        // By default a `$ref` could read any file.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        compiler.set_default_draft(boon::Draft::V7);
        for (name, text) in &sources.imports {
            let address = if name.contains("://") { name.clone() } else { format!("{BASE}{name}") };
            compiler.add_resource(&address, parse(text)?).map_err(|error| invalid(&error))?;
        }
        compiler.add_resource(BASE, document.clone()).map_err(|error| invalid(&error))?;
        let root = compiler.compile(BASE, &mut schemas).map_err(|error| invalid(&error))?;
        Ok(Self { shape: applies_connect.then(|| Shape::of_json_schema(&document)), document, schemas, root })
    }

    pub fn title(&self) -> Option<&str> {
        self.document["title"].as_str()
    }

    pub fn decode(&self, bytes: &[u8], wanted: &FieldNames) -> Result<Value, DataError> {
        self.read(bytes, wanted).and_then(|value| self.check(bytes).map(|()| value))
    }

    /// Without validation.
    pub fn read(&self, bytes: &[u8], wanted: &FieldNames) -> Result<Value, DataError> {
        self.shape
            .as_ref()
            .map_or_else(|| json::read(bytes, wanted), |shape| shape.read(connect::parse(bytes)?, wanted))
    }

    pub fn encode(&self, value: &Value, out: &mut Vec<u8>) -> Result<(), DataError> {
        let start = out.len();
        json::write(value, out).and_then(|()| self.check(&out[start..]))
    }

    fn check(&self, bytes: &[u8]) -> Result<(), DataError> {
        let instance = serde_json::from_slice(bytes).map_err(DataError::new)?;
        self.schemas.validate(&instance, self.root).map_err(|mut error| {
            while !error.causes.is_empty() {
                error = error.causes.swap_remove(0);
            }
            DataError::new(format_args!(
                "it does not fit its JSON Schema: at `{}`, {}",
                error.instance_location, error.kind
            ))
        })
    }

    pub fn outline(&self) -> Outline {
        let mut outline = Outline::default();
        outline.roots = vec![add_part(&self.document, &mut outline.parts)];
        outline
    }
}

/// An object's listed properties are taken for all that it has, unless it says otherwise.
fn add_part(schema: &serde_json::Value, parts: &mut Vec<OutlinePart>) -> usize {
    let widens =
        ["patternProperties", "$ref", "allOf", "anyOf", "oneOf", "if"].iter().any(|key| schema.get(key).is_some());
    let part = match (schema["properties"].as_object(), schema.get("items")) {
        _ if widens || schema.get("additionalProperties").is_some_and(|others| *others != false) => OutlinePart::Open,
        (Some(fields), _) => {
            OutlinePart::Fields(fields.iter().map(|(name, it)| (name.into(), add_part(it, parts))).collect())
        }
        (None, Some(items)) => OutlinePart::AnyOf(vec![add_part(items, parts)]),
        (None, None) => OutlinePart::Open,
    };
    parts.push(part);
    parts.len() - 1
}
