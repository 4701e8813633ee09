//! Carries out the statements of a script in turn.

use rillway_expr::with_functions;
use rillway_plan::{Function, Mistake, OnError, Settings};
use rillway_record::{MAX_PARTITIONS, check_name};
use rillway_schema::Column;
use rillway_topology::builder::Builder;

use crate::catalog::{Catalog, PSEUDO_COLUMNS, Relation, store_name};
use crate::definition::{self, OF_TOPICS, Shape};
use crate::flow::Flow;
use crate::function;
use crate::options::Options;
use crate::query::{self, Context};
use crate::registry::ReadFile;
use crate::syntax::ast::{Create, Expr, Item, Kind, Name, Op, Query, Spanned, Statement};
use crate::syntax::{self, NamedTypes};
use crate::topics::Wiring;

pub const DELETE_TOPIC: &str = "DELETE TOPIC is not supported; delete the topic with Kafka's own tools";

/// A script that has been read.
pub struct Script {
    pub settings: Settings,
    pub catalog: Catalog,
    options: Options,
    pub statements: Vec<Spanned<Statement>>,
    wiring: Wiring,
    /// The names that `INSERT INTO` statements have had so far.
    insertions: Vec<String>,
}

impl Script {
    /// `application` is its name unless it sets one.
    pub fn read(text: &str, application: &str, read: ReadFile<'_>) -> Result<Self, Mistake> {
        let mut statements = syntax::parse(text, &mut NamedTypes::new())?;
        let functions = function::declare(&mut statements, read)?;
        let declared = functions.iter().map(Function::declared).collect();
        let mut script = with_functions(declared, || Self::of(statements, application, read))?;
        script.wiring.builder.declare(functions);
        Ok(script)
    }

    fn of(statements: Vec<Spanned<Statement>>, application: &str, read: ReadFile<'_>) -> Result<Self, Mistake> {
        let settings = settings(&statements, application)?;
        let (catalog, options, wiring, insertions) = Default::default();
        let mut script = Self { settings, catalog, options, statements: Vec::new(), wiring, insertions };
        script.wiring.keep_origin =
            statements.iter().filter_map(|it| it.it.query()).flat_map(sources_of_origin).collect();
        for (index, statement) in statements.iter().enumerate() {
            // What a later statement drops or replaces is checked, but leaves no steps.
            let is_undone = statements[index + 1..].iter().any(|later| later.it.undoes(&statement.it));
            let kept = is_undone.then(|| script.wiring.clone());
            script.wiring.builder.place(&statement.span);
            script.carry_out(&statement.it, read).map_err(|mistake| mistake.or_at(Some(&statement.span)))?;
            script.wiring = kept.unwrap_or(script.wiring);
        }
        script.statements = statements;
        Ok(script)
    }

    /// The steps of its queries, and a store for each declared table that none of them reads.
    pub fn into_plan(mut self) -> Result<(Settings, Builder), Mistake> {
        let declared = |kind| self.catalog.0.values().filter(move |it| it.kind == kind && !it.is_derived);
        for table in declared(Kind::Table) {
            self.wiring.read(table)?;
        }
        if self.wiring.reads_nothing() {
            let first =
                declared(Kind::Stream).next().ok_or_else(|| Mistake::new("the script creates no stream or table"))?;
            self.wiring.read(first)?;
        }
        Ok((self.settings, self.wiring.builder))
    }

    fn carry_out(&mut self, statement: &Statement, read: ReadFile<'_>) -> Result<(), Mistake> {
        match statement {
            Statement::Set(name, value) if Options::claims(&name.it) => self.options.set(name, value.as_ref()),
            Statement::Set(..) | Statement::Type(_) | Statement::Function(_) => Ok(()),
            Statement::Create(create) => self.create(create, read),
            Statement::Insert(target, query) => self.insert(target, query),
            Statement::Drop { deletes_topic: true, .. } => Err(Mistake::new(DELETE_TOPIC)),
            Statement::Drop { name, if_exists: true, .. } if !self.catalog.0.contains_key(&name.it) => Ok(()),
            Statement::Drop { kind, name, .. } => match self.catalog.get(name)?.kind {
                own if own != *kind => Err(name.mistake(format_args!("`{}` is a {own}", name.it))),
                _ => {
                    self.catalog.0.remove(&name.it);
                    Ok(())
                }
            },
            _ => Err(Mistake::new(
                "this statement is for `rillway sql`; a script holds what goes on running: SET, CREATE and INSERT INTO ... SELECT",
            )),
        }
    }

    fn create(&mut self, create: &Create, read: ReadFile<'_>) -> Result<(), Mistake> {
        let name = &create.name;
        match self.catalog.0.get(&name.it) {
            Some(_) if create.if_not_exists && !create.or_replace => return Ok(()),
            Some(old) if !create.or_replace || old.kind != create.kind => {
                return Err(name.mistake(format_args!("there is a {} `{}` already", old.kind, name.it)));
            }
            old if create.or_replace && (create.is_read_only || old.is_some_and(|old| old.is_read_only)) => {
                return Err(name.mistake("a SOURCE stream or table cannot be replaced"));
            }
            _ => {}
        }
        let relation = match &create.query {
            None => definition::declared(create, &self.options, read)?,
            Some(query) => {
                let (flow, shape) = self.lower(query, &store_name(&name.it), None)?;
                let relation =
                    definition::derived(create, shape.clone(), self.catalog.get(&query.from.name)?, &self.options)?;
                self.wiring.write(flow, &relation, &shape)?;
                relation
            }
        };
        self.state_topic(create, &relation.topic)?;
        self.catalog.0.insert(name.it.clone(), relation);
        Ok(())
    }

    fn state_topic(&mut self, create: &Create, topic: &str) -> Result<(), Mistake> {
        let builder = &mut self.wiring.builder;
        for (property, value) in create.properties.iter().filter(|(name, _)| OF_TOPICS.contains(&name.it.as_str())) {
            builder.place(&property.span);
            if property.it == "PARTITIONS" {
                let count = value.it.parse::<u32>().ok().filter(|count| (1..=MAX_PARTITIONS).contains(count));
                let count =
                    count.ok_or_else(|| value.mistake(format_args!("expected 1 to {MAX_PARTITIONS} partitions")))?;
                builder.state_partitions(topic, count);
            } else if property.it != "REPLICAS" || value.it != "1" {
                // Every topic has at least one replica.
                builder.state_setting(topic, &property.it);
            }
        }
        Ok(())
    }

    fn insert(&mut self, target: &Name, query: &Query) -> Result<(), Mistake> {
        let relation = self.catalog.get(target)?.clone();
        check_writable(&relation, target)?;
        if relation.kind == Kind::Table {
            return Err(target.mistake("INSERT INTO ... SELECT is for streams; a table has one query"));
        }
        let plain = store_name(&format!("{}-from-{}", target.it, query.from.name.it));
        self.insertions.push(plain.clone());
        let name = match self.insertions.iter().filter(|it| **it == plain).count() {
            1 => plain,
            number => format!("{plain}-{number}"),
        };
        let (flow, shape) = self.lower(query, &name, Some(&relation.value.columns))?;
        if shape.kind == Kind::Table {
            return Err(target.mistake("the query gives a table, which cannot be inserted into a stream"));
        } else if (&shape.keys, &shape.values, shape.window)
            != (&relation.key.columns, &relation.value.columns, relation.window)
        {
            let listed = |keys: &[Column], values: &[Column]| {
                Vec::from_iter(keys.iter().map(|key| format!("{key} KEY")).chain(values.iter().map(Column::to_string)))
                    .join(", ")
            };
            let (given, wanted) =
                (listed(&shape.keys, &shape.values), listed(&relation.key.columns, &relation.value.columns));
            let windows = if shape.window == relation.window { "" } else { " with other windows" };
            return Err(
                target.mistake(format_args!("the query gives ({given}), but `{}` has ({wanted}){windows}", target.it))
            );
        }
        self.wiring.write(flow, &relation, &shape)
    }

    fn lower(&mut self, query: &Query, name: &str, target: Option<&[Column]>) -> Result<(Flow, Shape), Mistake> {
        let recovers = self.settings.on_error == OnError::Skip;
        self.wiring.builder.label(name);
        self.wiring.start = self.options.start;
        query::lower(
            query,
            &Context { catalog: &self.catalog, options: &self.options, recovers, name, is_transient: false, target },
            &mut self.wiring,
        )
    }
}

pub fn check_writable(relation: &Relation, name: &Name) -> Result<(), Mistake> {
    match relation {
        Relation { is_read_only: true, .. } => {
            Err(name.mistake(format_args!("`{}` is a SOURCE, so nothing can be inserted", name.it)))
        }
        Relation { headers, .. } if !headers.is_empty() => {
            Err(name.mistake("nothing can be inserted where there are HEADER columns"))
        }
        _ => Ok(()),
    }
}

/// The settings of the application hold for all of it, wherever they stand.
pub fn settings(statements: &[Spanned<Statement>], application: &str) -> Result<Settings, Mistake> {
    let mut set = Vec::<(&Name, &Name)>::new();
    for statement in statements {
        if let Statement::Set(name, value) = &statement.it
            && !Options::claims(&name.it)
        {
            set.retain(|(earlier, _)| *earlier != name);
            set.extend(value.as_ref().map(|value| (name, value)));
        }
    }
    let mut all =
        Vec::from_iter(set.iter().map(|(name, value)| [name, value].map(|part| (part.it.as_str(), part.span.clone()))));
    if set.iter().all(|(name, _)| name.it != "application") {
        check_name(application).map_err(|error| {
            Mistake::new(format_args!(
                "name the application with SET 'application' = 'NAME'; the file's name is used otherwise, and {error}"
            ))
        })?;
        all.push([("application", 0..0), (application, 0..0)]);
    }
    rillway_topology::read_settings(&all)
}

/// The sources of a query that may read where their rows came from.
pub fn sources_of_origin(query: &Query) -> Vec<String> {
    let is_origin =
        |op: &Op| matches!(op, Op::Name(_, name) if PSEUDO_COLUMNS[1..].iter().any(|(own, ..)| own == name));
    let mut exprs = Vec::<&Expr>::from_iter(
        query.filter.iter().chain(&query.having).chain(&query.group_by).chain(&query.partition_by),
    );
    exprs.extend(query.joins.iter().map(|join| &join.on));
    exprs.extend(query.items.iter().filter_map(|item| match &item.it {
        Item::Single(expr, _) | Item::Fields(expr) => Some(expr),
        Item::All(_) => None,
    }));
    let shows_all = !query.partition_by.is_empty() && query.items.iter().any(|item| matches!(item.it, Item::All(_)));
    let reads_it = shows_all || exprs.iter().any(|expr| expr.find(&is_origin).is_some());
    query.sources().filter(|_| reads_it).map(|source| source.name.it.clone()).collect()
}
