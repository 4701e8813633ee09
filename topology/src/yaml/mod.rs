//! Reads a topology file into a logical plan.

mod aggregations;
mod altered;
mod call;
mod expressions;
mod fields;
mod formats;
mod functions;
mod internal_topics;
mod joins;
mod keys;
mod lowering;
mod parameters;
mod pipelines;
mod sequences;
mod settings;
mod steps;
mod stores;
mod topics;
mod tree;
mod windows;

use rillway_expr::{as_one_file, with_functions};
use rillway_plan::{Function, Mistake, Settings, Span};

use self::keys::{Key, Kind, Kind::*, key, required};
use self::lowering::Lowering;
pub use self::parameters::PARAMETER_PREFIX;
use self::parameters::Parameters;
pub(crate) use self::parameters::read_values;
use self::pipelines::PIPELINE;
use self::tree::{Content, Yaml};
use crate::builder::Builder;

/// Gives the text of a file that the topology names, or why it cannot.
pub type ReadFile<'a> = &'a dyn Fn(&str) -> Result<String, String>;

const PARTS: &[Key] = &[
    key(
        "parameters",
        parameters::DECLARATIONS,
        "Names and defaults of the values that `--set` gives. Null is no default.",
    ),
    key("functions", Named(&functions::FUNCTION), "Python functions and HTTP services that expressions call, by name."),
    required("sources", Named(&topics::SOURCE), "What is read from topics, by name."),
    key("pipelines", Named(&PIPELINE), "Chains of steps, by name."),
];
const FILE: Kind = Section(&[settings::KEYS, PARTS]);

/// The JSON Schema of a topology file, for editors.
pub fn json_schema() -> String {
    let mut schema = FILE.json_schema();
    schema["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
    schema["title"] = "Rillway topology".into();
    format!("{schema:#}\n")
}

pub(crate) fn read(text: &str, read_file: ReadFile<'_>) -> Result<(Settings, Builder), Mistake> {
    let root = tree::parse(text)?;
    let given = |name: &str| read_file(&format!("{PARAMETER_PREFIX}{name}")).ok();
    let parameters = Parameters::read(root.get("parameters"), given)?;
    let root = parameters.fill(&root)?;
    let fields = root.fields(FILE)?;
    let settings = settings::read(&fields)?;
    let (sources, pipelines) = (fields.need("sources")?, fields.get("pipelines"));
    let functions = fields.optional("functions", |all| functions::read(all, read_file))?.unwrap_or_default();
    let declared = functions.iter().map(Function::declared).collect();
    let mut builder =
        with_functions(declared, || as_one_file(|| Lowering::run(text, read_file, &parameters, sources, pipelines)))?;
    builder.declare(functions);
    builder.graph.on_error_span = fields.get("on_error").map(|yaml| yaml.span.clone());
    Ok((settings, builder))
}

/// Reads the settings that another language gives as names and values, each with its place in that file.
/// A value in braces or brackets is YAML, and any other is text.
pub fn read_settings(all: &[[(&str, Span); 2]]) -> Result<Settings, Mistake> {
    let part = |(text, span): &(&str, Span)| match text.starts_with(['{', '[']) {
        true => tree::parse(text).map(|yaml| yaml.placed(span)).map_err(|mistake| Mistake::at(span, mistake)),
        false => Ok(Yaml::of(Content::Scalar { text: (*text).into(), plain: true }, span)),
    };
    let root = Yaml::of(Content::Map(all.iter().flatten().map(part).collect::<Result<_, _>>()?), &(0..0));
    settings::read(&root.fields(Section(&[settings::KEYS]))?)
}
