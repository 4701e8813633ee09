use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rillway_plan::{Catalog, ExecutionMode, Layout, LogicalPlan, Mistake, Physical, Plan, Settings, edit};
use rillway_record::{Partitioner, check_name};

use crate::builder::{Builder, Remarks, check_loops};
use crate::error::{File, TopologyError};
use crate::planner::{self, Pins};
use crate::yaml;

/// An application's logical plan, from a YAML file or from Rust. Clones share it.
#[derive(Clone)]
pub struct Topology {
    logical: LogicalPlan,
    remarks: Arc<Remarks>,
    file: Option<Arc<File>>,
}

/// Reads a file of values for parameters. `file_name` is only for error messages.
pub fn parameter_values(text: &str, file_name: &str) -> Result<BTreeMap<String, String>, TopologyError> {
    let file = File { name: file_name.into(), text: text.trim_start_matches('\u{feff}').into() };
    yaml::read_values(&file.text).map_err(|mistake| file.render(mistake))
}

impl Topology {
    /// Reads and checks a topology file. `file_name` is only for error messages.
    pub fn from_yaml(text: &str, file_name: &str) -> Result<Self, TopologyError> {
        Self::from_files(text, file_name, &BTreeMap::new())
    }

    /// `files` has the files that it names, by their paths, and its parameters' values under [`yaml::PARAMETER_PREFIX`].
    pub fn from_files(text: &str, file_name: &str, files: &BTreeMap<String, String>) -> Result<Self, TopologyError> {
        let missing = |path: &str| {
            format!(
                "the file `{path}` was not given; send its text under `files`, or write a schema under `schema_text`"
            )
        };
        let parameters = files.keys().filter_map(|path| path.strip_prefix(yaml::PARAMETER_PREFIX));
        let undeclared = RefCell::new(BTreeSet::from_iter(parameters));
        let read = |path: &str| {
            undeclared.borrow_mut().remove(path.strip_prefix(yaml::PARAMETER_PREFIX).unwrap_or_default());
            files.get(path).cloned().ok_or_else(|| missing(path))
        };
        Self::from_text(text, file_name, |text| match (yaml::read(text, &read)?, undeclared.borrow().first()) {
            (_, Some(name)) => Err(Mistake::new(format_args!("a value was given for `{name}`, which is no parameter"))),
            (read, None) => Ok(read),
        })
    }

    /// `read` gives the text of each schema file that it names.
    pub fn from_yaml_with(text: &str, file_name: &str, read: yaml::ReadFile<'_>) -> Result<Self, TopologyError> {
        Self::from_text(text, file_name, |text| yaml::read(text, read))
    }

    /// For a file in any language. The places of the mistakes of `read` are in the text that it gets.
    pub fn from_text(
        text: &str,
        file_name: &str,
        read: impl FnOnce(&str) -> Result<(Settings, Builder), Mistake>,
    ) -> Result<Self, TopologyError> {
        let file = Arc::new(File { name: file_name.into(), text: text.trim_start_matches('\u{feff}').into() });
        let (settings, builder) = read(&file.text).map_err(|mistake| file.render(mistake))?;
        Self::checked(builder, settings, Some(file))
    }

    pub fn from_builder(builder: Builder, settings: Settings) -> Result<Self, TopologyError> {
        check_settings(&settings)?;
        Self::checked(builder, settings, None)
    }

    /// For a plan that another process has built.
    pub fn from_logical(logical: LogicalPlan) -> Result<Self, TopologyError> {
        check_settings(&logical.settings).and(logical.graph.validate())?;
        Ok(Self { logical, remarks: Arc::default(), file: None })
    }

    /// Planning finds what no single step can see.
    fn checked(builder: Builder, settings: Settings, file: Option<Arc<File>>) -> Result<Self, TopologyError> {
        let logical = LogicalPlan { settings, graph: builder.graph.into() };
        let this = Self { logical, remarks: builder.remarks.into(), file };
        this.plan_offline(1, &[])?;
        debug_assert_eq!(this.logical.graph.validate(), Ok(()), "a coordinator would refuse this plan");
        this.remarks.check_fields(&this.logical.graph, None).map_err(|mistake| this.render(mistake))?;
        Ok(this)
    }

    /// Refuses a field that no version of its topic's schema has. It asks the registry, and so blocks.
    pub fn check_fields_with_registry(&self, catalog: &Catalog) -> Result<(), TopologyError> {
        let mut catalog = catalog.clone();
        catalog.retain(|topic, _| self.settings().is_in_scope(topic));
        self.remarks.check_fields(&self.logical.graph, Some(&catalog)).map_err(|mistake| self.render(mistake))
    }

    /// Refuses a topic that is not, or would not be, set up as the file says. Planning does not do this, so that a
    /// running application can follow a topic that has gained partitions.
    pub fn check_topics(&self, catalog: &Catalog) -> Result<(), TopologyError> {
        let mut catalog = catalog.clone();
        catalog.retain(|topic, _| self.settings().is_in_scope(topic));
        self.remarks.check_topics(&self.logical.graph, &catalog).map_err(|mistake| self.render(mistake))
    }

    /// Refuses a loop without end, and an expression that YAML has altered or that is sure to fail. Gives a
    /// line for each thing that is valid but may surprise.
    /// Reading a topology does not do this, so that any that was once submitted can still be read.
    pub fn review(&self) -> Result<Vec<String>, TopologyError> {
        self.remarks.refusals.first().map_or(Ok(()), |refusal| Err(self.render(refusal.clone())))?;
        check_loops(&self.logical.graph).map_err(|mistake| self.render(mistake))?;
        let notes = self.remarks.notes.iter().cloned().chain(planner::read_back_notes(&self.logical.graph));
        let rendered = notes.map(|note| self.render(note).to_string());
        Ok(rendered.filter_map(|note| note.lines().next().map(String::from)).collect())
    }

    pub fn logical(&self) -> &LogicalPlan {
        &self.logical
    }

    pub fn settings(&self) -> &Settings {
        &self.logical.settings
    }

    pub fn application(&self) -> &str {
        &self.settings().application
    }

    /// Has state read these topics through a repartition, since their keys may be on any partition.
    /// A version that follows a layout takes them from that layout.
    pub fn with_misplaced_keys(mut self, topics: impl IntoIterator<Item = String>) -> Self {
        self.logical.settings.partitioners.extend(topics.into_iter().map(|topic| (topic, Partitioner::Arbitrary)));
        self
    }

    /// Says that its closures are from another build than those of `running`, and so may all differ from them.
    pub fn with_new_closures(mut self, running: &Plan) -> Self {
        self.logical.settings.refiltered = edit::refiltered(&running.logical.graph, &self.logical.graph, true);
        self
    }

    pub fn with_topic_scope(mut self, scope: Option<rillway_plan::Globs>) -> Self {
        self.logical.settings.topic_scope = scope;
        self
    }

    /// The physical plan for a log that has these topics.
    pub fn plan(&self, catalog: &Catalog) -> Result<Plan, TopologyError> {
        Ok(self.make(catalog, &Pins::new(), None)?.into())
    }

    /// The plan of a version that follows `running`. Its stores keep their partition counts, behind
    /// a repartition if their inputs now have others, unless they are among `discard`.
    pub fn plan_after(&self, running: &Layout, catalog: &Catalog, discard: &[String]) -> Result<Plan, TopologyError> {
        let is_rescaled = self.settings().internal_topics.partitions != running.settings.internal_topics.partitions;
        let stays = |name: &str| !is_rescaled && !discard.iter().any(|gone| gone == edit::owner(name));
        Ok(self.following(running).make(catalog, &planner::pins(running, stays), None)?.into())
    }

    /// [`Topology::plan_after`] for a version that takes over what `running` has left unread in its
    /// repartition topics. Those topics stay as they are, and no other is added.
    pub fn plan_handover(&self, running: &Layout, catalog: &Catalog) -> Result<Plan, TopologyError> {
        let (this, pins) = (self.following(running), planner::pins(running, |_| true));
        let inheriting = this.make(catalog, &pins, Some(running))?;
        let is_fresh = this.make(catalog, &pins, None).is_ok_and(|fresh| fresh == inheriting);
        Ok(Physical { has_inherited_topics: !is_fresh, ..inheriting }.into())
    }

    /// [`Topology::plan_after`], but inherited repartition topics stay for as long as leaving them would cost or move a store.
    pub fn plan_edit(&self, running: &Plan, catalog: &Catalog, discard: &[String]) -> Result<Plan, TopologyError> {
        let mut layout = running.layout().clone();
        layout.settings.refiltered.extend(edit::refiltered(&running.logical.graph, &self.logical.graph, false));
        let fresh = self.plan_after(&layout, catalog, discard)?;
        if !running.layout().has_inherited_topics {
            return Ok(fresh);
        }
        let losses = |next: &Plan| {
            let edit::Comparison { discards, moves, .. } =
                edit::compare_discarding(running, next, &[], discard).expect("nothing is to be kept");
            (discards.iter().filter(|store| !discard.contains(store)).count(), moves.len())
        };
        let inherited = self.plan_handover(&layout, catalog)?;
        Ok(if losses(&inherited) < losses(&fresh) { inherited } else { fresh })
    }

    /// [`Topology::plan_after`] for a version that computes every store again. Unlike one that only discards them, it
    /// also removes from its tables' topics the rows that earlier filters have sent.
    pub fn plan_rebuild(&self, running: &Layout, catalog: &Catalog) -> Result<Plan, TopologyError> {
        let (mut this, mut layout) = (self.clone(), running.clone());
        this.logical.settings.refiltered.clear();
        layout.settings.refiltered.clear();
        let everything: Vec<String> = running.stores.iter().map(|store| edit::owner(&store.name).to_owned()).collect();
        this.plan_after(&layout, catalog, &everything)
    }

    /// The plan if every topic that is named, and `extra_topics`, had this many partitions, or as many as the file states.
    pub fn plan_offline(&self, partitions: u32, extra_topics: &[String]) -> Result<Plan, TopologyError> {
        self.assuming(partitions, extra_topics, ExecutionMode::Parallel)
    }

    /// The plan for a test driver, which has one partition, and processes each record to the end before the next.
    /// Unless it is `cached`, every update goes downstream.
    pub fn plan_lockstep(&self, extra_topics: &[String], cached: bool) -> Result<Plan, TopologyError> {
        let mut this = self.clone();
        this.logical.settings.cache *= u64::from(cached);
        this.assuming(1, extra_topics, ExecutionMode::Lockstep)
    }

    fn assuming(&self, partitions: u32, extra_topics: &[String], mode: ExecutionMode) -> Result<Plan, TopologyError> {
        let topics = self.logical.graph.named_inputs().map(|(topic, _)| topic).chain(extra_topics);
        let stated = self.remarks.stated_partitions().filter(|_| mode == ExecutionMode::Parallel);
        let catalog = topics.map(|topic| (topic.clone(), partitions)).chain(stated).collect();
        Ok(planner::make(&self.logical, &catalog, mode, &Pins::new(), None).map_err(|it| self.render(it))?.into())
    }

    fn following(&self, running: &Layout) -> Self {
        let mut this = self.clone();
        this.logical.settings.partitioners.extend(running.settings.partitioners.clone());
        this.logical.settings.generations.clone_from(&running.settings.generations);
        this.logical.settings.refiltered.extend(running.settings.refiltered.iter().cloned());
        this
    }

    fn make(&self, catalog: &Catalog, pins: &Pins, like: Option<&Layout>) -> Result<Physical, TopologyError> {
        let catalog = &self.remarks.with_stated_outputs(&self.logical.graph, catalog);
        planner::require_inputs(&self.logical.graph, self.settings(), catalog)
            .and_then(|()| planner::make(&self.logical, catalog, ExecutionMode::Parallel, pins, like))
            .map_err(|mistake| self.render(mistake))
    }

    fn render(&self, mistake: Mistake) -> TopologyError {
        match &self.file {
            Some(file) => file.render(mistake),
            None => mistake.into(),
        }
    }
}

fn check_settings(settings: &Settings) -> Result<(), Mistake> {
    settings.check_limits()?;
    check_name(&settings.application).map_err(Mistake::new).and(settings.internal_topics.check())
}

impl std::fmt::Debug for Topology {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Topology({})", self.application())
    }
}
