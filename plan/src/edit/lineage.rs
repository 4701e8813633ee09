//! Follows a store's keys and values back to the topics that they come from.
//!
//! Only the formulas that shape them are noted, field by field. So a filter, or a further field in a mapping, leaves a
//! key's path as it was.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use rillway_record::Text;

use super::paths::{Derivation, LineagePath, LineageStep, Part, ReadAs, Reading};
use crate::graph::{Graph, Work};
use crate::op::Transform;
use crate::physical::Physical;
use crate::source::Source;
use crate::step::Step;
use crate::term::Term;
use crate::uses::Uses;

/// Paths multiply where they part and meet. Past this many steps, any edit counts as a change.
const MAX_VISITS: usize = 5000;
const MAX_PATHS: usize = 300;

pub(super) struct Tracer<'a> {
    plan: &'a Physical,
    graph: &'a Graph,
    /// Each distinct step that was met. Visits name them by their indexes, which are quick to compare.
    known_steps: RefCell<Vec<LineageStep>>,
}

/// The parts of a node's output that matter.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Wanted {
    key: bool,
    headers: bool,
    /// The fields of the value that matter, or `None` for the whole value.
    fields: Option<BTreeSet<Text>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Visit {
    node: usize,
    wanted: Wanted,
    /// As [`LineagePath::side`].
    side: (usize, usize),
    steps: Vec<usize>,
    /// The sinks that led here, as an application may read what it writes.
    sinks: Vec<usize>,
}

impl<'a> Tracer<'a> {
    pub fn new(plan: &'a Physical) -> Self {
        Self { plan, graph: &plan.logical.graph, known_steps: RefCell::default() }
    }

    /// The trails of the keys that the node `from` gives to a store's `port`.
    pub fn keys(&self, from: usize, port: usize) -> Vec<LineagePath> {
        self.paths(from, port, Wanted { key: true, headers: false, fields: Some(BTreeSet::new()) })
    }

    /// The paths of the parts of values and headers that `reads` names.
    pub fn values(&self, from: usize, port: usize, reads: &Uses) -> Vec<LineagePath> {
        let wanted = Wanted { key: false, ..Wanted::of(reads) };
        let (has_value, has_headers) = (wanted.has_value(), wanted.headers);
        let mut paths = if has_value || has_headers { self.paths(from, port, wanted) } else { Vec::new() };
        // Headers that are only passed on leave no trail.
        paths.retain(|it| {
            has_value || it.derivation.steps.iter().any(|step| matches!(step, LineageStep::Set(Part::Headers, _)))
        });
        paths
    }

    fn paths(&self, node: usize, port: usize, wanted: Wanted) -> Vec<LineagePath> {
        let mut open = vec![Visit { node, wanted, side: (port, 0), steps: Vec::new(), sinks: Vec::new() }];
        let (mut seen, mut paths) = (BTreeSet::new(), Vec::new());
        while let Some(visit) = open.pop() {
            if seen.len() > MAX_VISITS || paths.len() > MAX_PATHS {
                let steps = vec![LineageStep::AllOf(self.graph.steps().map(|(_, step)| step.op().clone()).collect())];
                let topics = self.plan.inputs_of([node]).into_iter().collect();
                return vec![LineagePath {
                    side: (port, 0),
                    topics,
                    derivation: Derivation { steps, ..Derivation::default() },
                }];
            }
            if !seen.insert(visit.clone()) {
                continue;
            }
            let own = &self.graph.nodes[visit.node];
            match &own.work {
                Work::Source(source, _) => paths.push(self.at_source(visit, source, &mut open)),
                Work::Step(step) => self.at_step(visit, step, &mut open),
                _ => open.push(Visit { node: own.edges[0].from, ..visit }),
            }
        }
        paths
    }

    fn index_of(&self, lineage_step: LineageStep) -> usize {
        let mut known = self.known_steps.borrow_mut();
        known.iter().position(|it| *it == lineage_step).unwrap_or_else(|| {
            known.push(lineage_step);
            known.len() - 1
        })
    }

    fn at_source(&self, mut visit: Visit, source: &Source, open: &mut Vec<Visit>) -> LineagePath {
        let (topics, [key, value]) = (self.plan.topics_of(source), ReadAs::of(source));
        let reading =
            Reading { key: visit.wanted.key.then_some(key), value: visit.wanted.has_value().then_some(value) };
        for sink in self.graph.writers(&topics).filter(|sink| !visit.sinks.contains(sink)) {
            let mut earlier = Visit { node: sink, ..visit.clone() };
            earlier.sinks.push(sink);
            earlier.steps.push(self.index_of(LineageStep::ReadBack(reading.clone())));
            open.push(earlier);
        }
        if source.misplaced_keys && visit.wanted.key && visit.steps.is_empty() {
            visit.steps.push(self.index_of(LineageStep::PlacedAnew));
        }
        let steps = visit.steps.iter().map(|index| self.known_steps.borrow()[*index].clone()).collect();
        LineagePath { side: visit.side, topics, derivation: Derivation { reading, steps } }
    }

    fn at_step(&self, mut visit: Visit, step: &Step, open: &mut Vec<Visit>) {
        let (terms, mut uses) = visit.wanted.before(step);
        // What a closure does is for the store's revision to tell. Only that the key changes is noted.
        for (part, term) in terms {
            let (is_opaque, is_key, index) =
                (term.is_opaque(), part == Part::Key, self.index_of(LineageStep::Set(part, term)));
            if !is_opaque || (is_key && visit.steps.last() != Some(&index)) {
                visit.steps.push(index);
            }
        }
        let edges = &self.graph.nodes[visit.node].edges;
        let edges = if step.defines.restores { &self.graph.nodes[edges[0].from].edges } else { edges };
        let Some(sides) = &step.defines.sides else {
            visit.wanted = Wanted::of(&uses);
            return open.extend(edges.iter().map(|edge| Visit { node: edge.from, ..visit.clone() }));
        };
        let right = Wanted { key: false, headers: false, fields: uses.right.clone() };
        if right.has_value() {
            // Without a foreign key, the left record's key decides which right row it gets.
            uses.key |= sides.by.is_none();
            if let Some(by) = sides.by.as_ref().filter(|by| !by.is_opaque()) {
                visit.steps.push(self.index_of(LineageStep::RightFoundBy(by.clone())));
                uses = Uses::all([uses, by.uses()]);
            }
            let globals = step.globals.iter().filter(|_| step.defines.value.as_ref().is_some_and(|it| !it.is_opaque()));
            for source in globals.flat_map(|global| &self.graph.stores[global.0].global) {
                visit.steps.push(self.index_of(LineageStep::RightIn(source.topics.names().into(), ReadAs::of(source))));
            }
            if let Some(edge) = edges.get(1 - sides.left) {
                let side = (visit.side.0, visit.side.1 + 1);
                open.push(Visit { node: edge.from, wanted: right, side, ..visit.clone() });
            }
        }
        let left = edges[sides.left].from;
        let node = if sides.unwraps { self.graph.nodes[left].edges[0].from } else { left };
        open.push(Visit { node, wanted: Wanted::of(&uses), ..visit });
    }

    /// Goes back as far as the `tables` that the old rows of `from` come from, past any `buffers`. The
    /// `steps` on the way are applied to those rows anew, so here filters count too.
    pub fn follow_tables(
        &self,
        from: usize,
        reads: &Uses,
        tables: &mut BTreeSet<String>,
        buffers: &mut BTreeMap<String, usize>,
        steps: &mut Vec<LineageStep>,
    ) {
        let mut open = vec![(from, Wanted { key: true, ..Wanted::of(reads) })];
        while let Some((index, wanted)) = open.pop() {
            let Some(step) = self.graph.step(index) else { continue };
            let names = step.stores.iter().map(|store| self.graph.stores[store.0].name().clone());
            if step.keeps_table {
                tables.extend(names);
                continue;
            }
            buffers.extend(names.map(|name| (name, steps.len())));
            let (terms, mut uses) = wanted.before(step);
            steps.extend(terms.into_iter().map(|(part, term)| LineageStep::Set(part, term)));
            if let Some(Transform::Filter(keeps)) = step.transform() {
                steps.push(LineageStep::Filter(keeps.clone()));
                uses = Uses::all([uses, keeps.uses()]);
            }
            open.extend(self.graph.nodes[index].edges.iter().map(|edge| (edge.from, Wanted::of(&uses))));
        }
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
    fn before(&self, step: &Step) -> (Vec<(Part, Term)>, Uses) {
        let (mut terms, mut passed) = (Vec::new(), Uses { headers: self.headers, ..Uses::NOTHING });
        terms.extend(step.defines.headers.iter().filter(|_| self.headers).map(|set| (Part::Headers, set.clone())));
        match step.defines.key.as_ref().filter(|_| self.key && !step.keeps_key) {
            Some(key) => terms.push((Part::Key, key.clone())),
            None => passed.key = self.key,
        }
        let value = step.defines.value.as_ref().filter(|value| !value.is_value());
        let each_field = |value: &Term| -> Option<Vec<_>> {
            self.fields.as_ref()?.iter().map(|name| Some((name.clone(), value.field(name)?))).collect()
        };
        match value {
            _ if !self.has_value() => {}
            None => passed.fields.clone_from(&self.fields),
            Some(value) if let Some(fields) = each_field(value) => {
                let (same, set): (Vec<_>, Vec<_>) = fields.into_iter().partition(|(name, term)| term.is_field(name));
                passed.fields = Some(same.into_iter().map(|(name, _)| name).collect());
                terms.extend(set.into_iter().map(|(name, term)| (Part::Field(name), term)));
            }
            Some(value) => terms.push((Part::Value, value.clone())),
        }
        let uses = Uses::all(terms.iter().map(|(_, term)| term.uses()).chain([passed]));
        (terms, uses)
    }
}
