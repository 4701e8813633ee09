//! Which of the users' topics a plan reads and writes.

use std::collections::BTreeSet;

use rillway_plan::{
    Catalog, Graph, Mistake, OnError, Op, Settings, Source, SourceKind, Start, TopicLayout, TopicOptions, TopicRole,
};
use rillway_record::{did_you_mean, is_internal_topic};

pub(super) struct UserTopics {
    pub layouts: Vec<TopicLayout>,
    matchable: Catalog,
}

impl UserTopics {
    pub fn partitions_of(&self, topic: &str) -> u32 {
        self.layouts.iter().find(|known| known.name == topic).map_or(1, |known| known.partitions)
    }

    pub fn read_by(&self, source: &Source) -> Vec<(String, u32)> {
        source.topics.among(self.matchable.keys()).iter().map(|name| (name.clone(), self.partitions_of(name))).collect()
    }
}

fn written<'a>(graph: &'a Graph, settings: &'a Settings) -> BTreeSet<&'a String> {
    let sinks = graph.steps().filter_map(|(_, step)| step.topic());
    let sinks = sinks.chain(&settings.late_topic);
    sinks.chain(if let OnError::DeadLetter(topic) = &settings.on_error { Some(topic) } else { None }).collect()
}

fn named_as_internal(topic: &str) -> Mistake {
    Mistake::new(format_args!("`{topic}` ends as the names of internal topics do; choose another name"))
}

/// A pattern never takes in the application's own output, which would loop, internal topics, or those out of its scope.
fn matchable(graph: &Graph, settings: &Settings, catalog: &Catalog) -> Catalog {
    let written = written(graph, settings);
    let mut matchable = catalog.clone();
    matchable.retain(|name, _| !written.contains(name) && !is_internal_topic(name) && settings.is_in_scope(name));
    matchable
}

pub(crate) fn require_inputs(graph: &Graph, settings: &Settings, catalog: &Catalog) -> Result<(), Mistake> {
    let written = written(graph, settings);
    if let Some((topic, span)) =
        graph.named_inputs().find(|(topic, _)| !catalog.contains_key(*topic) && !written.contains(topic))
    {
        let advice = match did_you_mean(topic, catalog.keys().map(String::as_str).filter(|it| settings.is_in_scope(it)))
        {
            nothing if nothing.is_empty() => format!("; create it with `rillway topics create {topic} --partitions N`"),
            nearest => nearest,
        };
        return Err(Mistake::new(format_args!("the input topic `{topic}` does not exist{advice}")).or_at(span));
    }
    let matchable = matchable(graph, settings, catalog);
    match graph.sources().find(|(source, ..)| source.topics.among(matchable.keys()).is_empty()) {
        Some((source, _, span)) => Err(Mistake::new(format_args!("no topic matches `{}`", source.topics)).or_at(span)),
        None => Ok(()),
    }
}

fn gives_a_table(graph: &Graph, node: usize) -> bool {
    graph.step(node).is_some_and(|step| match step.op() {
        Op::Table { .. } | Op::Suppress(_) => true,
        Op::Restamp(_) => gives_a_table(graph, graph.nodes[node].edges[0].from),
        _ => step.keeps_table,
    })
}

pub(super) fn settle(graph: &Graph, settings: &Settings, catalog: &Catalog) -> Result<UserTopics, Mistake> {
    let matchable = matchable(graph, settings, catalog);
    let partitioned = graph.sources().filter(|(_, kind, _)| *kind != SourceKind::GlobalTable);
    let inputs = partitioned.flat_map(|(source, ..)| source.topics.among(matchable.keys()));
    let written = written(graph, settings);
    // Topics that are written do not count, so that creating them leaves the plan as it is.
    let widest = inputs.filter(|name| !written.contains(name)).filter_map(|name| catalog.get(&name).copied()).max();
    let layout = |name: &String, role, formats| TopicLayout {
        name: name.clone(),
        role,
        partitions: catalog.get(name).copied().or(widest).unwrap_or(1),
        formats,
        options: Default::default(),
    };

    let mut layouts: Vec<TopicLayout> = Vec::new();
    for (source, kind, span) in graph.sources() {
        for name in source.topics.among(matchable.keys()) {
            if is_internal_topic(&name) && name.starts_with(&settings.internal_prefix()) {
                return Err(named_as_internal(&name).or_at(span));
            }
            if layouts.iter().any(|known| known.name == name) {
                if kind == SourceKind::GlobalTable {
                    continue;
                }
                let message = format!("the topic `{name}` is read twice; read it in one source, and use that twice");
                return Err(Mistake::new(message).or_at(span));
            }
            let role = TopicRole::Input { kind, timed: source.timestamp.is_some(), start: source.start };
            layouts.push(layout(&name, role, Some(source.formats.clone())));
        }
    }
    for (node, step) in graph.steps() {
        let Some((name, writes)) = step.topic().zip(step.sink()) else {
            continue;
        };
        if is_internal_topic(name) {
            return Err(named_as_internal(name).or_at(node.span.as_ref()));
        }
        let is_table = writes.formats.window.is_none() && gives_a_table(graph, node.edges[0].from);
        let options = if is_table { TopicOptions::compacted() } else { TopicOptions::default() };
        match layouts.iter_mut().find(|known| known.name == *name) {
            Some(TopicLayout { role: TopicRole::Output, .. }) if is_table => {}
            // Compaction would lose the stream's records.
            Some(known @ TopicLayout { role: TopicRole::Output, .. }) => known.options = options,
            Some(TopicLayout { role: TopicRole::Input { start: Start::Latest | Start::At(_), .. }, .. }) => {
                let message =
                    format!("`{name}` is read from its first record, since it is written here too; remove its `start`");
                return Err(Mistake::new(message).or_at(node.span.as_ref()));
            }
            Some(known) => known.role = TopicRole::Through,
            None => {
                layouts.push(TopicLayout { options, ..layout(name, TopicRole::Output, Some(writes.formats.clone())) })
            }
        }
    }
    if let OnError::DeadLetter(name) = &settings.on_error {
        if layouts.iter().any(|known| known.name == *name) {
            let message = format!("the dead-letter topic `{name}` is also an input or output");
            return Err(Mistake::new(message).or_at(graph.on_error_span.as_ref()));
        }
        if is_internal_topic(name) {
            return Err(named_as_internal(name).or_at(graph.on_error_span.as_ref()));
        }
        layouts.push(layout(name, TopicRole::DeadLetter, None));
    }
    if let Some(name) = &settings.late_topic {
        match layouts.iter().find(|known| known.name == *name) {
            Some(TopicLayout { role: TopicRole::DeadLetter, .. }) => {}
            Some(_) => {
                return Err(Mistake::new(format_args!("the `late_topic`, `{name}`, is also an input or output")));
            }
            None if is_internal_topic(name) => return Err(named_as_internal(name)),
            None => layouts.push(layout(name, TopicRole::DeadLetter, None)),
        }
    }
    Ok(UserTopics { layouts, matchable })
}
