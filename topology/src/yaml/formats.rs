//! `key_format` and `value_format`.

use rillway_plan::Mistake;
use rillway_record::Format;
use rillway_schema::{Declaration, Language, Subjects};

use super::fields::Fields;
use super::pipelines::Lowering;
use super::tree::Yaml;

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
        let fields = yaml.fields(&["type", "schema", "schema_text", "message", "registry", "subjects", "register"])?;
        let text = |key| fields.optional(key, |yaml| yaml.text_of("text").map(str::to_owned));
        let is_off = |key| Ok::<_, Mistake>(fields.optional(key, Yaml::flag)? == Some(false));
        let subjects =
            [("topic", Subjects::Topic), ("record", Subjects::Record), ("topic_record", Subjects::TopicRecord)];
        let mut declared = Declaration {
            schema: text("schema_text")?,
            message: text("message")?,
            plain: is_off("registry")?,
            subjects: fields
                .optional("subjects", |yaml| yaml.choice("way to name subjects", &subjects))?
                .unwrap_or_default(),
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
