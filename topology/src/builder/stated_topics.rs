//! What a file says about how its topics are set up. A plan takes partition counts from a catalog, so they are put there.

use rillway_plan::{Catalog, Graph, Mistake, Span};

use super::{Builder, Remarks};

#[derive(Clone)]
pub(super) struct StatedTopic {
    name: String,
    setup: Setup,
    span: Option<Span>,
}

#[derive(Clone)]
enum Setup {
    Partitions(u32),
    /// The name of a setting that `submit` cannot give to a topic that it creates.
    Unapplied(String),
}

impl Builder {
    /// Says that a topic has this many partitions, or is to be created with them.
    pub fn state_partitions(&mut self, topic: &str, count: u32) {
        self.state(topic, Setup::Partitions(count));
    }

    /// Says that a topic must exist, since it would be created without this setting.
    pub fn state_setting(&mut self, topic: &str, setting: &str) {
        self.state(topic, Setup::Unapplied(setting.into()));
    }

    fn state(&mut self, topic: &str, setup: Setup) {
        self.remarks.stated_topics.push(StatedTopic { name: topic.into(), setup, span: self.span.clone() });
    }
}

fn writes(graph: &Graph, topic: &String) -> bool {
    graph.steps().any(|(_, step)| step.topic() == Some(topic))
}

impl Remarks {
    pub(crate) fn stated_partitions(&self) -> impl Iterator<Item = (String, u32)> {
        self.stated_topics.iter().filter_map(|topic| match topic.setup {
            Setup::Partitions(count) => Some((topic.name.clone(), count)),
            Setup::Unapplied(_) => None,
        })
    }

    /// The catalog once the missing outputs that have a stated count are created.
    pub(crate) fn with_stated_outputs(&self, graph: &Graph, catalog: &Catalog) -> Catalog {
        self.stated_partitions().filter(|(name, _)| writes(graph, name)).chain(catalog.clone()).collect()
    }

    pub(crate) fn check_topics(&self, graph: &Graph, catalog: &Catalog) -> Result<(), Mistake> {
        let planned = self.with_stated_outputs(graph, catalog);
        for StatedTopic { name, setup, span } in &self.stated_topics {
            let problem = match (setup, planned.get(name)) {
                (Setup::Partitions(stated), Some(count)) if stated != count => format!(
                    "the partition count of `{name}` is {count}, not {stated}; state that count, or choose another topic"
                ),
                (Setup::Unapplied(setting), _) if writes(graph, name) && !catalog.contains_key(name) => {
                    format!("`{name}` would be created without its {setting}; create the topic beforehand")
                }
                _ => continue,
            };
            return Err(Mistake::new(problem).or_at(span.as_ref()));
        }
        Ok(())
    }
}
