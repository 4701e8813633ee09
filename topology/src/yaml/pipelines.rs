//! Resolves names, and lowers each pipeline when it is first needed.

use std::collections::HashMap;

use rillway_plan::Mistake;
use rillway_record::did_you_mean;

use super::keys::{Kind, Kind::*, key, required};
use super::lowering::{Flow, Lowering};
use super::parameters::Parameters;
use super::topics::SINK;
use super::tree::Yaml;
use super::{ReadFile, steps};
use crate::builder::Builder;

/// The longest chain of pipelines that each read a later one.
const MAX_FORWARD_REFERENCES: usize = 100;
/// Of steps, sources and pipelines together.
const MAX_PARTS: usize = 1000;

pub(super) const PIPELINE: Kind = Section(&[&[
    required("from", Either(&[Text, List(&Text)]), "A source, pipeline or arm of a branch. A list merges or cogroups."),
    key("steps", List(&steps::STEP), "What is done to the records, in order."),
    key("to", Either(&[SINK, List(&SINK)]), "The topics that get the result."),
]]);

impl<'a> Lowering<'a> {
    pub fn run(
        text: &'a str,
        read_file: ReadFile<'a>,
        parameters: &'a Parameters,
        sources: &'a Yaml,
        pipelines: Option<&'a Yaml>,
    ) -> Result<Builder, Mistake> {
        let mut this = Self {
            text,
            read_file,
            parameters,
            builder: Builder::default(),
            defined_by: Vec::new(),
            flows: HashMap::new(),
            open: Vec::new(),
            parts: 0,
        };
        for (name, source) in sources.entries()? {
            this.enter(name.name()?, source)?;
            let flow = this.source(name.name()?, source).map_err(|mistake| mistake.or_at(Some(&source.span)))?;
            this.flows.insert(name.name()?.into(), flow);
        }
        if this.builder.graph.nodes.is_empty() {
            return Err(sources.mistake("a topology needs a `stream` or a `table` to read"));
        }
        let pipelines = pipelines.map(Yaml::entries).transpose()?.unwrap_or_default();
        for (name, pipeline) in &pipelines {
            for defined in [*name].into_iter().chain(steps::branch_names(pipeline)) {
                let text = defined.name()?;
                if this.flows.contains_key(text) || this.defined_by.iter().any(|(known, ..)| *known == text) {
                    return Err(defined.mistake(format_args!("`{text}` already names a source, pipeline or branch")));
                }
                this.enter(text, defined)?;
                this.defined_by.push((text, name.name()?, pipeline));
            }
        }
        pipelines.iter().try_for_each(|(name, _)| this.flow(name).map(drop))?;
        Ok(this.builder)
    }

    pub fn pipeline_name(&self) -> &'a str {
        self.open.last().expect("a step is in a pipeline")
    }

    /// Tells the builder what its next nodes stand for.
    fn enter(&mut self, label: &str, yaml: &Yaml) -> Result<(), Mistake> {
        self.parts += 1;
        if self.parts > MAX_PARTS {
            return Err(yaml.mistake(format_args!("the limit is {MAX_PARTS} sources, pipelines and steps in all")));
        }
        self.builder.label(label);
        self.builder.span = Some(yaml.span.clone());
        Ok(())
    }

    /// What the source, pipeline or branch arm with this name gives.
    pub fn flow(&mut self, reference: &Yaml) -> Result<Flow, Mistake> {
        let name = reference.text_of("the name of a source or pipeline")?;
        if !self.flows.contains_key(name) {
            let Some(&(_, owner, pipeline)) = self.defined_by.iter().find(|(known, ..)| *known == name) else {
                let mut known: Vec<&str> = self
                    .flows
                    .keys()
                    .map(String::as_str)
                    .chain(self.defined_by.iter().map(|(name, ..)| *name))
                    .collect();
                known.sort_unstable();
                return Err(reference
                    .mistake(format_args!("no source or pipeline is named `{name}`{}", did_you_mean(name, known))));
            };
            if self.open.contains(&owner) {
                return Err(
                    reference.mistake(format_args!("`{name}` depends on itself; a loop has to go through a topic"))
                );
            }
            if self.open.len() == MAX_FORWARD_REFERENCES {
                return Err(reference
                    .mistake(format_args!("over {MAX_FORWARD_REFERENCES} pipelines in a row read a later one")));
            }
            let (outer_span, outer) = (self.builder.span.clone(), self.open.last().copied());
            self.open.push(owner);
            let flow = self.pipeline(pipeline)?;
            self.flows.insert(owner.into(), flow);
            self.open.pop();
            self.builder.label(outer.unwrap_or_default());
            self.builder.span = outer_span;
        }
        self.flows.get(name).cloned().ok_or_else(|| reference.mistake("the branch that names it is never reached"))
    }

    fn pipeline(&mut self, yaml: &Yaml) -> Result<Flow, Mistake> {
        let fields = yaml.fields(PIPELINE)?;
        let mut flow = self.inputs(fields.need("from")?)?;
        for step in fields.optional("steps", Yaml::list)?.unwrap_or_default() {
            self.enter(self.pipeline_name(), step)?;
            flow = steps::lower(self, flow, step).map_err(|mistake| mistake.or_at(Some(&step.span)))?;
        }
        for to in fields.get("to").map(Yaml::one_or_many).unwrap_or_default() {
            self.enter(self.pipeline_name(), to)?;
            let (stream, of_table) = match &flow {
                Flow::Stream(stream) => (*stream, false),
                Flow::Table(table) => (table.changes, true),
                other => {
                    return Err(to.mistake(format_args!(
                        "`to` needs a stream or a table, and here there is {}",
                        other.describe()
                    )));
                }
            };
            let sink = self.sink(to, stream, of_table)?;
            self.builder.sink(stream, sink).map_err(|mistake| mistake.or_at(Some(&to.span)))?;
        }
        Ok(flow)
    }

    fn inputs(&mut self, from: &Yaml) -> Result<Flow, Mistake> {
        let names = from.one_or_many();
        let mut flows = names.iter().map(|name| self.flow(name)).collect::<Result<Vec<_>, _>>()?;
        self.enter(self.pipeline_name(), from)?;
        let (mut streams, mut groups) = (Vec::new(), Vec::new());
        for (name, flow) in names.iter().zip(&flows) {
            match flow {
                Flow::Branched => {
                    return Err(name.mistake("this pipeline ends in a branch; read one of the branch's names"));
                }
                Flow::Grouped(one) if one.len() == 1 && streams.is_empty() => {
                    groups.push((name.name()?.to_owned(), one[0].1.clone()))
                }
                _ if names.len() == 1 => {}
                Flow::Stream(stream) if groups.is_empty() => streams.push(*stream),
                other => {
                    let message = format_args!(
                        "a list merges streams, or cogroups grouped ones, but this is {}",
                        other.describe()
                    );
                    return Err(name.mistake(message));
                }
            }
        }
        match flows.len() {
            _ if !groups.is_empty() => Ok(Flow::Grouped(groups)),
            1 => Ok(flows.remove(0)),
            _ => self.builder.merge(&streams).map(Flow::Stream).map_err(|mistake| mistake.or_at(Some(&from.span))),
        }
    }
}
