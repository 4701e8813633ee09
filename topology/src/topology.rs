use std::collections::BTreeMap;
use std::sync::Arc;

use rillway_record::{Format, Partitioner, check_name};

use crate::error::{File, Mistake, TopologyError};
use crate::graph::{Builder, Graph};
use crate::layout::{Catalog, Layout, Settings};
use crate::plan::{self, Pace, Plan};
use crate::{Listener, Sightings, upgrade, yaml};

/// An application's logical plan and settings, from a YAML file or from Rust. Clones share it.
#[derive(Clone)]
pub struct Topology {
    settings: Settings,
    graph: Arc<Graph>,
    version: Option<String>,
    file: Option<Arc<File>>,
    listener: Option<Arc<dyn Listener>>,
}

impl Topology {
    /// Reads and checks a topology file. `file_name` is only for error messages.
    pub fn from_yaml(text: &str, file_name: &str) -> Result<Self, TopologyError> {
        Self::from_files(text, file_name, &BTreeMap::new())
    }

    /// `files` has the schema files that it names, by their paths.
    pub fn from_files(text: &str, file_name: &str, files: &BTreeMap<String, String>) -> Result<Self, TopologyError> {
        let missing = |path: &str| format!("the file `{path}` was not given; write the schema under `schema_text`");
        Self::from_yaml_with(text, file_name, &|path| files.get(path).cloned().ok_or_else(|| missing(path)))
    }

    /// `read` gives the text of each schema file that it names.
    pub fn from_yaml_with(text: &str, file_name: &str, read: yaml::ReadFile<'_>) -> Result<Self, TopologyError> {
        let file = Arc::new(File { name: file_name.into(), text: text.trim_start_matches('\u{feff}').into() });
        let (settings, builder) = yaml::read(&file.text, read).map_err(|mistake| file.render(mistake))?;
        Self { settings, graph: Arc::new(builder.into_graph()), version: None, file: Some(file), listener: None }
            .checked()
    }

    /// A topology that holds closures. Workers that hold the same `version` run it alike.
    pub fn from_builder(builder: Builder, settings: Settings, version: String) -> Result<Self, TopologyError> {
        check_name(&settings.application).map_err(Mistake::new)?;
        settings.internal_topics.check()?;
        Self { settings, graph: Arc::new(builder.into_graph()), version: Some(version), file: None, listener: None }
            .checked()
    }

    /// Planning finds what no single step can see.
    fn checked(self) -> Result<Self, TopologyError> {
        self.plan_offline(1, &[])?;
        self.graph.check_fields(None).map_err(|mistake| self.render(mistake))?;
        Ok(self)
    }

    /// Refuses a field that no version of its topic's schema has. It asks the registry, and so blocks.
    pub fn check_fields_with_registry(&self, catalog: &Catalog) -> Result<(), TopologyError> {
        self.graph.check_fields(Some(catalog)).map_err(|mistake| self.render(mistake))
    }

    /// Refuses a loop without end, and an expression that YAML has altered or that is sure to fail. Gives a
    /// line for each thing that is valid but may surprise.
    /// Reading a topology does not do this, so that any that was once submitted can still be read.
    pub fn review(&self) -> Result<Vec<String>, TopologyError> {
        self.graph.refusals.first().map_or(Ok(()), |refusal| Err(self.render(refusal.clone())))?;
        self.graph.check_loops().map_err(|mistake| self.render(mistake))?;
        let notes = self.graph.notes.iter().cloned().chain(plan::read_back_notes(&self.graph));
        let rendered = notes.map(|note| self.render(note).to_string());
        Ok(rendered.filter_map(|note| note.lines().next().map(String::from)).collect())
    }

    /// What the records so far have shown of its fields and joins, in all tasks that were planned from it.
    pub fn sightings(&self) -> Sightings {
        Sightings::of(&self.graph.watches)
    }

    /// The application's name.
    pub fn application(&self) -> &str {
        &self.settings.application
    }

    /// The declared version of a topology written in Rust.
    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    /// Has each worker that runs the topology tell `listener` what it does.
    pub fn with_listener(self, listener: impl Listener + 'static) -> Self {
        Self { listener: Some(Arc::new(listener)), ..self }
    }

    /// Has state read these topics through a repartition, since their keys may be on any partition.
    /// A version that follows a layout, and a worker that plans it again, take them from that layout.
    pub fn with_misplaced_keys(mut self, topics: impl IntoIterator<Item = String>) -> Self {
        self.settings.partitioners.extend(topics.into_iter().map(|topic| (topic, Partitioner::Arbitrary)));
        self
    }

    pub fn listener(&self) -> Option<&Arc<dyn Listener>> {
        self.listener.as_ref()
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The physical plan for a log that has these topics.
    pub fn plan(&self, catalog: &Catalog) -> Result<Plan, TopologyError> {
        self.plan_like(catalog, None)
    }

    fn plan_like(&self, catalog: &Catalog, like: Option<&Layout>) -> Result<Plan, TopologyError> {
        plan::require_inputs(&self.graph, &self.settings, catalog)
            .and_then(|()| plan::make(&self.graph, &self.settings, catalog, Pace::Parallel, like))
            .map_err(|mistake| self.render(mistake))
    }

    /// The layout of a version that follows `running`. Its stores keep their partition counts, behind
    /// a repartition if their inputs now have others, unless they are among `discard`.
    /// Inherited repartition topics stay too, for as long as leaving them would cost a store.
    pub fn plan_after(&self, running: &Layout, catalog: &Catalog, discard: &[String]) -> Result<Layout, TopologyError> {
        let is_rescaled = self.settings.internal_topics.partitions != running.settings.internal_topics.partitions;
        let stays = |name: &str| !is_rescaled && !discard.iter().any(|gone| gone == upgrade::owner(name));
        let pinned = self.pinned_to(running, stays);
        let fresh = pinned.plan(catalog)?.layout().clone();
        if !running.has_inherited_topics {
            return Ok(fresh);
        }
        let losses = |next: &Layout| {
            let lost = upgrade::compare(running, next, &[]).expect("nothing is to be kept").discards;
            lost.iter().filter(|store| !discard.contains(store)).count()
        };
        let inherited = pinned.inheriting(running, catalog)?;
        Ok(if losses(&inherited) < losses(&fresh) { inherited } else { fresh })
    }

    /// [`Topology::plan_after`] for a version that takes over what `running` has left unread in its
    /// repartition topics. Those topics stay as they are, and no other is added.
    pub fn plan_handover(&self, running: &Layout, catalog: &Catalog) -> Result<Layout, TopologyError> {
        self.pinned_to(running, |_| true).inheriting(running, catalog)
    }

    fn inheriting(&self, running: &Layout, catalog: &Catalog) -> Result<Layout, TopologyError> {
        let layout = self.plan_like(catalog, Some(running))?.layout().clone();
        let is_fresh = self.plan(catalog).is_ok_and(|fresh| fresh.layout().runs_as(&layout.as_sent()));
        Ok(Layout { has_inherited_topics: !is_fresh, ..layout })
    }

    fn pinned_to(&self, layout: &Layout, stays: impl Fn(&str) -> bool) -> Self {
        let mut graph = Graph::clone(&self.graph);
        for store in graph.stores.iter_mut().filter(|store| stays(&store.name)) {
            let known = layout.stores.iter().find(|known| known.name == store.name);
            store.pinned = known.map(|known| known.basis.partitions).filter(|partitions| *partitions > 0);
            store.pinned_format = known.and_then(|known| known.basis.key_format.parse().ok()).filter(Format::is_plain);
        }
        let mut pinned = Self { graph: Arc::new(graph), ..self.clone() };
        pinned.settings.partitioners.extend(layout.settings.partitioners.clone());
        pinned
    }

    /// The plan for the topics that a submission found, and by the optimizer's rules that it had.
    pub fn plan_as_submitted(&self, submitted: &Layout) -> Result<Plan, TopologyError> {
        let mut pinned = self.pinned_to(submitted, |_| true);
        pinned.settings.optimize.clone_from(&submitted.settings.optimize);
        let mut plan = pinned.plan_like(&submitted.catalog, Some(submitted))?;
        let own = &mut Arc::get_mut(&mut plan.0).expect("the plan has no clone yet").layout;
        own.has_inherited_topics = submitted.has_inherited_topics;
        Ok(plan)
    }

    /// The plan if every topic that is named, and `extra_topics`, had this many partitions.
    pub fn plan_offline(&self, partitions: u32, extra_topics: &[String]) -> Result<Plan, TopologyError> {
        self.plan_at(&self.assumed_catalog(partitions, extra_topics), Pace::Parallel)
    }

    pub(crate) fn without_cache(&self) -> Self {
        Self { settings: Settings { cache: 0, ..self.settings.clone() }, ..self.clone() }
    }

    pub(crate) fn assumed_catalog(&self, partitions: u32, extra_topics: &[String]) -> Catalog {
        self.graph.named_inputs().map(|(topic, _)| topic).chain(extra_topics).map(|t| (t.clone(), partitions)).collect()
    }

    pub(crate) fn plan_at(&self, catalog: &Catalog, pace: Pace) -> Result<Plan, TopologyError> {
        plan::make(&self.graph, &self.settings, catalog, pace, None).map_err(|mistake| self.render(mistake))
    }

    fn render(&self, mistake: Mistake) -> TopologyError {
        match &self.file {
            Some(file) => file.render(mistake),
            None => mistake.into(),
        }
    }
}

impl std::fmt::Debug for Topology {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Topology({})", self.application())
    }
}
