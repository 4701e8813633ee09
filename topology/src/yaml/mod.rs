//! Reads a topology file into a logical plan.

mod aggregations;
mod altered;
mod expressions;
mod fields;
mod formats;
mod internal_topics;
mod joins;
mod pipelines;
mod settings;
mod steps;
mod stores;
mod topics;
mod tree;

use rillway_plan::{Mistake, Settings};

use self::pipelines::Lowering;
use crate::builder::Builder;

/// Gives the text of a file that the topology names, or why it cannot.
pub type ReadFile<'a> = &'a dyn Fn(&str) -> Result<String, String>;

pub(crate) fn read(text: &str, read_file: ReadFile<'_>) -> Result<(Settings, Builder), Mistake> {
    let root = tree::parse(text)?;
    let fields = root.fields(&[&settings::KEYS[..], &["sources", "pipelines"]].concat())?;
    let settings = settings::read(&fields)?;
    let mut builder = Lowering::run(text, read_file, fields.need("sources")?, fields.get("pipelines"))?;
    builder.graph.on_error_span = fields.get("on_error").map(|yaml| yaml.span.clone());
    Ok((settings, builder))
}
