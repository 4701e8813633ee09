//! Follows each store's keys and values back to the topics that they come from.
//!
//! Only the expressions that shape them are noted, field by field. So a filter, or a further field
//! in a mapping, leaves a key's trail as it was.

use std::collections::BTreeSet;

use rillway_record::{Text, key_hash};

use super::topics::UserTopics;
use crate::graph::{Carries, Graph, Shape, Source, Step, Term, Uses, ViewPart, Work};
use crate::layout::SourceKind;
use crate::upgrade::{Basis, FedBy, Trail};

/// Paths multiply where they part and meet. Past this many steps, any edit counts as a change.
const MAX_VISITS: usize = 5000;
const MAX_TRAILS: usize = 300;
/// Longer texts end in a hash.
const MAX_TEXT: usize = 600;

/// Completes the basis of each store, and of each copy of a table that may be needed.
pub(super) fn record(graph: &mut Graph, topics: &UserTopics) {
    let tracer = Tracer { graph, topics };
    let (mut stores, mut copies) = (graph.stores.clone(), Vec::new());
    for (node, step) in graph.steps() {
        for (port, edge) in node.edges.iter().enumerate() {
            if edge.carries != Carries::Records {
                let mut copy = Basis { fed_by: FedBy::Copy, ..Basis::default() };
                tracer.feed(&mut copy, edge.from, 0, &Uses::CONTENTS);
                copies.push(((node.name.clone(), port), copy));
            }
            for id in &step.stores {
                let store = &mut stores[id.0];
                store.basis.clocked |= step.timed || matches!(store.shape, Shape::Versioned(_));
                if let Work::Source(source, SourceKind::Table) = &graph.nodes[edge.from].work {
                    (store.basis.fed_by, store.basis.compiled) = (FedBy::Source, source.check.is_some());
                }
                if edge.carries != Carries::Lookup {
                    let reads = if step.operator == "aggregate" { &step.hints.uses } else { &Uses::CONTENTS };
                    tracer.feed(&mut store.basis, edge.from, port, reads);
                }
            }
        }
    }
    (graph.stores, graph.copies) = (stores, copies.into_iter().collect());
}

struct Tracer<'a> {
    graph: &'a Graph,
    topics: &'a UserTopics,
}

/// The parts of a node's output that matter.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Wanted {
    key: bool,
    headers: bool,
    /// Absent if it is the whole value.
    fields: Option<BTreeSet<Text>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Visit {
    node: usize,
    wanted: Wanted,
    side: String,
    steps: String,
    /// The sinks that led here, as an application may read what it writes.
    sinks: Vec<usize>,
}

impl Tracer<'_> {
    /// Notes that `from` gives records to a store, which depends on what `reads` says of their values.
    fn feed(&self, basis: &mut Basis, from: usize, port: usize, reads: &Uses) {
        basis.keys.extend(self.trails(from, port, Wanted { key: true, headers: false, fields: Some(BTreeSet::new()) }));
        let values = Wanted { key: false, ..Wanted::of(reads) };
        if values.has_value() {
            basis.values.extend(self.trails(from, port, values));
        } else if values.headers {
            // Headers that are only passed on leave no trail.
            basis
                .values
                .extend(self.trails(from, port, values).into_iter().filter(|it| it.steps.contains("headers = ")));
        }
        basis.inputs.extend(self.inputs(from));
        if !matches!(basis.fed_by, FedBy::Records | FedBy::Source) {
            self.follow_tables(basis, from, reads);
        }
    }

    fn trails(&self, node: usize, port: usize, wanted: Wanted) -> BTreeSet<Trail> {
        let side = port.to_string();
        let mut open = vec![Visit { node, wanted, side: side.clone(), steps: String::new(), sinks: Vec::new() }];
        let (mut seen, mut trails) = (BTreeSet::new(), BTreeSet::new());
        while let Some(visit) = open.pop() {
            if seen.len() > MAX_VISITS || trails.len() > MAX_TRAILS {
                let all: String = self.graph.steps().flat_map(|(_, step)| [step.operator, &step.detail]).collect();
                let steps = format!("too many paths to follow, #{:08x}", key_hash(all.as_bytes()));
                return [Trail { side, topics: self.inputs(node).into_iter().collect(), formats: "".into(), steps }]
                    .into();
            }
            if !seen.insert(visit.clone()) {
                continue;
            }
            let own = &self.graph.nodes[visit.node];
            match &own.work {
                Work::Source(source, _) => _ = trails.insert(self.at_source(visit, source, &mut open)),
                Work::Step(step) => self.at_step(visit, step, &mut open),
                _ => open.push(Visit { node: own.edges[0].from, ..visit }),
            }
        }
        trails
    }

    fn at_source(&self, mut visit: Visit, source: &Source, open: &mut Vec<Visit>) -> Trail {
        let (topics, formats) = (self.names(source), &source.formats);
        let key = visit.wanted.key.then(|| match formats.window {
            Some(window) => format!("{} keys, windowed as {window:?}", formats.key),
            None => format!("{} keys", source.describe(&formats.key)),
        });
        let value = visit.wanted.has_value().then(|| format!("{} values", source.describe(&formats.value)));
        let formats = key.into_iter().chain(value).collect::<Vec<_>>().join(" and ");
        for sink in self.graph.writers(&topics).filter(|sink| !visit.sinks.contains(sink)) {
            let mut earlier = Visit { node: sink, ..visit.clone() };
            earlier.sinks.push(sink);
            earlier.note(format!("read back as {formats}"));
            open.push(earlier);
        }
        if source.misplaced_keys && visit.wanted.key && visit.steps.is_empty() {
            visit.note("placed anew".into());
        }
        Trail { side: visit.side, topics, formats, steps: visit.steps }
    }

    fn at_step(&self, mut visit: Visit, step: &Step, open: &mut Vec<Visit>) {
        let (notes, mut uses) = visit.wanted.before(step);
        // What a closure does is for the store's revision to tell. Only that the key changes is noted.
        for (part, term) in notes {
            let note = format!("{part} = {}", term.text);
            if !term.opaque || (part == "key" && !visit.steps.ends_with(&note)) {
                visit.note(note);
            }
        }
        let edges = &self.graph.nodes[visit.node].edges;
        let Some(sides) = &step.defines.sides else {
            visit.wanted = Wanted::of(&uses);
            return open.extend(edges.iter().map(|edge| Visit { node: edge.from, ..visit.clone() }));
        };
        let right = Wanted { key: false, headers: false, fields: uses.right.clone() };
        if right.has_value() {
            if let Some(by) = sides.by.as_ref().filter(|by| !by.opaque) {
                visit.note(format!("right is found by {}", by.text));
                uses = Uses::all([&uses, &by.uses]);
            }
            for global in step.globals.iter().filter(|_| step.defines.value.as_ref().is_some_and(|it| !it.opaque)) {
                visit.note(format!("right is a row of {}", self.graph.stores[global.0].basis.holds));
            }
            if let Some(edge) = edges.get(1 - sides.left) {
                let side = format!("{}r", visit.side);
                open.push(Visit { node: edge.from, wanted: right, side, ..visit.clone() });
            }
        }
        let left = edges[sides.left].from;
        let node = if sides.unwraps { self.graph.nodes[left].edges[0].from } else { left };
        open.push(Visit { node, wanted: Wanted::of(&uses), ..visit });
    }

    /// Goes back as far as the stores that a table's old rows come from. The steps on the way are
    /// applied to those rows anew, so here filters count too.
    fn follow_tables(&self, basis: &mut Basis, from: usize, reads: &Uses) {
        let mut open = vec![(from, Wanted { key: true, ..Wanted::of(reads) })];
        while let Some((index, wanted)) = open.pop() {
            let node = &self.graph.nodes[index];
            let Work::Step(step) = &node.work else { continue };
            if let Some(ViewPart::Stored(store)) = &step.view {
                basis.tables.insert(self.graph.stores[store.0].name.clone());
                continue;
            }
            basis.buffers.extend(step.stores.iter().map(|store| self.graph.stores[store.0].name.clone()));
            let (notes, mut uses) = wanted.before(step);
            basis.table_steps.extend(notes.iter().map(|(part, term)| bounded(format!("{part} = {}", term.text))));
            if let Some(keeps) = step.view.as_ref().and_then(ViewPart::condition) {
                basis.table_steps.push(bounded(format!("filter: {keeps}")));
                uses = Uses::all([&uses, &keeps.uses]);
            }
            open.extend(node.edges.iter().map(|edge| (edge.from, Wanted::of(&uses))));
        }
    }

    fn inputs(&self, node: usize) -> BTreeSet<String> {
        let (mut open, mut seen, mut inputs) = (vec![node], BTreeSet::from([node]), BTreeSet::new());
        while let Some(index) = open.pop() {
            let node = &self.graph.nodes[index];
            let edges = node.edges.iter().filter(|edge| edge.carries != Carries::Lookup);
            open.extend(edges.map(|edge| edge.from).filter(|from| seen.insert(*from)));
            if let Work::Source(source, _) = &node.work {
                let topics = self.names(source);
                open.extend(self.graph.writers(&topics).filter(|sink| seen.insert(*sink)));
                inputs.extend(topics);
            }
        }
        inputs
    }

    fn names(&self, source: &Source) -> Vec<String> {
        self.topics.read_by(source).into_iter().map(|(topic, _)| topic).collect()
    }
}

impl Wanted {
    fn of(uses: &Uses) -> Self {
        Self { key: uses.key, headers: uses.headers, fields: uses.fields.clone() }
    }

    fn has_value(&self) -> bool {
        self.fields.as_ref().is_none_or(|fields| !fields.is_empty())
    }

    /// The terms by which a step changes the wanted parts, and all that those parts take from its input.
    fn before(&self, step: &Step) -> (Vec<(String, Term)>, Uses) {
        let (mut terms, mut passed) = (Vec::new(), Uses { headers: self.headers, ..Uses::NOTHING });
        terms.extend(
            step.defines.headers.iter().filter(|_| self.headers).map(|set| ("headers".to_owned(), set.clone())),
        );
        match step.defines.key.as_ref().filter(|_| self.key && !step.hints.keeps_key) {
            Some(key) => terms.push(("key".to_owned(), key.clone())),
            None => passed.key = self.key,
        }
        let value = step.defines.value.as_ref().filter(|value| !matches!(&*value.text, "value" | "left"));
        match (value, &self.fields) {
            _ if !self.has_value() => {}
            (None, fields) => passed.fields.clone_from(fields),
            (Some(Term { fields: Some(defined), .. }), Some(names)) => {
                for name in names {
                    match defined.iter().find(|(own, _)| own == name) {
                        Some((_, term)) if is_field(&term.text, name) => {
                            _ = passed.fields.as_mut().map(|fields| fields.insert(name.clone()));
                        }
                        Some((_, term)) => terms.push((format!("value.{name}"), term.clone())),
                        None => terms.push((format!("value.{name}"), Term::new("NULL", Uses::NOTHING))),
                    }
                }
            }
            (Some(value), _) => terms.push(("value".to_owned(), value.clone())),
        }
        let uses = Uses::all(terms.iter().map(|(_, term)| &term.uses).chain([&passed]));
        (terms, uses)
    }
}

fn is_field(text: &str, name: &str) -> bool {
    let field = text.strip_prefix("value.").or(text.strip_prefix("left."));
    field.is_some_and(|field| field == name || field == format!("\"{name}\""))
}

impl Visit {
    fn note(&mut self, text: String) {
        self.steps = bounded(if self.steps.is_empty() { text } else { format!("{}, where {text}", self.steps) });
    }
}

fn bounded(text: String) -> String {
    if text.len() <= MAX_TEXT {
        return text;
    }
    format!("{}… #{:08x}", &text[..text.floor_char_boundary(MAX_TEXT / 2)], key_hash(text.as_bytes()))
}
