//! The streams and tables of a cluster: those of its applications' scripts, and those that are only declared.

use std::collections::{BTreeMap, BTreeSet};

use rillway_plan::Mistake;
use rillway_record::did_you_mean;

use super::rendering::{Listing, show};
use crate::catalog::{Relation, store_name};
use crate::registry::among;
use crate::script::Script;
use crate::syntax::ast::{Kind, Name, Statement};
use crate::syntax::{self, NamedTypes};
use crate::typing::function_names;

/// The script of an application, with what it has taken from the registry.
#[derive(Clone)]
pub struct ScriptFile {
    pub application: String,
    pub text: String,
    pub files: BTreeMap<String, String>,
}

pub struct Directory {
    /// The names of the applications that the shell creates begin with it.
    prefix: String,
    entries: Vec<Entry>,
    pub(super) types: NamedTypes,
    /// All applications, by name.
    applications: BTreeMap<String, Application>,
}

pub(super) struct Entry {
    pub relation: Relation,
    /// The application that has it, unless it is only declared.
    pub application: Option<String>,
}

#[derive(Default)]
struct Application {
    state: String,
    /// Absent if it is not written in SQL.
    script: Option<ScriptFile>,
    reads: Vec<String>,
    writes: Vec<String>,
}

impl Directory {
    pub fn new(namespace: Option<&str>) -> Self {
        let (entries, types, applications) = Default::default();
        Self { prefix: namespace.map_or("sql-".into(), |it| format!("{it}-sql-")), entries, types, applications }
    }

    /// The application that runs a table or a query of the shell.
    pub(super) fn application_of(&self, name: &str) -> String {
        store_name(&format!("{}{name}", self.prefix))
    }

    /// `text` is its file, in whichever language, and `files` are those that were submitted with it.
    pub fn add_application(
        &mut self,
        name: &str,
        state: String,
        text: &str,
        files: &BTreeMap<String, String>,
    ) -> Result<(), Mistake> {
        let application =
            self.applications.entry(name.into()).or_insert(Application { state, ..Application::default() });
        let Some(text) = Some(text.trim_start_matches('\u{feff}')).filter(|text| syntax::starts_as_script(text)) else {
            return Ok(());
        };
        let Script { catalog, statements, .. } = Script::read(text, name, &among(files))?;
        application.script = Some(ScriptFile { application: name.into(), text: text.into(), files: files.clone() });
        for statement in statements.iter().map(|it| &it.it) {
            application.reads.extend(
                statement.query().iter().flat_map(|query| query.sources()).map(|source| source.name.it.clone()),
            );
            application.writes.extend(statement.query().and(statement.writes()).map(|name| name.it.clone()));
        }
        // The other statements of such a script repeat what is declared elsewhere.
        let last = statements
            .last()
            .and_then(|last| if let Statement::Create(create) = &last.it { Some(&create.name.it) } else { None });
        let own =
            catalog.0.into_values().filter(|relation| !name.starts_with(&self.prefix) || Some(&relation.name) == last);
        self.entries.extend(own.map(|relation| Entry { relation, application: Some(name.into()) }));
        Ok(())
    }

    pub fn add_declaration(&mut self, text: &str) -> Result<(), Mistake> {
        syntax::parse(text, &mut self.types)?;
        let declared = Script::read(text, "declaration", &among(&BTreeMap::new()))?.catalog.0.into_values();
        self.entries.extend(declared.map(|relation| Entry { relation, application: None }));
        Ok(())
    }

    /// Those of its streams, tables and columns.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.entries
            .iter()
            .flat_map(|entry| entry.relation.columns().map(|column| &column.name).chain([&entry.relation.name]))
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.entries.iter().any(|entry| entry.relation.name == name)
    }

    pub(super) fn is_taken(&self, application: &str) -> bool {
        self.applications.contains_key(application)
    }

    pub(super) fn script_of(&self, application: &str) -> Option<&ScriptFile> {
        self.applications.get(application)?.script.as_ref()
    }

    /// Several scripts may declare one topic under one name. Then the one that fills it counts, or else the one with most columns.
    pub(super) fn find(&self, name: &Name) -> Result<&Entry, Mistake> {
        let all = Vec::from_iter(self.entries.iter().filter(|entry| entry.relation.name == name.it));
        let Some(best) = all.iter().max_by_key(|entry| (entry.relation.is_derived, entry.relation.columns().count()))
        else {
            let hint = did_you_mean(&name.it, self.entries.iter().map(|entry| entry.relation.name.as_str()));
            return Err(name.mistake(format_args!("there is no stream or table `{}`{hint}", name.it)));
        };
        if all
            .iter()
            .any(|other| (&other.relation.topic, other.relation.kind) != (&best.relation.topic, best.relation.kind))
        {
            let owners = Vec::from_iter(all.iter().filter_map(|entry| entry.application.as_deref())).join(", ");
            return Err(name.mistake(format_args!(
                "`{}` has several meanings, as in {owners}; choose one with --application",
                name.it
            )));
        }
        Ok(best)
    }

    /// The application that goes if this is dropped, unless it is only declared.
    pub(super) fn owner_to_drop(&self, kind: Kind, name: &Name) -> Result<Option<String>, Mistake> {
        let Entry { relation, application } = self.find(name)?;
        let uses_it = |(own, it): &(&String, &Application)| {
            own.starts_with(&self.prefix)
                && Some(*own) != application.as_ref()
                && it.reads.iter().chain(&it.writes).any(|used| *used == name.it)
        };
        let flaw = match (application, self.applications.iter().find(uses_it)) {
            _ if relation.kind != kind => format!("`{}` is a {}", name.it, relation.kind),
            (Some(owner), _) if !owner.starts_with(&self.prefix) => {
                format!("it belongs to the script of `{owner}`; edit that, and submit it again")
            }
            (_, Some((user, _))) => format!(
                "the application `{user}` uses it; drop what that writes first, or delete it with `rillway delete`"
            ),
            (owner, None) => return Ok(owner.clone()),
        };
        Err(name.mistake(flaw))
    }

    pub(super) fn listing(&self, what: &Name) -> Result<Listing, Mistake> {
        let of_kind = |kind| {
            let mut rows = Vec::from_iter(self.entries.iter().filter(|it| it.relation.kind == kind).map(
                |Entry { relation: it, application }| {
                    let [key, value] = [&it.key, &it.value].map(|part| part.encoding.name().to_owned());
                    [
                        it.name.clone(),
                        it.topic.clone(),
                        key,
                        value,
                        it.window.is_some().to_string(),
                        application.clone().unwrap_or("-".into()),
                    ]
                },
            ));
            rows.sort();
            show(["NAME", "TOPIC", "KEY_FORMAT", "VALUE_FORMAT", "WINDOWED", "APPLICATION"], rows)
        };
        Ok(match what.it.as_str() {
            "STREAMS" => of_kind(Kind::Stream),
            "TABLES" => of_kind(Kind::Table),
            "TYPES" => show(["NAME", "TYPE"], self.types.iter().map(|(name, of)| [name.clone(), of.to_string()])),
            "FUNCTIONS" => show(["NAME"], BTreeSet::from_iter(function_names()).into_iter().map(|name| [name.into()])),
            "QUERIES" => {
                let queries = self
                    .applications
                    .iter()
                    .flat_map(|(name, it)| it.writes.iter().map(|sink| [name.clone(), it.state.clone(), sink.clone()]));
                show(["APPLICATION", "STATE", "WRITES"], queries)
            }
            _ => return Err(what.mistake("expected STREAMS, TABLES, QUERIES, TOPICS, TYPES or FUNCTIONS")),
        })
    }
}
