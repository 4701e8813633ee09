//! A `SELECT` whose rows are shown. The shell runs its plan itself, so the cluster holds nothing of it.

use rillway_plan::{Mistake, OnError, Settings, Sink, SinkTopic, Start};
use rillway_record::{DataError, Format, Formats, Object, Record, RecordLine, Value, json};
use rillway_schema::{Column, Columns, Encoding, Type};
use rillway_topology::Topology;

use super::directory::Directory;
use super::insertion::constant;
use crate::catalog::{Catalog, Relation};
use crate::options::Options;
use crate::query::{self, Context};
use crate::script::sources_of_origin;
use crate::syntax::ast::{Expr, Kind, Op, Query};
use crate::topics::Wiring;

/// The topic that its plan writes, which exists only in the shell.
const OUTPUT: &str = "rillway.sql.rows";

pub struct Transient {
    pub topology: Topology,
    /// The fields of the values that it writes.
    pub columns: Vec<Column>,
    /// A null value is the deletion of a row, and not just an empty record.
    pub is_table: bool,
    pub limit: Option<u64>,
    pub feed: Feed,
}

/// Where its input comes from.
pub enum Feed {
    Store(Box<Lookup>),
    Topics {
        /// Each with whether it holds a table.
        topics: Vec<(String, bool)>,
        /// It goes on beyond their present ends.
        follows: bool,
        /// Only what comes from now on gives rows.
        from_now: bool,
    },
}

/// The rows of a table, from the store of the application that keeps it.
pub struct Lookup {
    pub application: String,
    pub store: String,
    /// As JSON, if the query names one.
    pub key: Option<String>,
    /// The stream that the plan reads them as.
    rows: Relation,
}

fn as_json(columns: Vec<Column>, is_key: bool) -> Columns {
    Columns {
        is_bare: is_key && columns.len() == 1,
        columns,
        encoding: Encoding::Json,
        is_key,
        schema_name: None,
        unread: Vec::new(),
    }
}

impl Transient {
    pub(super) fn new(
        query: &Query,
        text: &str,
        directory: &Directory,
        (options, settings): (&Options, Settings),
    ) -> Result<Self, Mistake> {
        let (mut catalog, first, follows) =
            (Catalog::default(), directory.find(&query.from.name)?, query.emit.is_some());
        for source in query.sources() {
            catalog.0.insert(source.name.it.clone(), directory.find(&source.name)?.relation.clone());
        }
        if !follows && (!query.joins.is_empty() || !query.group_by.is_empty() || !query.partition_by.is_empty()) {
            return Err(Mistake::new(
                "a query that joins, groups or partitions needs EMIT CHANGES; or create a table of it, and select from that",
            ));
        } else if !sources_of_origin(query).is_empty() {
            return Err(Mistake::new("ROWPARTITION and ROWOFFSET are only for the queries of CREATE and INSERT INTO"));
        }
        let feed = match &first.application {
            Some(application) if !follows && first.relation.kind == Kind::Table => {
                let lookup = Lookup::new(application, &first.relation, query);
                catalog.0.insert(lookup.rows.name.clone(), lookup.rows.clone());
                Feed::Store(lookup.into())
            }
            _ => {
                let topics = catalog.0.values().map(|it| (it.topic.clone(), it.kind == Kind::Table)).collect();
                Feed::Topics { topics, follows, from_now: follows && options.start == Start::Latest }
            }
        };
        // The shell has no topic for dead letters or late records.
        let on_error = if settings.on_error == OnError::Skip { OnError::Skip } else { OnError::Fail };
        let cx = Context {
            catalog: &catalog,
            options,
            recovers: on_error == OnError::Skip,
            name: "query",
            is_transient: true,
            target: None,
        };
        let mut wiring = Wiring::default();
        let (flow, shape) = query::lower(query, &cx, &mut wiring)?;
        let formats = Formats {
            key: Format::Json,
            value: as_json(shape.values.clone(), false).build().map_err(Mistake::new)?,
            window: None,
        };
        wiring
            .builder
            .sink(flow.changes(), Sink { topic: SinkTopic::Named(OUTPUT.into()), formats, partitioner: None })?;
        // A store's rows have been checked when they were written.
        let max_future = settings.max_future.filter(|_| !matches!(feed, Feed::Store(_)));
        let settings = Settings { on_error, max_future, late_topic: None, ..settings };
        let topology = Topology::from_text(text, "query", |_| Ok((settings, wiring.builder))).map_err(Mistake::new)?;
        Ok(Self {
            topology,
            columns: shape.values,
            is_table: shape.kind == Kind::Table,
            limit: query.limit.as_ref().map(|it| it.it),
            feed,
        })
    }
}

impl Lookup {
    fn new(application: &str, table: &Relation, query: &Query) -> Self {
        let values = table.columns().skip(table.key.columns.len()).cloned().collect();
        let (key, value) = (as_json(table.key.columns.clone(), true), as_json(values, false));
        let rows = Relation { kind: Kind::Stream, key, value, headers: Vec::new(), timestamp: None, ..table.clone() };
        Self { application: application.into(), store: table.store(), key: named_key(table, query), rows }
    }

    pub fn topic(&self) -> &str {
        &self.rows.topic
    }

    /// Turns a row as a query of the store gives it into the record that the plan reads.
    pub fn record(&self, line: &str) -> Result<Record, DataError> {
        let RecordLine { mut record, window, .. } = RecordLine::parse(line, 0)?;
        record.key = match (&self.rows.key.columns[..], &record.key) {
            ([only], key) => with_bytes(key, &only.of)?,
            (columns, Value::List(parts)) => Value::List(
                parts.iter().zip(columns).map(|(part, it)| with_bytes(part, &it.of)).collect::<Result<_, _>>()?,
            ),
            _ => record.key,
        };
        if let Some((window, kind)) = window.zip(self.rows.window) {
            record.key = Value::windowed(record.key, window, kind);
        }
        Ok(Record { value: with_bytes(&record.value, &Type::Struct(self.rows.value.columns.clone()))?, ..record })
    }
}

/// A record line spells bytes as text wherever it can, so only their type tells them.
fn with_bytes(value: &Value, of: &Type) -> Result<Value, DataError> {
    Ok(match (of, value) {
        (Type::Bytes, _) => {
            RecordLine::bytes(value, &Format::Bytes)?.map_or(Value::Null, |bytes| Value::Bytes(bytes.into()))
        }
        (Type::Array(item), Value::List(items)) => {
            Value::List(items.iter().map(|it| with_bytes(it, item)).collect::<Result<_, _>>()?)
        }
        (Type::Map(of), Value::Object(map)) => map
            .entries()?
            .into_iter()
            .map(|(key, value)| Ok((key, with_bytes(&value, of)?)))
            .collect::<Result<Object, DataError>>()?
            .into(),
        (Type::Struct(fields), Value::Object(object)) => {
            let field = |it: &Column| Ok((it.name.clone(), with_bytes(&*object.get(&it.name)?, &it.of)?));
            fields.iter().map(field).collect::<Result<Object, DataError>>()?.into()
        }
        _ => value.clone(),
    })
}

/// The one key that `WHERE` can hold for, if it compares each column of the key with a constant. Otherwise all rows are read.
fn named_key(table: &Relation, query: &Query) -> Option<String> {
    let filter = query.filter.as_ref()?;
    let terms = if filter.it.op == Op::And { &filter.it.args[..] } else { std::slice::from_ref(filter) };
    let part = |column: &Column| {
        let is_column = |side: &Expr| matches!(&side.it.op, Op::Name(_, name) if *name == column.name);
        let is_plain = matches!(column.of, Type::String | Type::Int | Type::BigInt);
        terms.iter().filter(|term| is_plain && term.it.op == Op::Compare("=")).find_map(
            |term| match &term.it.args[..] {
                [own, other] | [other, own] if is_column(own) => {
                    constant(other, &column.of).ok().filter(|it| !it.is_null())
                }
                _ => None,
            },
        )
    };
    let mut parts = table.key.columns.iter().map(part).collect::<Option<Vec<_>>>()?;
    json::to_string(&if parts.len() == 1 { parts.remove(0) } else { parts.into() }).ok()
}
