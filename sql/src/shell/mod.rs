//! What each statement of `rillway sql` asks of the cluster. It decides, and its caller carries that out.
//!
//! A table or a query that is created here becomes an application of its own, whose script declares its sources anew.
//! A stream or a type has nothing to run, so it is kept as a *declaration*.

mod action;
mod directory;
mod insertion;
mod rendering;
mod transient;

use std::cell::RefCell;
use std::collections::BTreeMap;

use rillway_plan::{Mistake, Settings};
use rillway_topology::TopologyError;

pub use self::action::{Action, WantedTopic};
pub use self::directory::{Directory, ScriptFile};
pub use self::rendering::Listing;
use self::rendering::{declaration, name_of};
pub use self::transient::{Feed, Lookup, Transient};
use crate::catalog::Catalog;
use crate::options::Options;
use crate::registry::ReadFile;
use crate::script::{self, Script};
use crate::syntax::ast::{Create, Explained, Kind, Name, Query, Spanned, Statement};
pub use crate::syntax::is_complete;
use crate::syntax::{self, NamedTypes};
use crate::typing::function_names;

/// Words that are worth completing, besides the names of functions.
#[rustfmt::skip]
const KEYWORDS: [&str; 34] = [
    "CREATE", "STREAM", "STREAMS", "TABLE", "TABLES", "SELECT", "FROM", "WHERE", "GROUP", "PARTITION", "HAVING", "WINDOW",
    "TUMBLING", "HOPPING", "SESSION", "JOIN", "WITHIN", "EMIT", "CHANGES", "FINAL", "LIMIT", "INSERT", "INTO", "VALUES",
    "DROP", "SHOW", "DESCRIBE", "EXPLAIN", "QUERIES", "TOPICS", "KAFKA_TOPIC", "VALUE_FORMAT", "KEY_FORMAT", "PRIMARY",
];

/// What `SET` has said so far.
pub struct Session<'a> {
    /// Asks the registry.
    read: ReadFile<'a>,
    set: Vec<Spanned<Statement>>,
    options: Options,
}

/// The statements in `text`. Each has white space in place of those before it, so that it keeps its line and column.
pub fn split(text: &str, name: &str) -> Result<impl Iterator<Item = String>, TopologyError> {
    let spans = syntax::statement_spans(text).map_err(|mistake| TopologyError::in_file(name, text, mistake))?;
    Ok(spans.into_iter().map(|span| {
        let (before, column) =
            (&text[..span.start], text[..span.start].chars().rev().take_while(|c| *c != '\n').count());
        "\n".repeat(before.matches('\n').count()) + &" ".repeat(column) + &text[span]
    }))
}

pub fn words() -> impl Iterator<Item = &'static str> {
    KEYWORDS.into_iter().chain(function_names())
}

impl<'a> Session<'a> {
    pub fn new(read: ReadFile<'a>) -> Self {
        Self { read, set: Vec::new(), options: Options::default() }
    }

    /// `text` is one statement of the file `name`.
    pub fn decide(&mut self, text: &str, name: &str, directory: &Directory) -> Result<Action, TopologyError> {
        let mut types = directory.types.clone();
        let decided = syntax::parse(text, &mut types).and_then(|statements| match &statements[..] {
            [statement] => {
                self.carry_out(statement, text, directory, &types).map_err(|it| it.or_at(Some(&statement.span)))
            }
            _ => Err(Mistake::new("expected one statement")),
        });
        decided.map_err(|mistake| TopologyError::in_file(name, text, mistake))
    }

    fn settings(&self) -> Result<Settings, Mistake> {
        script::settings(&self.set, "shell")
    }

    fn carry_out(
        &mut self,
        statement: &Spanned<Statement>,
        text: &str,
        directory: &Directory,
        types: &NamedTypes,
    ) -> Result<Action, Mistake> {
        Ok(match &statement.it {
            Statement::Set(name, _) if name.it == "application" => {
                return Err(name.mistake("here each table and query is an application of its own"));
            }
            Statement::Set(name, value) => {
                let set = [&self.set[..], std::slice::from_ref(statement)].concat();
                if Options::claims(&name.it) {
                    self.options.set(name, value.as_ref())
                } else {
                    script::settings(&set, "shell").map(drop)
                }?;
                self.set = set;
                Action::Say(format!("`{}` is {}", name.it, if value.is_some() { "set" } else { "unset" }))
            }
            Statement::Type(name) => {
                let text = types.get(&name.it).map(|of| format!("CREATE TYPE {} AS {of};", name_of(&name.it)));
                Action::Declare { key: format!("TYPE {}", name.it), text, topic: None }
            }
            Statement::Function(_) => {
                return Err(Mistake::new("a function belongs in a script, which `rillway submit` sends with its file"));
            }
            Statement::Create(create) => self.create(create, statement, text, directory)?,
            Statement::Insert(target, query) => {
                let application = directory.application_of(&format!("{}-from-{}", target.it, query.from.name.it));
                if directory.script_of(&application).is_some() {
                    return Err(target.mistake(format_args!("the application `{application}` inserts into it already")));
                }
                Action::Submit { script: self.script(statement, text, &application, directory)?.0, topic: None }
            }
            Statement::InsertValues { target, columns, values } => {
                let relation = &directory.find(target)?.relation;
                let record = insertion::record(relation, target, columns, values)?;
                Action::Produce { topic: relation.topic.clone(), formats: relation.formats()?, record }
            }
            Statement::Drop { deletes_topic: true, .. } => return Err(Mistake::new(script::DELETE_TOPIC)),
            Statement::Drop { name, if_exists: true, .. } if !directory.has(&name.it) => {
                Action::Say(format!("there is no `{}`", name.it))
            }
            Statement::Drop { kind, name, .. } => match directory.owner_to_drop(*kind, name)? {
                Some(application) => Action::Delete { application },
                None => Action::Declare { key: format!("STREAM {}", name.it), text: None, topic: None },
            },
            Statement::Select(query) => Action::Query(self.transient(query, text, directory)?.into()),
            Statement::Show(what) if what.it == "TOPICS" => Action::ShowTopics,
            Statement::Show(what) => Action::Show(directory.listing(what)?),
            Statement::Describe(name) => Action::Show(rendering::description(&directory.find(name)?.relation)),
            Statement::Explain(Explained::Named(name)) => {
                let script = directory.find(name)?.application.as_ref().and_then(|owner| directory.script_of(owner));
                Action::Explain(
                    script.cloned().ok_or_else(|| name.mistake("it is only declared, so nothing runs for it"))?,
                )
            }
            Statement::Explain(Explained::Statement(inner)) => match &inner.it {
                Statement::Select(query) => Action::ExplainQuery(self.transient(query, text, directory)?.into()),
                Statement::Create(Create { name, .. }) | Statement::Insert(name, _) => {
                    Action::Explain(self.script(inner, text, &directory.application_of(&name.it), directory)?.0)
                }
                _ => {
                    return Err(inner.mistake(
                        "EXPLAIN takes a name, or a statement that has a plan: SELECT, CREATE or INSERT INTO",
                    ));
                }
            },
        })
    }

    fn transient(&self, query: &Query, text: &str, directory: &Directory) -> Result<Transient, Mistake> {
        Transient::new(query, text, directory, (&self.options, self.settings()?))
    }

    fn create(
        &self,
        create: &Create,
        statement: &Spanned<Statement>,
        text: &str,
        directory: &Directory,
    ) -> Result<Action, Mistake> {
        let (name, application) = (&create.name, directory.application_of(&create.name.it));
        let runs = create.query.is_some() || create.kind == Kind::Table;
        if directory.has(&name.it) {
            let old = directory.find(name)?;
            if create.if_not_exists && !create.or_replace {
                return Ok(Action::Say(format!("there is a {} `{}` already", old.relation.kind, name.it)));
            } else if !create.or_replace || old.relation.kind != create.kind || old.relation.is_read_only {
                return Err(name.mistake(format_args!("there is a {} `{}` already", old.relation.kind, name.it)));
            } else if old.application != runs.then(|| application.clone()) {
                return Err(name.mistake("it was created in another way, so it cannot be replaced; drop it first"));
            }
        } else if runs && directory.is_taken(&application) {
            return Err(
                name.mistake(format_args!("it would run as the application `{application}`, and there is one already"))
            );
        }
        let (script, catalog) = self.script(statement, text, &application, directory)?;
        let relation = catalog.get(name)?;
        fn number<T: std::str::FromStr>(create: &Create, property: &str) -> Result<Option<T>, Mistake> {
            let value = create.properties.iter().find(|(name, _)| name.it == property).map(|(_, value)| value);
            value.map(|value| value.it.parse().map_err(|_| value.mistake("expected a whole number"))).transpose()
        }
        let topic = WantedTopic {
            name: relation.topic.clone(),
            partitions: number(create, "PARTITIONS")?,
            replication: number(create, "REPLICAS")?,
            retention_ms: number(create, "RETENTION_MS")?,
            is_table: create.kind == Kind::Table && relation.window.is_none(),
        };
        if topic.partitions.is_none() && (topic.replication.is_some() || topic.retention_ms.is_some()) {
            return Err(name.mistake("REPLICAS and RETENTION_MS set up a new topic, so they need PARTITIONS"));
        }
        let topic = Some(topic).filter(|topic| create.query.is_none() || topic.partitions.is_some());
        Ok(match runs {
            true => Action::Submit { script, topic },
            false => Action::Declare { key: format!("STREAM {}", name.it), text: Some(declaration(relation)), topic },
        })
    }

    /// A script for one statement, and what that declares.
    fn script(
        &self,
        statement: &Spanned<Statement>,
        text: &str,
        application: &str,
        directory: &Directory,
    ) -> Result<(ScriptFile, Catalog), Mistake> {
        let mut names = Vec::<&Name>::from_iter(
            statement.it.query().into_iter().flat_map(Query::sources).map(|source| &source.name),
        );
        names.extend(if let Statement::Insert(target, _) = &statement.it { Some(target) } else { None });
        let mut lines = Vec::from_iter(self.set.iter().filter_map(|set| rendering::setting(&set.it)));
        lines.extend(directory.types.iter().map(|(name, of)| format!("CREATE TYPE {} AS {of};", name_of(name))));
        for (_, name) in names.iter().enumerate().filter(|(index, name)| !names[..*index].contains(name)) {
            lines.push(declaration(&directory.find(name)?.relation));
        }
        let before = String::from_iter(lines.into_iter().map(|line| line + "\n"));
        let script = format!("{before}{}\n", &text[statement.span.clone()]);
        // A mistake is shown in what the user has typed.
        let place = |at: usize| (at + statement.span.start).saturating_sub(before.len()).max(statement.span.start);
        let moved =
            |mistake: Mistake| Mistake { span: mistake.span.map(|span| place(span.start)..place(span.end)), ..mistake };
        let files = RefCell::new(BTreeMap::new());
        let read = |path: &str| {
            (self.read)(path).inspect(|text| drop(files.borrow_mut().insert(path.to_owned(), text.clone())))
        };
        let catalog = Script::read(&script, application, &read).map_err(moved)?.catalog;
        Ok((ScriptFile { application: application.into(), text: script, files: files.into_inner() }, catalog))
    }
}
