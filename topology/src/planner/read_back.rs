//! Keeps the order of records across a user's topic that the application writes and reads back.
//!
//! Such a topic carries no labels, so it keeps only each key's order, from one sink. Where a later step needs
//! more, the application's own records do not wait for their trip: they go through an ordered repartition to
//! an [`Op::ReadBack`], which writes them to the topic and goes on with them at once. The topic is still read,
//! for the records of other producers.

use rillway_plan::{
    Edge, Graph, Keyed, Layout, Mistake, Op, Shape, Source, Step, StoreDef, StoreId, StoreOptions, Topics, Work,
};

use super::order::sequenced;
use super::placement::{Pin, Pins};
use super::topics::UserTopics;

/// Each topic that is read back, with the first step that depends on an order which the topic loses.
fn losses(graph: &Graph) -> Vec<(String, usize)> {
    let sequenced = sequenced(graph);
    let first_to_notice = |topic: &String| {
        let (writers, (reader, source)) = (graph.writers(std::slice::from_ref(topic)).count(), graph.reader(topic)?);
        // For each node that the topic feeds, whether its records have met others since.
        let mut is_mixed = vec![None; graph.nodes.len()];
        is_mixed[reader] = (writers > 0).then_some(writers > 1 || source.topics.names().len() > 1);
        let found = (reader + 1..graph.nodes.len()).find(|index| {
            let (edges, step) = (&graph.nodes[*index].edges, graph.step(*index));
            let mixes = edges.len() > 1 || step.is_some_and(|step| step.changes_key && !step.keeps_key);
            is_mixed[*index] = edges.iter().filter_map(|edge| is_mixed[edge.from]).max().map(|it| it || mixes);
            let needs_order = |step: &Step| {
                let is_read_in_order =
                    step.topic().and_then(|it| graph.reader(it)).is_some_and(|(it, _)| sequenced[it]);
                let shows_updates = *step.op() == Op::ToStream && sequenced[*index];
                step.needs_order || step.keeps_empty_groups || shows_updates || is_read_in_order
            };
            is_mixed[*index] == Some(true) && step.is_some_and(needs_order)
        });
        Some((topic.clone(), found?))
    };
    graph.named_inputs().filter_map(|(topic, _)| first_to_notice(topic)).collect()
}

/// Why the application's own records must make the trip through the topic.
fn obstacle(graph: &Graph, topic: &String) -> Option<&'static str> {
    let ((reader, source), mut sinks) = (graph.reader(topic)?, graph.writers(std::slice::from_ref(topic)));
    let before =
        |node: usize| [graph.feeders(node), graph.nodes[node].edges.iter().map(|it| it.from).collect()].concat();
    if Graph::reach(before(reader), before).contains(&reader) {
        Some("it is part of a loop")
    } else if source.timestamp.is_some() {
        Some("its source has a `timestamp` of its own")
    } else {
        let has_partitioner = |sink| graph.step(sink).and_then(Step::sink).is_some_and(|it| it.partitioner.is_some());
        sinks.any(has_partitioner).then_some("its sink has a partitioner")
    }
}

/// Points out the steps whose order [`keep_order`] cannot keep.
pub(crate) fn notes(graph: &Graph) -> Vec<Mistake> {
    let note = |(topic, node): (String, usize)| {
        let message = format!(
            "this step depends on order, but `{topic}` is written and read back, and as {}, only each key's own \
             order is kept; if you can, go on from the pipeline that writes it",
            obstacle(graph, &topic)?
        );
        Some(Mistake::new(message).or_at(graph.nodes[node].span.as_ref()))
    };
    losses(graph).into_iter().filter_map(note).collect()
}

/// With `like`, it does so only where that layout does.
pub(super) fn keep_order(graph: &mut Graph, topics: &UserTopics, pins: &mut Pins, like: Option<&Layout>) {
    let mut wanted: Vec<_> = losses(graph).into_iter().map(|(topic, _)| (format!("{topic}.unread"), topic)).collect();
    wanted.retain(|(store, topic)| obstacle(graph, topic).is_none() && like.is_none_or(|it| it.store(store).is_some()));
    for (store, topic) in wanted {
        // Then a record without a key is read back in the task that wrote it.
        pins.entry(store.clone()).or_insert(Pin { partitions: topics.partitions_of(&topic), ..Pin::default() });
        graph.stores.push(StoreDef::new(StoreOptions::named(store), Shape::Buffer));
        bypass(graph, &topic, StoreId(graph.stores.len() - 1));
    }
}

fn bypass(graph: &mut Graph, topic: &String, store: StoreId) {
    let (reader, source) = graph.reader(topic).expect("it is read back");
    let source = Source { topics: Topics::Named(vec![topic.clone()]), ..source.clone() };
    let sinks: Vec<usize> = graph.writers(std::slice::from_ref(topic)).collect();
    for index in &sinks {
        let sink = graph.step(*index).and_then(Step::sink).expect("only sinks write to it so far").clone();
        graph.nodes[*index].work = Work::Step(Op::Encode { sink, source: source.clone() }.into());
    }
    let (merge, joint) = (graph.nodes.len(), graph.nodes.len() + 1);
    graph.insert(merge, sinks[0], Work::Step(Op::Merge.into()), sinks.iter().copied().map(Edge::records_of).collect());
    let keyed = Keyed { keeps_null_keys: true, ..Keyed::named(topic).with_inputs(&["written", "read"]) };
    let step = Step::from(Op::ReadBack { topic: topic.clone(), source }).with_stores([store]).keyed(keyed);
    graph.insert(joint, sinks[0], Work::Step(step), Vec::new());
    graph.edges().filter(|edge| edge.from == reader).for_each(|edge| edge.from = joint);
    graph.nodes[joint].edges = vec![Edge::records_of(merge), Edge::records_of(reader)];
    graph.reorder(&parents_first(graph));
}

/// The nodes in their present order, as far as that lets parents come first.
fn parents_first(graph: &Graph) -> Vec<usize> {
    let (mut order, mut is_placed) = (Vec::new(), vec![false; graph.nodes.len()]);
    let is_ready = |node: usize, is_placed: &[bool]| graph.nodes[node].edges.iter().all(|edge| is_placed[edge.from]);
    while let Some(node) = (0..is_placed.len()).find(|node| !is_placed[*node] && is_ready(*node, &is_placed)) {
        is_placed[node] = true;
        order.push(node);
    }
    order
}
