//! Ways to read and change a graph that keep parents before children.

use crate::graph::{Carries, Edge, Graph, Node, Step, Work};

impl Edge {
    pub(super) fn records_of(from: usize) -> Self {
        Self { from, output: 0, carries: Carries::Records }
    }
}

impl Graph {
    pub(super) fn step(&self, node: usize) -> Option<&Step> {
        if let Work::Step(step) = &self.nodes[node].work { Some(step) } else { None }
    }

    /// A child appears once for each of its edges from `node`.
    pub(super) fn children(&self, node: usize) -> Vec<usize> {
        let edges =
            self.nodes.iter().enumerate().flat_map(|(child, own)| own.edges.iter().map(move |edge| (child, edge)));
        edges.filter(|(_, edge)| edge.from == node).map(|(child, _)| child).collect()
    }

    /// Adds a node at `index`, which moves all from there on up by one. It is named after `near`.
    pub(super) fn insert(&mut self, index: usize, near: usize, work: Work, edges: Vec<Edge>) {
        let Node { name, span, .. } = &self.nodes[near];
        let operator = if let Work::Step(step) = &work { step.operator } else { "repartition" };
        let node = Node { name: format!("{name}/{operator}"), work, edges, span: span.clone() };
        self.edges().filter(|edge| edge.from >= index).for_each(|edge| edge.from += 1);
        self.nodes.insert(index, node);
    }

    /// Puts a node into one input of `node`, which so moves up by one.
    pub(super) fn insert_before(&mut self, node: usize, port: usize, work: Work) {
        self.insert(node, node, work, vec![self.nodes[node].edges[port]]);
        self.nodes[node + 1].edges[port] = Edge::records_of(node);
    }

    /// `order` lists the nodes' present indexes in their new order.
    pub(super) fn reorder(&mut self, order: &[usize]) {
        let mut places = vec![0; order.len()];
        order.iter().enumerate().for_each(|(place, node)| places[*node] = place);
        self.nodes = order.iter().map(|node| self.nodes[*node].clone()).collect();
        self.edges().for_each(|edge| edge.from = places[edge.from]);
    }

    /// For a node without children.
    pub(super) fn remove(&mut self, index: usize) {
        self.nodes.remove(index);
        self.edges().filter(|edge| edge.from > index).for_each(|edge| edge.from -= 1);
    }

    fn edges(&mut self) -> impl Iterator<Item = &mut Edge> {
        self.nodes.iter_mut().flat_map(|node| &mut node.edges)
    }
}
