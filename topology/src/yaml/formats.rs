//! `key_format` and `value_format`.

use rillway_plan::Mistake;
use rillway_record::{Format, SCHEMA_FORMATS};
use rillway_schema::{Declaration, Language, Subjects};

use super::fields::Fields;
use super::keys::{Key, Kind, Kind::*, key, names, required};
use super::lowering::Lowering;
use super::tree::Yaml;

pub(super) const KEYS: &[Key] = &[
    key("key_format", FORMAT, "How keys are written. By default `string`."),
    key("value_format", FORMAT, "How values are written. By default `json`."),
];
const FORMAT: Kind = Either(&[
    Choice(|| const { &Format::BUILT_IN }.iter().map(Format::name).chain(SCHEMA_FORMATS).collect()),
    Section(&[&[
        required("type", Choice(|| SCHEMA_FORMATS.into()), "The schema's language."),
        key("schema", Text, "The path of the schema's file, from the topology's folder."),
        key("schema_text", Text, "The schema itself."),
        key("message", Text, "A Protobuf message. By default the first."),
        key("registry", Flag, "With `false`, records carry no schema id, and a schema must be given."),
        key("subjects", Choice(|| names(SUBJECTS)), "What the registry's subjects are named after."),
        key("register", Flag, "With `false`, a sink's schema must be in the registry already."),
    ]]),
]);
const SUBJECTS: &[(&str, Subjects)] =
    &[("topic", Subjects::Topic), ("record", Subjects::Record), ("topic_record", Subjects::TopicRecord)];

impl Lowering<'_> {
    pub fn formats(&self, fields: &Fields<'_>) -> Result<(Format, Format), Mistake> {
        let format = |key, default| Ok(fields.optional(key, |yaml| self.format(yaml))?.unwrap_or(default));
        Ok((format("key_format", Format::String)?, format("value_format", Format::Json)?))
    }

    fn format(&self, yaml: &Yaml) -> Result<Format, Mistake> {
        let languages = Language::ALL.map(|language| (language.name(), language));
        if !yaml.is_map() {
            let format = match yaml.choice("format", &languages) {
                Ok(language) => Declaration::of(language).build(),
                Err(_) => yaml.text_of("a format")?.parse(),
            };
            return format.map_err(|error| yaml.mistake(error));
        }
        let fields = yaml.fields(FORMAT)?;
        let text = |key| fields.optional(key, |yaml| yaml.text_of("text").map(str::to_owned));
        let is_off = |key| Ok::<_, Mistake>(fields.optional(key, Yaml::flag)? == Some(false));
        let mut declared = Declaration {
            schema: text("schema_text")?,
            message: text("message")?,
            plain: is_off("registry")?,
            subjects: fields.choice("subjects", "way to name subjects", SUBJECTS)?.unwrap_or_default(),
            never_registers: is_off("register")?,
            ..Declaration::of(fields.need("type")?.choice("format with a schema", &languages)?)
        };
        if declared.plain {
            fields.refuse(&["subjects", "register"], "needs a registry")?;
        }
        let mut folder = "";
        if let Some(file) = fields.get("schema") {
            fields.refuse(&["schema_text"], "cannot stand beside `schema`")?;
            let path = file.text_of("a file's path")?;
            declared.schema = Some((self.read_file)(path).map_err(|error| file.mistake(error))?);
            folder = &path[..path.rfind('/').map_or(0, |slash| slash + 1)];
        }
        let at = fields.get("schema").or(fields.get("schema_text")).unwrap_or(yaml);
        declared
            .read_imports(|name| (self.read_file)(&format!("{folder}{name}")))
            .map_err(|error| at.mistake(error))?;
        declared.build().map_err(|error| at.mistake(error))
    }
}
