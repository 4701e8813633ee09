//! Reads a topology file into a logical plan.

mod aggregations;
mod expressions;
mod fields;
mod internal_topics;
mod joins;
mod pipelines;
mod settings;
mod steps;
mod stores;
mod topics;
mod tree;

use self::pipelines::Lowering;
use crate::Mistake;
use crate::graph::Builder;
use crate::layout::Settings;

pub(crate) fn read(text: &str) -> Result<(Settings, Builder), Mistake> {
    let root = tree::parse(text)?;
    let fields = root.fields(&[&settings::KEYS[..], &["sources", "pipelines"]].concat())?;
    let settings = settings::read(&fields)?;
    let mut builder = Lowering::run(text, fields.need("sources")?, fields.get("pipelines"))?;
    builder.graph.on_error_span = fields.get("on_error").map(|yaml| yaml.span.clone());
    Ok((settings, builder))
}
