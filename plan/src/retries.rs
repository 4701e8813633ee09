//! What a plan's shape says about taking a record back to a step at which it has failed.

use crate::describe::Plan;
use crate::graph::{Carries, Edge};
use crate::op::Op;
use crate::physical::{Physical, PlannedNode, Reads, SubTopology};
use crate::source::SourceKind;

/// How a record can get to a node again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Return {
    /// From its input, through steps that keep nothing and of which none has passed it to any other.
    FromSource,
    /// The same, but other steps have taken it too, and must not get it again.
    AlongItsPath,
    /// Only as the record that the node got, since the steps before have changed their state or made several of it.
    AsItWas,
    /// It changes a table's row, which later changes may have overtaken.
    Never,
}

fn record_edges(node: &PlannedNode) -> impl Iterator<Item = &Edge> {
    node.edges.iter().filter(|edge| edge.carries != Carries::Lookup)
}

impl SubTopology {
    /// For each node, whether records from `node` reach it. That includes the node itself.
    pub fn reached_from(&self, node: usize) -> Vec<bool> {
        let mut reached = Vec::new();
        for (index, other) in self.nodes.iter().enumerate() {
            reached.push(index == node || record_edges(other).any(|edge| reached[edge.from]));
        }
        reached
    }

    /// For each node, whether its records reach `node`. That includes the node itself.
    pub fn leading_to(&self, node: usize) -> Vec<bool> {
        let mut leads: Vec<bool> = (0..self.nodes.len()).map(|index| index == node).collect();
        for index in (0..=node).rev() {
            if leads[index] {
                record_edges(&self.nodes[index]).for_each(|edge| leads[edge.from] = true);
            }
        }
        leads
    }

    /// The nodes that take the records of one of a node's outputs.
    pub fn takers(&self, from: usize, output: u16) -> impl Iterator<Item = usize> {
        let takes = move |edge: &Edge| edge.carries != Carries::Lookup && edge.output == output;
        let children = self.nodes[from].children.iter();
        children.filter(move |(child, port)| takes(&self.nodes[*child].edges[*port])).map(|(child, _)| *child)
    }
}

impl Physical {
    /// How records can return to each node of each sub-topology.
    pub fn returns(&self) -> Vec<Vec<Return>> {
        let of_part = |part: &SubTopology| {
            // For each node, how its output can be made again, and the sources that it comes from.
            let (mut returns, mut outputs) = (Vec::new(), Vec::<(Return, Vec<usize>)>::new());
            for (index, node) in part.nodes.iter().enumerate() {
                let mut sources: Vec<usize> = record_edges(node).flat_map(|it| outputs[it.from].1.clone()).collect();
                let paths = sources.len();
                sources.sort();
                sources.dedup();
                let has = |wanted| record_edges(node).any(|edge| outputs[edge.from].0 == wanted);
                let is_shared = record_edges(node).any(|edge| part.takers(edge.from, edge.output).count() > 1);
                let own = match &node.reads {
                    Some(Reads::Topics { kind: SourceKind::Stream, .. }) => Return::FromSource,
                    Some(Reads::Topics { .. }) => Return::Never,
                    Some(Reads::Repartition { topic, .. }) if self.carries_table(topic) => Return::Never,
                    Some(Reads::Repartition { .. }) => Return::AsItWas,
                    None if has(Return::Never) => Return::Never,
                    None if has(Return::AsItWas) || sources.len() < paths => Return::AsItWas,
                    None if has(Return::AlongItsPath) || is_shared => Return::AlongItsPath,
                    None => Return::FromSource,
                };
                let gives_one = node.step.one_to_one || matches!(node.step.op(), Op::Branch(_)) || node.looks_up();
                let output = match node.step.op() {
                    Op::ToStream => Return::AsItWas,
                    _ if own == Return::Never || node.gives_table() => Return::Never,
                    _ if gives_one && node.step.stores.is_empty() => own,
                    _ => Return::AsItWas,
                };
                returns.push(own);
                outputs.push((output, if node.reads.is_some() { vec![index] } else { sources }));
            }
            returns
        };
        self.sub_topologies.iter().map(of_part).collect()
    }

    /// Whether a repartition topic has changes of a table, or partial results.
    fn carries_table(&self, topic: &String) -> bool {
        let (mut topics, mut next) = (vec![topic], 0);
        while let Some(topic) = topics.get(next).copied() {
            next += 1;
            for part in &self.sub_topologies {
                let mut open: Vec<_> = part.nodes.iter().filter(|node| node.writes() == Some(topic)).collect();
                while let Some(node) = open.pop() {
                    match &node.reads {
                        _ if node.gives_table() => return true,
                        Some(Reads::Repartition { topic, .. }) if !topics.contains(&topic) => topics.push(topic),
                        None if *node.step.op() != Op::ToStream => {
                            open.extend(record_edges(node).map(|edge| &part.nodes[edge.from]))
                        }
                        _ => {}
                    }
                }
            }
        }
        false
    }

    /// The nodes that a node's records reach, also through repartitions. That includes the node itself.
    pub fn nodes_behind(&self, part: usize, node: usize) -> Vec<&PlannedNode> {
        let (mut starts, mut next, mut nodes) = (vec![(part, node)], 0, Vec::new());
        while let Some((part, node)) = starts.get(next).copied() {
            next += 1;
            let part = &self.sub_topologies[part];
            for (node, _) in part.nodes.iter().zip(part.reached_from(node)).filter(|(_, is_reached)| *is_reached) {
                nodes.push(node);
                for (index, reader) in self.sub_topologies.iter().enumerate() {
                    let input = reader.inputs.iter().find(|it| node.writes().is_some_and(|topic| **topic == *it.topic));
                    starts.extend(input.map(|input| (index, input.node)).filter(|start| !starts.contains(start)));
                }
            }
        }
        nodes
    }

    pub fn reaches_a_store(&self, part: usize, node: usize) -> bool {
        self.nodes_behind(part, node).iter().any(|node| !node.step.stores.is_empty())
    }
}

impl Plan {
    /// Whether a node's records reach a topic that a rebuild does not put right, as it does a table's.
    pub fn reaches_a_stream(&self, part: usize, node: usize) -> bool {
        let is_tables = |name: &String| self.layout().topic(name).is_some_and(|it| it.options.is_compacted());
        let mut sinks = self.nodes_behind(part, node).into_iter().map(|it| &it.step).filter(|it| it.sink().is_some());
        sinks.any(|sink| sink.stores.is_empty() && !sink.topic().is_some_and(is_tables))
    }
}

impl PlannedNode {
    /// Whether it joins a stream with a table at once, and so keeps nothing.
    pub fn looks_up(&self) -> bool {
        matches!(self.step.op(), Op::JoinTable(_) | Op::JoinGlobal(_)) && self.step.stores.is_empty()
    }

    fn gives_table(&self) -> bool {
        self.step.keeps_table
            || matches!(self.step.op(), Op::Combine { .. })
            || matches!(self.reads, Some(Reads::Topics { kind: SourceKind::Table, .. }))
    }
}
