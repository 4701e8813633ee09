//! The sources and sinks of streams and tables. Queries meet only through topics, as they do in ksqlDB.

use std::collections::BTreeMap;

use rillway_expr::text_literal;
use rillway_plan::{Formula, Mistake, Op, Sink, SinkTopic, Source, SourceKind, Start, StoreOptions, Topics};
use rillway_schema::Type;
use rillway_topology::builder::{Builder, Stream};

use crate::catalog::{PSEUDO_COLUMNS, Relation, store_name};
use crate::definition::Shape;
use crate::flow::{Flow, formula, object};
use crate::syntax::ast::Kind;
use crate::typing::{Typed, field};

/// The plan so far, with the sources that it has.
#[derive(Clone, Default)]
pub struct Wiring {
    pub builder: Builder,
    /// By topic, with the name of the first stream or table to read it.
    sources: BTreeMap<String, (String, Source, Stream)>,
    flows: Vec<(Relation, Flow)>,
    /// Where the query in hand begins to read.
    pub start: Start,
    /// The tables whose `ROWPARTITION` or `ROWOFFSET` some query may read.
    pub keep_origin: Vec<String>,
}

/// Reads one column of a key, which is that column or a list of several.
pub fn key_column(index: usize, count: usize, of: &Type) -> Typed {
    let part = if count == 1 { "key".into() } else { format!("key[{}]", index + 1) };
    // A store may give `1` for `1.0`.
    let is_respelt = matches!(of, Type::Double) || matches!(of, Type::Decimal { precision: ..=38, .. });
    Typed::new(if is_respelt { format!("CAST({part} AS {of})") } else { part }, of.clone())
}

pub fn header_column(name: Option<&String>) -> String {
    name.map_or("ksql_headers(headers)".into(), |name| format!("CAST(headers[{}] AS BLOB)", text_literal(name)))
}

/// Gives a row's event time, if a column has that.
fn event_time(relation: &Relation) -> Result<Option<Formula>, Mistake> {
    let Some(timestamp) = &relation.timestamp else { return Ok(None) };
    let keys = &relation.key.columns;
    let column = match keys.iter().position(|key| key.name == timestamp.column) {
        Some(index) => key_column(index, keys.len(), &keys[index].of).text,
        None => field("value", &timestamp.column),
    };
    let millis = timestamp
        .pattern
        .as_ref()
        .map_or(column.clone(), |it| format!("ksql_parse_timestamp({column}, {}, 'UTC')", text_literal(it)));
    formula(&format!("epoch_ms({millis})")).map(Some)
}

impl Wiring {
    pub fn reads_nothing(&self) -> bool {
        self.sources.is_empty()
    }

    /// The rows of a stream or table, as its topic gives them.
    pub fn read(&mut self, relation: &Relation) -> Result<Flow, Mistake> {
        // A table needs all its rows, and what the script writes itself is all new.
        let start = if relation.kind == Kind::Stream && !relation.is_derived { self.start } else { Start::Earliest };
        if self.sources.get(&relation.topic).is_some_and(|(_, known, _)| known.start != start) {
            return Err(Mistake::new(format_args!(
                "a query before this one reads the topic `{}` from another start; set 'auto.offset.reset' before both",
                relation.topic
            )));
        }
        if let Some((_, flow)) = self.flows.iter().find(|(known, _)| known == relation) {
            return Ok(*flow);
        }
        let (envelope, check, misplaced_keys) = Default::default();
        let (topics, timestamp) = (Topics::Named(vec![relation.topic.clone()]), event_time(relation)?);
        let source = Source { topics, formats: relation.formats()?, envelope, timestamp, start, check, misplaced_keys };
        // A table's rows are looked up later, when the record that they came in is gone.
        let mut kept = Vec::from_iter(
            relation.headers.iter().map(|(column, name)| (column.name.as_str(), header_column(name.as_ref()))),
        );
        if self.keep_origin.contains(&relation.name) {
            kept.extend(PSEUDO_COLUMNS[1..].iter().map(|(name, _, text)| (*name, text.to_string())));
        }
        let store = StoreOptions::named(if relation.is_derived {
            store_name(&format!("{}-read", relation.name))
        } else {
            relation.store()
        });
        let outer = self.builder.label(&relation.store());
        let flow = match self.sources.get(&relation.topic) {
            Some((first, known, _)) if *known != source => {
                return Err(Mistake::new(format_args!(
                    "`{first}` and `{}` both read the topic `{}`, so they must have the same columns, formats and TIMESTAMP",
                    relation.name, relation.topic
                )));
            }
            _ if relation.kind == Kind::Stream => Flow::Stream(self.records(relation, source, SourceKind::Stream)?),
            _ => {
                let mut rows = Flow::Stream(self.records(
                    relation,
                    source,
                    if kept.is_empty() { SourceKind::Table } else { SourceKind::Stream },
                )?);
                if !kept.is_empty() {
                    kept.extend(
                        relation
                            .value
                            .columns
                            .iter()
                            .map(|column| (column.name.as_str(), field("value", &column.name))),
                    );
                    rows = rows.map(&mut self.builder, object(kept.iter().map(|(name, text)| (*name, text.as_str())))?);
                }
                Flow::Table(self.builder.to_table(rows.changes(), store)?)
            }
        };
        self.builder.label(&outer);
        self.flows.push((relation.clone(), flow));
        Ok(flow)
    }

    fn records(&mut self, relation: &Relation, source: Source, kind: SourceKind) -> Result<Stream, Mistake> {
        if let Some((.., stream)) = self.sources.get(&relation.topic) {
            return Ok(*stream);
        }
        let stream = self.builder.source(source.clone(), kind)?;
        self.sources.insert(relation.topic.clone(), (relation.name.clone(), source, stream));
        Ok(stream)
    }

    pub fn write(&mut self, mut flow: Flow, relation: &Relation, shape: &Shape) -> Result<(), Mistake> {
        if let [only] = &relation.value.columns[..]
            && relation.value.is_bare
            && shape.has_nulls
        {
            // Written bare, a NULL column is a null value.
            let column = field("value", &only.name);
            flow = flow.map(&mut self.builder, formula(&format!("if({column} IS NULL, NULL, value)"))?);
        }
        let mut changes = flow.changes();
        if let Some(time) = event_time(relation)?.filter(|_| relation.is_derived) {
            changes = self.builder.then(changes, Op::Restamp(time));
        }
        self.builder.sink(
            changes,
            Sink { topic: SinkTopic::Named(relation.topic.clone()), formats: relation.formats()?, partitioner: None },
        )
    }
}
