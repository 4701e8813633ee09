//! Finds the fields that expressions name and their topics' schemas lack.

use std::collections::BTreeMap;

use rillway_expr::Variable;
use rillway_plan::{Catalog, Graph, Mistake, Op, Source, Span, Step, Transform, Work};
use rillway_record::{Format, Outline, Text, did_you_mean};

use super::{Builder, Remarks};

#[derive(Clone)]
pub(super) struct FieldRead {
    node: usize,
    variable: Variable,
    path: Vec<Text>,
    span: Option<Span>,
}

impl Builder {
    /// For an expression of the node that is added next.
    pub(crate) fn note_read(&mut self, variable: Variable, path: Vec<Text>, span: Option<Span>) {
        self.remarks.field_reads.push(FieldRead { node: self.graph.nodes.len(), variable, path, span });
    }
}

impl Remarks {
    /// With a catalog, the registry is asked about sources that declare no schema.
    pub fn check_fields(&self, graph: &Graph, catalog: Option<&Catalog>) -> Result<(), Mistake> {
        let mut outlines = BTreeMap::new();
        for read in &self.field_reads {
            let is_key = read.variable == Variable::Key;
            let Some(sources) = sources_of(graph, read) else { continue };
            let mut all = Some(Outline::default());
            for source in sources {
                let own = match outlines.entry((std::ptr::from_ref(source), is_key)) {
                    std::collections::btree_map::Entry::Occupied(known) => known.into_mut(),
                    vacant => vacant.or_insert(outline(source, is_key, catalog)?),
                };
                all = all.zip(own.as_ref()).map(|(all, own)| widened(all, own));
            }
            if let Some((index, known)) = all.as_ref().and_then(|all| all.first_unknown(&read.path)) {
                let (name, hint) = (&read.path[index], did_you_mean(&read.path[index], known));
                return Err(
                    Mistake::new(format_args!("the schema has no field `{name}` here{hint}")).or_at(read.span.as_ref())
                );
            }
        }
        Ok(())
    }
}

/// Absent if a step may have reshaped what is read.
fn sources_of<'a>(graph: &'a Graph, read: &FieldRead) -> Option<Vec<&'a Source>> {
    let reader = graph.nodes.get(read.node)?;
    let mut open: Vec<usize> = match (&reader.work, read.variable) {
        (Work::Source(..), Variable::Key | Variable::Value) => vec![read.node],
        (Work::Step(step), Variable::Right) if let [table] = &step.globals[..] => {
            return Some(vec![graph.stores[table.0].global.as_ref()?]);
        }
        (Work::Step(step), Variable::Left) if step.is_join() => vec![reader.edges.first()?.from],
        (Work::Step(step), Variable::Right) if step.is_join() => vec![reader.edges.get(1)?.from],
        (_, Variable::Key | Variable::Value) if reader.edges.len() == 1 => vec![reader.edges[0].from],
        _ => return None,
    };
    let (mut sources, mut seen) = (Vec::new(), vec![false; graph.nodes.len()]);
    while let Some(index) = open.pop() {
        match &graph.nodes[index].work {
            _ if std::mem::replace(&mut seen[index], true) => continue,
            Work::Source(source, _) => sources.push(source),
            Work::Step(step) if !keeps_values(step) => return None,
            Work::Step(step) if step.changes_key && read.variable == Variable::Key => return None,
            _ => {}
        }
        open.extend(graph.nodes[index].edges.iter().map(|edge| edge.from));
    }
    Some(sources)
}

/// Whether it passes values on as it got them.
fn keeps_values(step: &Step) -> bool {
    step.passes_value
        || matches!(step.transform(), Some(Transform::Filter(_)))
        || matches!(
            step.op(),
            Op::Log { .. } | Op::GroupTable(_) | Op::GroupWindows(_) | Op::ToTable { .. } | Op::ToStream
        )
        || matches!(step.op(), Op::Enclose(_) | Op::Deduplicate(_) | Op::Sort(_))
}

fn widened(mut outline: Outline, other: &Outline) -> Outline {
    outline.widen(other);
    outline
}

fn outline(source: &Source, is_key: bool, catalog: Option<&Catalog>) -> Result<Option<Outline>, Mistake> {
    let mut all = None::<Outline>;
    for topic in &source.topics.among(catalog.into_iter().flat_map(Catalog::keys)) {
        let format = if is_key { &source.formats.key } else { &source.formats.value };
        let Format::Schema(schema) = format.for_topic(topic, is_key) else { return Ok(None) };
        let asked = schema
            .outline(catalog.is_some())
            .map_err(|error| error.within(format_args!("cannot check the fields of `{topic}`")));
        let own = match (asked.map_err(Mistake::new)?, &source.envelope) {
            (Some(values), Some(envelope)) if !is_key => envelope.outline(values),
            (own, _) => own,
        };
        let Some(own) = own else { return Ok(None) };
        all = Some(widened(all.unwrap_or_default(), &own));
    }
    Ok(all)
}
